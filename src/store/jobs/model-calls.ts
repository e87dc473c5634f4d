import { groupBy } from 'es-toolkit';
import sql, { bulk } from 'sql-template-tag';
import { sanitizeText } from '../../util/text.ts';
import { unpackJson } from '../blob.ts';
import type { Queryable } from '../database.ts';

export interface NewModelCall {
  id: string;
  jobId: string;
  key: string;
  units: number[];
  answers: object[];
  problem?: string;
  /** `request` and `response` are compressed JSON. */
  request: Uint8Array;
  response: Uint8Array | null;
  batchId?: string;
  batchResult?: string;
  reserved?: number;
}

export interface CachedCall<Answer> {
  id: string;
  units: number[];
  answers: Answer[];
  /** JSON. Null unless the call was batched and ended in the reading job's current attempt. */
  batchResult: string | null;
}

/** Idempotent. Takes at most 5,000 calls. */
export async function insertModelCalls(db: Queryable, calls: readonly NewModelCall[]): Promise<void> {
  if (calls.length === 0) return;
  const rows = calls.map((call) => [
    call.id,
    call.jobId,
    call.key,
    call.units,
    JSON.stringify(call.answers),
    call.problem && sanitizeText(call.problem),
    call.request,
    call.response,
    call.batchId,
    call.batchResult,
    call.reserved ?? 0,
  ]);
  await db.query(sql`
    INSERT INTO model_call (id, job_id, key, units, answers, problem, request, response, batch_id, batch_result, reserved)
    VALUES ${bulk(rows)} ON CONFLICT DO NOTHING`);
}

/** Links runs to their cache keys, which decides when calls are deleted. */
export async function linkRunsToCalls(
  db: Queryable,
  jobId: string,
  runs: readonly { seq: number; key: string }[],
): Promise<void> {
  const [seqs, keys] = [runs.map(({ seq }) => seq), runs.map(({ key }) => key)];
  await db.query(sql`
    INSERT INTO call_use (seq, key, job_id) SELECT *, ${jobId} FROM unnest(${seqs}::int[], ${keys}::text[])
    ON CONFLICT DO NOTHING`);
}

/** The completed calls of each key, oldest first, from any job. */
export async function readCachedCalls<Answer>(
  db: Queryable,
  jobId: string | null,
  keys: readonly string[],
): Promise<Partial<Record<string, CachedCall<Answer>[]>>> {
  const rows = await db.query<Omit<CachedCall<Answer>, 'answers'> & { key: string; answers: string }>(sql`
    SELECT id, key, units, answers, CASE WHEN job_id = ${jobId}
      AND created_at >= (SELECT attempt_started_at FROM label_job WHERE id = ${jobId}) THEN batch_result END AS "batchResult"
    FROM model_call WHERE key = ANY (${keys}::text[]) AND batch_id IS NULL ORDER BY created_at, id`);
  const calls = rows.map((row) => ({ ...row, answers: JSON.parse(row.answers) as Answer[] }));
  return groupBy(calls, (call) => call.key);
}

export async function readModelCall(db: Queryable, id: string) {
  const [call] = await db.query<{ job: string; createdAt: Date; request: Buffer; reply: Buffer | null }>(
    sql`SELECT job_id AS job, created_at AS "createdAt", request, response AS reply FROM model_call WHERE id = ${id}`,
  );
  if (!call) return null;
  const [request, reply] = [call.request, call.reply].map((body) => body && unpackJson<unknown>(body));
  return { id, job: call.job, created_at: call.createdAt.toISOString(), request, reply };
}

/** Deletes the calls of these runs, except those that another run shares. */
export async function deleteModelCalls(db: Queryable, seqs: readonly number[]): Promise<void> {
  await db.query(sql`
    DELETE FROM model_call c WHERE key = ANY (ARRAY(SELECT key FROM call_use WHERE seq = ANY (${seqs}::int[])))
      AND ${seqs}::int[] @> ARRAY(SELECT seq FROM call_use WHERE key = c.key)`);
}

/** Deleting a dataset cascades to its jobs' calls, so calls that other runs share move to a job of theirs. */
export async function reassignModelCalls(db: Queryable, datasetId: number): Promise<void> {
  await db.query(sql`
    UPDATE model_call c SET job_id = coalesce((SELECT job_id FROM call_use WHERE key = c.key LIMIT 1), job_id)
    WHERE job_id = ANY (ARRAY(SELECT id FROM label_job WHERE dataset_id = ${datasetId})) AND batch_id IS NULL`);
}
