import { omit } from 'es-toolkit';
import sql, { empty, type Sql } from 'sql-template-tag';
import type { Setting } from '../../settings/setting.ts';
import { InputError } from '../../util/input-error.ts';
import { unpackJson } from '../blob.ts';
import type { Database, Queryable } from '../database.ts';
import {
  computeMatchKey,
  getMatchKeyRanges,
  inferredKeys,
  type PreparedRun,
  type RunContent,
  type RunSource,
  type StoredSteps,
  serializeMatchSetting,
  toAttributes,
} from './prepare-run.ts';
import { metadataColumns, type RunMetadata } from './trajectories.ts';

/** A stored run without its body, in the form that an incoming run is compared with. */
export type StoredRun = Omit<RunMetadata, 'task' | 'trial' | 'settingId'> &
  Pick<PreparedRun, 'attributes' | 'source' | 'matchKey' | 'origin'>;

/** Returns the runs `t` that match `condition`, in import order. */
export async function readStoredRuns(db: Queryable, condition: Sql): Promise<StoredRun[]> {
  type Row = RunMetadata & { origin: string | null; setting: string; source: string; matchKey: string };
  const rows = await db.query<Row>(sql`
    SELECT ${metadataColumns}, t.origin, s.json AS setting, r.json AS source, r.match_key AS "matchKey"
    FROM trajectory t JOIN setting s ON s.id = t.setting_id JOIN run_source r ON r.seq = t.seq
    WHERE ${condition} ORDER BY t.seq`);
  return rows.map(({ task, trial, settingId: _settingId, setting, source, matchKey, ...run }) => ({
    ...run,
    attributes: toAttributes({ task, trial, setting: JSON.parse(setting) as Setting }),
    source: JSON.parse(source) as RunSource,
    matchKey: Number(matchKey),
  }));
}

export function readStoredChildren(db: Queryable, datasetId: number, parentIds: string[]): Promise<StoredRun[]> {
  return readStoredRuns(db, sql`t.dataset_id = ${datasetId} AND t.parent IN (SELECT unnest(${parentIds}::text[]))`);
}

const hasNoSource = sql`r.json NOT LIKE '%"logged":%'`;

/** Whether the dataset has a run that was stored before sources were recorded, and not imported since. */
export async function hasLegacyRuns(db: Queryable, datasetId: number): Promise<boolean> {
  const rows = await db.query(sql`
    SELECT FROM run_source r WHERE dataset_id = ${datasetId} AND match_key IS NOT NULL AND ${hasNoSource} LIMIT 1`);
  return rows.length > 0;
}

/**
 * Returns the stored runs that may be the same execution as one of `runs`: those with its id or its match key. A
 * reader's improvements can change both, so with `includeLegacy` an earlier version's runs are also found by origin.
 */
export async function readMatchCandidates(
  db: Queryable,
  datasetId: number,
  runs: readonly PreparedRun[],
  includeLegacy: boolean,
): Promise<StoredRun[]> {
  const probes = runs.flatMap((run) =>
    getMatchKeyRanges(run.matchKey).map(([low, high]) => ({ low, high, setting: omit(run.attributes, inferredKeys) })),
  );
  const origins = runs.map((run) => run.origin);
  const tasks = runs.map((run) => run.attributes.task ?? null);
  const byOrigin = sql`
    UNION SELECT seq FROM trajectory t JOIN run_source r USING (seq)
    WHERE t.dataset_id = ${datasetId} AND origin = ANY (${origins}::text[]) AND ${hasNoSource}
      AND (actions = 0 OR (task, turns) IN (SELECT * FROM unnest(${tasks}::text[], ${runs.map((run) => run.turns)}::int[])))`;
  // Two objects concatenate equally in both orders unless they have different values for a key.
  // OFFSET 0 keeps each lookup an index probe, however stale the statistics of a growing table are.
  const rows = await db.query<{ seq: number }>(sql`
    SELECT seq FROM unnest(${runs.map((run) => run.id)}::text[]) incoming (id),
      LATERAL (SELECT seq FROM trajectory t WHERE dataset_id = ${datasetId} AND t.id = incoming.id OFFSET 0) by_id
    UNION SELECT seq FROM json_to_recordset(${JSON.stringify(probes)}::json) incoming (low bigint, high bigint, setting jsonb),
      LATERAL (SELECT seq FROM run_source WHERE dataset_id = ${datasetId} AND match_key BETWEEN low AND high
        AND coalesce(match_setting || setting = setting || match_setting, true) OFFSET 0) by_key
    ${includeLegacy ? byOrigin : empty}`);
  const runKeys = rows.map(({ seq }) => seq);
  if (runKeys.length === 0) return [];
  return readStoredRuns(db, sql`t.seq = ANY (${runKeys}::int[]) AND r.seq = ANY (${runKeys}::int[])`);
}

export async function saveRunSources(
  db: Queryable,
  runs: readonly Pick<StoredRun, 'seq' | 'attributes' | 'source' | 'matchKey'>[],
): Promise<void> {
  if (runs.length === 0) return;
  const rows = runs.map((run) => ({
    seq: run.seq,
    key: run.matchKey,
    setting: serializeMatchSetting(run),
    source: JSON.stringify(run.source),
  }));
  await db.query(sql`
    UPDATE run_source r SET match_key = g.key, match_setting = g.setting::jsonb, json = g.source
    FROM json_to_recordset(${JSON.stringify(rows)}::json) g (seq int, key bigint, setting text, source text)
    WHERE r.seq = g.seq AND r.seq = ANY (${runs.map(({ seq }) => seq)}::int[])`);
}

/** Computes the match keys of runs that were stored before keys existed. */
export async function backfillMatchKeys(db: Database, datasetId: number): Promise<void> {
  for (;;) {
    await db.requestPriority.yieldToInteractiveRequests();
    const bodies = await db.query<{ seq: number; steps: Buffer }>(sql`
      SELECT seq, steps FROM trajectory_body WHERE seq = ANY (ARRAY(
        SELECT seq FROM run_source WHERE dataset_id = ${datasetId} AND match_key IS NULL LIMIT 100))`);
    if (bodies.length === 0) return;
    const sources = bodies.map(({ seq, steps: packed }) => {
      const steps = unpackJson<StoredSteps>(packed);
      return { seq, attributes: {}, source: { sessionId: steps.sessionId }, matchKey: computeMatchKey(steps) };
    });
    await saveRunSources(db, sources);
  }
}

/** Reads a run's stored columns as they are, with no credential masked. */
export async function readRunContent(db: Queryable, runKey: number) {
  const [content] = await db.query<RunContent & Pick<PreparedRun, 'evidence'>>(sql`
    SELECT turns, actions, summary, steps, outputs, evidence FROM trajectory JOIN trajectory_body USING (seq)
    WHERE seq = ${runKey}`);
  if (!content) throw new InputError('The run was deleted by another request', 'conflict');
  return content;
}
