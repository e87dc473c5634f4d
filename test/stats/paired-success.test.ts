import { sum } from 'es-toolkit';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { computeBonettPriceInterval, computeMcnemarP, computeSignFlipP } from '../../src/stats/significance.ts';

const seeded = { seed: 1, numRuns: 200 };

test('the sign-flip test equals a count over every choice of signs', async () => {
  await fc.assert(
    fc.property(fc.array(fc.integer({ min: -5, max: 5 }), { maxLength: 9 }), (differences) => {
      const sums = differences.reduce((all, size) => all.flatMap((total) => [total + size, total - size]), [0]);
      const extremeSums = sums.filter((total) => Math.abs(total) >= Math.abs(sum(differences)));
      expect(computeSignFlipP(differences)).toBeCloseTo(extremeSums.length / sums.length, 12);
    }),
    seeded,
  );
});

test("with one trial a task it is McNemar's test, also past a thousand tasks", () => {
  for (const [won, lost] of [
    [0, 0],
    [7, 2],
    [640, 560],
  ]) {
    const differences = [...Array(won).fill(1), ...Array(lost).fill(-1), 0];
    expect(computeSignFlipP(differences)).toBeCloseTo(computeMcnemarP(won, lost), 10);
  }
});

test.each([
  [20, 0.15, 0.05],
  [89, 0.2, 0.1],
  [500, 0.06, 0.05],
])('the interval of a gain covers it with %i tasks', (tasks, won, lost) => {
  const random = createSeededRandom(3);
  const toGain = (draw) => (draw < won ? 1 : draw < won + lost ? -1 : 0);
  const intervals = Array.from({ length: 2000 }, () =>
    computeBonettPriceInterval(Array.from({ length: tasks }, () => toGain(random()))),
  );
  const coverage = intervals.filter(([low, high]) => low <= won - lost && won - lost <= high).length / intervals.length;
  expect(coverage).toBeGreaterThan(0.935);
  expect(coverage).toBeLessThan(0.985);
});
