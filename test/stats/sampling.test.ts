import { sum, sumBy } from 'es-toolkit';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { assignItems, createSeededRandom, drawStratified } from '../../src/stats/sampling.ts';

const sizes = fc.array(fc.nat(60), { minLength: 1, maxLength: 12 });
const allocation = fc.constantFrom('equal', 'proportional');
const assertProperty = (...parts) => fc.assert(fc.property(...parts), { seed: 1 });

test('a draw has the size asked for, no member twice, and a chance for everyone', async () => {
  await assertProperty(
    fc.nat(),
    sizes,
    fc.integer({ min: 1, max: 300 }),
    allocation,
    (seed, strata, n, allocationMode) => {
      fc.pre(sum(strata) > 0);
      const sample = drawStratified(createSeededRandom(seed), strata, n, allocationMode);
      expect(sample).toEqual(drawStratified(createSeededRandom(seed), strata, n, allocationMode));
      expect(sumBy(sample, ({ members }) => new Set(members).size)).toBe(Math.min(n, sum(strata)));
      sample.forEach(({ probability, members }, stratum) => {
        expect(probability > 0).toBe(strata[stratum] > 0);
        expect(probability).toBeLessThanOrEqual(1);
        expect(members.every((member) => member >= 0 && member < strata[stratum])).toBe(true);
      });
    },
  );
});

test.each([
  ['equal', 11],
  ['equal', 2],
  ['proportional', 7],
])('members are drawn as often as their probability says (%s, %i)', (allocationMode, count) => {
  const strata = [2, 5, 9, 14];
  const draws = Array.from({ length: 4000 }, (_, seed) =>
    drawStratified(createSeededRandom(seed), strata, count, allocationMode),
  );
  strata.forEach((size, stratum) => {
    for (let member = 0; member < size; member++) {
      const share = draws.filter((draw) => draw[stratum].members.includes(member)).length / draws.length;
      expect(Math.abs(share - draws[0][stratum].probability)).toBeLessThan(0.03);
    }
  });
});

test('the overlap goes to everybody, and the rest evenly to one person each', async () => {
  await assertProperty(
    fc.nat(),
    sizes,
    fc.integer({ min: 2, max: 5 }),
    fc.constantFrom(0, 0.25, 1),
    (seed, counts, annotatorCount, share) => {
      fc.pre(sum(counts) >= 4);
      const strata = counts.map((count, stratum) => Array.from({ length: count }, (_, item) => `${stratum}.${item}`));
      const assignments = assignItems(createSeededRandom(seed), strata, annotatorCount, share);
      const assigneeCounts = strata
        .flat()
        .map((item) => assignments.filter((assignment) => assignment.includes(item)).length);
      const shared = Math.round(sum(counts) * share);
      expect(assigneeCounts.filter((count) => count === annotatorCount)).toHaveLength(shared);
      expect(assigneeCounts.filter((count) => count === 1)).toHaveLength(sum(counts) - shared);
      const lengths = assignments.map((assignment) => assignment.length);
      expect(Math.max(...lengths) - Math.min(...lengths)).toBeLessThanOrEqual(1);
    },
  );
});
