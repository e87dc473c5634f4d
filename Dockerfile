ARG NODE_IMAGE=docker.io/library/node:26-bookworm-slim

FROM $NODE_IMAGE AS build
WORKDIR /build
COPY . .
RUN npm ci && npm pack --ignore-scripts --pack-destination /tmp

FROM $NODE_IMAGE
COPY --from=build /tmp/turnmark-*.tgz /tmp/
RUN npm install --global /tmp/turnmark-*.tgz && rm -r /tmp/turnmark-*.tgz /root/.npm && install -d -o node -m 700 /data
USER node
ENV TURNMARK_DATA=/data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["turnmark"]
CMD ["serve", "--host", "0.0.0.0"]
