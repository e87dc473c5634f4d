import { chunk } from 'es-toolkit';
import sql, { type Sql } from 'sql-template-tag';
import type { Sweep } from '../../api/sweeps.ts';
import type { Setting } from '../../settings/setting.ts';
import { sanitizeText } from '../../util/text.ts';
import { computeShortHash } from '../blob.ts';
import type { Database, Queryable } from '../database.ts';
import { setBudget } from './budgets.ts';
import { generateId, hasLease } from './workers.ts';

/** One run of a study. A stored run with the same three values satisfies it. */
export interface PlannedRun {
  settingHash: string;
  task: string;
  trial: string;
}

export interface StoredSweep<Plan> extends Pick<Sweep, 'dataset' | 'state' | 'reason'> {
  id: string;
  datasetId: number;
  plan: Plan;
  labelJob: string | null;
}

const runsPerStatement = 5_000;

async function querySweep<Plan>(db: Queryable, condition: Sql): Promise<StoredSweep<Plan> | undefined> {
  const [row] = await db.query<StoredSweep<string>>(sql`
    SELECT s.id, d.name AS dataset, dataset_id AS "datasetId", plan, state, reason, label_job AS "labelJob"
    FROM sweep s JOIN dataset d ON d.id = dataset_id WHERE ${condition}`);
  return row && { ...row, plan: JSON.parse(row.plan) as Plan };
}

export const loadSweep = <Plan>(db: Queryable, id: string) => querySweep<Plan>(db, sql`s.id = ${id}`);
export const findSweepByDataset = <Plan>(db: Queryable, dataset: string) =>
  querySweep<Plan>(db, sql`d.name = ${dataset}`);

export const computePlannedRunKey = ({ settingHash, task, trial }: PlannedRun): string =>
  computeShortHash([settingHash, task, trial]);

/** Maps the key of each stored run that has a task and a trial to whether it has an outcome. */
export async function readStoredRunKeys(db: Queryable, dataset: string): Promise<Map<string, boolean>> {
  const rows = await db.query<PlannedRun & { scored: boolean }>(sql`
    SELECT s.hash AS "settingHash", task, trial, bool_or(outcome IS NOT NULL) AS scored
    FROM trajectory t JOIN setting s ON s.id = t.setting_id JOIN dataset d ON d.id = t.dataset_id
    WHERE d.name = ${dataset} AND task IS NOT NULL AND trial IS NOT NULL GROUP BY 1, 2, 3`);
  return new Map(rows.map((row) => [computePlannedRunKey(row), row.scored]));
}

/** The distinct pairs of task and setting among the dataset's runs. */
export function readStoredTaskSettings(db: Queryable, dataset: string): Promise<{ task: string; setting: Setting }[]> {
  return db.query(sql`
    SELECT task, s.json::json AS setting FROM setting s JOIN dataset d ON d.id = s.dataset_id,
      LATERAL (SELECT DISTINCT task FROM trajectory WHERE setting_id = s.id AND task IS NOT NULL) tasks
    WHERE d.name = ${dataset}`);
}

/** Sets the sweep's runs to `runs`. Stored runs are done, runs in flight continue, and failed runs become pending. */
export function saveSweep(
  db: Database,
  dataset: { id: number; name: string },
  { plan, queueScope, cap, runs }: { plan: object; queueScope: string; cap: number; runs: PlannedRun[] },
): Promise<void> {
  return db.transaction(async (tx) => {
    // This locks the sweep's row, so no run is stored between the read below and the commit.
    const [{ id } = { id: '' }] = await tx.query<{ id: string }>(sql`
      INSERT INTO sweep (id, dataset_id, plan, queue_scope, state)
      VALUES (${generateId()}, ${dataset.id}, ${JSON.stringify(plan)}, ${queueScope}, 'running')
      ON CONFLICT (dataset_id) DO UPDATE SET plan = excluded.plan, queue_scope = excluded.queue_scope,
        state = 'running', reason = NULL, endpoint_failures = 0, label_job = NULL
      RETURNING id`);
    await setBudget(tx, id, cap);
    const stored = await readStoredRunKeys(tx, dataset.name);
    const rows = runs.map((run, index) => {
      const key = computePlannedRunKey(run);
      const state = stored.has(key) ? (stored.get(key) ? 'done' : 'unscored') : 'pending';
      return { ...run, key, position: index + 1, state };
    });
    const keys = rows.map(({ key }) => key);
    await tx.query(sql`
      DELETE FROM sweep_run WHERE sweep_id = ${id} AND NOT (jsonb_object(${keys}::text[], ${keys}::text[]) ? key)`);
    for (const batch of chunk(rows, runsPerStatement)) {
      await tx.query(sql`
        INSERT INTO sweep_run (sweep_id, key, setting_hash, task, trial, position, state)
        SELECT ${id}, * FROM json_to_recordset(${JSON.stringify(batch)}::json)
          given (key text, "settingHash" text, task text, trial text, position int, state text)
        ON CONFLICT (sweep_id, key) DO UPDATE SET position = excluded.position, state = excluded.state,
          error = CASE WHEN excluded.state = 'unscored' THEN sweep_run.error END`);
    }
  });
}

