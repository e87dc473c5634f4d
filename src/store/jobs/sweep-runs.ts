import sql from 'sql-template-tag';
import { sanitizeText } from '../../util/text.ts';
import type { Database, Queryable } from '../database.ts';
import type { PreparedRun } from '../runs/prepare-run.ts';
import { insertRuns } from '../runs/write-runs.ts';
import { isRunLeased, isSweepDrained, type PlannedRun } from './sweeps.ts';

/** A run to execute or, with a null `key`, the finalization of the sweep. */
export interface SweepEntry {
  /** The id of its queue entry, and the key of its lease. */
  id: string;
  sweepId: string;
  key: string | null;
}

/** Only this many waiting runs of a sweep are in the queue at once. */
const maxQueuedRuns = 100;

/** The next entries of the sweeps in `queueScope`, or of all sweeps if it is null. */
export function listSweepEntries(
  db: Queryable,
  queueScope: string | null,
): Promise<(SweepEntry & { task: string | null; priority: number })[]> {
  const isSelected = sql`s.state = 'running' AND s.queue_scope = coalesce(${queueScope}, s.queue_scope)`;
  return db.query(sql`
    SELECT s.id || '-' || next.key AS id, s.id AS "sweepId", next.key, next.task,
      row_number() OVER (PARTITION BY s.id ORDER BY next.position)::int AS priority
    FROM sweep s, LATERAL (
      SELECT key, task, position FROM sweep_run r WHERE r.sweep_id = s.id AND r.state = 'pending' AND NOT ${isRunLeased}
      ORDER BY position LIMIT ${maxQueuedRuns}) next
    WHERE ${isSelected} AND s.reason IS NULL
    UNION ALL SELECT s.id || '-end', s.id, NULL, NULL, 1 FROM sweep s WHERE ${isSelected} AND ${isSweepDrained}`);
}

/** Returns undefined if the run has ended, or the sweep starts no more runs. */
export async function findPendingRun(db: Queryable, { sweepId, key }: SweepEntry): Promise<PlannedRun | undefined> {
  const [run] = await db.query<PlannedRun>(sql`
    SELECT setting_hash AS "settingHash", task, trial FROM sweep_run r JOIN sweep s ON s.id = r.sweep_id
    WHERE s.id = ${sweepId} AND key = ${key} AND r.state = 'pending' AND s.state = 'running' AND s.reason IS NULL`);
  return run;
}

/** Stores the run and updates its state in one transaction. Of two attempts at one run, the first to end is kept. */
export function commitSweepRun(
  db: Database,
  { sweepId, key }: SweepEntry,
  runs: PreparedRun[],
  error: string | null,
): Promise<void> {
  return db.transaction(async (tx) => {
    const [sweep] = await tx.query<{ datasetId: number }>(
      sql`UPDATE sweep SET endpoint_failures = 0 WHERE id = ${sweepId} RETURNING dataset_id AS "datasetId"`,
    );
    const [previous] = await tx.query<{ state: string }>(
      sql`SELECT state FROM sweep_run WHERE sweep_id = ${sweepId} AND key = ${key}`,
    );
    // A run that was removed from the study has no row. It is paid for, so it is stored too.
    if (!sweep || previous?.state === 'done' || previous?.state === 'unscored') return;
    await insertRuns(tx, sweep.datasetId, runs);
    await tx.query(sql`
      UPDATE sweep_run SET state = ${error ? 'unscored' : 'done'}, error = ${error && sanitizeText(error)}
      WHERE sweep_id = ${sweepId} AND key = ${key}`);
  });
}

export async function failSweepRun(db: Queryable, { sweepId, key }: SweepEntry, error: string): Promise<void> {
  await db.query(sql`
    UPDATE sweep_run SET state = 'failed', error = ${sanitizeText(error)}
    WHERE sweep_id = ${sweepId} AND key = ${key} AND state = 'pending'`);
}

/** Returns the new count of consecutive endpoint failures. */
export async function incrementEndpointFailures(db: Queryable, sweepId: string): Promise<number> {
  const [sweep] = await db.query<{ count: number }>(sql`
    UPDATE sweep SET endpoint_failures = endpoint_failures + 1 WHERE id = ${sweepId}
    RETURNING endpoint_failures AS count`);
  return sweep?.count ?? 0;
}
