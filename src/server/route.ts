import type { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { type Endpoint, problem } from '../api/endpoint.ts';
import type { AuthenticatedCaller } from '../store/tokens.ts';
import type { Service } from './service.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    endpoint?: Endpoint;
  }
  interface FastifyRequest {
    /** Set on every call under /v1. */
    caller: AuthenticatedCaller;
  }
}

type Parsed<E, Key extends string> = E extends Record<Key, z.ZodType> ? z.output<E[Key]> : never;

export interface RouteContext<E extends Endpoint> {
  params: Parsed<E, 'params'>;
  query: Parsed<E, 'query'>;
  body: Parsed<E, 'body'>;
  upload: E extends { upload: string } ? Readable : never;
  caller: AuthenticatedCaller;
  request: FastifyRequest;
  reply: FastifyReply;
}

type HandlerResult<E> = E extends { response: z.ZodType } ? z.output<E['response']> : unknown;

export type RouteRegistrar = (app: FastifyInstance, service: Service) => void;

/** Serves an endpoint. Its schemas validate the request and strip undeclared fields from the response. */
export function registerRoute<E extends Endpoint>(
  app: FastifyInstance,
  endpoint: E,
  handler: (call: RouteContext<E>) => Promise<HandlerResult<E>>,
): void {
  const { method, path, tag, summary, params, query, body, response, status = 200 } = endpoint;
  app.route({
    method,
    url: path,
    config: { endpoint },
    schema: {
      tags: [tag],
      summary,
      ...(params && { params }),
      ...(query && { querystring: query }),
      ...(body && { body }),
      response: { ...(response && { [status]: response }), '4xx': problem },
    },
    handler(request, response) {
      const parts = { params: request.params, query: request.query, body: request.body, upload: request.raw };
      return handler({
        ...parts,
        caller: request.caller,
        request,
        reply: response.code(status),
      } as unknown as RouteContext<E>);
    },
  });
}
