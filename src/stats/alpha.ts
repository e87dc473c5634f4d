import { sum, sumBy } from 'es-toolkit';
import { getUnitWeight, maxChanceAgreement, type UnitWeights } from './kappa.ts';

/** Krippendorff's α for nominal labels: agreement among any number of raters, each of whom may lack some units. */
export class AlphaTally {
  /** Number of units with at least two labels. */
  n = 0;
  private values = 0;
  private agreed = 0;
  private readonly byLabel: number[];

  constructor(labelCount: number) {
    this.byLabel = Array<number>(labelCount).fill(0);
  }

  /** `raters` holds label indexes per rater; a negative index is missing. */
  addRun(raters: readonly ArrayLike<number>[], weights: UnitWeights = 1): void {
    const unitCounts = this.byLabel.map(() => 0);
    const units = Math.max(...raters.map((labels) => labels.length));
    for (let unit = 0; unit < units; unit++) {
      const weight = getUnitWeight(weights, unit);
      let ratingCount = 0;
      let agreeingPairs = 0;
      for (const labels of raters) {
        const label = labels[unit] ?? -1;
        if (label < 0) continue;
        ratingCount++;
        agreeingPairs += unitCounts[label] ?? 0;
        unitCounts[label] = (unitCounts[label] ?? 0) + 1;
      }
      if (ratingCount > 1) {
        this.n++;
        this.values += ratingCount;
        this.agreed += (weight * 2 * agreeingPairs) / (ratingCount - 1);
      }
      for (let label = 0; label < unitCounts.length; label++) {
        if (ratingCount > 1) this.byLabel[label] = (this.byLabel[label] ?? 0) + weight * (unitCounts[label] ?? 0);
        unitCounts[label] = 0;
      }
    }
  }

  merge(other: AlphaTally): void {
    this.n += other.n;
    this.values += other.values;
    this.agreed += other.agreed;
    other.byLabel.forEach((amount, label) => {
      this.byLabel[label] = (this.byLabel[label] ?? 0) + amount;
    });
  }

  result(): { alpha: number | null; reason: string | null } {
    if (this.n === 0) return { alpha: null, reason: 'no unit has labels from two raters' };
    const total = sum(this.byLabel);
    const chance = sumBy(this.byLabel, (amount) => (amount / total) ** 2);
    if (chance > maxChanceAgreement) return { alpha: null, reason: 'all raters gave every unit the same one label' };
    return { alpha: 1 - ((1 - 1 / this.values) * (1 - this.agreed / total)) / (1 - chance), reason: null };
  }
}
