import sql, { type Sql } from 'sql-template-tag';
import { sanitizeText } from '../../util/text.ts';
import type { Database, Queryable } from '../database.ts';
import { type PackedRow, writePackedLabels } from '../labels/packed-labels.ts';
import { omitGrownRuns } from '../runs/bodies.ts';
import { hasLease } from './workers.ts';

/** A chunk in one attempt of a job. */
export interface ChunkKey {
  jobId: string;
  attempt: number;
  number: number;
}

export interface PlannedChunk {
  raterId: number;
  seqs: number[];
}

export interface Chunk extends PlannedChunk {
  jobId: string;
  number: number;
  taxonomy: string;
}

interface StartedChunk extends Chunk {
  judge: string;
  /** Of the chunk's rater. */
  configHash: string;
  preflightPassed: boolean;
}

export interface ChunkResult {
  rows: (PackedRow & { stepsVersion: string })[];
  done: number;
  abstained: number;
  failed: number;
  /** The error of the first failed unit. */
  reason: string | null;
}

/** SQL conditions on a job `j`. A job that has stopped still stores the responses to its calls in flight. */
export const isJobActiveSql = sql`j.state IN ('queued', 'running')`;
export const hasCallsInFlightSql = sql`(j.state <> 'done' AND ${hasLease(sql`lease.work_id = j.id`)})`;

/** Only this many chunks of a job are in the queue at once, which bounds the cost of reconciliation. */
const maxQueuedChunks = 400;

const chunkColumns = sql`
  c.job_id AS "jobId", c.number, c.rater_id AS "raterId", c.seqs,
  (SELECT taxonomy FROM rater WHERE id = c.rater_id) AS taxonomy`;

/** A retry numbers its chunks from 1 again, so a late result of an earlier attempt must match every column. */
const matchChunk = ({ jobId, number, raterId, seqs }: Chunk): Sql =>
  sql`job_id = ${jobId} AND number = ${number} AND rater_id = ${raterId} AND seqs = ${seqs}::int[]`;

export async function insertChunks(tx: Queryable, jobId: string, chunks: PlannedChunk[]): Promise<void> {
  const rows = JSON.stringify(chunks.map((chunk, index) => ({ ...chunk, number: index + 1 })));
  await tx.query(sql`
    INSERT INTO job_chunk (job_id, number, rater_id, seqs)
    SELECT ${jobId}, * FROM json_to_recordset(${rows}::json) c (number int, "raterId" int, seqs int[])`);
}

/** The first chunks of each active job in `jobIds`: at most `preflightLimit` until its preflight request has passed. */
export function listNextChunks(
  db: Queryable,
  jobIds: readonly string[],
  preflightLimit = maxQueuedChunks,
): Promise<(ChunkKey & { runCount: number })[]> {
  return db.query(sql`
    SELECT j.id AS "jobId", attempt, number, cardinality(seqs) AS "runCount" FROM label_job j, LATERAL (
      SELECT number, seqs FROM job_chunk WHERE job_id = j.id ORDER BY number
      LIMIT CASE WHEN preflight_passed THEN ${maxQueuedChunks}::int ELSE ${preflightLimit}::int END) c
    WHERE j.id = ANY (${jobIds}::text[]) AND ${isJobActiveSql} ORDER BY number`);
}

/** Marks the job as running. Returns undefined if the chunk is committed or the attempt has ended. */
export async function startChunk(
  db: Queryable,
  { jobId, attempt, number }: ChunkKey,
): Promise<StartedChunk | undefined> {
  const [chunk] = await db.query<StartedChunk>(sql`
    WITH started AS (UPDATE label_job SET state = 'running' WHERE id = ${jobId} AND state = 'queued')
    SELECT ${chunkColumns}, judge, preflight_passed AS "preflightPassed",
      (SELECT config_hash FROM rater WHERE id = c.rater_id) AS "configHash"
    FROM job_chunk c JOIN label_job j ON j.id = c.job_id
    WHERE c.job_id = ${jobId} AND attempt = ${attempt} AND number = ${number} AND ${isJobActiveSql}`);
  return chunk;
}

export function listChunks(db: Queryable, jobId: string): Promise<Chunk[]> {
  return db.query<Chunk>(sql`SELECT ${chunkColumns} FROM job_chunk c WHERE job_id = ${jobId} ORDER BY number`);
}

// Writers lock the job before its chunks, as a retry does, so that they cannot deadlock.
const lockJob = (jobId: string): Sql => sql`SELECT FROM label_job WHERE id = ${jobId} FOR NO KEY UPDATE`;

/** Stores a chunk's labels, counts them and deletes the chunk in one transaction. Idempotent. */
export function commitChunk(db: Database, chunk: Chunk, result: ChunkResult): Promise<void> {
  const { jobId } = chunk;
  return db.transaction(async (tx) => {
    await tx.query(lockJob(jobId));
    const updated = await tx.query(sql`
      WITH committed AS (DELETE FROM job_chunk WHERE ${matchChunk(chunk)} RETURNING checkpointed_units)
      UPDATE label_job SET done = done + ${result.done} - checkpointed_units, abstained = abstained + ${result.abstained},
        failed = failed + ${result.failed}, reason = coalesce(reason, ${result.reason && sanitizeText(result.reason)})
      FROM committed WHERE id = ${jobId} RETURNING 1`);
    if (updated.length === 0) return;
    await writePackedLabels(tx, await omitGrownRuns(tx, result.rows));
    await tx.query(sql`
      UPDATE label_job j SET state = CASE WHEN done = 0 AND failed > 0 THEN 'failed' ELSE 'done' END,
        finished_at = now(), reason = CASE WHEN failed > 0 THEN reason END
      WHERE id = ${jobId} AND (${isJobActiveSql} OR state = 'paused')
        AND NOT EXISTS (SELECT FROM job_chunk WHERE job_id = ${jobId})`);
  });
}

/** Stores a partial result and keeps the chunk. */
export function checkpointChunk(db: Database, chunk: Chunk, result: ChunkResult): Promise<void> {
  return db.transaction(async (tx) => {
    await tx.query(lockJob(chunk.jobId));
    const updated = await tx.query(sql`
      WITH previous AS (SELECT checkpointed_units FROM job_chunk WHERE ${matchChunk(chunk)}),
      checkpoint AS (UPDATE job_chunk SET checkpointed_units = ${result.done} WHERE ${matchChunk(chunk)})
      UPDATE label_job SET done = done + ${result.done} - checkpointed_units
      FROM previous WHERE id = ${chunk.jobId} RETURNING 1`);
    if (updated.length > 0) await writePackedLabels(tx, await omitGrownRuns(tx, result.rows));
  });
}
