import { clamp, mean, sum, sumBy } from 'es-toolkit';
import {
  checkRunCount,
  computeEffectiveSize,
  computeScoreInterval,
  getCriticalValue,
  type Interval,
} from './intervals.ts';

/** Counts, or sums of weights: a row for each label of the first rater, a column for each label of the second. */
export type Confusion = number[][];

export function createConfusion(size: number): Confusion {
  return Array.from({ length: size }, () => Array.from({ length: size }, () => 0));
}

export function addToCell(confusion: Confusion, row: number, column: number, amount: number): void {
  const cells = confusion[row];
  if (cells) cells[column] = (cells[column] ?? 0) + amount;
}

export function computeMargins(confusion: Confusion) {
  const rows = confusion.map((cells) => sum(cells));
  const columns = confusion.map((_, column) => sum(confusion.map((cells) => cells[column] ?? 0)));
  const diagonal = confusion.map((cells, row) => cells[row] ?? 0);
  return { rows, columns, diagonal, total: sum(rows) };
}

export interface LabelScore {
  support: number;
  precision: number | null;
  recall: number | null;
  f1: number | null;
}

/** Precision, recall and F1 per label, with rows as the reference. A zero denominator gives null. */
export function computeLabelScores(confusion: Confusion): LabelScore[] {
  const { rows, columns, diagonal } = computeMargins(confusion);
  const divideOrNull = (numerator: number, denominator: number) => (denominator > 0 ? numerator / denominator : null);
  return rows.map((support, label) => {
    const [agreed, predicted] = [diagonal[label] ?? 0, columns[label] ?? 0];
    return {
      support,
      precision: divideOrNull(agreed, predicted),
      recall: divideOrNull(agreed, support),
      f1: divideOrNull(2 * agreed, support + predicted),
    };
  });
}

/** Sufficient statistics of one run for κ: total, diagonal and marginal weights. */
export interface RunMargins {
  total: number;
  agreed: number;
  rows: number[];
  columns: number[];
}

/** One weight for all units of a run, or a weight per unit. */
export type UnitWeights = number | ArrayLike<number>;

export const getUnitWeight = (weights: UnitWeights, offset: number): number =>
  typeof weights === 'number' ? weights : (weights[offset] ?? 0);

/** Accumulates paired labels by run, in O(runs) memory. */
export class PairTally {
  readonly counts: Confusion;
  readonly weighted: Confusion;
  readonly runs: RunMargins[] = [];
  n = 0;
  squaredWeights = 0;
  readonly labelCount: number;

  constructor(labelCount: number) {
    this.labelCount = labelCount;
    this.counts = createConfusion(labelCount);
    this.weighted = createConfusion(labelCount);
  }

  /**
   * `a` and `b` hold label indexes; units with a negative index on either side are skipped. `b` has one list per
   * annotator, who share a unit's weight equally.
   */
  addRun(a: ArrayLike<number>, b: readonly ArrayLike<number>[], weights: UnitWeights = 1): void {
    const createZeros = () => Array<number>(this.labelCount).fill(0);
    const run: RunMargins = { total: 0, agreed: 0, rows: createZeros(), columns: createZeros() };
    for (let unit = 0; unit < a.length; unit++) {
      const row = a[unit] ?? -1;
      let raterCount = 0;
      for (const labels of b) if ((labels[unit] ?? -1) >= 0) raterCount++;
      if (row < 0 || raterCount === 0) continue;
      const weight = getUnitWeight(weights, unit);
      this.n++;
      this.squaredWeights += weight ** 2;
      run.total += weight;
      run.rows[row] = (run.rows[row] ?? 0) + weight;
      for (const labels of b) {
        const column = labels[unit] ?? -1;
        if (column < 0) continue;
        addToCell(this.counts, row, column, 1 / raterCount);
        addToCell(this.weighted, row, column, weight / raterCount);
        run.columns[column] = (run.columns[column] ?? 0) + weight / raterCount;
        if (row === column) run.agreed += weight / raterCount;
      }
    }
    if (run.total > 0) this.runs.push(run);
  }

  /** True if the units' weights differ, so that weighted and unweighted figures can differ. */
  hasUnequalWeights(): boolean {
    return sumBy(this.runs, (run) => run.total) ** 2 < this.n * this.squaredWeights * (1 - 1e-9);
  }

  /** Adds the runs of another tally. */
  merge(other: PairTally): void {
    for (const table of ['counts', 'weighted'] as const) {
      other[table].forEach((cells, row) => {
        cells.forEach((amount, column) => addToCell(this[table], row, column, amount));
      });
    }
    for (const run of other.runs) this.runs.push(run);
    this.n += other.n;
    this.squaredWeights += other.squaredWeights;
  }
}

