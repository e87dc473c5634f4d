import { omit, range, sum, sumBy } from 'es-toolkit';
import { createSeededRandom } from './sampling.ts';

/** A run as the rules labelled it. A stratum is one rule on one harness. */
export interface RuleLabelledRun {
  harness: string;
  /** Includes units without a rule label. */
  unitCount: number;
  unitsByRule: ReadonlyMap<string, number>;
}

/** Has the model label the units of `runs[index]`, except those of `trustedRules`. Returns disagreements by rule. */
export type CheckRun = (index: number, trustedRules: ReadonlySet<string>) => Promise<ReadonlyMap<string, number>>;

export interface StratumResult {
  harness: string;
  rule: string;
  certified: boolean;
  units: number;
  /** Units that the model labelled during certification, and how many of them it labelled differently. */
  checked: number;
  disagreed: number;
}

export interface RuleCertification {
  strata: StratumResult[];
  /** Indexes of the runs that the model must label whole: the bound counts their units as agreeing. */
  sampledRuns: number[];
}

interface Stratum extends StratumResult {
  /** In sampling order. */
  runs: number[];
}

export const certificationConfidence = 0.95;
const logThreshold = -Math.log(1 - certificationConfidence);
const screeningRuns = { total: 32, perHarness: 2 };
const maxRunsPerRule = 100;
/** A request's instructions and task text, as a share of the tokens of a whole run. */
const requestOverhead = 0.3;

/** The disagreement that one rule may have. Looser than the total's, which a rare rule has too few runs to reach. */
export const getRuleTolerance = (minAgreement: number): number => Math.min(0.5, 5 * (1 - minAgreement));

/**
 * The log of a betting e-value (Waudby-Smith and Ramdas) against "each value in [0, 1] has a conditional mean of at
 * least its limit". By Ville's inequality it may be inspected after every value, and it never grows with a value.
 */
export function computeLogEvidence(values: readonly number[], getLimit: (index: number) => number): number {
  const computeWealth = (stake: number): number =>
    Math.exp(sum(values.map((value, index) => Math.log(1 - stake + (stake * (1 - value)) / (1 - getLimit(index))))));
  // The high stake suits scattered errors, and the low one survives runs that are wrong throughout.
  return Math.log(0.85 * computeWealth(0.98) + 0.15 * computeWealth(0.5));
}

/** A random order in which each next run is drawn with probability proportional to its units. */
function drawRunOrder(runs: readonly RuleLabelledRun[], seed: number): number[] {
  const random = createSeededRandom(seed);
  const keys = runs.map(({ unitCount }) => -Math.log(1 - random()) / unitCount);
  return range(runs.length).sort((a, b) => (keys[a] ?? 0) - (keys[b] ?? 0));
}

/** Lowest estimated disagreement first. A stratum with little data is shrunk towards its rule and its harness. */
function rankStrata(strata: readonly Stratum[]): Stratum[] {
  const computeRates = (key: 'rule' | 'harness'): Map<string, number> =>
    new Map(
      Map.groupBy(strata, (stratum) => stratum[key])
        .entries()
        .map(([name, group]) => [
          name,
          (sumBy(group, (s) => s.disagreed) + 0.1) / (sumBy(group, (s) => s.checked) + 1),
        ]),
    );
  const [ruleRates, harnessRates] = [computeRates('rule'), computeRates('harness')];
  const estimateRate = ({ rule, harness, disagreed, checked }: Stratum): number =>
    (disagreed + 3 * Math.max(ruleRates.get(rule) ?? 0, harnessRates.get(harness) ?? 0)) / (checked + 3);
  return strata.toSorted((a, b) => estimateRate(a) - estimateRate(b));
}

/**
 * Decides which rules' labels to keep, so that with `certificationConfidence` the final labels agree with the model on
 * at least `minAgreement` of all units. The run is the sampling unit, so errors may cluster in any way. Each run is
 * checked at most once, and the result depends only on `seed` and the model's answers.
 */
