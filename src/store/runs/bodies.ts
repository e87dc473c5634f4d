import { once } from 'es-toolkit';
import sql from 'sql-template-tag';
import { CredentialMasker } from '../../trajectory/credentials.ts';
import type { Evidence } from '../../trajectory/model.ts';
import { type LongOutputs, restoreObservations, truncateObservations } from '../../trajectory/outline.ts';
import { summariseTrajectory, summaryVersion } from '../../trajectory/summary.ts';
import { packJson, unpackJson } from '../blob.ts';
import type { Queryable } from '../database.ts';
import { type StoredSteps, unpackEvidence } from './prepare-run.ts';
import type { Selection } from './selection.ts';

// The database holds run text verbatim. Every reader that shows or sends that text gets it from this module, masked.

export interface ReadOptions {
  /** Returns the stored text without masking. Only for an admin's explicit request. */
  showCredentials?: boolean;
}

/** True unless a current summary counts no credential in the steps. `t` is the trajectory table. */
const mayHaveCredentials = sql`(t.summary_version <> ${summaryVersion} OR t.summary NOT LIKE '%"credentials":0%')`;

const stepsVersion = sql`t.turns || '/' || t.actions`;

/** Each part is decompressed on access, which keeps a batch of bodies small. */
export interface RunBody {
  seq: number;
  evidenceHash: string;
  /** Changes when the run's log grows. */
  stepsVersion: string;
  /** Long observations are truncated. */
  steps(): StoredSteps;
  packedSteps: Uint8Array;
  evidence(): Evidence;
  /** The number of credentials that are masked by default in the steps and the evidence. */
  countCredentials(): number;
}

interface PackedSteps {
  steps: Uint8Array;
  outputs: Uint8Array | null;
}

/** Masks before truncating, because a credential that is cut in two may no longer be recognised. */
function maskSteps(packed: PackedSteps) {
  const stored = unpackJson<StoredSteps>(packed.steps);
  const fullTurns = restoreObservations(stored.turns, packed.outputs ? unpackJson<LongOutputs>(packed.outputs) : {});
  const masker = new CredentialMasker();
  const [taskText, maskedTurns] = masker.mask([stored.taskText, fullTurns] as const);
  const { turns, outputs } = truncateObservations(maskedTurns);
  return { steps: { ...stored, taskText, turns }, outputs, masker, maskedCount: masker.maskedCount };
}

/** A body as stored, which can be sent to a worker thread. Read its content only through `toRunBody`. */
export interface BodyRow extends PackedSteps {
  seq: number;
  hash: string;
  stepsVersion: string;
  /** Turns plus actions. */
  stepCount: number;
  evidence: Uint8Array | null;
  needsMasking: boolean;
}

export function readBodyRows(db: Queryable, runKeys: readonly number[]): Promise<BodyRow[]> {
  return db.query<BodyRow>(sql`
    SELECT seq, evidence_hash AS hash, ${stepsVersion} AS "stepsVersion", t.turns + t.actions AS "stepCount", steps, evidence,
      ${mayHaveCredentials} AS "needsMasking", CASE WHEN ${mayHaveCredentials} THEN outputs END AS outputs
    FROM trajectory t JOIN trajectory_body USING (seq) WHERE seq = ANY (${runKeys}::int[]) ORDER BY seq`);
}

export function toRunBody(row: BodyRow, { showCredentials }: ReadOptions = {}): RunBody {
  const getMaskedSteps = row.needsMasking ? once(() => maskSteps(row)) : undefined;
  const maskEvidence = () => {
    const masker = getMaskedSteps?.().masker.fork() ?? new CredentialMasker();
    return { evidence: masker.mask(unpackEvidence(row.evidence)), maskedCount: masker.maskedCount };
  };
  const isVerbatim = showCredentials || !getMaskedSteps;
  return {
    seq: row.seq,
    evidenceHash: row.hash,
    stepsVersion: row.stepsVersion,
    steps: () => (isVerbatim ? unpackJson<StoredSteps>(row.steps) : getMaskedSteps().steps),
    get packedSteps() {
      return isVerbatim ? row.steps : packJson(getMaskedSteps().steps);
    },
    evidence: () => (showCredentials ? unpackEvidence(row.evidence) : maskEvidence().evidence),
    countCredentials: () => (getMaskedSteps?.().maskedCount ?? 0) + maskEvidence().maskedCount,
  };
}

export async function readBodies(db: Queryable, runKeys: readonly number[], options?: ReadOptions): Promise<RunBody[]> {
  return (await readBodyRows(db, runKeys)).map((row) => toRunBody(row, options));
}

/** Omits the rows of runs that have grown since their bodies were read. Labels of the earlier steps would be misaligned. */
export async function omitGrownRuns<Row extends Pick<RunBody, 'seq' | 'stepsVersion'>>(
  db: Queryable,
  rows: readonly Row[],
): Promise<Row[]> {
  const runs = await db.query<{ seq: number; version: string }>(
    sql`SELECT seq, ${stepsVersion} AS version FROM trajectory t WHERE seq = ANY (${rows.map(({ seq }) => seq)}::int[])`,
  );
  const versions = new Map(runs.map(({ seq, version }) => [seq, version]));
  return rows.filter((row) => versions.get(row.seq) === row.stepsVersion);
}

