import { median, sum, sumBy } from 'es-toolkit';
import type { Comparison, MeanDifference } from '../api/compare.ts';
import { estimatePairedDifference } from '../stats/intervals.ts';
import {
  computeBonettPriceInterval,
  computeMcnemarP,
  computePairedTTestP,
  computeSignFlipP,
  type TestResult,
} from '../stats/significance.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { getPhases } from '../taxonomies/taxonomy.ts';
import { getSuccessIndicator, type RunMetric } from './estimates.ts';
import type { RaterLabelCounts } from './label-counts.ts';

/** One task's trials on each side. */
export interface TaskPair {
  baseline: ReportRun[];
  value: ReportRun[];
}

/** Metric values of both sides, indexed by task. */
interface PairedValues {
  baseline: number[];
  value: number[];
}

export function averageTrials(runs: readonly ReportRun[], metric: RunMetric): number | null {
  let total = 0;
  let known = 0;
  for (const run of runs) {
    const amount = metric(run);
    if (amount === null) continue;
    total += amount;
    known++;
  }
  return known > 0 ? total / known : null;
}

/** Averages trials within each task, and skips tasks without a value on both sides. */
export function collectPairedValues(pairs: readonly TaskPair[], metric: RunMetric): PairedValues {
  const values: PairedValues = { baseline: [], value: [] };
  for (const pair of pairs) {
    const baseline = averageTrials(pair.baseline, metric);
    const value = baseline === null ? null : averageTrials(pair.value, metric);
    if (baseline === null || value === null) continue;
    values.baseline.push(baseline);
    values.value.push(value);
  }
  return values;
}

const getDifferences = ({ baseline, value }: PairedValues): number[] =>
  value.map((amount, task) => amount - (baseline[task] ?? 0));

function estimateDifference(values: PairedValues): MeanDifference {
  const { n, mean, ci95, reason } = estimatePairedDifference(getDifferences(values));
  const getSideMean = (side: keyof PairedValues) => (n > 0 ? sum(values[side]) / n : null);
  return { n, baseline: getSideMean('baseline'), value: getSideMean('value'), difference: mean, ci95, reason };
}

/**
 * Estimates and tests a mean difference. Differences within {-1, 0, 1} get the exact test and the Bonett-Price
 * interval. The caller adjusts `p` with `adjustPValues`.
 */
export function testDifference(values: PairedValues): MeanDifference & TestResult {
  const [differences, estimate] = [getDifferences(values), estimateDifference(values)];
  const isBinary = (side: number[]) => side.every((amount) => amount === 0 || Math.abs(amount) === 1);
  const isExact = isBinary(differences) && isBinary(values.value);
  const countSign = (sign: number) => sumBy(differences, (difference) => Number(difference === sign));
  return {
    ...estimate,
    ci95: isExact ? estimate.ci95 && computeBonettPriceInterval(differences) : estimate.ci95,
    p: isExact ? computeMcnemarP(countSign(1), countSign(-1)) : computePairedTTestP(differences),
    p_adjusted: null,
    significant: null,
  };
}

const getRelativeChange = (baseline: number | null, value: number | null) =>
  baseline && value !== null ? (value - baseline) / baseline : null;

function compareMetric(pairs: readonly TaskPair[], metric: RunMetric): Comparison['cost'] {
  const difference = estimateDifference(collectPairedValues(pairs, metric));
  return { ...difference, change: getRelativeChange(difference.baseline, difference.value) };
}

function compareMedianTurns(pairs: readonly TaskPair[]): Comparison['median_turns'] {
  const values = collectPairedValues(pairs, (run) => run.turns);
  const getSideMedian = (side: keyof PairedValues) => (values[side].length > 0 ? median(values[side]) : null);
  const [baseline, value] = [getSideMedian('baseline'), getSideMedian('value')];
  return { baseline, value, change: getRelativeChange(baseline, value) };
}

function compareSuccess(pairs: readonly TaskPair[]): Comparison['success'] {
  const values = collectPairedValues(pairs, getSuccessIndicator);
  const gains = getDifferences(values);
  const [better, worse] = [sumBy(gains, (gain) => Number(gain > 0)), sumBy(gains, (gain) => Number(gain < 0))];
  const maxTrials = pairs.reduce((maxCount, pair) => Math.max(maxCount, pair.baseline.length, pair.value.length), 1);
  const p = maxTrials > 1 ? computeSignFlipP(scaleToIntegers(gains, maxTrials)) : computeMcnemarP(better, worse);
  const difference = estimateDifference(values);
  return {
    ...difference,
    ci95: difference.ci95 && computeBonettPriceInterval(gains),
    unknown: pairs.length - gains.length,
    better,
    worse,
    test: maxTrials > 1 ? 'sign-flip' : 'mcnemar',
    p: gains.length > 0 ? p : null,
    p_adjusted: null,
    significant: null,
  };
}

/** Scales `gains` by `trials` and rounds symmetrically; non-zero gains stay non-zero. */
function scaleToIntegers(gains: readonly number[], trials: number): number[] {
  return gains.map((gain) => Math.sign(gain) * Math.max(1, Math.round(Math.abs(gain) * trials)));
}

/** The share of a run's labelled units that are in the phase with index `phase`. */
export function createShareMetric({ taxonomy, runs }: RaterLabelCounts, phase: number): RunMetric {
  const members = getPhases(taxonomy).phaseByLabel.flatMap((labelPhase, label) => (labelPhase === phase ? label : []));
  return ({ seq }) => {
    const labels = runs.get(seq);
    if (!labels?.labelled) return null;
    let count = 0;
    for (const member of members) count += labels.counts[member] ?? 0;
    return count / labels.labelled;
  };
}

function compareShares(pairs: readonly TaskPair[], labelCounts: RaterLabelCounts): Comparison['shares'] {
  const { taxonomy } = labelCounts;
  if (taxonomy.unit === 'run') return [];
  const shares: Comparison['shares'] = [];
  for (const [phase, label] of getPhases(taxonomy).names.entries()) {
    const values = collectPairedValues(pairs, createShareMetric(labelCounts, phase));
    if (values.value.length === 0) return [];
    shares.push({ taxonomy: taxonomy.id, label, ...estimateDifference(values) });
  }
  return shares;
}

export function comparePairs(pairs: readonly TaskPair[], labelCounts: readonly RaterLabelCounts[]) {
  return {
    success: compareSuccess(pairs),
    cost: compareMetric(pairs, (run) => run.summary.costUsd),
    turns: compareMetric(pairs, (run) => run.turns),
    tool_calls: compareMetric(pairs, (run) => run.actions),
    input_tokens: compareMetric(pairs, (run) => run.summary.meanInputTokens),
    median_turns: compareMedianTurns(pairs),
    shares: labelCounts.flatMap((counts) => compareShares(pairs, counts)),
  };
}
