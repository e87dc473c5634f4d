import sql from 'sql-template-tag';
import type { Queryable } from '../database.ts';
import { hasRecentHeartbeat } from '../jobs/workers.ts';

export interface StoredAlignment<Record> {
  id: string;
  datasetId: number;
  taxonomy: string;
  workerId: string;
  record: Record;
}

export async function saveAlignment(db: Queryable, alignment: StoredAlignment<unknown>): Promise<void> {
  const { id, datasetId, taxonomy, workerId, record } = alignment;
  await db.query(sql`
    INSERT INTO alignment (id, dataset_id, taxonomy, worker_id, record)
    VALUES (${id}, ${datasetId}, ${taxonomy}, ${workerId}, ${JSON.stringify(record)})
    ON CONFLICT (id) DO UPDATE SET worker_id = excluded.worker_id, record = excluded.record`);
}

/** Records that `promptLines` were derived from the reference labels of the runs with `trainingIds`. */
export async function saveTuningData(
  db: Queryable,
  id: string,
  trainingIds: string[],
  promptLines: string[],
): Promise<void> {
  const encodedLines = promptLines.map((line) => JSON.stringify(line).slice(1, -1));
  await db.query(sql`
    UPDATE alignment SET training_ids = ${trainingIds}::text[], prompt_lines = ${encodedLines}::text[] WHERE id = ${id}`);
}

/** Lists a dataset's alignments, oldest first. */
export function listAlignments<Record>(db: Queryable, datasetId: number) {
  return db.query<StoredAlignment<Record> & { createdAt: Date; isWorkerAlive: boolean }>(sql`
    SELECT id, dataset_id AS "datasetId", taxonomy, worker_id AS "workerId", record::json, created_at AS "createdAt",
      EXISTS (SELECT FROM worker WHERE worker.id = worker_id AND ${hasRecentHeartbeat}) AS "isWorkerAlive"
    FROM alignment WHERE dataset_id = ${datasetId} ORDER BY created_at, id`);
}

/** Matching on prompt text also recognises an edited prompt file, and a prompt reused with another model or dataset. */
const isTunedByAlignment = sql`
  a.taxonomy = r.taxonomy AND EXISTS (SELECT FROM unnest(a.prompt_lines) line WHERE strpos(r.config, line) > 0)`;

/** Counts the dataset's raters that use a prompt from one of its alignments. */
export async function countTunedRaters(db: Queryable, datasetId: number, taxonomy: string): Promise<number> {
  const rows = await db.query(sql`
    SELECT FROM rater r WHERE dataset_id = ${datasetId} AND taxonomy = ${taxonomy}
      AND EXISTS (SELECT FROM alignment a WHERE a.dataset_id = r.dataset_id AND ${isTunedByAlignment})`);
  return rows.length;
}

/** Returns the keys of the runs whose reference labels were used to tune the rater, here or before an export. */
export async function readTuningRuns(db: Queryable, raterId: number): Promise<Set<number>> {
  const rows = await db.query<{ seq: number }>(sql`
    SELECT seq FROM tuning_run WHERE rater_id = ${raterId}
    UNION
    SELECT t.seq FROM rater r JOIN alignment a ON ${isTunedByAlignment}
      JOIN trajectory t ON t.dataset_id = r.dataset_id AND t.id = ANY (a.training_ids)
    WHERE r.id = ${raterId}`);
  return new Set(rows.map(({ seq }) => seq));
}

export async function addTuningRuns(db: Queryable, raterId: number, seqs: readonly number[]): Promise<void> {
  if (seqs.length === 0) return;
  await db.query(sql`
    INSERT INTO tuning_run (rater_id, seq) SELECT ${raterId}, unnest(${seqs}::int[]) ON CONFLICT DO NOTHING`);
}
