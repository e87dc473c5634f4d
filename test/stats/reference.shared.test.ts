import { readFileSync } from 'node:fs';
import { mean } from 'es-toolkit';
import { expect, test } from 'vitest';
import { AlphaTally } from '../../src/stats/alpha.ts';
import { estimateCorrectedShares } from '../../src/stats/corrected-shares.ts';
import { computeWilsonInterval } from '../../src/stats/intervals.ts';
import { computeLabelScores, computeWeightedMeanKappa, estimateKappa, PairTally } from '../../src/stats/kappa.ts';
import { adjustBenjaminiHochberg, computeMcnemarP } from '../../src/stats/significance.ts';
import { computeLabelKappa, tallyLabels } from '../support/kappa.ts';

const reference = JSON.parse(readFileSync('../shared/data/stats-reference.json', 'utf8'));
const expectCloseTo = (value) => (value === null ? null : expect.closeTo(value, 9));

test.each([...reference.cohen_kappa, ...reference.sample_weighted_kappa])('κ: $name', ({ a, b, weights, expected }) => {
  const labels = [...new Set([...a, ...b])];
  const byRun = new PairTally(labels.length);
  a.forEach((label, unit) => byRun.addRun([labels.indexOf(label)], [[labels.indexOf(b[unit])]], weights?.[unit]));
  const expectedKappa = { raw: expectCloseTo(expected.raw_agreement), kappa: expectCloseTo(expected.kappa) };
  expect(computeLabelKappa(a, b, weights)).toMatchObject(expectedKappa);
  expect(estimateKappa(byRun)).toMatchObject(expectedKappa);
});

test.each(reference.precision_recall_f1)(
  'precision, recall and F1: $name',
  ({ labels, truth, predicted, expected }) => {
    const scores = computeLabelScores(tallyLabels(labels, truth, predicted));
    expect(scores.map((score) => score.support)).toEqual(expected.support);
    for (const measure of ['precision', 'recall', 'f1']) {
      expect(scores.map((score) => score[measure])).toEqual(expected.undefined_as_null[measure].map(expectCloseTo));
    }
    expect(mean(scores.flatMap((score) => score.f1 ?? []))).toEqual(expectCloseTo(expected.undefined_as_null.macro_f1));
  },
);

test.each(reference.mean_of_split_kappas)('weighted mean of κ: $name', ({ splits_from_cohen_kappa, expected }) => {
  const splits = reference.cohen_kappa.filter((split) => splits_from_cohen_kappa.includes(split.name));
  const parts = splits.map(({ a, b }) => ({ n: a.length, ...computeLabelKappa(a, b) }));
  const [a, b] = ['a', 'b'].map((rater) => splits.flatMap((split) => split[rater]));
  expect(computeWeightedMeanKappa(parts)).toEqual(expectCloseTo(expected.size_weighted_mean));
  expect(computeLabelKappa(a, b).kappa).toEqual(expectCloseTo(expected.pooled_kappa));
});

test.each(reference.multi_rater)("Krippendorff's α: $name", ({ ratings, expected }) => {
  const labels = [...new Set(ratings.flat())].filter((label) => label !== null);
  const alpha = new AlphaTally(labels.length);
  alpha.addRun(ratings[0].map((_, rater) => ratings.map((unit) => labels.indexOf(unit[rater]))));
  // With one label α is 0/0. The libraries call that 1; here undefined is always null.
  expect(alpha.result().alpha).toEqual(labels.length === 1 ? null : expectCloseTo(expected.krippendorff_alpha_nominal));
});

test.each(reference.mcnemar_exact)('McNemar: $b and $c', ({ b, c, expected }) => {
  expect(Math.abs(computeMcnemarP(b, c) - expected.p)).toBeLessThanOrEqual(1e-9 * expected.p);
});

test.each(reference.benjamini_hochberg)('Benjamini-Hochberg: $name', ({ p, alpha, expected }) => {
  expect(adjustBenjaminiHochberg(p)).toEqual(expected.adjusted.map(expectCloseTo));
  expect(adjustBenjaminiHochberg(p).map((adjusted) => adjusted <= alpha)).toEqual(expected.reject);
});

test.each(reference.wilson)('Wilson: $k of $n at $confidence', ({ k, n, confidence, expected }) => {
  expect(computeWilsonInterval(k, n, confidence)).toEqual([expectCloseTo(expected.low), expectCloseTo(expected.high)]);
});

test.each(reference.ppi_mean)('PPI++: $name', (referenceCase) => {
  const buildUnitRuns = (count, judge, audited) =>
    Array.from({ length: count }, () => ({ judged: [1 - judge, judge], audited }));
  const runs = [
    ...referenceCase.unlabelled_judge_counts.flatMap((count, judge) => buildUnitRuns(count, judge, [])),
    ...referenceCase.labelled_counts_human_by_judge.flatMap((counts, humanLabel) =>
      counts.flatMap((count, judge) => buildUnitRuns(count, judge, [{ judge, humans: [humanLabel], weight: 1 }])),
    ),
  ];
  const { estimate, standardError } = estimateCorrectedShares(2, runs).shares[1];
  const expected = referenceCase.expected.ppi_plus_plus;
  expect(estimate).toEqual(expectCloseTo(expected.estimate));
  expect([-1, 1].map((side) => estimate + side * 1.959963984540054 * standardError)).toEqual(
    expected.ci95.map(expectCloseTo),
  );
});
