import * as api from '../../api/auto-label.ts';
import { labelArrivals, readAutoLabelStatus, startAutoLabelling, stopAutoLabelling } from '../../jobs/auto-label.ts';
import { listDatasetsWithArrivals } from '../../store/runs/arrivals.ts';
import { startPeriodicTask } from '../../util/periodic-task.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

const pollIntervalMs = 1_000;

export const registerAutoLabelRoutes: RouteRegistrar = (app, service) => {
  const { db } = service;

  // An import starts its own job. This starts those that had to wait for an earlier job, or that a crash prevented.
  async function labelWaitingRuns(): Promise<void> {
    for (const dataset of await listDatasetsWithArrivals(db)) {
      // An import in progress starts the job itself, so that its response has the job's id.
      const isImporting = service.activeImports.values().some((request) => request.dataset === dataset);
      if (!isImporting) await labelArrivals(service, dataset);
    }
  }
  if (service.mode === 'serve') {
    service.onClose(
      startPeriodicTask(pollIntervalMs, labelWaitingRuns, (err) =>
        service.log.warn({ err }, 'labelling arrivals failed'),
      ),
    );
  }

  registerRoute(app, api.getAutoLabel, ({ params }) => readAutoLabelStatus(db, params.dataset));

  registerRoute(app, api.enableAutoLabel, async ({ params, body }) => {
    await startAutoLabelling(service, params.dataset, body);
    return readAutoLabelStatus(db, params.dataset);
  });

  registerRoute(app, api.disableAutoLabel, async ({ params }) => {
    await stopAutoLabelling(db, params.dataset);
    return readAutoLabelStatus(db, params.dataset);
  });
};
