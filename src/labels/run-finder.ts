import { groupBy, memoize } from 'es-toolkit';
import { normaliseSettingValue } from '../settings/setting.ts';
import type { Queryable } from '../store/database.ts';
import { listDatasetKeys, narrowToNames, type Selection } from '../store/runs/selection.ts';
import { type RunMetadata, readRuns } from '../store/runs/trajectories.ts';
import { InputError } from '../util/input-error.ts';

type Cells = Record<string, string>;

export type RunFinder = (cells: Cells) => RunMetadata;

/** Returns a function that finds a row's run by id, name or task, filtered by the trial and setting columns. */
export async function loadRunFinder(
  db: Queryable,
  selection: Selection,
  rows: readonly { cells: Cells }[],
): Promise<RunFinder> {
  const referencedNames = [...new Set(rows.map(({ cells }) => cells.trajectory ?? cells.task ?? ''))];
  const runs = await readRuns(db, narrowToNames(selection, referencedNames));
  const buildIndex = (getKey: (run: RunMetadata) => string, candidates = runs): Map<string, RunMetadata[]> =>
    new Map(Object.entries(groupBy(candidates, (run) => `:${getKey(run)}`)));
  const byId = buildIndex((run) => run.id);
  const byName = buildIndex((run) => run.name);
  const byTask = buildIndex(
    (run) => run.task ?? '',
    runs.filter((run) => run.parent === null),
  );
  const keys = listDatasetKeys(selection.settings);

  function matchesRow(run: RunMetadata, cells: Cells): boolean {
    const setting = selection.settings.get(run.settingId) ?? {};
    const hasSameValue = (key: string): boolean =>
      cells[key] === undefined || setting[key] === normaliseSettingValue(key, cells[key]);
    const sameTask = cells.task === undefined || run.task === null || cells.task === run.task;
    return sameTask && (cells.trial === undefined || cells.trial === run.trial) && keys.every(hasSameValue);
  }

  function findRun(cells: Cells): RunMetadata {
    const [column, value] = cells.trajectory ? ['trajectory', cells.trajectory] : ['task', cells.task];
    if (!value) throw new InputError('trajectory is empty');

    const named = (column === 'task' ? byTask : byName).get(`:${value}`) ?? [];
    const [run, ...others] = named.filter((candidate) => matchesRow(candidate, cells));
    if (run && others.length === 0) return run;
    if (run) {
      const remedy = `use its id, or add a column that tells them apart (${[...keys, 'task', 'trial'].join(', ')})`;
      throw new InputError(`${column} "${value}" matches ${others.length + 1} runs; ${remedy}`);
    }
    const narrowed = named.length > 0 ? " with this row's task, trial and setting" : '';
    throw new InputError(`${column} "${value}" matches no run${narrowed} in "${selection.dataset.name}"`);
  }

  // Memoised: a task has one run per setting, and each row of a run would repeat the search.
  const keyColumns = ['trajectory', 'task', 'trial', ...keys];
  const findRunCached = memoize(findRun, {
    getCacheKey: (cells) => JSON.stringify(keyColumns.map((key) => cells[key])),
  });
  return (cells) => byId.get(`:${cells.trajectory ?? ''}`)?.[0] ?? findRunCached(cells);
}
