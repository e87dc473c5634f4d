import sql, { empty, type Sql } from 'sql-template-tag';
import { type PackedLabels, packLabels, type Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Queryable } from '../database.ts';
import type { HumanLabel } from './human-labels.ts';
import { readPackedLabels } from './packed-labels.ts';
import type { Rater } from './raters.ts';

export interface RankedHumanLabel extends Required<HumanLabel> {
  /** True if `audit` is an audit of this dataset that assigned the unit to the rater. */
  assigned: boolean;
  /** False if another label of the same rater and unit takes precedence. Adjudications are ranked separately. */
  effective: boolean;
}

/**
 * SQL relation of the current human labels `p` that match `filter`, with the columns `assigned` and `effective`.
 * This is the only definition of precedence: a label that an audit sampled, then the latest.
 */
export const rankHumanLabels = (filter: Sql): Sql => sql`
  SELECT *, 1 = row_number() OVER (
    PARTITION BY seq, rater_id, unit, adjudicated ORDER BY assigned OR weight IS NOT NULL DESC, id DESC) AS effective
  FROM (
    SELECT p.*, p.audit IS NOT NULL AND EXISTS (
      SELECT FROM audit_item i
      WHERE i.seq = p.seq AND i.unit = p.unit AND i.rater_id = p.rater_id AND i.audit_id = p.audit) AS assigned
    FROM human_label p WHERE p.replaced_at IS NULL AND ${filter}) current_label`;

export interface HumanLabelQuery {
  raterIds: readonly number[];
  /** A condition on runs `t`. */
  condition: Sql;
  /** If set, only labels from these audits compete, plus adjudications. */
  auditIds?: readonly string[];
  /** Also returns labels that are not effective, so that an export loses nothing. */
  includeSuperseded?: boolean;
}

/** Reads effective human labels and adjudications, ordered by run, rater, unit and age. */
export function readHumanLabels(db: Queryable, query: HumanLabelQuery): Promise<RankedHumanLabel[]> {
  const { raterIds, condition, auditIds, includeSuperseded } = query;
  const filter = sql`p.rater_id = ANY (${raterIds}::int[])
    AND EXISTS (SELECT FROM trajectory t WHERE t.seq = p.seq AND ${condition})
    ${auditIds ? sql`AND (p.adjudicated OR p.audit = ANY (${auditIds}::text[]))` : empty}`;
  return db.query<RankedHumanLabel>(sql`
    SELECT rater_id AS "raterId", seq, unit, label, note, audit, blind, adjudicated, weight,
      pooled_weight AS "pooledWeight", assigned, effective
    FROM (${rankHumanLabels(filter)}) ranked ${includeSuperseded ? empty : sql`WHERE effective`}
    ORDER BY seq, rater_id, unit, id`);
}

/** Converts one run's effective labels to an array with one entry per unit. */
export function indexByUnit<Label extends HumanLabel>(labels: readonly Label[], unitCount: number) {
  const byUnit = new Map(labels.map((label) => [label.unit, label]));
  return Array.from({ length: unitCount }, (_, offset) => byUnit.get(offset + 1));
}

/**
 * Reads the effective labels of a rater of any kind by run key, for the runs `t` that match `condition`. A human
 * rater's string ends at its last labelled unit, and excludes the rater's adjudications.
 */
export async function readEffectiveLabels(
  db: Queryable,
  { rater, taxonomy, condition }: { rater: Pick<Rater, 'id' | 'kind'>; taxonomy: Taxonomy; condition: Sql },
): Promise<Map<number, PackedLabels>> {
  if (rater.kind !== 'human') return readPackedLabels(db, { raterId: rater.id, taxonomy, condition });
  const applicable = taxonomy.unresolvedOnly ? sql`${condition} AND t.outcome = 'unresolved'` : condition;
  const labels = await readHumanLabels(db, { raterIds: [rater.id], condition: applicable });
  const byRun = Map.groupBy(
    labels.filter(({ adjudicated }) => !adjudicated),
    ({ seq }) => seq,
  );
  return new Map(
    byRun.entries().map(([seq, runLabels]) => {
      const symbols = indexByUnit(runLabels, runLabels.at(-1)?.unit ?? 0).map((entry) => entry?.label ?? null);
      return [seq, packLabels(taxonomy, symbols)];
    }),
  );
}
