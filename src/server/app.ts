import type { AddressInfo } from 'node:net';
import Fastify, { type FastifyBaseLogger, type FastifyInstance, LogController } from 'fastify';
import { serializerCompiler, validatorCompiler } from 'fastify-type-provider-zod';
import { ensureOwnerToken } from '../store/tokens.ts';
import { requireTokens } from './auth.ts';
import { parseBodiesByEndpoint } from './bodies.ts';
import { registerErrorHandlers, sendProblem } from './problems.ts';
import { routeRegistrars } from './routes/index.ts';
import type { Service } from './service.ts';

/** How long shutdown waits for responses that are still being sent. */
const drainTimeoutMs = 5_000;

async function buildApp(service: Service): Promise<FastifyInstance> {
  const app = Fastify({
    loggerInstance: service.log as FastifyBaseLogger,
    logController: new LogController({ disableRequestLogging: true }),
    routerOptions: { maxParamLength: 1_000 },
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, 400, error.message),
    // Stops Fastify from loading its own JSON Schema compilers, which zod replaces.
    schemaController: {
      compilersFactory: {
        buildValidator: () => validatorCompiler,
        buildSerializer: () => serializerCompiler,
      } as object,
    },
  });
  registerErrorHandlers(app);
  parseBodiesByEndpoint(app);
  app.addHook('onRequest', async ({ routeOptions }, reply) => {
    if (routeOptions.config.endpoint?.annotators)
      reply.raw.once('close', service.db.requestPriority.beginInteractiveRequest());
  });
  requireTokens(app, service.db);
  app.addHook('onResponse', async ({ method, routeOptions, log }, reply) => {
    const fields = { method, route: routeOptions.url, status: reply.statusCode, ms: Math.round(reply.elapsedTime) };
    log[method === 'GET' ? 'debug' : 'info'](fields, 'request');
  });

  if (service.mode === 'serve') await (await import('./openapi.ts')).serveOpenApi(app);
  if (service.mode === 'serve') await app.register((await import('./web-app.ts')).registerWebApp);
  if (service.mode !== 'command') (await import('./health.ts')).serveHealth(app, service);
  if (service.mode !== 'worker') for (const routes of routeRegistrars) routes(app, service);
  return app;
}

export async function serveHttp(service: Service, listen: { host: string; port: number }) {
  const [app, token] = await Promise.all([
    buildApp(service),
    service.mode === 'worker' ? '' : ensureOwnerToken(service.db, service.config.dataDirectory),
  ]);
  service.onClose(async () => {
    const deadline = setTimeout(
      () => app.server.closeAllConnections(),
      service.mode === 'command' ? 0 : drainTimeoutMs,
    );
    await app.close();
    clearTimeout(deadline);
  });
  await app.listen(listen).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'EADDRINUSE' ? new Error(`Port ${listen.port} is in use. Choose another with --port`) : error;
  });
  const host = { '0.0.0.0': '127.0.0.1', '::': '127.0.0.1' }[listen.host] ?? listen.host;
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(app.server.address() as AddressInfo).port}`,
    token,
  };
}
