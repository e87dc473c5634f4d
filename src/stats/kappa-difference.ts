import { sum } from 'es-toolkit';
import jStat from 'jstat';
import { checkRunCount, computeEffectiveSize, type Interval } from './intervals.ts';
import {
  computeChanceAgreement,
  computeJackknifeKappas,
  computeJackknifeVariance,
  computeKappa,
  type PairTally,
} from './kappa.ts';

export interface KappaDifference {
  kappaA: number | null;
  kappaB: number | null;
  /** `kappaB - kappaA`. */
  difference: number | null;
  interval: Interval | null;
  standardError: number | null;
  /** Why `difference` or `interval` is null. */
  reason: string | null;
}

/**
 * Estimates the difference between two raters' κ against one reference, with a jackknife over runs. `a` and `b` must
 * hold the same units, added in the same order. `tailProbability` is the error rate of each bound.
 */
export function estimateKappaDifference(a: PairTally, b: PairTally, tailProbability = 0.025): KappaDifference {
  const [pointA, pointB] = [computeKappa(a.weighted), computeKappa(b.weighted)];
  const difference = pointA.kappa === null || pointB.kappa === null ? null : pointB.kappa - pointA.kappa;
  const point = { kappaA: pointA.kappa, kappaB: pointB.kappa, difference };
  const reason = pointA.reason ?? pointB.reason ?? checkRunCount(a.runs.length);
  if (difference === null || reason !== null) return { ...point, interval: null, standardError: null, reason };

  const [replicatesA, replicatesB] = [computeJackknifeKappas(a), computeJackknifeKappas(b)];
  if (!replicatesA || !replicatesB)
    return { ...point, interval: null, standardError: null, reason: 'all but one run hold a single label' };

  const runWeights = a.runs.map((run) => run.total);
  const effectiveUnitCount = sum(runWeights) ** 2 / a.squaredWeights;
  // One unobserved discordant unit keeps the interval from collapsing when the raters differ on few units or none.
  const unobservedVariance = 1 / (effectiveUnitCount * (1 - computeChanceAgreement(a.weighted))) ** 2;
  const variance = computeJackknifeVariance(replicatesB.map((kappa, run) => kappa - (replicatesA[run] ?? 0)));
  const degreesOfFreedom = Math.max(computeEffectiveSize(runWeights), 2) - 1;
  const standardError = Math.sqrt(variance + unobservedVariance);
  const halfWidth = jStat.studentt.inv(1 - tailProbability, degreesOfFreedom) * standardError;
  return { ...point, interval: [difference - halfWidth, difference + halfWidth], standardError, reason: null };
}

/** The one-sided error rate of the `attempt`th test on the same data. Over any number of attempts the rates sum to under 5%. */
export const getAttemptErrorRate = (attempt: number): number => 0.05 / (attempt * (attempt + 1));

const targetPower = 0.8;

/** The factor by which the sample must grow to detect the observed gain with 80% power. Null without an observed gain. */
export function computeSampleSizeFactor(
  { difference, standardError }: KappaDifference,
  tailProbability: number,
): number | null {
  if (difference === null || difference <= 0 || standardError === null) return null;
  const requiredZ = jStat.normal.inv(1 - tailProbability, 0, 1) + jStat.normal.inv(targetPower, 0, 1);
  return ((requiredZ * standardError) / difference) ** 2;
}
