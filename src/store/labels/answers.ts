import sql, { type Sql } from 'sql-template-tag';
import type { Setting } from '../../settings/setting.ts';
import type { PackedLabels, Taxonomy } from '../../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../../taxonomies/verdict.ts';
import type { Queryable } from '../database.ts';
import { buildCurrentLabelsCondition } from './packed-labels.ts';

/** One rater's labels in a taxonomy of whole runs, for the runs `t` that meet `condition`. */
export interface AnswerFilter {
  raterId: number;
  taxonomy: Taxonomy;
  condition: Sql;
}

/** Subagents' runs are left out, as in reports. */
const buildAnswerSource = ({ raterId, taxonomy, condition }: AnswerFilter): Sql => sql`
  packed_labels p JOIN trajectory t USING (seq)
  WHERE p.rater_id = ${raterId} AND t.parent IS NULL AND ${condition} AND ${buildCurrentLabelsCondition(taxonomy)}`;

/** Run counts by label, and the number of runs that `taxonomy` applies to. */
export async function countAnswers(db: Queryable, filter: AnswerFilter) {
  const { taxonomy, condition } = filter;
  const counts = await db.query<{ labels: PackedLabels; count: number; unverified: number }>(sql`
    SELECT p.labels, count(*)::int AS count, count(*) FILTER (
      WHERE p.details -> 'citations' = '[]' OR p.details -> 'citations' @> '[{"verified": false}]')::int AS unverified
    FROM ${buildAnswerSource(filter)} GROUP BY p.labels`);
  const [selected] = await db.query<{ count: number }>(sql`
    SELECT count(*)::int AS count FROM trajectory t
    WHERE t.parent IS NULL AND ${condition} AND (${!taxonomy.unresolvedOnly} OR t.outcome = 'unresolved')`);
  return { counts, runCount: selected?.count ?? 0 };
}

interface AnswerRow {
  seq: number;
  id: string;
  name: string;
  task: string | null;
  setting: Setting;
  labels: PackedLabels;
  details: LabelDetails | null;
}

/** In import order. With `labels`, only runs that have that label. */
export function readAnswerPage(
  db: Queryable,
  filter: AnswerFilter,
  { labels, offset, limit }: { labels?: PackedLabels; offset: number; limit: number },
) {
  return db.query<AnswerRow>(sql`
    SELECT seq, t.id, t.name, t.task, (SELECT json::json FROM setting WHERE id = t.setting_id) AS setting,
      p.labels, p.details
    FROM ${buildAnswerSource(filter)} AND (${labels ?? null}::text IS NULL OR p.labels = ${labels ?? null})
    ORDER BY seq LIMIT ${limit} OFFSET ${offset}`);
}
