import sql from 'sql-template-tag';
import type { Summary } from '../../trajectory/summary.ts';
import { iterateWithYield } from '../../util/yielding.ts';
import type { Queryable } from '../database.ts';
import type { Selection } from './selection.ts';
import type { RunMetadata } from './trajectories.ts';

export type ReportRun = Omit<RunMetadata, 'parent'> & { child: boolean; summary: Summary };
type StoredRow = Omit<ReportRun, 'summary'> & { summary: string };

const pageSize = 4_000;

/** Reads the selected runs by setting, and in import order within one. Pagination lets other queries interleave. */
export async function readReportRuns(db: Queryable, { condition }: Selection): Promise<ReportRun[]> {
  const rows: StoredRow[] = [];
  for (let hasMore = true; hasMore;) {
    // A cast of `summary` to json would make the database parse it too.
    const page = await db.query<StoredRow>(sql`
      SELECT seq, id, name, task, trial, kind, outcome, stop_reason AS "stopReason", setting_id AS "settingId", turns, actions,
        parent IS NOT NULL AS child, summary
      FROM trajectory t WHERE ${condition} AND seq > ${rows.at(-1)?.seq ?? 0} ORDER BY seq LIMIT ${pageSize}`);
    rows.push(...page);
    hasMore = page.length === pageSize;
  }
  // Reports scan one setting's runs many times, so those are allocated together.
  const runs: ReportRun[] = [];
  for await (const settingRows of iterateWithYield([...Map.groupBy(rows, ({ settingId }) => settingId).values()])) {
    for (const {
      seq,
      id,
      name,
      task,
      trial,
      kind,
      outcome,
      stopReason,
      settingId,
      turns,
      actions,
      child,
      summary,
    } of settingRows) {
      runs.push({
        seq,
        id,
        name,
        task,
        trial,
        kind,
        outcome,
        stopReason,
        settingId,
        turns,
        actions,
        child,
        summary: JSON.parse(summary) as Summary,
      });
    }
  }
  return runs;
}
