import sql, { empty, type Sql } from 'sql-template-tag';
import type { Job } from '../../api/jobs.ts';
import { getCapUnit, toSpend } from '../../api/spend.ts';
import { computeWilsonInterval } from '../../stats/intervals.ts';
import type { Queryable } from '../database.ts';
import { readBudgets } from './budgets.ts';
import { hasCallsInFlightSql, isJobActiveSql } from './job-chunks.ts';
import { createJobNotFoundError } from './jobs.ts';
import { hasLiveWorker } from './workers.ts';

type JobRow = Omit<Job, 'notes' | 'spend' | 'check' | 'selection' | 'call_problem' | 'created_at' | 'finished_at'> & {
  plan: string | null;
  selection: string;
  callProblem: string | null;
  createdAt: Date;
  finishedAt: Date | null;
};

/** The fields of a model job's plan that its status shows. */
interface PlanSummary {
  notes: string[];
  price: object | null;
}

const hasBatches = sql`EXISTS (SELECT FROM model_batch WHERE rater_id = ANY (j.rater_ids))`;

// A throttled job has many short cooldowns, so one that has just ended still counts.
const waitingFor = sql`CASE
  WHEN NOT ${isJobActiveSql} THEN CASE WHEN ${hasCallsInFlightSql} THEN 'calls-in-flight' END
  WHEN NOT ${hasLiveWorker(sql`j.queue_scope`)} THEN 'worker'
  WHEN ${hasBatches} THEN 'batch'
  WHEN EXISTS (
    SELECT FROM model_rate_limit m WHERE m.model = j.model AND cooldown_ends_at > now() - interval '2 seconds')
    THEN 'rate-limit'
  WHEN judge = 'cascade' AND certification IS NULL THEN 'certification'
  END`;

const secondsLeft = sql`CASE WHEN ${isJobActiveSql} AND NOT ${hasBatches} THEN round(
  extract(epoch FROM now() - attempt_started_at) * greatest(0, total - done - failed)
    / nullif(done + failed - units_before_attempt, 0))::float8 END`;

async function readJobs(db: Queryable, filter: Sql): Promise<Job[]> {
  const rows = await db.query<JobRow>(sql`
    SELECT j.id, d.name AS dataset, judge, selection, model, plan, state, reason, total, done, failed, abstained, reused,
      CASE WHEN state = 'paused' THEN pause_cause END AS pause_cause,
      CASE WHEN ${isJobActiveSql} THEN call_problem END AS "callProblem",
      (SELECT jsonb_agg(entry - 'sampledSeqs') FROM jsonb_array_elements(certification::jsonb) entry) AS certification,
      j.created_at AS "createdAt", finished_at AS "finishedAt", ${waitingFor} AS waiting_for, ${secondsLeft} AS seconds_left,
      (SELECT coalesce(json_agg(json_build_object('name', name, 'taxonomy', taxonomy) ORDER BY id), '[]')
        FROM rater WHERE id = ANY (j.rater_ids)) AS raters
    FROM label_job j JOIN dataset d ON d.id = j.dataset_id ${filter}`);
  const modelJobIds = rows.filter((row) => row.plan).map((row) => row.id);
  const budgets = modelJobIds.length > 0 ? await readBudgets(db, modelJobIds) : undefined;

  return Promise.all(
    rows.map(async ({ plan: planText, selection, callProblem, createdAt, finishedAt, ...row }) => {
      const plan = JSON.parse(planText ?? 'null') as PlanSummary | null;
      const budget = budgets?.get(row.id);
      return {
        ...row,
        selection: JSON.parse(selection) as Job['selection'],
        call_problem: JSON.parse(callProblem ?? 'null') as Job['call_problem'],
        notes: plan?.notes ?? [],
        spend: budget && plan ? toSpend(budget, getCapUnit(plan.price)) : null,
        check: row.judge === 'cascade' ? await readCascadeCheck(db, row.id) : null,
        created_at: createdAt.toISOString(),
        finished_at: finishedAt?.toISOString() ?? null,
      } satisfies Job;
    }),
  );
}

/** Aggregates a whole dataset, so it is null while the job is active and polled. */
async function readCascadeCheck(db: Queryable, id: string): Promise<Job['check']> {
  const [sums] = await db.query<{ units: number; agreed: number }>(sql`
    SELECT sum(checked)::int AS units, sum(agreed)::int AS agreed
    FROM label_job j JOIN packed_labels ON rater_id = ANY (j.rater_ids) WHERE j.id = ${id} AND NOT ${isJobActiveSql} GROUP BY j.id`);
  const { units, agreed } = sums ?? { units: 0, agreed: 0 };
  const ci95 = computeWilsonInterval(agreed, units);
  return ci95 && { units, agreed, share: agreed / units, ci95: [...ci95] };
}

export async function readJob(db: Queryable, id: string): Promise<Job> {
  const [job] = await readJobs(db, sql`WHERE j.id = ${id}`);
  if (!job) throw createJobNotFoundError(id);
  return job;
}

export function listJobs(db: Queryable, { datasetId, limit }: { datasetId?: number; limit: number }): Promise<Job[]> {
  const where = datasetId === undefined ? empty : sql`WHERE d.id = ${datasetId}`;
  return readJobs(db, sql`${where} ORDER BY j.created_at DESC LIMIT ${limit}`);
}