/** A run's stored columns, not yet masked. Pass it to `unpackFullBody`. */
export interface PackedBody extends PackedSteps {
  evidence: Uint8Array | null;
  needsMasking: boolean;
}

export async function readPackedBodies(db: Queryable, runKeys: readonly number[]): Promise<Map<number, PackedBody>> {
  const rows = await db.query<PackedBody & { seq: number }>(sql`
    SELECT seq, steps, outputs, evidence, ${mayHaveCredentials} AS "needsMasking"
    FROM trajectory t JOIN trajectory_body USING (seq) WHERE seq = ANY (${runKeys}::int[])`);
  return new Map(rows.map((row) => [row.seq, row]));
}

/** Returns the steps with whole observations, and the evidence. It needs no database, so it can run in a worker thread. */
export function unpackFullBody(body: PackedBody, { showCredentials }: ReadOptions): StoredSteps & Evidence {
  const stored = unpackJson<StoredSteps>(body.steps);
  const fullTurns = restoreObservations(stored.turns, body.outputs ? unpackJson<LongOutputs>(body.outputs) : {});
  const evidence = unpackEvidence(body.evidence);
  if (showCredentials) return { ...stored, turns: fullTurns, ...evidence };
  const masker = new CredentialMasker();
  const text = [stored.taskText, fullTurns] as const;
  const [taskText, turns] = body.needsMasking ? masker.mask(text) : text;
  return { ...stored, taskText, turns, ...masker.mask(evidence) };
}

/** Runs with no long observation are omitted. */
export async function readLongOutputs(
  db: Queryable,
  runKeys: readonly number[],
  { showCredentials = false }: ReadOptions = {},
): Promise<Map<number, LongOutputs>> {
  const rows = await db.query<{ seq: number; steps: Buffer | null; outputs: Buffer | null }>(sql`
    SELECT seq, outputs, CASE WHEN ${mayHaveCredentials} AND NOT ${showCredentials} THEN steps END AS steps
    FROM trajectory t JOIN trajectory_body USING (seq) WHERE seq = ANY (${runKeys}::int[])`);
  return new Map(
    rows.flatMap(({ seq, steps, outputs }): [number, LongOutputs][] => {
      if (steps) return [[seq, maskSteps({ steps, outputs }).outputs]];
      return outputs ? [[seq, unpackJson<LongOutputs>(outputs)]] : [];
    }),
  );
}

/**
 * Returns a masker for each of `runKeys` that has credentials in its steps. It is for stored text that quotes the run,
 * such as a judge's reason or request, which may predate masking.
 */
export async function readMaskers(db: Queryable, runKeys: readonly number[]): Promise<Map<number, CredentialMasker>> {
  const rows = await db.query<PackedSteps & { seq: number }>(sql`
    SELECT seq, steps, outputs FROM trajectory t JOIN trajectory_body USING (seq)
    WHERE seq = ANY (${runKeys}::int[]) AND ${mayHaveCredentials}`);
  return new Map(rows.map((row) => [row.seq, maskSteps(row).masker]));
}

/** Lists the selected runs whose steps have credentials, from their summaries. */
export function listRunsWithCredentials(db: Queryable, { condition }: Selection) {
  return db.query<{ id: string; name: string; count: number }>(sql`
    SELECT id, name, (summary::json->>'credentials')::int AS count FROM trajectory t
    WHERE ${condition} AND summary_version = ${summaryVersion} AND ${mayHaveCredentials} ORDER BY seq`);
}

export async function readEvidenceHashes(db: Queryable, runKeys: readonly number[]): Promise<Map<number, string>> {
  const rows = await db.query<{ seq: number; hash: string }>(
    sql`SELECT seq, evidence_hash AS hash FROM trajectory WHERE seq = ANY (${runKeys}::int[])`,
  );
  return new Map(rows.map(({ seq, hash }) => [seq, hash]));
}

/** Recomputes summaries older than `summaryVersion`, so that a report never mixes two versions. */
export async function refreshSummaries(db: Queryable): Promise<void> {
  for (;;) {
    const stale = await db.query<{ seq: number }>(
      sql`SELECT seq FROM trajectory WHERE summary_version < ${summaryVersion} ORDER BY summary_version LIMIT 50`,
    );
    if (stale.length === 0) return;
    const runKeys = stale.map(({ seq }) => seq);
    const outputs = await readLongOutputs(db, runKeys, { showCredentials: true });
    const summaries = (await readBodies(db, runKeys, { showCredentials: true })).map((body) => {
      const steps = body.steps();
      const turns = restoreObservations(steps.turns, outputs.get(body.seq) ?? {});
      return { seq: body.seq, summary: JSON.stringify(summariseTrajectory({ ...steps, turns })) };
    });
    await db.query(sql`
      UPDATE trajectory t SET summary = fresh.summary, summary_version = ${summaryVersion}
      FROM json_to_recordset(${JSON.stringify(summaries)}::json) fresh (seq int, summary text) WHERE t.seq = fresh.seq`);
  }
}
