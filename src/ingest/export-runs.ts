import { sumBy } from 'es-toolkit';
import type { Queryable } from '../store/database.ts';
import { type ReadOptions, readPackedBodies } from '../store/runs/bodies.ts';
import type { Selection } from '../store/runs/selection.ts';
import { readTaskColumns } from '../store/runs/task-metadata.ts';
import { paginateRunTrees } from '../store/runs/trajectories.ts';
import type { ImportWorkers } from './import-workers.ts';
import type { PackedRun } from './serialize-runs.ts';

const runsPerPage = 16;

async function* readPages(db: Queryable, selection: Selection): AsyncGenerator<PackedRun[]> {
  const columnsByTask = await readTaskColumns(db, selection.dataset.id);
  for await (const runs of paginateRunTrees(db, selection, runsPerPage)) {
    const bodies = await readPackedBodies(
      db,
      runs.map(({ seq }) => seq),
    );
    yield runs.flatMap(({ seq, id, name, task, trial, kind, outcome, stopReason, settingId, parent }) => {
      const body = bodies.get(seq);
      const setting = selection.settings.get(settingId) ?? {};
      const taskColumns = columnsByTask.get(task ?? '');
      const metadata = { id, sessionId: name, task, taskColumns, trial, kind, outcome, stopReason, setting };
      // A run that was deleted after its metadata was read has no body.
      return body ? { metadata, parent, body } : [];
    });
  }
}

/** Yields a line of ATIF for each selected run. Workers serialise the next pages while one is being sent. */
export async function* exportRuns(
  db: Queryable,
  selection: Selection,
  selectWorkers: (exportedBytes: number) => ImportWorkers,
  options: ReadOptions = {},
): AsyncGenerator<Uint8Array> {
  const pendingPages: Promise<Uint8Array[]>[] = [];
  let exportedBytes = 0;
  for await (const runs of readPages(db, selection)) {
    const workers = selectWorkers(exportedBytes);
    const pendingPage = workers.run('serializeRuns', { runs, options });
    // The rejection is handled when the page is awaited.
    pendingPage.catch(() => {});
    if (pendingPages.push(pendingPage) <= workers.count) continue;
    const lines = (await pendingPages.shift()) ?? [];
    exportedBytes += sumBy(lines, (line) => line.length);
    yield* lines;
  }
  for (const pendingPage of pendingPages) yield* await pendingPage;
}
