import { sumBy } from 'es-toolkit';
import jStat from 'jstat';
import { computeEffectiveSize, minRunsForInterval } from './intervals.ts';
import type { PairTally, RunMargins } from './kappa.ts';
import { adjustBenjaminiHochberg, falseDiscoveryRate } from './significance.ts';

/** Additive per-run moments that determine the disagreement rate and its variance. */
const moments = {
  runs: () => 1,
  total: (run: RunMargins) => run.total,
  wrong: (run: RunMargins) => run.total - run.agreed,
  totalSquared: (run: RunMargins) => run.total ** 2,
  wrongSquared: (run: RunMargins) => (run.total - run.agreed) ** 2,
  product: (run: RunMargins) => run.total * (run.total - run.agreed),
};
type Moment = keyof typeof moments;

function estimateDisagreement(sumMoment: (moment: Moment) => number) {
  const rate = sumMoment('wrong') / sumMoment('total');
  const squares = sumMoment('wrongSquared') - 2 * rate * sumMoment('product') + rate ** 2 * sumMoment('totalSquared');
  return {
    runs: sumMoment('runs'),
    rate,
    variance: Math.max(0, squares) / sumMoment('total') ** 2 / (1 - 1 / sumMoment('runs')),
  };
}

/**
 * Tests whether each group's disagreement rate exceeds that of the other groups: one-sided, clustered by run, with
 * Benjamini-Hochberg adjustment. Null means too few runs. κ is not tested, because it also depends on prevalence.
 */
export function detectWorseGroups(groups: readonly PairTally[]): (boolean | null)[] {
  const allRuns = groups.flatMap((group) => group.runs);
  const overall = new Map<Moment, number>();
  const sumOverall = (moment: Moment) => {
    if (!overall.has(moment)) overall.set(moment, sumBy(allRuns, moments[moment]));
    return overall.get(moment) ?? 0;
  };

  const pValues = groups.map((group) => {
    const sumInGroup = (moment: Moment) => sumBy(group.runs, moments[moment]);
    const inGroup = estimateDisagreement(sumInGroup);
    const outsideGroup = estimateDisagreement((moment) => sumOverall(moment) - sumInGroup(moment));
    if (Math.min(inGroup.runs, outsideGroup.runs) < minRunsForInterval) return null;
    // Floor the variance at its binomial value; a small group can have zero sample variance.
    const pooledRate = sumOverall('wrong') / sumOverall('total');
    const minVariance = (pooledRate * (1 - pooledRate) * group.squaredWeights) / sumInGroup('total') ** 2;
    const error = Math.sqrt(Math.max(inGroup.variance, minVariance) + outsideGroup.variance);
    if (inGroup.rate <= outsideGroup.rate || error === 0) return 1;
    const runs = Math.min(computeEffectiveSize(group.runs.map(moments.total)), outsideGroup.runs);
    return jStat.studentt.cdf((outsideGroup.rate - inGroup.rate) / error, Math.max(runs - 1, 1));
  });

  const adjusted = adjustBenjaminiHochberg(pValues.filter((p) => p !== null));
  return pValues.map((p) => (p === null ? null : (adjusted.shift() ?? 1) <= falseDiscoveryRate));
}
