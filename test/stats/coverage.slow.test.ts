import { describe, expect, test } from 'vitest';
import { estimateCorrectedShares } from '../../src/stats/corrected-shares.ts';
import { estimateKappa, PairTally } from '../../src/stats/kappa.ts';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { detectWorseGroups } from '../../src/stats/worse-groups.ts';
import { auditStudy, labelCount, simulatePopulation } from './simulated-study.ts';

const repeats = 2000;
const countCoverage = ([low, high], truth) => Number(low <= truth && truth <= high);

function buildTally(runs) {
  const tally = new PairTally(labelCount);
  for (const run of runs) if (run.people) tally.addRun(run.judge, [run.people], run.weight);
  return tally;
}

function estimateShares(runs) {
  const audited = ({ judge, people, weight }) =>
    (people ?? []).flatMap((label, unit) => (label < 0 ? [] : [{ judge: judge[unit], humans: [label], weight }]));
  return estimateCorrectedShares(
    labelCount,
    runs.map((run) => ({ judged: run.judged, audited: audited(run) })),
  ).shares;
}

function expectNominal(covered) {
  expect(covered / repeats).toBeGreaterThanOrEqual(0.92);
  expect(covered / repeats).toBeLessThanOrEqual(0.98);
}

describe.each([
  { name: 'a judge whose errors favour no label', errorRate: 0.152, biased: false },
  { name: 'a judge that errs towards one label', errorRate: 0.225, biased: true },
])('$name', (judge) => {
  const population = simulatePopulation(judge);

  test('has a κ of 0.8', () => expect(population.kappa).toBeCloseTo(0.8, 1.7));

  test.each([
    ['units', 300],
    ['runs', 60],
  ])('intervals cover, and correction halves the squared error, in an audit of %s', (design, size) => {
    const random = createSeededRandom(2);
    const covered = { kappa: 0, shares: population.shares.map(() => 0) };
    const squaredError = { estimate: 0, humans: 0 };
    for (let repeat = 0; repeat < repeats; repeat++) {
      const runs = auditStudy(random, population, design, size);
      covered.kappa += countCoverage(estimateKappa(buildTally(runs)).ci95, population.kappa);
      estimateShares(runs).forEach((share, label) => {
        covered.shares[label] += countCoverage(share.ci95, population.shares[label]);
        for (const kind of ['estimate', 'humans']) squaredError[kind] += (share[kind] - population.shares[label]) ** 2;
      });
    }
    for (const count of [covered.kappa, ...covered.shares]) expectNominal(count);
    expect(squaredError.estimate).toBeLessThan(squaredError.humans / 2);
  });
});

describe('a setting with a worse judge', () => {
  const random = createSeededRandom(3);
  const [usual, poor] = [0.15, 0.6].map((errorRate) => simulatePopulation({ errorRate, biased: false }).stock[0]);
  const sampleGroup = (stock) =>
    buildTally(
      Array.from({ length: 25 }, () => stock[Math.floor(random() * stock.length)]).map((run) => ({
        ...run,
        people: run.truth,
        weight: 1,
      })),
    );
  const simulateStudy = (last) =>
    detectWorseGroups([...Array.from({ length: 7 }, () => sampleGroup(usual)), sampleGroup(last)]);

  test('is flagged in most studies', () => {
    expect(Array.from({ length: 100 }, () => simulateStudy(poor).at(-1)).filter(Boolean).length).toBeGreaterThan(80);
  });

  test('is seldom seen where there is none', () => {
    expect(Array.from({ length: 200 }, () => simulateStudy(usual).includes(true)).filter(Boolean).length).toBeLessThan(
      10,
    );
  });
});