export interface Kappa {
  /** The share of units with the same label. */
  raw: number | null;
  kappa: number | null;
  /** Why `kappa` is null. */
  reason: string | null;
}

/** Chance agreement above this equals 1 up to rounding error, so κ is undefined. */
export const maxChanceAgreement = 1 - 1e-12;

/** Expected agreement of independent raters with the observed marginals. */
export function computeChanceAgreement(confusion: Confusion): number {
  const { rows, columns, total } = computeMargins(confusion);
  return sum(rows.map((count, label) => count * (columns[label] ?? 0))) / total ** 2;
}

export function computeKappa(confusion: Confusion): Kappa {
  const { diagonal, total } = computeMargins(confusion);
  if (total === 0) return { raw: null, kappa: null, reason: 'no unit has a label from both raters' };
  const raw = sum(diagonal) / total;
  const chance = computeChanceAgreement(confusion);
  if (chance > maxChanceAgreement)
    return { raw, kappa: null, reason: 'both raters gave every unit the same one label' };
  return { raw, kappa: (raw - chance) / (1 - chance), reason: null };
}

/** The mean of several κ, each weighted by its number of units. It differs from the κ of their pooled units. */
export function computeWeightedMeanKappa(parts: readonly { n: number; kappa: number | null }[]): number | null {
  const defined = parts.flatMap(({ n, kappa }) => (kappa === null ? [] : [{ n, kappa }]));
  const units = sumBy(defined, (part) => part.n);
  return units > 0 ? sumBy(defined, (part) => part.n * part.kappa) / units : null;
}

export interface KappaEstimate extends Kappa {
  ci95: Interval | null;
  /** Why `kappa` or `ci95` is null. */
  reason: string | null;
}

/**
 * Estimates κ and its 95% interval, clustered by run because errors within a run are correlated.
 *
 * The jackknife variance gives an effective sample size, which gives a score interval on the disagreement rate.
 * Percentile bootstrap and Wald intervals undercover near κ = 1, and have zero width without observed disagreements.
 */
export function estimateKappa(tally: PairTally): KappaEstimate {
  const point = computeKappa(tally.weighted);
  const reason = point.reason ?? checkRunCount(tally.runs.length);
  if (point.raw === null || reason !== null) return { ...point, ci95: null, reason };

  const replicates = computeJackknifeKappas(tally);
  if (replicates === null) return { ...point, ci95: null, reason: 'all but one run hold a single label' };

  const variance = computeJackknifeVariance(replicates);
  const disagreed = clamp(1 - point.raw, 0, 1);
  const chanceDisagreement = 1 - computeChanceAgreement(tally.weighted);
  const runWeights = tally.runs.map((run) => run.total);
  const units = sum(runWeights) ** 2 / tally.squaredWeights;
  const bernoulliVariance = disagreed * (1 - disagreed);
  const independentUnits =
    bernoulliVariance > 1e-12 ? Math.min(units, bernoulliVariance / (variance * chanceDisagreement ** 2)) : units;
  const [lowerBound, upperBound] = computeScoreInterval(
    disagreed,
    independentUnits,
    getCriticalValue(computeEffectiveSize(runWeights)),
  );
  return { ...point, ci95: [Math.max(-1, 1 - upperBound / chanceDisagreement), 1 - lowerBound / chanceDisagreement] };
}

/** κ with each run left out in turn. Null if any replicate is undefined. */
export function computeJackknifeKappas(tally: PairTally): number[] | null {
  const { rows, columns, diagonal, total } = computeMargins(tally.weighted);
  const agreed = sum(diagonal);
  const kappas: number[] = [];
  for (const run of tally.runs) {
    const rest = total - run.total;
    let products = 0;
    for (let label = 0; label < tally.labelCount; label++) {
      products += ((rows[label] ?? 0) - (run.rows[label] ?? 0)) * ((columns[label] ?? 0) - (run.columns[label] ?? 0));
    }
    const chance = products / rest ** 2;
    if (chance > maxChanceAgreement) return null;
    kappas.push(((agreed - run.agreed) / rest - chance) / (1 - chance));
  }
  return kappas;
}

export function computeJackknifeVariance(replicates: readonly number[]): number {
  const centre = mean(replicates);
  return sumBy(replicates, (replicate) => (replicate - centre) ** 2) * (1 - 1 / replicates.length);
}
