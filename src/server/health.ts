import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { pingDatabase, readJobMetrics } from '../store/metrics.ts';
import { sendProblem } from './problems.ts';
import type { Service } from './service.ts';

/** These need no token, so they expose counts only: no dataset, annotator or model name. */
export function serveHealth(app: FastifyInstance, { db }: Service): void {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  const createGauge = (name: string, help: string, labelNames: string[] = []) =>
    new Gauge({ name: `turnmark_${name}`, help, labelNames, registers });
  const databaseUp = createGauge('database_up', 'Whether the database answered this scrape');
  const jobs = createGauge('jobs', 'Labelling jobs', ['state']);
  const units = createGauge('job_units', 'Units in labelling jobs', ['state']);
  const workers = createGauge('workers', 'Live processes that take queued work');
  const requests = new Histogram({
    name: 'turnmark_http_request_seconds',
    help: 'Time to answer a request',
    labelNames: ['method', 'route', 'status'],
    registers,
  });

  app.addHook('onResponse', async ({ method, routeOptions }, reply) => {
    requests.observe({ method, route: routeOptions.url ?? 'none', status: reply.statusCode }, reply.elapsedTime / 1000);
  });

  const describePublicRoute = (summary: string) => ({ schema: { tags: ['Operations'], summary, security: [] } });
  app.get('/healthz', describePublicRoute('Say that the process is alive'), async () => ({ status: 'ok' }));
  app.get('/readyz', describePublicRoute('Say whether the database answers'), async (_request, reply) =>
    (await pingDatabase(db)) ? { status: 'ready' } : sendProblem(reply, 503, 'The database does not answer'),
  );
  app.get('/metrics', describePublicRoute('Prometheus metrics'), async (_request, reply) => {
    const metrics = await readJobMetrics(db).catch(() => null);
    databaseUp.set(metrics ? 1 : 0);
    if (metrics) {
      jobs.reset();
      for (const [state, count] of Object.entries(metrics.jobs)) jobs.set({ state }, count);
      for (const [state, count] of Object.entries(metrics.units)) units.set({ state }, count);
      workers.set(metrics.workers);
    }
    return reply.type(registry.contentType).send(await registry.metrics());
  });
}
