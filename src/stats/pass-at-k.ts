import { clamp, sum, sumBy } from 'es-toolkit';
import { computeWilsonInterval, type Interval } from './intervals.ts';

/** The trials of one task under one setting. */
export interface TrialSample {
  trials: number;
  resolved: number;
}

/** C(`subset`, `k`) / C(`total`, `k`): the probability that `k` trials drawn without replacement all lie in a subset. */
function computeSubsetProbability(subset: number, total: number, k: number): number {
  let probability = 1;
  for (let drawn = 0; drawn < k; drawn++) probability *= Math.max(0, subset - drawn) / (total - drawn);
  return probability;
}

/** Mean of values in [0, 1], with a Wilson interval on the effective sample size under clustering. */
function estimateClusteredMean(
  clusters: readonly number[][],
  maxSampleSize: number,
): { value: number; ci95: Interval | null } {
  const count = sumBy(clusters, ({ length }) => length);
  const value = clamp(sumBy(clusters, sum) / count, 0, 1);
  const variance = sumBy(clusters, (values) => (sum(values) - value * values.length) ** 2) / count ** 2;
  const bernoulliVariance = value * (1 - value);
  const sampleSize =
    bernoulliVariance > 0 ? clamp(bernoulliVariance / variance, clusters.length, maxSampleSize) : clusters.length;
  return { value, ci95: computeWilsonInterval(value * sampleSize, sampleSize) };
}

/**
 * Unbiased pass@k (at least one of `k` trials resolves the task) and pass^k (all do), over the samples that have at
 * least `k` trials, of which there must be one. Each element of `tasks` holds one task's samples.
 */
export function estimatePassRates(tasks: readonly (readonly TrialSample[])[], k: number) {
  const eligible = tasks
    .map((samples) => samples.filter(({ trials }) => trials >= k))
    .filter(({ length }) => length > 0);
  const maxSampleSize = sumBy(eligible.flat(), ({ trials }) => trials / k);
  const estimate = (getProbability: (sample: TrialSample) => number) =>
    estimateClusteredMean(
      eligible.map((samples) => samples.map(getProbability)),
      maxSampleSize,
    );
  return {
    tasks: eligible.length,
    pass_at_k: estimate(({ trials, resolved }) => 1 - computeSubsetProbability(trials - resolved, trials, k)),
    pass_hat_k: estimate(({ trials, resolved }) => computeSubsetProbability(resolved, trials, k)),
  };
}
