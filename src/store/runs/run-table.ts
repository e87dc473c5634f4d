import sql, { empty, join, type Sql } from 'sql-template-tag';
import type { RunFilter } from '../../api/browse.ts';
import { encodeLabelIndex, missingLabelCode, type PackedLabels, type Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { Queryable } from '../database.ts';
import { rankHumanLabels } from '../labels/effective-labels.ts';
import { buildCurrentLabelsCondition } from '../labels/packed-labels.ts';
import type { Rater } from '../labels/raters.ts';
import { matchTaxonomyKinds } from './run-attributes.ts';
import { matchRunKeys } from './selection.ts';
import { metadataColumns, type RunMetadata } from './trajectories.ts';

export type TableRun = RunMetadata & { costUsd: number | null };

/** Conditions on one rater's labels. */
export interface LabelFilter {
  rater: Rater;
  taxonomy: Taxonomy;
  /** Also matches runs of a kind that the taxonomy is not for. */
  anyKind?: boolean;
  /** A regular expression over the packed labels. A run without any label never matches. */
  pattern?: string;
  /** One of these raters must have given another label to some unit. */
  disputedBy?: Rater[];
}

const joinWithOr = (conditions: Sql[]): Sql => sql`(${join([sql`false`, ...conditions], ' OR ')})`;

function buildDisputedCondition(taxonomy: Taxonomy, others: Rater[]): Sql {
  const humanRaterIds = others.filter(({ kind }) => kind === 'human').map(({ id }) => id);
  const automatedRaterIds = others.filter(({ kind }) => kind !== 'human').map(({ id }) => id);
  const symbols = taxonomy.labels.map(({ symbol }) => symbol);
  const marks = symbols.map((_, index) => encodeLabelIndex(index));
  const byHuman = sql`EXISTS (
    SELECT FROM (${rankHumanLabels(sql`p.seq = t.seq AND p.rater_id = ANY (${humanRaterIds}::int[])`)}) given
    WHERE given.effective
      AND substr(p.labels, given.unit, 1)
        NOT IN (${missingLabelCode}, (${marks}::text[])[array_position(${symbols}::text[], given.label)]))`;
  // Unequal strings need a per-unit comparison only if one has a missing label.
  const byAutomatedRater = sql`EXISTS (
    SELECT FROM packed_labels q
    WHERE q.seq = p.seq AND q.rater_id = ANY (${automatedRaterIds}::int[]) AND q.labels <> p.labels
      AND (strpos(p.labels || q.labels, ${missingLabelCode}) = 0 OR EXISTS (
        SELECT FROM unnest(string_to_array(p.labels, NULL), string_to_array(q.labels, NULL)) pair (a, b)
        WHERE a <> b AND ${missingLabelCode} NOT IN (a, b))))`;
  return joinWithOr([
    ...(humanRaterIds.length > 0 ? [byHuman] : []),
    ...(automatedRaterIds.length > 0 ? [byAutomatedRater] : []),
  ]);
}

/** For a query in which `p` is the packed labels of the run `t`. */
function buildLabelCondition({ rater, taxonomy, anyKind, pattern, disputedBy }: LabelFilter): Sql {
  const hasLabel = sql`btrim(p.labels, ${missingLabelCode}) <> ''`;
  return sql`p.rater_id = ${rater.id} AND ${buildCurrentLabelsCondition(taxonomy)}
    ${anyKind ? empty : sql`AND ${matchTaxonomyKinds(taxonomy)}`}
    ${pattern === undefined ? empty : sql`AND ${hasLabel} AND p.labels ~ ${pattern}`}
    ${disputedBy ? sql`AND ${buildDisputedCondition(taxonomy, disputedBy)}` : empty}`;
}

/** For a query in which `t` is the trajectory table. */
export function matchLabelFilters(filters: LabelFilter[]): Sql {
  return sql`EXISTS (SELECT FROM packed_labels p WHERE p.seq = t.seq AND ${joinWithOr(filters.map(buildLabelCondition))})`;
}

/** Counts the runs that meet `conditions`, have units in one of `taxonomies`, and have no label in `filters`. */
export async function countUnlabelledRuns(
  db: Queryable,
  conditions: Sql[],
  taxonomies: readonly Taxonomy[],
  filters: LabelFilter[],
): Promise<number> {
  const needsLabels = taxonomies.map(
    (taxonomy) =>
      sql`(${matchTaxonomyKinds(taxonomy)} ${taxonomy.unresolvedOnly ? sql`AND t.outcome = 'unresolved'` : empty})`,
  );
  const isLabelled = matchLabelFilters(filters.map((filter) => ({ ...filter, pattern: '', disputedBy: undefined })));
  const [row] = await db.query<{ runCount: number }>(sql`
    SELECT count(*)::int AS "runCount" FROM trajectory t
    WHERE ${join(conditions, ' AND ')} AND ${joinWithOr(needsLabels)} AND NOT ${isLabelled}`);
  return row?.runCount ?? 0;
}

export function matchNameText(text: string): Sql {
  return sql`(strpos(lower(concat_ws(' ', t.name, t.task)), lower(${text})) > 0 OR t.id = ${text})`;
}

export async function readMatchingLabels(db: Queryable, filter: LabelFilter, seqs: number[]) {
  const rows = await db.query<{ seq: number; labels: PackedLabels }>(sql`
    SELECT seq, labels FROM packed_labels p JOIN trajectory t USING (seq)
    WHERE seq = ANY (${seqs}::int[]) AND ${buildLabelCondition(filter)}`);
  return new Map(rows.map(({ seq, labels }) => [seq, labels]));
}

const cost = sql`(t.summary::json ->> 'costUsd')::float8`;
const title = sql`CASE WHEN strpos(t.name, t.task) = 0 THEN t.task ELSE t.name END`;
const sortKeys = { imported: sql`t.seq`, name: title, outcome: sql`t.outcome`, turns: sql`t.turns`, cost };

/** Returns runs in import order. */
export function readTableRuns(db: Queryable, condition: Sql): Promise<TableRun[]> {
  return db.query(
    sql`SELECT ${metadataColumns}, ${cost} AS "costUsd" FROM trajectory t WHERE ${condition} ORDER BY t.seq`,
  );
}

export function readChildren(db: Queryable, datasetId: number, parent: string): Promise<TableRun[]> {
  return readTableRuns(db, sql`t.dataset_id = ${datasetId} AND t.parent = ${parent}`);
}

/** Computes the total count and the page in one scan. */
export async function readTablePage(
  db: Queryable,
  conditions: Sql[],
  { sort, descending, offset, limit }: Pick<RunFilter, 'sort' | 'descending' | 'offset' | 'limit'>,
): Promise<{ total: number; subagents: number; runs: TableRun[] }> {
  const [{ total, subagents, seqs } = { total: 0, subagents: 0, seqs: [] }] = await db.query<{
    total: number;
    subagents: number;
    seqs: number[];
  }>(sql`
    WITH found AS MATERIALIZED (
      SELECT t.seq, t.parent, ${sortKeys[sort]} AS key FROM trajectory t WHERE ${join(conditions, ' AND ')})
    SELECT (SELECT count(*)::int FROM found) AS total, (SELECT count(parent)::int FROM found) AS subagents, ARRAY(
      SELECT seq FROM found ORDER BY key ${descending ? sql`DESC` : empty} NULLS LAST, seq
      OFFSET ${offset} LIMIT ${limit}) AS seqs`);
  const runs = await readTableRuns(db, matchRunKeys(seqs));
  return { total, subagents, runs: runs.sort((a, b) => seqs.indexOf(a.seq) - seqs.indexOf(b.seq)) };
}
