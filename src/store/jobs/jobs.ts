import sql, { type Sql } from 'sql-template-tag';
import type { JobRequest } from '../../api/job-request.ts';
import type { Certification, Job, JobState, PauseCause } from '../../api/jobs.ts';
import { InputError } from '../../util/input-error.ts';
import { sanitizeText } from '../../util/text.ts';
import type { Database, Queryable } from '../database.ts';
import { setBudget } from './budgets.ts';
import { insertChunks, isJobActiveSql, type PlannedChunk } from './job-chunks.ts';
import { isJobInScope } from './workers.ts';

/** The work that remains for a job. */
export interface JobPlan {
  datasetId: number;
  raterIds: number[];
  total: number;
  reused: number;
  chunks: PlannedChunk[];
}

export interface JobConfig {
  request: JobRequest;
  judge: Job['judge'];
  queueScope: string;
  /** Null for a judge that calls no model. */
  plan: { model: string; cap: number } | null;
}

/** A job's execution from one start, resume or retry until it stops. */
export interface JobAttempt {
  id: string;
  attempt: number;
}

export interface StoredJob<Plan> extends JobAttempt {
  request: JobRequest;
  plan: Plan | null;
  raterIds: number[];
  state: JobState;
}

export interface PauseReason {
  cause: PauseCause;
  message: string;
}

export type StoredCertification = Certification & { sampledSeqs: number[] };

export const createJobNotFoundError = (id: string): InputError =>
  new InputError(`There is no job "${id}"`, 'not-found');

const serializePlan = ({ plan }: JobConfig): string | null => plan && JSON.stringify(plan);
const matchAttempt = ({ id, attempt }: JobAttempt): Sql => sql`j.id = ${id} AND j.attempt = ${attempt}`;

function serializeSelection({ taxonomy, where, trajectories, sample }: JobRequest): string {
  return JSON.stringify({
    taxonomy: taxonomy ?? null,
    where,
    trajectories: trajectories?.length ?? null,
    sample: sample ?? null,
  } satisfies Job['selection']);
}

export function insertJob(db: Database, id: string, config: JobConfig, work: JobPlan): Promise<void> {
  const { request, judge, plan, queueScope } = config;
  const isEmpty = work.chunks.length === 0;
  return db.transaction(async (tx) => {
    await tx.query(sql`
      INSERT INTO label_job (id, dataset_id, request, selection, judge, plan, model, rater_ids, queue_scope, state,
        total, done, reused, units_before_attempt, finished_at)
      VALUES (${id}, ${work.datasetId}, ${JSON.stringify(request)}, ${serializeSelection(request)}, ${judge},
        ${serializePlan(config)}, ${plan?.model}, ${work.raterIds}, ${queueScope}, ${isEmpty ? 'done' : 'queued'},
        ${work.total}, ${work.reused}, ${work.reused}, ${work.reused}, ${isEmpty ? new Date() : null})`);
    if (plan) await setBudget(tx, id, plan.cap);
    await insertChunks(tx, id, work.chunks);
  });
}

export async function loadJob<Plan>(db: Queryable, id: string): Promise<StoredJob<Plan>> {
  const [job] = await db.query<Omit<StoredJob<Plan>, 'request' | 'plan'> & { request: string; plan: string | null }>(
    sql`SELECT id, request, plan, rater_ids AS "raterIds", state, attempt FROM label_job WHERE id = ${id}`,
  );
  if (!job) throw createJobNotFoundError(id);
  return {
    ...job,
    request: JSON.parse(job.request) as JobRequest,
    plan: JSON.parse(job.plan ?? 'null') as Plan | null,
  };
}

/** The active attempts of `judges` that a process in `queueScope` executes. */
export function listActiveAttempts(db: Queryable, queueScope: string, judges: string[]): Promise<JobAttempt[]> {
  return db.query<JobAttempt>(sql`
    SELECT id, attempt FROM label_job j
    WHERE ${isJobActiveSql} AND judge = ANY (${judges}::text[]) AND ${isJobInScope(queueScope)}`);
}

