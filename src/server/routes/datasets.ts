import { Readable } from 'node:stream';
import * as api from '../../api/datasets.ts';
import { correctRuns } from '../../ingest/correct-runs.ts';
import { exportRuns } from '../../ingest/export-runs.ts';
import { createImportWorkerPool } from '../../ingest/import-workers.ts';
import { findDuplicates, mergeDuplicates } from '../../ingest/merge-duplicates.ts';
import { listRunsWithCredentials } from '../../store/runs/bodies.ts';
import { readDatasets } from '../../store/runs/datasets.ts';
import { deleteRuns } from '../../store/runs/delete-runs.ts';
import { selectNonEmptyRuns, selectRuns } from '../../store/runs/selection.ts';
import { readRunDetails } from '../../store/runs/trajectories.ts';
import type { Summary } from '../../trajectory/summary.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

/** Reads one row more than it returns, to know whether another page follows. */
async function readPage<Row>(
  { cursor, limit }: { cursor?: string | undefined; limit: number },
  read: (page: { after: number; limit: number }) => Promise<Row[]>,
  getRowKey: (row: Row) => number,
) {
  const rows = await read({ after: Number(cursor ?? 0), limit: limit + 1 });
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { rows: rows.slice(0, limit), next: last ? String(getRowKey(last)) : null };
}

export const registerDatasetRoutes: RouteRegistrar = (app, { db, mode, onClose }) => {
  const workerPool = createImportWorkerPool(mode);
  onClose(workerPool.close);

  registerRoute(app, api.listDatasets, async ({ query }) => {
    const { rows, next } = await readPage(
      query,
      (page) => readDatasets(db, { ...page, search: query.search }),
      ({ id }) => id,
    );
    return { datasets: rows.map((row) => ({ ...row, created_at: row.createdAt.toISOString() })), next };
  });

  registerRoute(app, api.deleteDataset, ({ params, query }) =>
    deleteRuns(db, params.dataset, { confirmed: query.delete_labels }),
  );

  registerRoute(app, api.listTrajectories, async ({ params, query }) => {
    const { condition, settings } = await selectRuns(db, params.dataset, query);
    const { rows, next } = await readPage(
      query,
      (page) => readRunDetails(db, condition, page),
      ({ seq }) => seq,
    );
    const trajectories = rows.map((run) => ({
      ...run,
      stop_reason: run.stopReason,
      setting: settings.get(run.settingId) ?? {},
      cost_usd: (JSON.parse(run.summary) as Summary).costUsd,
    }));
    return { trajectories, next };
  });

  registerRoute(app, api.correctTrajectories, async ({ params, body }) => {
    if (body.where.length === 0 && !body.all) throw new InputError('Choose the runs with --where, or confirm --all');
    if (body.set.length + body.unset.length === 0 && !body.pattern)
      throw new InputError('Nothing to set or unset was given');
    return correctRuns(db, params.dataset, body);
  });

  registerRoute(app, api.listDuplicates, async ({ params, query }) => ({
    duplicates: await findDuplicates(db, params.dataset, query.where),
  }));

  registerRoute(app, api.mergeDuplicates, ({ params, query }) => mergeDuplicates(db, params.dataset, query));

  registerRoute(app, api.deleteTrajectories, async ({ params, query }) => {
    if (query.where.length === 0) throw new InputError('Choose the runs with --where, or delete the whole dataset');
    const deleted = await deleteRuns(db, params.dataset, { where: query.where, confirmed: query.delete_labels });
    if (deleted.runs === 0) throw new InputError('where: no run matches', 'not-found');
    return deleted;
  });

  registerRoute(app, api.exportTrajectories, async ({ params, query, reply }) => {
    const selection = await selectNonEmptyRuns(db, params.dataset, query);
    reply.type('application/x-ndjson; charset=utf-8');
    // One small stored run can expand to 100 MB, so a server never serialises on its event loop.
    const selectWorkers = (bytes: number) => workerPool.select(mode === 'serve' ? Infinity : bytes);
    const lines = exportRuns(db, selection, selectWorkers, { showCredentials: query.show_credentials });
    return Readable.from(lines, { objectMode: false });
  });

  registerRoute(app, api.listCredentials, async ({ params, query }) => ({
    runs: await listRunsWithCredentials(db, await selectRuns(db, params.dataset, query)),
  }));
};
