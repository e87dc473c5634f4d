import * as api from '../../api/jobs.ts';
import { traceUnit } from '../../api/traces.ts';
import { estimateJob } from '../../jobs/estimate.ts';
import { readTraces } from '../../labels/traces.ts';
import { listJobs, readJob } from '../../store/jobs/job-status.ts';
import { findDataset } from '../../store/runs/datasets.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerJobRoutes: RouteRegistrar = (app, service) => {
  const { db, labelling } = service;
  const readJobAfter = (change: Promise<void>, id: string) => change.then(() => readJob(db, id));

  registerRoute(app, api.createJob, async ({ body }) => ({ id: await labelling.start(body) }));
  registerRoute(app, api.estimateJob, ({ body }) => estimateJob(service, body));
  registerRoute(app, api.listJobs, async ({ query: { dataset, limit } }) => {
    const datasetId = dataset === undefined ? undefined : (await findDataset(db, dataset)).id;
    return { jobs: await listJobs(db, { datasetId, limit }) };
  });
  registerRoute(app, api.getJob, ({ params }) => readJob(db, params.id));
  registerRoute(app, api.pauseJob, ({ params: { id } }) => readJobAfter(labelling.pause(id), id));
  registerRoute(app, api.resumeJob, ({ params: { id }, body }) => readJobAfter(labelling.resume(id, body), id));
  registerRoute(app, api.cancelJob, ({ params: { id } }) => readJobAfter(labelling.cancel(id), id));
  registerRoute(app, api.retryJob, ({ params: { id }, body }) => readJobAfter(labelling.retry(id, body), id));
  registerRoute(app, traceUnit, async ({ params, query }) => ({ traces: await readTraces(db, params.dataset, query) }));
  registerRoute(app, api.getJudges, async () => ({ model_endpoint: service.providers.length > 0 }));
};
