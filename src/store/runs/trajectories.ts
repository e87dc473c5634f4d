import sql, { empty, type Sql } from 'sql-template-tag';
import type { Setting } from '../../settings/setting.ts';
import type { Outcome, RunKind } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { Queryable } from '../database.ts';
import { includeSubagents, matchRunKeys, type Selection, selectRuns } from './selection.ts';

/** The columns of a run that are stored outside its body. */
export interface RunMetadata {
  seq: number;
  id: string;
  name: string;
  task: string | null;
  trial: string | null;
  kind: RunKind;
  outcome: Outcome | null;
  stopReason: string | null;
  settingId: number;
  parent: string | null;
  turns: number;
  actions: number;
}

export const metadataColumns = sql`
  t.seq, t.id, t.name, t.task, t.trial, t.kind, t.outcome, t.stop_reason AS "stopReason",
  t.setting_id AS "settingId", t.parent, t.turns, t.actions`;

interface Page {
  after: number;
  limit: number;
}

const buildPageClause = (page?: Page): Sql =>
  sql`AND t.seq > ${page?.after ?? 0} ORDER BY t.seq ${page ? sql`LIMIT ${page.limit}` : empty}`;

/** The selected runs that results could be about. It may return some from outside `directories`. */
export function readJoinCandidates(
  db: Queryable,
  selection: Selection,
  filter: { directories?: string[]; tasks?: string[] },
) {
  const prefixes = filter.directories && filter.directories.length <= 20 ? filter.directories : [''];
  return db.query<Pick<RunMetadata, 'seq' | 'outcome' | 'settingId' | 'turns'> & { task: string; origin: string }>(sql`
    SELECT t.seq, t.task, t.outcome, t.setting_id AS "settingId", t.turns, coalesce(t.origin, '/') AS origin
    FROM trajectory t WHERE ${selection.condition} AND t.parent IS NULL AND t.task IS NOT NULL
      AND coalesce(t.origin, '') ^@ ANY (${prefixes}::text[])
      ${filter.tasks ? sql`AND t.task IN (SELECT unnest(${filter.tasks}::text[]))` : empty}
    ORDER BY t.seq`);
}

/** Without `page`, all runs are read, and summaries are omitted to save memory. */
export function readRunDetails(db: Queryable, condition: Sql, page?: Page) {
  return db.query<RunMetadata & { origin: string | null; summary: string }>(sql`
    SELECT ${metadataColumns}, t.origin, ${page ? sql`t.summary` : sql`'{}' AS summary`} FROM trajectory t
    WHERE ${condition} ${buildPageClause(page)}`);
}

/** In the order of import. */
export function readRuns(db: Queryable, selection: Selection, page?: Page) {
  return db.query<RunMetadata>(
    sql`SELECT ${metadataColumns} FROM trajectory t WHERE ${selection.condition} ${buildPageClause(page)}`,
  );
}

/** Yields the selected runs in pages of `limit`, which bounds memory. */
export async function* paginateRuns(db: Queryable, selection: Selection, limit = 500): AsyncGenerator<RunMetadata[]> {
  for (let after = 0; ;) {
    const runs = await readRuns(db, selection, { after, limit });
    if (runs.length > 0) yield runs;
    const last = runs[limit - 1];
    if (!last) return;
    after = last.seq;
  }
}

/** Yields pages of the selected top-level runs, each with its subagents' runs. */
export async function* paginateRunTrees(
  db: Queryable,
  selection: Selection,
  limit: number,
): AsyncGenerator<RunMetadata[]> {
  const rootSelection = { ...selection, condition: sql`${selection.condition} AND t.parent IS NULL` };
  for await (const runs of paginateRuns(db, rootSelection, limit)) {
    const page = { ...selection, condition: matchRunKeys(runs.map(({ seq }) => seq)) };
    yield await readRuns(db, { ...selection, condition: includeSubagents(page) });
  }
}

export type RunIdentity = Pick<RunMetadata, 'id' | 'name' | 'task'> & { setting: Setting };

export async function readRunIdentities(db: Queryable, runKeys: readonly number[]): Promise<Map<number, RunIdentity>> {
  const rows = await db.query<RunIdentity & { seq: number }>(sql`
    SELECT seq, t.id, name, task, s.json::json AS setting FROM trajectory t JOIN setting s ON s.id = t.setting_id
    WHERE seq = ANY (${runKeys}::int[])`);
  return new Map(rows.map((row) => [row.seq, row]));
}

export type RunSize = Pick<RunMetadata, 'seq' | 'settingId' | 'turns' | 'actions' | 'outcome'>;

/** Reads the columns needed to count and group units. One aggregated value is several times faster than a row per run. */
export async function readRunSizes(db: Queryable, selection: Selection): Promise<RunSize[]> {
  const [row] = await db.query<{ runs: string | null }>(sql`
    SELECT string_agg(concat_ws(',', seq, setting_id, turns, actions, outcome), ';') AS runs
    FROM trajectory t WHERE ${selection.condition}`);
  return (row?.runs?.split(';') ?? []).map((run) => {
    const [seq, settingId, turns, actions, outcome = null] = run.split(',');
    return {
      seq: Number(seq),
      settingId: Number(settingId),
      turns: Number(turns),
      actions: Number(actions),
      outcome: outcome as RunSize['outcome'],
    };
  });
}

/** One run, by its id or by a name that no other run has. */
export async function findRun(db: Queryable, dataset: string, idOrName: string) {
  for (const key of ['id', 'name']) {
    const selection = await selectRuns(db, dataset, { where: [`${key}=${idOrName}`] });
    const [run, secondRun] = await readRuns(db, selection, { after: 0, limit: 2 });
    if (secondRun) {
      throw new InputError(`trajectory: several runs are named "${idOrName}". Give an id, such as ${secondRun.id}`);
    }
    if (run) return { ...run, datasetId: selection.dataset.id };
  }
  throw new InputError(`trajectory: "${dataset}" has no run "${idOrName}"`, 'not-found');
}
