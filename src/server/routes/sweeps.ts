import { Readable } from 'node:stream';
import * as api from '../../api/sweeps.ts';
import { exportPredictions } from '../../ingest/export-predictions.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerSweepRoutes: RouteRegistrar = (app, { db, sweeps }) => {
  registerRoute(app, api.startSweep, async ({ params, body }) => {
    await sweeps.start(params.dataset, body);
    return sweeps.read(params.dataset);
  });
  registerRoute(app, api.estimateSweep, ({ params, body }) => sweeps.estimate(params.dataset, body));
  registerRoute(app, api.getSweep, ({ params }) => sweeps.read(params.dataset));
  registerRoute(app, api.pauseSweep, async ({ params }) => {
    await sweeps.pause(params.dataset);
    return sweeps.read(params.dataset);
  });
  registerRoute(app, api.getPredictions, async ({ params, query, reply }) => {
    const { lines, omittedCount } = await exportPredictions(db, params.dataset, query.where, {
      showCredentials: query.show_credentials,
    });
    reply.header(api.omittedRunsHeader, omittedCount);
    return reply.type('application/jsonl; charset=utf-8').send(Readable.from(lines));
  });
};
