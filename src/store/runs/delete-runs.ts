import { chunk, sumBy } from 'es-toolkit';
import sql from 'sql-template-tag';
import { InputError } from '../../util/input-error.ts';
import type { Database, Queryable } from '../database.ts';
import { withCompaction } from '../embedded/maintenance.ts';
import { hasCallsInFlightSql, isJobActiveSql } from '../jobs/job-chunks.ts';
import { deleteModelCalls, reassignModelCalls } from '../jobs/model-calls.ts';
import { removeDataset, withDatasetLock } from './datasets.ts';
import { includeSubagents, type Selection, selectRuns } from './selection.ts';

/** Other clients of the embedded database wait for one batch. */
const runsPerDeletion = 100;

interface DeleteOptions {
  /** Selects the runs. If absent, the dataset itself is deleted. */
  where?: string[];
  /** Required to delete human labels. */
  confirmed: boolean;
}

export function deleteRuns(db: Database, dataset: string, { where, confirmed }: DeleteOptions) {
  return withDatasetLock(db, dataset, async () => {
    const selection = await selectRuns(db, dataset, { where, requireNegatedMatches: true });
    await assertNoActiveJob(db, selection.dataset.id);
    const { runKeys, labelCount } = await findRunsToDelete(db, selection, confirmed);
    if (where) await assertNoPausedJob(db, selection.dataset.id, runKeys);
    await withCompaction(db, async (afterBatch) => {
      for (const batch of chunk(runKeys, runsPerDeletion)) {
        await db.requestPriority.yieldToInteractiveRequests();
        await db.transaction((tx) => deleteRunBatch(tx, batch, confirmed));
        await afterBatch();
      }
      if (where) return;
      await reassignModelCalls(db, selection.dataset.id);
      await removeDataset(db, selection.dataset);
    });
    return { runs: runKeys.length, person_labels: labelCount };
  });
}

/** Throws while a job is active or still committing responses. */
export async function assertNoActiveJob(db: Queryable, datasetId: number): Promise<void> {
  const [job] = await db.query<{ id: string }>(sql`
    SELECT id FROM label_job j WHERE dataset_id = ${datasetId} AND (${isJobActiveSql} OR ${hasCallsInFlightSql}) LIMIT 1`);
  if (job) throw new InputError(`Job ${job.id} is labelling this dataset; wait for it or cancel it first`, 'conflict');
}

/** A job that lost some of its pending runs would end as done, short of its total. */
export async function assertNoPausedJob(db: Queryable, datasetId: number, runKeys: readonly number[]): Promise<void> {
  const [job] = await db.query<{ id: string }>(sql`
    SELECT j.id FROM label_job j JOIN job_chunk c ON c.job_id = j.id, unnest(c.seqs) pending (seq)
    WHERE j.dataset_id = ${datasetId} AND j.state = 'paused' AND pending.seq IN (SELECT unnest(${runKeys}::int[])) LIMIT 1`);
  if (job) {
    throw new InputError(
      `Job ${job.id} is paused and has yet to label some of these runs; resume or cancel it first`,
      'conflict',
    );
  }
}

/** Throws if the runs have human labels and `confirmed` is false. */
async function findRunsToDelete(db: Queryable, selection: Selection, confirmed: boolean) {
  const runs = await db.query<{ seq: number; labels: number }>(sql`
    SELECT t.seq, (SELECT count(*)::int FROM human_label p WHERE p.seq = t.seq AND replaced_at IS NULL) AS labels
    FROM trajectory t WHERE ${includeSubagents(selection)} ORDER BY t.seq DESC`);
  const labelCount = sumBy(runs, (run) => run.labels);
  if (labelCount > 0 && !confirmed) {
    const remedy = 'Export them first; then confirm with --delete-labels (HTTP: delete_labels=true)';
    throw new InputError(`These runs have human labels (${labelCount}), so nothing was deleted. ${remedy}`, 'conflict');
  }
  return { runKeys: runs.map(({ seq }) => seq), labelCount };
}

async function deleteRunBatch(tx: Queryable, runKeys: readonly number[], confirmed: boolean): Promise<void> {
  // Without `confirmed`, the foreign key still protects a label that was added after the count.
  await tx.query(
    sql`DELETE FROM human_label WHERE seq = ANY (${runKeys}::int[]) AND (${confirmed} OR replaced_at IS NOT NULL)`,
  );
  await deleteModelCalls(tx, runKeys);
  await tx.query(sql`DELETE FROM trajectory WHERE seq = ANY (${runKeys}::int[])`);
}
