import sql, { type Sql } from 'sql-template-tag';
import { countUnits, missingLabelCode } from '../../taxonomies/taxonomy.ts';
import { summaryVersion } from '../../trajectory/summary.ts';
import { packJson, unpackJson } from '../blob.ts';
import type { Queryable } from '../database.ts';
import { readStrata } from '../labels/audits.ts';
import { findTaxonomy } from '../labels/taxonomies.ts';
import type { RunContent } from './prepare-run.ts';

export interface StepCounts {
  turns: number;
  actions: number;
}

/** The effect of new steps on the run `seq`. `unchanged` counts the leading steps that the old and new lists share. */
export interface StepChange {
  seq: number;
  before: StepCounts;
  after: StepCounts;
  unchanged: StepCounts;
}

interface RaterUnits {
  raterId: number;
  unchangedCount: number;
  unitCount: number;
}

/** For each rater with labels or audit items on the run: how many units keep their labels, and how many there will be. */
async function readRaterUnits(db: Queryable, { seq, before, after, unchanged }: StepChange): Promise<RaterUnits[]> {
  const raters = await db.query<{ id: number; taxonomy: string }>(sql`
    SELECT id, taxonomy FROM rater WHERE id IN (
      SELECT rater_id FROM packed_labels WHERE seq = ${seq} UNION SELECT rater_id FROM human_label WHERE seq = ${seq}
      UNION SELECT rater_id FROM audit_item WHERE seq = ${seq})`);
  const isRunUnchanged = unchanged.turns === before.turns && before.turns === after.turns;
  return Array.fromAsync(raters, async (rater) => {
    const taxonomy = await findTaxonomy(db, rater.taxonomy);
    const unchangedCount = { turn: unchanged.turns, action: unchanged.actions, run: Number(isRunUnchanged) }[
      taxonomy.unit
    ];
    return { raterId: rater.id, unchangedCount, unitCount: countUnits(taxonomy, { ...after, outcome: 'unresolved' }) };
  });
}

const toUnitsTable = (units: RaterUnits[]): Sql =>
  sql`json_to_recordset(${JSON.stringify(units)}::json) u ("raterId" int, "unchangedCount" int, "unitCount" int)`;

const isChangedHumanLabel = (seq: number): Sql =>
  sql`p.seq = ${seq} AND p.rater_id = u."raterId" AND p.unit > u."unchangedCount" AND p.replaced_at IS NULL`;

export async function countHumanLabelsOnChangedSteps(db: Queryable, change: StepChange): Promise<number> {
  const units = await readRaterUnits(db, change);
  if (units.length === 0) return 0;
  const rows = await db.query(
    sql`SELECT FROM human_label p, ${toUnitsTable(units)} WHERE ${isChangedHumanLabel(change.seq)}`,
  );
  return rows.length;
}

/** Keeps the labels of unchanged units. A judge's other labels become missing, and human ones move to the history. */
export async function resetChangedLabels(tx: Queryable, change: StepChange): Promise<void> {
  const { seq } = change;
  const units = await readRaterUnits(tx, change);
  if (units.length === 0) return;
  const unitsTable = toUnitsTable(units);
  await tx.query(
    sql`UPDATE human_label p SET replaced_at = now() FROM ${unitsTable} WHERE ${isChangedHumanLabel(seq)}`,
  );
  await tx.query(sql`
    DELETE FROM audit_item USING ${unitsTable} WHERE seq = ${seq} AND rater_id = u."raterId" AND unit > u."unitCount"`);
  await tx.query(sql`
    DELETE FROM packed_labels USING ${unitsTable} WHERE seq = ${seq} AND rater_id = u."raterId" AND u."unchangedCount" = 0`);
  const rows = await tx.query<RaterUnits & { labels: string; verdicts: Buffer | null }>(sql`
    SELECT u.*, labels, verdicts FROM packed_labels p, ${unitsTable}
    WHERE seq = ${seq} AND rater_id = u."raterId" FOR UPDATE OF p`);
  for (const { raterId, unchangedCount, unitCount, labels, verdicts } of rows) {
    await tx.query(sql`
      UPDATE packed_labels SET labels = ${labels.slice(0, unchangedCount).padEnd(unitCount, missingLabelCode)},
        verdicts = ${verdicts && packJson(unpackJson<unknown[]>(verdicts).slice(0, unchangedCount))}
      WHERE seq = ${seq} AND rater_id = ${raterId}`);
  }
}

