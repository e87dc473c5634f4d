import fastifyStatic from '@fastify/static';
import type { FastifyInstance } from 'fastify';
import { resolvePackagePath } from '../util/package-path.ts';

/** Pages show what agents wrote, so nothing may run or load except the app's own files, and no string may become markup. */
const contentSecurityPolicy = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "font-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

/** The addresses of the app's pages. Any other path keeps the API's 404. */
const pagePaths = ['/', '/datasets/*', '/annotate', '/annotate/*'];

/** A plugin, so that its headers stay off the API and its documentation. */
export async function registerWebApp(app: FastifyInstance): Promise<void> {
  const root = resolvePackagePath('dist', 'web');
  app.addHook('onRequest', async (_request, reply) => {
    reply.headers({
      'content-security-policy': contentSecurityPolicy,
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'no-referrer',
    });
  });
  // An asset's name holds a hash of its content.
  await app.register(fastifyStatic, { root: `${root}/assets`, prefix: '/assets/', immutable: true, maxAge: '1y' });
  for (const page of pagePaths) {
    app.get(page, { schema: { hide: true } }, (_request, reply) =>
      reply.header('cache-control', 'no-cache').sendFile('index.html', root, { cacheControl: false }),
    );
  }
}
