import { chunk, isEqual, isNotNil, pick, pickBy, uniqBy } from 'es-toolkit';
import sql, { bulk } from 'sql-template-tag';
import type { Evidence, Outcome } from '../../trajectory/model.ts';
import { summaryVersion } from '../../trajectory/summary.ts';
import type { Queryable } from '../database.ts';
import { ensureSettings } from './datasets.ts';
import {
  type PreparedRun,
  packEvidence,
  serializeMatchSetting,
  splitAttributes,
  unpackEvidence,
} from './prepare-run.ts';
import type { StoredRun } from './run-sources.ts';
import { saveTaskColumns } from './task-metadata.ts';
import type { RunMetadata } from './trajectories.ts';

/** Returns the task, trial and setting id of each of `runs`, and stores the settings that are new. */
async function resolveAttributes(tx: Queryable, datasetId: number, runs: readonly Pick<PreparedRun, 'attributes'>[]) {
  const fields = runs.map((run) => splitAttributes(run.attributes));
  const settingIds = await ensureSettings(
    tx,
    datasetId,
    fields.map(({ setting }) => setting),
  );
  return fields.map(({ task, trial }, index) => ({ task, trial, settingId: settingIds[index] }));
}

/** Inserts the runs whose ids the dataset lacks, and returns their keys. Call it in a transaction, with at most 1,000 runs. */
export async function insertRuns(tx: Queryable, datasetId: number, incomingRuns: PreparedRun[]): Promise<number[]> {
  const runs = uniqBy(incomingRuns, (run) => run.id);
  if (runs.length === 0) return [];
  const fields = await resolveAttributes(tx, datasetId, runs);
  const rows = runs.map((run, index) => [
    datasetId,
    run.id,
    run.name,
    fields[index]?.task,
    fields[index]?.trial,
    run.kind,
    run.outcome,
    run.stopReason,
    fields[index]?.settingId,
    run.parent,
    run.origin,
    run.turns,
    run.actions,
    run.summary,
    summaryVersion,
    run.evidenceHash,
  ]);
  const inserted = await tx.query<{ id: string; seq: number }>(sql`
    INSERT INTO trajectory (dataset_id, id, name, task, trial, kind, outcome, stop_reason, setting_id,
      parent, origin, turns, actions, summary, summary_version, evidence_hash)
    VALUES ${bulk(rows)} ON CONFLICT DO NOTHING RETURNING id, seq`);
  if (inserted.length === 0) return [];

  const runKeyById = new Map(inserted.map(({ id, seq }) => [id, seq]));
  const newRuns = runs.filter((run) => runKeyById.has(run.id));
  const bodies = newRuns.map((run) => [runKeyById.get(run.id), run.steps, run.outputs, run.evidence]);
  await tx.query(sql`INSERT INTO trajectory_body (seq, steps, outputs, evidence) VALUES ${bulk(bodies)}`);
  const sources = newRuns.map((run) => [
    runKeyById.get(run.id),
    datasetId,
    run.matchKey,
    serializeMatchSetting(run),
    JSON.stringify(run.source),
  ]);
  await tx.query(sql`INSERT INTO run_source (seq, dataset_id, match_key, match_setting, json) VALUES ${bulk(sources)}`);
  await saveTaskColumns(
    tx,
    datasetId,
    runs.map(({ taskColumns }, index) => ({ task: fields[index]?.task ?? null, taskColumns })),
  );
  return [...runKeyById.values()];
}

/** Writes the metadata of `runs`. Their subagents, at any depth, follow their task, trial, kind and setting. */
export async function updateRuns(tx: Queryable, datasetId: number, runs: readonly StoredRun[]): Promise<void> {
  if (runs.length === 0) return;
  const fields = await resolveAttributes(tx, datasetId, runs);
  const rows = runs.map((run, index) => ({
    ...pick(run, ['seq', 'name', 'kind', 'outcome', 'stopReason', 'parent', 'origin']),
    ...fields[index],
  }));
  let runKeys = runs.map(({ seq }) => seq);
  await tx.query(sql`
    UPDATE trajectory t SET name = g.name, task = g.task, trial = g.trial, kind = g.kind, outcome = g.outcome,
      stop_reason = g."stopReason", setting_id = g."settingId", parent = g.parent, origin = g.origin
    FROM json_to_recordset(${JSON.stringify(rows)}::json) g (seq int, name text, task text, trial text, kind text,
      outcome text, "stopReason" text, "settingId" int, parent text, origin text)
    WHERE t.seq = g.seq AND t.seq = ANY (${runKeys}::int[])`);
  while (runKeys.length > 0) {
    const children = await tx.query<{ seq: number }>(sql`
      UPDATE trajectory c SET task = p.task, trial = p.trial, kind = p.kind, setting_id = p.setting_id FROM trajectory p
      WHERE p.seq = ANY (${runKeys}::int[]) AND c.dataset_id = p.dataset_id AND c.parent = p.id
        AND (c.task, c.trial, c.kind, c.setting_id) IS DISTINCT FROM (p.task, p.trial, p.kind, p.setting_id)
      RETURNING c.seq`);
    runKeys = children.map(({ seq }) => seq);
  }
}