/** SQL condition: a live process is executing sweep run `r`. */
export const isRunLeased = hasLease(sql`lease.key = r.sweep_id || '-' || r.key`);

type Progress = Pick<Sweep, 'total' | 'done' | 'unscored' | 'failed' | 'in_flight'>;

export async function readSweepProgress(db: Queryable, id: string): Promise<Progress & Pick<Sweep, 'errors'>> {
  const countWhere = (condition: Sql) => sql`count(*) FILTER (WHERE ${condition})::int`;
  const [counts = { total: 0, done: 0, unscored: 0, failed: 0, in_flight: 0 }] = await db.query<Progress>(sql`
    SELECT count(*)::int AS total, ${countWhere(sql`state = 'done'`)} AS done, ${countWhere(sql`state = 'unscored'`)} AS unscored,
      ${countWhere(sql`state = 'failed'`)} AS failed,
      ${countWhere(sql`state = 'pending' AND ${isRunLeased}`)} AS in_flight
    FROM sweep_run r WHERE sweep_id = ${id}`);
  const errors = await db.query<Sweep['errors'][number]>(sql`
    SELECT error, count(*)::int AS runs, min(task) AS task FROM sweep_run
    WHERE sweep_id = ${id} AND state IN ('failed', 'unscored') AND error IS NOT NULL
    GROUP BY error ORDER BY runs DESC, error LIMIT 10`);
  return { ...counts, errors };
}

/** No more runs start. The sweep is paused once those in flight have ended. */
export async function requestSweepPause(db: Queryable, id: string, reason: string): Promise<void> {
  await db.query(sql`
    UPDATE sweep SET reason = ${sanitizeText(reason)} WHERE id = ${id} AND state = 'running' AND reason IS NULL`);
}

/** SQL condition: sweep `s` has no run in flight, and will start none. */
export const isSweepDrained = sql`s.state = 'running' AND NOT EXISTS (
  SELECT FROM sweep_run r WHERE r.sweep_id = s.id AND r.state = 'pending' AND (s.reason IS NULL OR ${isRunLeased}))`;

export const loadDrainedSweep = <Plan>(db: Queryable, id: string) =>
  querySweep<Plan>(db, sql`s.id = ${id} AND ${isSweepDrained}`);

/** Has no effect on a sweep that was restarted with new runs since it drained. */
export async function endSweep(db: Queryable, id: string, labelJob: string | null): Promise<void> {
  const hasPendingRuns = sql`EXISTS (SELECT FROM sweep_run WHERE sweep_id = ${id} AND state = 'pending')`;
  await db.query(sql`
    UPDATE sweep SET state = CASE WHEN ${hasPendingRuns} THEN 'paused' ELSE 'done' END,
      reason = CASE WHEN ${hasPendingRuns} THEN reason END, label_job = ${labelJob}
    WHERE id = ${id} AND state = 'running' AND (reason IS NOT NULL OR NOT ${hasPendingRuns})`);
}

export async function pauseSweeps(
  db: Queryable,
  filter: { queueScope: string } | { id: string },
  reason: string,
): Promise<void> {
  const condition = 'id' in filter ? sql`id = ${filter.id}` : sql`queue_scope = ${filter.queueScope}`;
  await db.query(sql`
    UPDATE sweep SET state = 'paused', reason = ${sanitizeText(reason)} WHERE ${condition} AND state = 'running'`);
}
