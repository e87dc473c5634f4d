import sql from 'sql-template-tag';
import type { Queryable } from '../database.ts';

export interface HumanLabel {
  raterId: number;
  seq: number;
  unit: number;
  /** A symbol of the rater's taxonomy. */
  label: string;
  note: string | null;
  audit: string | null;
  blind: boolean;
  adjudicated: boolean;
  /** Sampling weights of a label that was imported from another dataset's audit. */
  weight?: number | null;
  pooledWeight?: number | null;
}

export type HumanLabelKey = Pick<HumanLabel, 'raterId' | 'seq' | 'unit' | 'audit' | 'adjudicated'>;

const labelColumns = sql`rater_id AS "raterId", seq, unit, label, note, audit, blind, adjudicated`;

export const listDistinctRunKeys = (rows: readonly { seq: number }[]): number[] => [
  ...new Set(rows.map(({ seq }) => seq)),
];

const buildInputRelation = (rows: readonly HumanLabelKey[]) => sql`json_to_recordset(${JSON.stringify(rows)}::json)
  given ("raterId" int, seq int, unit int, label text, note text, audit text, blind bool, adjudicated bool,
    weight float8, "pooledWeight" float8, ordinal int)`;

/** Serialises writers per rater, so that a unit never has two current labels with the same key. */
export async function lockRaters(tx: Queryable, rows: readonly { raterId: number }[]): Promise<void> {
  const raterIds = [...new Set(rows.map((row) => row.raterId))];
  await tx.query(sql`SELECT FROM rater WHERE id = ANY (${raterIds}::int[]) ORDER BY id FOR NO KEY UPDATE`);
}

/** The run key list is redundant, but makes the planner use an index instead of a sequential scan. */
const buildKeyCondition = (rows: readonly HumanLabelKey[]) => sql`
  p.seq = ANY (${listDistinctRunKeys(rows)}::int[]) AND p.rater_id = given."raterId" AND p.seq = given.seq AND p.unit = given.unit AND p.replaced_at IS NULL
  AND p.audit IS NOT DISTINCT FROM given.audit AND p.adjudicated = given.adjudicated`;

/**
 * Stores labels and retains replaced ones as history. Labels from an audit and from outside it coexist;
 * a later element of `labels` counts as newer.
 * Requires a transaction; each `HumanLabelKey` may occur at most once in `labels`.
 */
export async function writeHumanLabels(tx: Queryable, labels: readonly HumanLabel[]): Promise<void> {
  if (labels.length === 0) return;
  await lockRaters(tx, labels);
  const given = buildInputRelation(labels.map((label, ordinal) => ({ ...label, ordinal })));
  await tx.query(sql`
    UPDATE human_label p SET replaced_at = now() FROM ${given}
    WHERE ${buildKeyCondition(labels)} AND (p.label <> given.label OR (given.note IS NOT NULL AND p.note IS DISTINCT FROM given.note))`);
  // Weights change while the source audit progresses, so a later export updates them without adding history.
  if (labels.some(({ weight }) => weight)) {
    await tx.query(sql`
      UPDATE human_label p SET weight = given.weight, pooled_weight = given."pooledWeight" FROM ${given}
      WHERE ${buildKeyCondition(labels)} AND given.weight IS NOT NULL`);
  }
  await tx.query(sql`
    INSERT INTO human_label (rater_id, seq, unit, label, note, audit, blind, adjudicated, weight, pooled_weight)
    SELECT "raterId", seq, unit, label, note, audit, blind, adjudicated, weight, "pooledWeight" FROM ${given}
    WHERE NOT EXISTS (SELECT FROM human_label p WHERE ${buildKeyCondition(labels)}) ORDER BY ordinal`);
}

/** Like `writeHumanLabels`, but a null `note` or `label` removes the current value, which is retained as history. */
export async function replaceHumanLabels(
  tx: Queryable,
  labels: readonly (Omit<HumanLabel, 'label'> & { label: string | null })[],
): Promise<void> {
  await lockRaters(tx, labels);
  await tx.query(sql`
    UPDATE human_label p SET replaced_at = now() FROM ${buildInputRelation(labels)}
    WHERE ${buildKeyCondition(labels)} AND (p.label, p.note) IS DISTINCT FROM (given.label, given.note)`);
  await writeHumanLabels(
    tx,
    labels.flatMap(({ label, ...rest }) => (label === null ? [] : { ...rest, label })),
  );
}

/** Withdraws other admins' adjudications of this unit, so that it has at most one. */
export async function withdrawOtherAdjudications(tx: Queryable, taxonomy: string, key: HumanLabelKey): Promise<void> {
  await tx.query(sql`SELECT FROM trajectory WHERE seq = ${key.seq} FOR NO KEY UPDATE`);
  await tx.query(sql`
    UPDATE human_label p SET replaced_at = now() FROM rater r
    WHERE r.id = p.rater_id AND r.taxonomy = ${taxonomy} AND r.id <> ${key.raterId}
      AND p.seq = ${key.seq} AND p.unit = ${key.unit} AND p.adjudicated AND p.replaced_at IS NULL`);
}

export function readLabelHistory(db: Queryable, seq: number) {
  return db.query<HumanLabel & { taxonomy: string; rater: string; givenAt: Date; replacedAt: Date | null }>(sql`
    SELECT r.taxonomy, r.name AS rater, ${labelColumns}, p.created_at AS "givenAt", p.replaced_at AS "replacedAt"
    FROM human_label p JOIN rater r ON r.id = p.rater_id WHERE seq = ${seq} ORDER BY r.taxonomy, unit, p.id`);
}

/** Reads the last label for each key of the rater in these runs. `label` is null if it was withdrawn. */
export function readLastLabels(db: Queryable, raterId: number, seqs: readonly number[]) {
  return db.query<HumanLabelKey & { label: string | null; note: string | null }>(sql`
    SELECT DISTINCT ON (seq, unit, audit, adjudicated) rater_id AS "raterId", seq, unit, audit, adjudicated,
      CASE WHEN replaced_at IS NULL THEN label END AS label, CASE WHEN replaced_at IS NULL THEN note END AS note
    FROM human_label WHERE rater_id = ${raterId} AND seq = ANY (${seqs}::int[])
    ORDER BY seq, unit, audit, adjudicated, id DESC`);
}
