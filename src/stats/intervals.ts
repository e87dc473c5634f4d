import { clamp, mean, sumBy } from 'es-toolkit';
import jStat from 'jstat';

export type Interval = [low: number, high: number];

/** Minimum number of clusters for a between-run variance estimate. */
export const minRunsForInterval = 5;

export function checkRunCount(runs: number): string | null {
  return runs < minRunsForInterval
    ? `an interval needs labels from ${minRunsForInterval} runs, and there are ${runs}`
    : null;
}

/** Two-sided 95% Student t critical value for `count` independent observations. */
export function getCriticalValue(count: number): number {
  return jStat.studentt.inv(0.975, Math.max(count, 2) - 1);
}

/** Kish's effective sample size. */
export function computeEffectiveSize(weights: readonly number[]): number {
  return sumBy(weights, (weight) => weight) ** 2 / sumBy(weights, (weight) => weight ** 2);
}

/** Wilson score interval of `share` for an effective sample size `count`. */
export function computeScoreInterval(share: number, count: number, critical: number): Interval {
  const shrinkage = critical ** 2 / count;
  const centre = (share + shrinkage / 2) / (1 + shrinkage);
  const halfWidth = Math.sqrt(shrinkage * share * (1 - share) + shrinkage ** 2 / 4) / (1 + shrinkage);
  return [clamp(centre - halfWidth, 0, share), clamp(centre + halfWidth, share, 1)];
}

/** Wilson's interval for successes among independent trials, with no continuity correction. */
export function computeWilsonInterval(successes: number, trials: number, confidence = 0.95): Interval | null {
  if (trials === 0) return null;
  return computeScoreInterval(successes / trials, trials, jStat.normal.inv((1 + confidence) / 2, 0, 1));
}

export interface PairedDifference {
  n: number;
  mean: number | null;
  ci95: Interval | null;
  /** Why `ci95` is null. */
  reason: string | null;
}

/** The mean of independent differences, one for each task, with Student's interval. */
export function estimatePairedDifference(differences: readonly number[]): PairedDifference {
  const n = differences.length;
  const centre = n > 0 ? mean(differences) : null;
  if (centre === null || n < minRunsForInterval) {
    return { n, mean: centre, ci95: null, reason: `an interval needs ${minRunsForInterval} pairs, and there are ${n}` };
  }
  const variance = sumBy(differences, (difference) => (difference - centre) ** 2) / (n - 1);
  const halfWidth = getCriticalValue(n) * Math.sqrt(variance / n);
  return { n, mean: centre, ci95: [centre - halfWidth, centre + halfWidth], reason: null };
}

/** Estimates how many more labels reduce the interval's half-width to `margin`. */
export function estimateAdditionalLabels([low, high]: Interval, labels: number, margin: number): number {
  return Math.max(0, Math.ceil(labels * ((high - low) / 2 / margin) ** 2) - labels);
}