export type MutableRunMetadata = Pick<RunMetadata, 'seq' | 'task' | 'trial' | 'kind' | 'outcome' | 'settingId'>;

export async function updateRunMetadata(db: Queryable, runs: MutableRunMetadata[]): Promise<void> {
  const values = runs.map(({ seq, task, trial, kind, outcome, settingId }) => ({
    seq,
    task,
    trial,
    kind,
    outcome,
    settingId,
  }));
  await db.query(sql`
    UPDATE trajectory t SET task = g.task, trial = g.trial, kind = g.kind, outcome = g.outcome, setting_id = g."settingId"
    FROM json_to_recordset(${JSON.stringify(values)}::json)
      g (seq int, task text, trial text, kind text, outcome text, "settingId" int)
    WHERE t.seq = g.seq`);
  await db.query(
    sql`UPDATE run_source SET match_setting = NULL WHERE seq = ANY (${runs.map(({ seq }) => seq)}::int[])`,
  );
}

export async function updateOutcomes(db: Queryable, outcomes: Map<number, Outcome>): Promise<void> {
  if (outcomes.size === 0) return;
  await db.query(sql`
    UPDATE trajectory t SET outcome = g.outcome
    FROM unnest(${[...outcomes.keys()]}::int[], ${[...outcomes.values()]}::text[]) g (seq, outcome) WHERE t.seq = g.seq`);
}

/** Text that differs only in leading or trailing white space is unchanged, so that its labels stay valid. */
function mergeEvidence(stored: Evidence, incoming: Partial<Evidence>, keepExisting: boolean): Evidence {
  const changes = pickBy(incoming, (value, key) => {
    const previous = stored[key];
    if (keepExisting && isNotNil(previous)) return false;
    if (typeof value === 'string' && typeof previous === 'string') return value.trim() !== previous.trim();
    return isNotNil(value) && !isEqual(value, previous);
  });
  return { ...stored, ...changes };
}

/** Sets the evidence fields that are not null, and returns the changed runs, with counts of new patches and task texts. */
export async function updateEvidence(
  db: Queryable,
  changes: Map<number, Partial<Evidence>>,
  { keepExisting = false } = {},
) {
  const counts = { patches: 0, issues: 0, runKeys: [] as number[] };
  for (const runKeys of chunk([...changes.keys()], 100)) {
    const bodies = await db.query<{ seq: number; evidence: Buffer | null }>(
      sql`SELECT seq, evidence FROM trajectory_body WHERE seq = ANY (${runKeys}::int[])`,
    );
    const rows = bodies.flatMap(({ seq, evidence }) => {
      const stored = unpackEvidence(evidence);
      const merged = mergeEvidence(stored, changes.get(seq) ?? {}, keepExisting);
      if (isEqual(merged, stored)) return [];
      counts.runKeys.push(seq);
      counts.patches += Number(merged.patch !== stored.patch);
      counts.issues += Number(
        (['issueText', 'goldPatch', 'testPatch'] as const).some((key) => merged[key] !== stored[key]),
      );
      const packed = packEvidence(merged);
      return [[sql`${seq}::int`, sql`${packed.evidence}::bytea`, packed.evidenceHash]];
    });
    if (rows.length === 0) continue;
    await db.query(sql`
      WITH g (seq, evidence, hash) AS (VALUES ${bulk(rows)}),
        body AS (UPDATE trajectory_body b SET evidence = g.evidence FROM g WHERE b.seq = g.seq)
      UPDATE trajectory t SET evidence_hash = g.hash FROM g WHERE t.seq = g.seq`);
  }
  return counts;
}
