import { sumBy } from 'es-toolkit';
import sql, { type Sql } from 'sql-template-tag';
import { isJobActive } from '../api/jobs.ts';
import type { Database } from './database.ts';
import { isJobActiveSql } from './jobs/job-chunks.ts';
import { hasLiveWorker, hasRecentHeartbeat } from './jobs/workers.ts';

export interface JobMetrics {
  jobs: Record<string, number>;
  units: { done: number; failed: number; waiting: number };
  workers: number;
}

export async function readJobMetrics(db: Database): Promise<JobMetrics> {
  const states = await db.query<{ state: string; jobs: number; total: number; done: number; failed: number }>(sql`
    SELECT state, count(*)::int AS jobs, sum(total)::float8 AS total, sum(done)::float8 AS done, sum(failed)::float8 AS failed
    FROM label_job GROUP BY state`);
  return {
    jobs: Object.fromEntries(states.map(({ state, jobs }) => [state, jobs])),
    units: {
      done: sumBy(states, ({ done }) => done),
      failed: sumBy(states, ({ failed }) => failed),
      waiting: sumBy(states.filter(isJobActive), ({ total, done, failed }) => total - done - failed),
    },
    workers: await countRows(db, sql`worker WHERE ${hasRecentHeartbeat}`),
  };
}

export async function countDatasetsAndRuns(db: Database): Promise<{ datasets: number; runs: number }> {
  return { datasets: await countRows(db, sql`dataset`), runs: await countRows(db, sql`trajectory`) };
}

/** Whether a live process is executing a job or a sweep. */
export async function hasActiveWork(db: Database): Promise<boolean> {
  const scopes = sql`
    SELECT queue_scope FROM label_job j WHERE ${isJobActiveSql} UNION SELECT queue_scope FROM sweep WHERE state = 'running'`;
  return (await db.query(sql`SELECT FROM (${scopes}) work WHERE ${hasLiveWorker(sql`work.queue_scope`)}`)).length > 0;
}

export const pingDatabase = (db: Database): Promise<boolean> =>
  db.query(sql`SELECT FROM store`).then(
    () => true,
    () => false,
  );

async function countRows(db: Database, source: Sql): Promise<number> {
  const [row] = await db.query<{ count: number }>(sql`SELECT count(*)::int FROM ${source}`);
  return row?.count ?? 0;
}
