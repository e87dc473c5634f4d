import { expect, test } from 'vitest';
import { estimateCorrectedShares } from '../../src/stats/corrected-shares.ts';
import { estimateAdditionalLabels, estimatePairedDifference } from '../../src/stats/intervals.ts';
import { estimateKappa, PairTally } from '../../src/stats/kappa.ts';
import { computePairedTTestP } from '../../src/stats/significance.ts';

function estimateFromRuns(runs) {
  const tally = new PairTally(2);
  for (const [a, b] of runs) tally.addRun([...a].map(Number), [[...b].map(Number)]);
  return estimateKappa(tally);
}
const getWidth = ({ ci95: [low, high] }) => high - low;
const repeatRun = (count, run) => Array.from({ length: count }, () => run);
const agreeing = ['0101010101', '0101010101'];

test('the same errors give a wider interval when they share a few runs', () => {
  const spread = estimateFromRuns(repeatRun(20, ['0101010101', '1101010101']));
  const clustered = estimateFromRuns([...repeatRun(18, agreeing), ...repeatRun(2, ['0101010101', '1010101010'])]);
  expect(clustered.kappa).toBeCloseTo(spread.kappa);
  expect(getWidth(clustered)).toBeGreaterThan(2.5 * getWidth(spread));
});

test('perfect agreement in a sample still leaves doubt, which more runs reduce', () => {
  const [few, many] = [5, 50].map((count) => estimateFromRuns(repeatRun(count, agreeing)));
  expect(few).toMatchObject({ kappa: 1, ci95: [expect.closeTo(0.73, 2), 1] });
  expect(many.ci95[0]).toBeGreaterThan(0.98);
});

test('too few runs give κ without an interval, and say why', () => {
  expect(estimateFromRuns(repeatRun(4, agreeing))).toEqual({
    raw: 1,
    kappa: 1,
    ci95: null,
    reason: 'an interval needs labels from 5 runs, and there are 4',
  });
});

test('a κ that rests on one run has no interval', () => {
  expect(estimateFromRuns([agreeing, ...repeatRun(9, ['000', '000'])])).toMatchObject({ kappa: 1, ci95: null });
});

test("a paired difference has Student's interval", () => {
  // The error is √(2.5 / 5), and the 97.5th percentile with four degrees of freedom 2.776445.
  expect(estimatePairedDifference([1, 2, 3, 4, 5]).ci95).toEqual([
    expect.closeTo(1.036757, 5),
    expect.closeTo(4.963243, 5),
  ]);
  expect(estimatePairedDifference([1, 2])).toMatchObject({ mean: 1.5, ci95: null });
  expect(estimatePairedDifference([])).toMatchObject({ mean: null, ci95: null });
});

test('half the margin takes four times the labels', () => {
  expect(estimateAdditionalLabels([0.5, 1], 100, 0.125)).toBe(300);
  expect(estimateAdditionalLabels([0.5, 1], 100, 0.3)).toBe(0);
});

test('corrected shares sum to 1 when a negative estimate is clamped', () => {
  // The sample overrepresents the judge's label 2, which humans never confirm.
  const audited = [0, 0, 1, 1, 0, 1, 2].map((judge) => ({ judge, humans: [judge % 2], weight: 1 }));
  const runs = repeatRun(6, { judged: [50, 49, 1], audited });
  const estimates = estimateCorrectedShares(3, runs).shares.map(({ estimate }) => estimate);
  expect(estimates[2]).toBe(0);
  expect(estimates[0] + estimates[1]).toBeCloseTo(1, 12);
});

test('the paired t-test matches its table value, and a few equal differences are not significant', () => {
  // t = 2.262157 is the 97.5th percentile with 9 degrees of freedom; these differences have a standard error of 1/3.
  const differences = [...repeatRun(5, 1), ...repeatRun(5, -1)].map((deviation) => deviation + 2.262157 / 3);
  expect(computePairedTTestP(differences)).toBeCloseTo(0.05, 5);
  expect(computePairedTTestP([0.5, 0.5, 0.5])).toBe(0.25);
});
