import { sumBy } from 'es-toolkit';
import {
  checkRunCount,
  computeEffectiveSize,
  computeScoreInterval,
  getCriticalValue,
  type Interval,
} from './intervals.ts';
import { type Kappa, maxChanceAgreement } from './kappa.ts';

/** The turns that two sides chose in one run. Null is the answer that no turn applies. */
export interface StepChoices {
  a: number | null;
  /** One per annotator; they share `weight` equally. */
  b: readonly (number | null)[];
  weight: number;
}

/**
 * Cohen's κ in which two turns agree if they differ by at most `tolerance`, and null agrees only with null.
 * The interval is the score interval of the observed agreement, mapped to κ at the estimated chance agreement.
 */
export function estimateStepKappa(runs: readonly StepChoices[], tolerance: number): Kappa & { ci95: Interval | null } {
  const totalWeight = sumBy(runs, ({ weight }) => weight);
  if (totalWeight === 0) return { raw: null, kappa: null, ci95: null, reason: 'no unit has a label from both raters' };
  const agrees = (a: number | null, b: number | null): boolean =>
    a === null || b === null ? a === b : Math.abs(a - b) <= tolerance;

  const [sharesA, sharesB] = [new Map<number | null, number>(), new Map<number | null, number>()];
  let agreedWeight = 0;
  for (const { a, b, weight } of runs) {
    sharesA.set(a, (sharesA.get(a) ?? 0) + weight / totalWeight);
    for (const turn of b) sharesB.set(turn, (sharesB.get(turn) ?? 0) + weight / b.length / totalWeight);
    agreedWeight += (weight * b.filter((turn) => agrees(a, turn)).length) / b.length;
  }
  const raw = agreedWeight / totalWeight;
  const listMatches = (turn: number | null) =>
    turn === null ? [null] : Array.from({ length: 2 * tolerance + 1 }, (_, index) => turn - tolerance + index);
  const chance = sumBy(
    [...sharesA],
    ([turn, share]) => share * sumBy(listMatches(turn), (match) => sharesB.get(match) ?? 0),
  );
  if (chance > maxChanceAgreement) {
    return { raw, kappa: null, ci95: null, reason: 'any answer of one rater agrees with any answer of the other' };
  }

  const toKappa = (agreement: number): number => Math.max(-1, (agreement - chance) / (1 - chance));
  const reason = checkRunCount(runs.length);
  if (reason) return { raw, kappa: toKappa(raw), ci95: null, reason };
  const size = computeEffectiveSize(runs.map(({ weight }) => weight));
  const [low, high] = computeScoreInterval(raw, size, getCriticalValue(size));
  return { raw, kappa: toKappa(raw), ci95: [toKappa(low), toKappa(high)], reason: null };
}
