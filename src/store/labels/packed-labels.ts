import sql, { bulk, type Sql } from 'sql-template-tag';
import type { PackedLabels, Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Verdict as JudgeVerdict, LabelDetails } from '../../taxonomies/verdict.ts';
import { CredentialMasker } from '../../trajectory/credentials.ts';
import { unpackJson } from '../blob.ts';
import type { Queryable } from '../database.ts';
import { readMaskers } from '../runs/bodies.ts';

export interface PackedRow {
  raterId: number;
  seq: number;
  labels: PackedLabels;
  /** Hash of the evidence given to the judge; null if there was none. */
  evidenceHash: string | null;
  /** From `packJson`. */
  verdicts: Uint8Array | null;
  /** Only for the label of a whole run. */
  details?: LabelDetails;
  /** From `countUnsureVerdicts`. */
  unsure?: number;
  /** For a cascade. */
  checked?: number;
  agreed?: number;
}

/** Replaces each rater's labels for each run. At most 7,000 rows, and no pair of rater and run twice. */
export async function writePackedLabels(db: Queryable, rows: readonly PackedRow[]): Promise<void> {
  if (rows.length === 0) return;
  const values = rows.map((row) => [
    row.raterId,
    row.seq,
    row.labels,
    row.evidenceHash,
    row.verdicts,
    row.details ? JSON.stringify(row.details) : null,
    row.unsure ?? null,
    row.checked ?? 0,
    row.agreed ?? 0,
  ]);
  await db.query(sql`
    INSERT INTO packed_labels (rater_id, seq, labels, evidence_hash, verdicts, details, unsure, checked, agreed)
    VALUES ${bulk(values)}
    ON CONFLICT (rater_id, seq) DO UPDATE
    SET labels = excluded.labels, evidence_hash = excluded.evidence_hash, verdicts = excluded.verdicts,
      details = excluded.details, unsure = excluded.unsure, checked = excluded.checked, agreed = excluded.agreed`);
}

/** SQL condition: labels `p` are still valid for run `t`, whose evidence and outcome can change after labelling. */
export function buildCurrentLabelsCondition(taxonomy: Taxonomy): Sql {
  const evidenceMatches = sql`(p.evidence_hash IS NULL OR p.evidence_hash = t.evidence_hash)`;
  if (taxonomy.unresolvedOnly) return sql`${evidenceMatches} AND t.outcome = 'unresolved'`;
  if (taxonomy.unit !== 'run') return evidenceMatches;
  return sql`${evidenceMatches} AND coalesce(p.details ->> 'outcome' = coalesce(t.outcome, 'unknown'), true)`;
}

/** SQL condition on both labels `p` and runs `t`; a condition on `t` alone makes each page scan all labels. */
export const buildRunLabelsCondition = (seqs: readonly number[]): Sql =>
  sql`p.seq = ANY (${seqs}::int[]) AND t.seq = ANY (${seqs}::int[])`;

/** One rater's labels by run, for the runs `t` that meet the condition. */
export async function readPackedLabels(
  db: Queryable,
  { raterId, taxonomy, condition }: { raterId: number; taxonomy: Taxonomy; condition: Sql },
): Promise<Map<number, PackedLabels>> {
  const rows = await db.query<{ seq: number; labels: string }>(sql`
    SELECT seq, labels FROM packed_labels p JOIN trajectory t USING (seq)
    WHERE p.rater_id = ${raterId} AND ${condition} AND ${buildCurrentLabelsCondition(taxonomy)}`);
  return new Map(rows.map(({ seq, labels }) => [seq, labels]));
}

/** Diagnoses and answer values by run key, for the runs `t` that meet `condition`. Citations are left out by default. */
export async function readLabelDetails(
  db: Queryable,
  { raterId, taxonomy, condition }: { raterId: number; taxonomy: Taxonomy; condition: Sql },
  { withCitations = false } = {},
): Promise<Map<number, LabelDetails>> {
  if (taxonomy.unit !== 'run') return new Map();
  const rows = await db.query<{ seq: number; details: LabelDetails }>(sql`
    SELECT seq, ${withCitations ? sql`p.details` : sql`p.details - 'citations'`} AS details
    FROM packed_labels p JOIN trajectory t USING (seq)
    WHERE p.rater_id = ${raterId} AND p.details IS NOT NULL AND ${condition}
      AND ${buildCurrentLabelsCondition(taxonomy)}`);
  return new Map(rows.map(({ seq, details }) => [seq, details]));
}

