import { range, sum, sumBy } from 'es-toolkit';
import { expect, test } from 'vitest';
import { certifyRules } from '../../src/stats/rule-certification.ts';
import { createSeededRandom } from '../../src/stats/sampling.ts';

const rules = ['a', 'b', 'c', 'd'];
const seeds = range(1, 201);

/** `getErrorRate` receives a random value of the run's own, so that errors can cluster by run. */
async function simulate(seed, getErrorRate, { runCount = 1_000, minAgreement = 0.95 } = {}) {
  const random = createSeededRandom(10_000 + seed);
  const runs = range(runCount).map((index) => {
    const [harness, runValue] = [index % 10 === 0 ? 'new' : 'known', random()];
    const size = random() < 0.1 ? 20 : 3;
    const unitsByRule = new Map(rules.map((rule) => [rule, 1 + Math.floor(random() * size)]));
    if (index % 20 === 1) unitsByRule.set('rare', 1);
    const countErrors = (rule, units) => {
      const rate = getErrorRate({ harness, rule, runValue, size });
      return sum(range(units).map(() => Number(random() < rate)));
    };
    const errors = new Map([...unitsByRule].map(([rule, units]) => [rule, countErrors(rule, units)]));
    return { harness, unitCount: sum([...unitsByRule.values()]), unitsByRule, errors };
  });
  const trustedByRun = new Map();
  const { strata } = await certifyRules(runs, { minAgreement, seed }, async (index, trustedRules) => {
    expect(trustedByRun.has(index)).toBe(false);
    trustedByRun.set(index, [...trustedRules]);
    return runs[index].errors;
  });
  const certified = strata.filter((stratum) => stratum.certified);
  const sumKept = (field) =>
    sumBy(runs, (run, index) => {
      const kept = trustedByRun.get(index) ?? certified.filter((s) => s.harness === run.harness).map((s) => s.rule);
      return sumBy(kept, (rule: string) => run[field].get(rule) ?? 0);
    });
  const unitCount = sumBy(runs, (run) => run.unitCount);
  return { certified, agreement: 1 - sumKept('errors') / unitCount, keptShare: sumKept('unitsByRule') / unitCount };
}

test.each([
  ['everywhere', () => 1],
  ['on one harness', ({ harness }) => (harness === 'new' ? 1 : 0.005)],
  ['on 7% of units, independently', () => 0.07],
  ['on 7% of runs, throughout', ({ runValue }) => Number(runValue < 0.07)],
  ['on 4% of units, just inside the limit', () => 0.04],
  ['only in long runs', ({ size }) => (size === 20 ? 0.2 : 0)],
  ['at a different rate for each rule', ({ rule }) => ({ a: 0.02, b: 0.06, c: 0.1, d: 0.14 })[rule] ?? 0],
])('the bound holds in 19 of 20 seeds when the model disagrees %s', async (_, getErrorRate) => {
  let violationCount = 0;
  for (const seed of seeds) violationCount += Number((await simulate(seed, getErrorRate)).agreement < 0.95);
  expect(violationCount).toBeLessThanOrEqual(0.05 * seeds.length);
});

test('correct rules are kept, except on the harness where they are wrong', async () => {
  for (const seed of seeds.slice(0, 20)) {
    const { certified, keptShare } = await simulate(seed, ({ harness }) => Number(harness === 'new'));
    expect(certified.filter(({ harness }) => harness === 'new')).toEqual([]);
    expect(keptShare).toBeGreaterThan(0.65);
  }
});

test('a rare wrong rule is escalated, although the total would be within the limit', async () => {
  let certifiedCount = 0;
  for (const seed of seeds) {
    const { certified } = await simulate(seed, ({ rule }) => (rule === 'rare' ? 0.4 : 0));
    certifiedCount += Number(certified.some(({ rule }) => rule === 'rare'));
    expect(certified.filter(({ harness, rule }) => harness === 'known' && rule !== 'rare')).toHaveLength(4);
  }
  expect(certifiedCount).toBeLessThanOrEqual(0.05 * seeds.length);
});

test.each([
  [{ runCount: 20 }, 0],
  [{ minAgreement: 1 }, 0],
  [{ runCount: 0 }, Number.NaN],
])('with %j, no rule is certified', async (options, keptShare) => {
  expect(await simulate(1, () => 0, options)).toMatchObject({ certified: [], keptShare });
});