export async function certifyRules(
  runs: readonly RuleLabelledRun[],
  { minAgreement, seed }: { minAgreement: number; seed: number },
  checkRun: CheckRun,
): Promise<RuleCertification> {
  const tolerance = getRuleTolerance(minAgreement);
  const order = drawRunOrder(runs, seed);
  const getRun = (index: number): RuleLabelledRun => runs[index] as RuleLabelledRun;
  const strataByKey = new Map<string, Stratum>();
  const getStratum = (harness: string, rule: string): Stratum =>
    strataByKey.getOrInsertComputed(`${rule} ${harness}`, () => {
      return { harness, rule, certified: false, units: 0, checked: 0, disagreed: 0, runs: [] };
    });
  for (const index of order) {
    for (const [rule, units] of getRun(index).unitsByRule) {
      const stratum = getStratum(getRun(index).harness, rule);
      stratum.units += units;
      stratum.runs.push(index);
    }
  }
  const strata = [...strataByKey.values()];
  const disagreementsByRun = new Map<number, ReadonlyMap<string, number>>();

  async function checkRuns(indexes: Iterable<number>): Promise<void> {
    const checks = [...new Set(indexes)].map(async (index) => {
      const { harness, unitsByRule } = getRun(index);
      const trustedRules = new Set(unitsByRule.keys().filter((rule) => getStratum(harness, rule).certified));
      const disagreements = await checkRun(index, trustedRules);
      disagreementsByRun.set(index, disagreements);
      for (const [rule, units] of unitsByRule) {
        if (trustedRules.has(rule)) continue;
        getStratum(harness, rule).checked += units;
        getStratum(harness, rule).disagreed += disagreements.get(rule) ?? 0;
      }
    });
    await Promise.allSettled(checks);
    await Promise.all(checks);
  }

  /** For each prefix length of `ranked`: the mean cost of a run if only that prefix is kept, where a whole run costs 1. */
  function estimateEscalationCosts(ranked: Stratum[]): number[] {
    // A stratum that is unlikely to pass its own test is escalated whatever the prefix.
    const isHopeless = ({ disagreed, checked }: Stratum): boolean => disagreed > 0.75 * tolerance * (checked + 5);
    const ranks = new Map(ranked.map((stratum, rank) => [stratum, isHopeless(stratum) ? ranked.length : rank]));
    const sample = order.slice(0, 1_000).map(getRun);
    const costByRank = Array<number>(ranked.length + 1).fill(0);
    const addCost = (rank: number, cost: number): void => {
      costByRank[rank] = (costByRank[rank] ?? 0) + cost / sample.length;
    };
    for (const { harness, unitCount, unitsByRule } of sample) {
      const getRank = (rule: string): number => ranks.get(getStratum(harness, rule)) ?? 0;
      for (const [rule, units] of unitsByRule) addCost(getRank(rule), ((1 - requestOverhead) * units) / unitCount);
      addCost(Math.max(0, ...unitsByRule.keys().map(getRank)), requestOverhead);
    }
    return costByRank.map((_, length) => sum(costByRank.slice(length)));
  }

  /**
   * Returns a prefix of `ranked` whose total disagreement is shown to be within the limit, sampling while that saves. The prefixes are
   * nested and fixed before this sample is drawn, so testing all of them needs no correction for multiplicity.
   */
  async function validateTotal(ranked: Stratum[]): Promise<Stratum[]> {
    const candidates = order.filter((index) => !disagreementsByRun.has(index));
    const allowedErrors = (1 - minAgreement) * sumBy(runs, (run) => run.unitCount);
    // Sampled runs get the model's labels, so the allowed errors are spread over fewer and fewer units.
    let remainingUnits = sumBy(candidates, (index) => getRun(index).unitCount);
    const limits = candidates.map((index) => {
      const limit = Math.min(0.5, allowedErrors / remainingUnits);
      remainingUnits -= getRun(index).unitCount;
      return limit;
    });

    for (let sampleSize = 0; ;) {
      const sample = candidates.slice(0, sampleSize);
      const remainingRuns = candidates.length - sampleSize;
      const costs = estimateEscalationCosts(ranked);
      const errorShares = sample.map(() => 0);
      let best = { length: 0, neededRuns: 0, cost: (costs[0] ?? 0) * remainingRuns };
      for (const [rank, { harness, rule }] of ranked.entries()) {
        for (const [position, index] of sample.entries()) {
          const errors = getRun(index).harness === harness ? (disagreementsByRun.get(index)?.get(rule) ?? 0) : 0;
          errorShares[position] = Math.min(1, (errorShares[position] ?? 0) + errors / getRun(index).unitCount);
        }
        const missingEvidence = logThreshold - computeLogEvidence(errorShares, (position) => limits[position] ?? 0);
        const evidencePerRun = (limits[sampleSize] ?? 0) - sum(errorShares) / (sampleSize + 1);
        if (missingEvidence > 0 && evidencePerRun <= 0) break;
        const neededRuns = missingEvidence > 0 ? Math.ceil(missingEvidence / evidencePerRun) : 0;
        const cost = neededRuns + (costs[rank + 1] ?? 0) * (remainingRuns - neededRuns);
        if (neededRuns <= remainingRuns && cost <= best.cost) best = { length: rank + 1, neededRuns, cost };
      }
      if (best.neededRuns === 0) return ranked.slice(0, best.length);
      const nextRuns = candidates.slice(
        sampleSize,
        sampleSize + Math.max(8, Math.min(best.neededRuns, 32 + sampleSize)),
      );
      await checkRuns(nextRuns);
      sampleSize += nextRuns.length;
    }
  }

  /** Updates `certified` from the stratum's first runs, and returns those to check next. */
  function testStratum(stratum: Stratum): number[] {
    const firstUnchecked = stratum.runs.findIndex((index) => !disagreementsByRun.has(index));
    const checkedRuns = firstUnchecked < 0 ? stratum.runs : stratum.runs.slice(0, firstUnchecked);
    const errorShares = checkedRuns.map(
      (index) =>
        (disagreementsByRun.get(index)?.get(stratum.rule) ?? 0) / (getRun(index).unitsByRule.get(stratum.rule) ?? 1),
    );
    const missingEvidence = logThreshold - computeLogEvidence(errorShares, () => tolerance);
    stratum.certified = missingEvidence <= 0;
    const isFutile = checkedRuns.length >= maxRunsPerRule || sum(errorShares) > tolerance * (checkedRuns.length + 10);
    if (stratum.certified || isFutile) return [];
    const neededRuns = Math.ceil(missingEvidence / -Math.log(1 - tolerance));
    const nextRuns = stratum.runs.slice(checkedRuns.length, checkedRuns.length + neededRuns);
    return nextRuns.filter((index) => !disagreementsByRun.has(index));
  }

  const runsByHarness = Map.groupBy(order, (index) => getRun(index).harness);
  await checkRuns([
    ...order.slice(0, screeningRuns.total),
    ...runsByHarness.values().flatMap((indexes) => indexes.slice(0, screeningRuns.perHarness)),
  ]);
  let undecided = await validateTotal(rankStrata(strata));
  const sampledRuns = [...disagreementsByRun.keys()].sort((a, b) => a - b);
  // Escalating a stratum only removes errors, so the total's bound holds for whichever of these pass their own test.
  while (undecided.length > 0) {
    const nextRuns = undecided.map(testStratum);
    undecided = undecided.filter((_, index) => nextRuns[index]?.length);
    await checkRuns(nextRuns.flat());
  }
  return { sampledRuns, strata: strata.map((stratum) => omit(stratum, ['runs'])) };
}