export async function replaceSteps(tx: Queryable, change: StepChange, content: RunContent): Promise<void> {
  const { seq } = change;
  await tx.query(sql`
    WITH body AS (UPDATE trajectory_body SET steps = ${content.steps}, outputs = ${content.outputs} WHERE seq = ${seq})
    UPDATE trajectory SET turns = ${content.turns}, actions = ${content.actions}, summary = ${content.summary},
      summary_version = ${summaryVersion}
    WHERE seq = ${seq}`);
  await resetChangedLabels(tx, change);
}

/** An audit's labels get their sampling weights from the stratum that lists their run. */
async function moveAuditItems(tx: Queryable, seq: number, duplicateKey: number): Promise<void> {
  const items = await tx.query<{ auditId: string }>(
    sql`UPDATE audit_item SET seq = ${seq} WHERE seq = ${duplicateKey} RETURNING audit_id AS "auditId"`,
  );
  for (const auditId of new Set(items.map((item) => item.auditId))) {
    const strata = await readStrata(tx, auditId);
    if (strata.some(({ seqs }) => seqs.includes(seq))) continue;
    const moved = strata.map((stratum) => ({
      ...stratum,
      seqs: stratum.seqs.map((key) => (key === duplicateKey ? seq : key)),
    }));
    await tx.query(sql`UPDATE audit SET strata = ${JSON.stringify(moved)} WHERE id = ${auditId}`);
  }
}

/**
 * Moves the labels, audit items and traces of the run `duplicateKey` to the run `seq`, which has the same steps, and
 * deletes the duplicate. Returns the number of human labels that a different, later label by the same rater superseded.
 */
export async function absorbDuplicate(tx: Queryable, seq: number, duplicateKey: number): Promise<number> {
  await tx.query(sql`SELECT FROM trajectory WHERE seq IN (${seq}, ${duplicateKey}) FOR UPDATE`);
  await tx.query(sql`UPDATE human_label SET seq = ${seq} WHERE seq = ${duplicateKey}`);
  const superseded = await tx.query<{ differs: boolean }>(sql`
    UPDATE human_label p SET replaced_at = now() FROM human_label later
    WHERE p.seq = ${seq} AND later.seq = ${seq} AND p.replaced_at IS NULL AND later.replaced_at IS NULL AND later.id > p.id
      AND later.rater_id = p.rater_id AND later.unit = p.unit AND later.adjudicated = p.adjudicated
      AND later.audit IS NOT DISTINCT FROM p.audit
    RETURNING later.label <> p.label AS differs`);
  // Where a judge or a model labelled both runs, the duplicate's labels fill the units that are missing.
  await tx.query(sql`
    UPDATE packed_labels p SET labels = (
      SELECT string_agg(coalesce(nullif(own, ${missingLabelCode}), other, ${missingLabelCode}), '' ORDER BY unit)
      FROM unnest(string_to_array(p.labels, NULL), string_to_array(d.labels, NULL)) WITH ORDINALITY u (own, other, unit)),
      details = CASE WHEN p.labels = ${missingLabelCode} THEN d.details ELSE p.details END,
      verdicts = CASE WHEN p.labels = ${missingLabelCode} THEN d.verdicts ELSE p.verdicts END
    FROM packed_labels d WHERE p.seq = ${seq} AND d.seq = ${duplicateKey} AND d.rater_id = p.rater_id AND p.labels <> ''`);
  await tx.query(sql`
    UPDATE packed_labels SET seq = ${seq}
    WHERE seq = ${duplicateKey} AND rater_id NOT IN (SELECT rater_id FROM packed_labels WHERE seq = ${seq})`);
  await tx.query(sql`
    UPDATE call_use SET seq = ${seq}
    WHERE seq = ${duplicateKey} AND key NOT IN (SELECT key FROM call_use WHERE seq = ${seq})`);
  await tx.query(sql`
    INSERT INTO tuning_run (rater_id, seq) SELECT rater_id, ${seq} FROM tuning_run WHERE seq = ${duplicateKey}
    ON CONFLICT DO NOTHING`);
  await moveAuditItems(tx, seq, duplicateKey);
  await tx.query(sql`UPDATE task_fact SET peer_seq = ${seq} WHERE peer_seq = ${duplicateKey}`);
  await tx.query(sql`
    UPDATE trajectory child SET parent = kept.id FROM trajectory kept, trajectory duplicate
    WHERE kept.seq = ${seq} AND duplicate.seq = ${duplicateKey}
      AND child.dataset_id = kept.dataset_id AND child.parent = duplicate.id`);
  await tx.query(sql`DELETE FROM trajectory WHERE seq = ${duplicateKey}`);
  return superseded.filter(({ differs }) => differs).length;
}