/** Starts the attempt after `previous`, unless another request already has. `work` replaces the remaining chunks. */
export function startAttempt(db: Database, previous: JobAttempt, config: JobConfig, work?: JobPlan): Promise<void> {
  const { id } = previous;
  return db.transaction(async (tx) => {
    const started = await tx.query(
      sql`UPDATE label_job j SET attempt = attempt + 1 WHERE ${matchAttempt(previous)} RETURNING 1`,
    );
    if (started.length === 0) return;
    if (config.plan) await setBudget(tx, id, config.plan.cap);
    if (work) {
      await tx.query(sql`DELETE FROM job_chunk WHERE job_id = ${id}`);
      await insertChunks(tx, id, work.chunks);
      await tx.query(sql`
        UPDATE label_job SET rater_ids = ${work.raterIds}, total = ${work.total}, done = ${work.reused},
          reused = ${work.reused}, failed = 0, abstained = 0, certification = NULL WHERE id = ${id}`);
    }
    await tx.query(sql`
      UPDATE label_job SET request = ${JSON.stringify(config.request)}, plan = ${serializePlan(config)},
        queue_scope = ${config.queueScope}, state = CASE WHEN has_chunks THEN 'queued' ELSE 'done' END,
        finished_at = CASE WHEN NOT has_chunks THEN now() END,
        reason = CASE WHEN failed > 0 THEN 'No response had a valid answer' END, pause_cause = NULL, call_problem = NULL,
        attempt_started_at = now(), units_before_attempt = done + failed, preflight_passed = false
      FROM (SELECT EXISTS (SELECT FROM job_chunk WHERE job_id = ${id}) AS has_chunks) chunks WHERE id = ${id}`);
  });
}

async function updateActiveJobs(db: Queryable, condition: Sql, assignments: Sql): Promise<void> {
  await db.query(sql`UPDATE label_job j SET ${assignments} WHERE ${condition} AND ${isJobActiveSql}`);
}

const setPaused = ({ cause, message }: PauseReason): Sql =>
  sql`state = 'paused', pause_cause = ${cause}, reason = ${sanitizeText(message)}`;

export const pauseAttempt = (db: Queryable, attempt: JobAttempt, reason: PauseReason): Promise<void> =>
  updateActiveJobs(db, matchAttempt(attempt), setPaused(reason));

export const pauseJobsInScope = (db: Queryable, queueScope: string, reason: PauseReason): Promise<void> =>
  updateActiveJobs(db, sql`queue_scope = ${queueScope}`, setPaused(reason));

export const failAttempt = (db: Queryable, attempt: JobAttempt, message: string): Promise<void> =>
  updateActiveJobs(db, matchAttempt(attempt), sql`state = 'failed', reason = ${message}, finished_at = now()`);

/** Returns whether `attempt` is still active. */
export async function markJobRunning(db: Queryable, attempt: JobAttempt): Promise<boolean> {
  const condition = sql`${matchAttempt(attempt)} AND ${isJobActiveSql}`;
  return (await db.query(sql`UPDATE label_job j SET state = 'running' WHERE ${condition} RETURNING 1`)).length > 0;
}

export const markPreflightPassed = (db: Queryable, attempt: JobAttempt): Promise<void> =>
  updateActiveJobs(db, matchAttempt(attempt), sql`preflight_passed = true`);

export const setCallProblem = (db: Queryable, attempt: JobAttempt, problem: Job['call_problem']): Promise<void> =>
  updateActiveJobs(db, matchAttempt(attempt), sql`call_problem = ${problem && JSON.stringify(problem)}`);

export const storeCertification = (db: Queryable, attempt: JobAttempt, entries: StoredCertification[]): Promise<void> =>
  updateActiveJobs(db, matchAttempt(attempt), sql`certification = ${JSON.stringify(entries)}`);

export async function readCertification(db: Queryable, id: string): Promise<StoredCertification[] | null> {
  const [row] = await db.query<{ entries: StoredCertification[] | null }>(
    sql`SELECT certification::json AS entries FROM label_job WHERE id = ${id}`,
  );
  return row?.entries ?? null;
}

/** The `harness` setting of each run; empty if it has none. */
export async function readRunHarnesses(db: Queryable, seqs: readonly number[]): Promise<Map<number, string>> {
  const rows = await db.query<{ seq: number; harness: string }>(sql`
    SELECT seq, coalesce(s.json::json ->> 'harness', '') AS harness
    FROM trajectory t JOIN setting s ON s.id = t.setting_id WHERE seq = ANY (${seqs}::int[])`);
  return new Map(rows.map(({ seq, harness }) => [seq, harness]));
}

/** The configuration hash of each of the job's raters, by taxonomy. */
export function readRaterHashes(db: Queryable, id: string): Promise<{ taxonomy: string; configHash: string }[]> {
  return db.query(sql`
    SELECT taxonomy, config_hash AS "configHash" FROM label_job j JOIN rater r ON r.id = ANY (j.rater_ids)
    WHERE j.id = ${id}`);
}

export async function markCancelled(db: Queryable, id: string): Promise<void> {
  await db.query(sql`
    UPDATE label_job j SET state = 'cancelled', reason = NULL, finished_at = now()
    WHERE id = ${id} AND (${isJobActiveSql} OR state = 'paused')`);
}
