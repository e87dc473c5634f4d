import { sumBy } from 'es-toolkit';
import type { CompareQuery, Comparison, ComparisonFamily, Explanation } from '../api/compare.ts';
import type { SettingValues } from '../api/fields.ts';
import {
  compareNatural,
  getSettingValue,
  groupBySetting,
  listSettingKeys,
  listVaryingKeys,
} from '../settings/grouping.ts';
import type { SettingValue } from '../settings/setting.ts';
import { adjustPValues } from '../stats/significance.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { iterateWithYield } from '../util/yielding.ts';
import { groupByTask } from './estimates.ts';
import { comparePairs, type TaskPair } from './paired.ts';
import type { SettingRuns, Study } from './study.ts';

export interface Contrast {
  key: string;
  baseline: SettingValue;
}

export interface PairingOptions extends Pick<CompareQuery, 'ignore' | 'trials'> {
  explain?: (pairs: readonly TaskPair[]) => Explanation;
}

/** Builds one family per benchmark: each other value of `contrast.key` against the baseline, other keys being equal. */
export async function buildFamilies(
  study: Study,
  contrast: Contrast,
  options: PairingOptions,
): Promise<ComparisonFamily[]> {
  const { ignore, trials } = options;
  const { key, baseline } = contrast;
  const matchedKeys = listSettingKeys(study.cells.map(({ setting }) => setting)).filter(
    (other) => other !== key && !ignore.includes(other),
  );
  const familyKeys = matchedKeys.filter((other) => other === 'benchmark');

  const families: ComparisonFamily[] = [];
  for (const benchmark of groupBySetting(study.cells, familyKeys)) {
    const comparisons: Comparison[] = [];
    const unmatched: SettingValues[] = [];
    for await (const { setting, items } of iterateWithYield(groupBySetting(benchmark.items, matchedKeys))) {
      const sides = groupBySetting(items, [key]).map((side) => ({
        value: getSettingValue(side.setting, key),
        cells: side.items,
      }));
      const base = sides.find(({ value }) => value === baseline);
      const baseTasks = base && sides.length > 1 && groupCellsByTask(base.cells, trials);
      for (const { value, cells } of sides) {
        if (value === baseline) continue;
        if (!baseTasks || value === null) {
          unmatched.push({ ...setting, [key]: value });
          continue;
        }
        const also_differs = listDifferingKeys(base.cells, cells, ignore).filter((other) => other !== key);
        const results = compareTasks(study, baseTasks, groupCellsByTask(cells, trials), options);
        comparisons.push({ setting, value, also_differs, ...results });
      }
    }
    adjustPValues(comparisons.map(({ success }) => success));
    families.push({
      key,
      baseline,
      benchmark: getSettingValue(benchmark.setting, 'benchmark'),
      comparisons,
      unmatched,
    });
  }
  return families;
}

type TaskRuns = ReturnType<typeof groupByTask>;

function groupCellsByTask(cells: readonly SettingRuns[], trials: PairingOptions['trials']): TaskRuns {
  const tasks = groupByTask(cells.flatMap((cell) => cell.runs).filter((run) => run.task !== null));
  if (trials === 'mean') return tasks;
  const compareTrials = (a: ReportRun, b: ReportRun) => compareNatural(a.trial ?? '', b.trial ?? '') || a.seq - b.seq;
  return new Map([...tasks].map(([task, runs]) => [task, runs.toSorted(compareTrials).slice(0, 1)]));
}

function compareTasks(
  { labelCounts }: Study,
  baselineTasks: TaskRuns,
  valueTasks: TaskRuns,
  { explain }: PairingOptions,
) {
  const pairs: TaskPair[] = [];
  for (const [task, baseline] of baselineTasks) {
    const value = valueTasks.get(task);
    if (value) pairs.push({ baseline, value });
  }
  return {
    paired: pairs.length,
    unpaired: { baseline: baselineTasks.size - pairs.length, value: valueTasks.size - pairs.length },
    repeated: sumBy(pairs, (pair) => Number(pair.baseline.length > 1 || pair.value.length > 1)),
    ...comparePairs(pairs, labelCounts),
    ...explain?.(pairs),
  };
}

/** The keys of `ignore` that have several values among the two sides. */
function listDifferingKeys(
  baseline: readonly SettingRuns[],
  value: readonly SettingRuns[],
  ignore: readonly string[],
): string[] {
  const varying = listVaryingKeys([...baseline, ...value].map(({ setting }) => setting));
  return varying.filter((key) => ignore.includes(key));
}
