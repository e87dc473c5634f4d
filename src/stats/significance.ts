import { sum, sumBy } from 'es-toolkit';
import jStat from 'jstat';
import type { Interval } from './intervals.ts';

/** The two-sided exact McNemar p-value, from the two counts of pairs whose outcomes differ. */
export function computeMcnemarP(onlyFirst: number, onlySecond: number): number {
  const discordant = onlyFirst + onlySecond;
  const fewer = Math.min(onlyFirst, onlySecond);
  // The tail is summed relative to its largest term, which is kept as a logarithm: 2^-n underflows past 1,074 pairs.
  let logLargest = -discordant * Math.LN2;
  let relativeTail = 1;
  for (let count = 1; count <= fewer; count++) {
    const growth = (discordant - count + 1) / count;
    logLargest += Math.log(growth);
    relativeTail = 1 + relativeTail / growth;
  }
  return Math.min(1, 2 * relativeTail * Math.exp(logLargest));
}

/** Benjamini-Hochberg adjusted p-values of one family, in the order given. Reject those at or below the chosen rate. */
export function adjustBenjaminiHochberg(pValues: readonly number[]): number[] {
  const largestFirst = [...pValues.entries()].sort(([, a], [, b]) => b - a);
  const adjusted = pValues.map(() => 1);
  let smallest = 1;
  for (const [rank, [index, p]] of largestFirst.entries()) {
    smallest = Math.min(smallest, p / ((pValues.length - rank) / pValues.length));
    adjusted[index] = smallest;
  }
  return adjusted;
}

export const falseDiscoveryRate = 0.05;

export interface TestResult {
  p: number | null;
  p_adjusted: number | null;
  significant: boolean | null;
}

/** Sets `p_adjusted` and `significant` in each result of one family that has a p-value. */
export function adjustPValues(results: readonly TestResult[]): void {
  const tested = results.filter(({ p }) => p !== null);
  const adjusted = adjustBenjaminiHochberg(tested.map(({ p }) => p ?? 1));
  for (const [index, result] of tested.entries()) {
    result.p_adjusted = adjusted[index] ?? 1;
    result.significant = result.p_adjusted <= falseDiscoveryRate;
  }
}

/**
 * Two-sided p-value of the paired t-test. It is never below the smallest p-value of a sign-flip test on the non-zero
 * `differences`, so that a few equal differences, which have no variance, are not significant.
 */
export function computePairedTTestP(differences: readonly number[]): number {
  const nonZeroCount = sumBy(differences, (difference) => Number(Math.abs(difference) > 1e-12));
  if (nonZeroCount < 2) return 1;
  const count = differences.length;
  const mean = sum(differences) / count;
  const variance = sumBy(differences, (difference) => (difference - mean) ** 2) / (count - 1);
  const p = variance > 0 ? 2 * jStat.studentt.cdf(-Math.abs(mean) / Math.sqrt(variance / count), count - 1) : 0;
  return Math.min(1, Math.max(p, 2 ** (1 - nonZeroCount)));
}

/**
 * Two-sided exact p-value of the paired sign-flip permutation test on integer `differences`. For values in
 * {-1, 0, 1} it equals McNemar's exact test.
 */
export function computeSignFlipP(differences: readonly number[]): number {
  let [gained, lost] = [0, 0];
  for (const difference of differences) {
    if (difference > 0) gained += difference;
    else lost -= difference;
  }
  // Null distribution of the one-sided total, up to the smaller observed total.
  const probabilities = new Float64Array(Math.min(gained, lost) + 1);
  probabilities[0] = 1;
  for (const size of differences.map(Math.abs).filter((size) => size > 0)) {
    for (let total = probabilities.length - 1; total >= 0; total--) {
      probabilities[total] =
        ((probabilities[total] ?? 0) + (total >= size ? (probabilities[total - size] ?? 0) : 0)) / 2;
    }
  }
  return Math.min(1, 2 * probabilities.reduce((sum, probability) => sum + probability));
}

/**
 * Bonett-Price 95% interval for the mean of `gains` in [-1, 1]: adds one pseudo-win and one pseudo-loss. Unlike
 * Student's interval, it has non-zero width when all gains are 0.
 */
export function computeBonettPriceInterval(gains: readonly number[]): Interval {
  const n = gains.length + 2;
  const centre = sum(gains) / n;
  const variance = (sumBy(gains, (gain) => gain ** 2) + 2) / n - centre ** 2;
  const halfWidth = jStat.normal.inv(0.975, 0, 1) * Math.sqrt(variance / n);
  return [Math.max(-1, centre - halfWidth), Math.min(1, centre + halfWidth)];
}
