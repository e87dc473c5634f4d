import { expect, test } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { estimateStepKappa } from '../../src/stats/step-agreement.ts';
import { computeLabelKappa } from '../support/kappa.ts';

const toRuns = (pairs) => pairs.map(([a, b]) => ({ a, b: [b], weight: 1 }));
const pairs = [
  [1, 1],
  [4, 6],
  [10, 20],
  [null, null],
  [null, 1],
];

test("exact agreement is Cohen's κ with one class per turn, also with weights", () => {
  const weights = [1, 2, 3, 4, 5];
  const expected = computeLabelKappa(
    pairs.map(([a]) => String(a)),
    pairs.map(([, b]) => String(b)),
    weights,
  );
  const runs = toRuns(pairs).map((run, index) => ({ ...run, weight: weights[index] }));
  expect(estimateStepKappa(runs, 0).kappa).toBeCloseTo(expected.kappa, 12);
});

test('a tolerance counts near turns in both observed and chance agreement, and never matches none with a turn', () => {
  // Of the 25 cross pairs, (1, 1) twice, (4, 6) once and (none, none) twice agree.
  const { raw, kappa } = estimateStepKappa(toRuns(pairs), 2);
  expect(raw).toBeCloseTo(3 / 5);
  expect(kappa).toBeCloseTo((3 / 5 - 5 / 25) / (1 - 5 / 25));
  expect(
    estimateStepKappa(
      toRuns([
        [1, 2],
        [2, 3],
      ]),
      2,
    ),
  ).toMatchObject({ raw: 1, kappa: null });
});

test.each([0, 2])('with tolerance %i, the interval covers the population κ in at least 93% of samples', (tolerance) => {
  const random = createSeededRandom(tolerance + 1);
  const drawTurn = () => (random() < 0.3 ? null : 1 + Math.floor(random() * 30));
  function drawPair() {
    const [turn, error] = [drawTurn(), random()];
    return [turn, error < 0.6 ? turn : error < 0.8 && turn ? turn + 1 : drawTurn()];
  }
  const drawRuns = (length) => toRuns(Array.from({ length }, drawPair));
  const { kappa } = estimateStepKappa(drawRuns(50_000), tolerance);
  const intervals = Array.from({ length: 500 }, () => estimateStepKappa(drawRuns(40), tolerance).ci95);
  expect(intervals.filter(([low, high]) => low <= kappa && kappa <= high).length).toBeGreaterThanOrEqual(465);
});
