import { clamp, median, sumBy } from 'es-toolkit';
import type { Measure } from '../api/reports.ts';
import { computeWilsonInterval, getCriticalValue, type Interval, minRunsForInterval } from '../stats/intervals.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';

/** Runs grouped by task. Trials of a task are correlated, so intervals are clustered by task. */
export type TaskClusters = ReportRun[][];

export function groupByTask(runs: readonly ReportRun[]): Map<string | number, ReportRun[]> {
  const tasks = new Map<string | number, ReportRun[]>();
  for (const run of runs) {
    const trials = tasks.get(run.task ?? run.seq);
    if (trials) trials.push(run);
    else tasks.set(run.task ?? run.seq, [run]);
  }
  return tasks;
}

/** Returns null when the run lacks the data. */
export type RunMetric<Value = number> = (run: ReportRun) => Value | null;

export const getSuccessIndicator: RunMetric = ({ outcome }) =>
  outcome === null ? null : Number(outcome === 'resolved');

export const emptyMeasure: Measure = { value: null, n: 0, ci95: null, bounds: null };

/** sum(numerator) / sum(denominator) over runs with both values, and its task-clustered variance. */
function computeClusteredRatio(tasks: TaskClusters, numerator: RunMetric, denominator: RunMetric) {
  const numerators = new Float64Array(tasks.length);
  const denominators = new Float64Array(tasks.length);
  let [taskCount, numeratorSum, denominatorSum] = [0, 0, 0];
  let n = 0;
  for (const runs of tasks) {
    let taskNumerator = 0;
    let taskDenominator = 0;
    for (const run of runs) {
      const amount = numerator(run);
      const runDenominator = amount === null ? null : denominator(run);
      if (amount === null || !runDenominator) continue;
      taskNumerator += amount;
      taskDenominator += runDenominator;
      n++;
    }
    if (taskDenominator === 0) continue;
    numerators[taskCount] = taskNumerator;
    denominators[taskCount++] = taskDenominator;
    numeratorSum += taskNumerator;
    denominatorSum += taskDenominator;
  }
  const value = numeratorSum / denominatorSum;
  let squaredResiduals = 0;
  for (let task = 0; task < taskCount; task++) {
    const residual = (numerators[task] ?? 0) - value * (denominators[task] ?? 0);
    squaredResiduals += residual * residual;
  }
  return { value, n, tasks: taskCount, variance: squaredResiduals / denominatorSum ** 2 };
}

/** The interval is clamped to [0, `maxValue`]. */
export function estimateRatio(
  tasks: TaskClusters,
  numerator: RunMetric,
  denominator: RunMetric,
  maxValue = Number.POSITIVE_INFINITY,
): Measure {
  const { value, n, tasks: count, variance } = computeClusteredRatio(tasks, numerator, denominator);
  if (n === 0) return emptyMeasure;
  if (count < minRunsForInterval) return { value, n, ci95: null, bounds: null };
  const halfWidth = getCriticalValue(count) * Math.sqrt((variance * count) / (count - 1));
  return { value, n, ci95: [Math.max(0, value - halfWidth), Math.min(maxValue, value + halfWidth)], bounds: null };
}

export const estimateMean = (tasks: TaskClusters, metric: RunMetric): Measure => estimateRatio(tasks, metric, () => 1);

export function estimateMedian(tasks: TaskClusters, metric: RunMetric): Measure {
  const values: number[] = [];
  for (const runs of tasks) {
    for (const run of runs) {
      const value = metric(run);
      if (value !== null) values.push(value);
    }
  }
  return values.length > 0 ? { ...emptyMeasure, value: median(values), n: values.length } : emptyMeasure;
}

/**
 * Share of runs that satisfy `predicate`, among runs where it is not null. The Wilson interval uses the effective
 * sample size under clustering by task.
 */
export function estimateRate(
  tasks: TaskClusters,
  predicate: RunMetric<boolean>,
  runs = sumBy(tasks, (trials) => trials.length),
): Measure {
  const toIndicator: RunMetric = (run) => {
    const answer = predicate(run);
    return answer === null ? null : Number(answer);
  };
  const { value, n, tasks: count, variance } = computeClusteredRatio(tasks, toIndicator, () => 1);
  if (n === 0) return emptyMeasure;
  const bernoulliVariance = value * (1 - value);
  const effectiveRuns = bernoulliVariance > 0 ? clamp(bernoulliVariance / variance, count, n) : count;
  const positiveCount = Math.round(value * n);
  const bounds: Interval | null = n < runs ? [positiveCount / runs, (positiveCount + runs - n) / runs] : null;
  return { value, n, ci95: computeWilsonInterval(value * effectiveRuns, effectiveRuns), bounds };
}