/** Reads one rater's verdicts by run key, with credentials masked. */
export async function readVerdicts<Verdict>(
  db: Queryable,
  { raterId, taxonomy, seqs }: { raterId: number; taxonomy: Taxonomy; seqs: readonly number[] },
): Promise<Map<number, Verdict[]>> {
  const rows = await db.query<{ seq: number; verdicts: Buffer }>(sql`
    SELECT seq, verdicts FROM packed_labels p JOIN trajectory t USING (seq)
    WHERE p.rater_id = ${raterId} AND ${buildRunLabelsCondition(seqs)} AND verdicts IS NOT NULL AND ${buildCurrentLabelsCondition(taxonomy)}`);
  const maskers = await readMaskers(
    db,
    rows.map(({ seq }) => seq),
  );
  return new Map(
    rows.map(({ seq, verdicts }) => {
      // The reason for a run's label can also quote its patches, which `maskers` does not cover.
      const masker = maskers.get(seq) ?? (taxonomy.unit === 'run' ? new CredentialMasker() : undefined);
      const stored = unpackJson<Verdict[]>(verdicts);
      return [seq, masker?.mask(stored) ?? stored];
    }),
  );
}

/** Maps each run that an automated rater has attempted in `taxonomy` to whether any of them gave it a label. */
export async function readAttemptedRuns(
  db: Queryable,
  datasetId: number,
  taxonomy: Taxonomy,
): Promise<Map<number, boolean>> {
  const rows = await db.query<{ seq: number; labelled: boolean }>(sql`
    SELECT seq, bool_or(labels ~ '[^.]') AS labelled
    FROM packed_labels p JOIN rater r ON r.id = p.rater_id JOIN trajectory t USING (seq)
    WHERE r.dataset_id = ${datasetId} AND r.taxonomy = ${taxonomy.id} AND ${buildCurrentLabelsCondition(taxonomy)}
    GROUP BY seq`);
  return new Map(rows.map(({ seq, labelled }) => [seq, labelled]));
}

export const countUnsureVerdicts = (verdicts: readonly (JudgeVerdict | null)[]): number =>
  verdicts.filter((verdict) => verdict?.status === 'labelled' && verdict.sure === false).length;

/** Unsure label counts by run key. Rows stored without a count get one from their verdicts, once. */
export async function readUnsureCounts(db: Queryable, raterId: number): Promise<Map<number, number>> {
  for (;;) {
    const rows = await db.query<{ seq: number; verdicts: Buffer }>(sql`
      SELECT seq, verdicts FROM packed_labels WHERE rater_id = ${raterId} AND unsure IS NULL AND verdicts IS NOT NULL LIMIT 2000`);
    if (rows.length === 0) break;
    const counts = rows.map(({ verdicts }) => countUnsureVerdicts(unpackJson(verdicts)));
    await db.query(sql`
      UPDATE packed_labels p SET unsure = counted.unsure
      FROM unnest(${rows.map(({ seq }) => seq)}::int[], ${counts}::int[]) counted (seq, unsure)
      WHERE p.rater_id = ${raterId} AND p.seq = counted.seq AND p.unsure IS NULL`);
  }
  const [all] = await db.query<{ entries: [number, number][] | null }>(sql`
    SELECT json_agg(ARRAY[seq, unsure]) AS entries FROM packed_labels WHERE rater_id = ${raterId} AND unsure IS NOT NULL`);
  return new Map(all?.entries);
}

/** Counts each automated rater's labels in the runs `t` that meet `condition`. */
export async function countLabelsByRater(
  db: Queryable,
  raterIds: readonly number[],
  condition: Sql,
): Promise<Map<number, number>> {
  const rows = await db.query<{ raterId: number; labelCount: number }>(sql`
    SELECT rater_id AS "raterId", sum(length(replace(labels, '.', '')))::int AS "labelCount"
    FROM packed_labels p JOIN trajectory t USING (seq)
    WHERE p.rater_id = ANY (${raterIds}::int[]) AND ${condition} AND (p.evidence_hash IS NULL OR p.evidence_hash = t.evidence_hash)
    GROUP BY rater_id`);
  return new Map(rows.map(({ raterId, labelCount }) => [raterId, labelCount]));
}
