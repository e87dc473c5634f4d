import { sum, sumBy } from 'es-toolkit';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { mersenne } from 'pure-rand/generator/mersenne';

/** Returns a uniform value in [0, 1). */
export type Random = () => number;

export function createSeededRandom(seed: number): Random {
  const generator = mersenne(seed);
  return () => uniformFloat64(generator);
}

/** Draws `count` distinct integers in [0, `size`), in random order and O(`count`) time. */
export function drawDistinct(random: Random, size: number, count: number): number[] {
  const swapped = new Map<number, number>();
  return Array.from({ length: count }, (_, index) => {
    const chosen = index + Math.floor(random() * (size - index));
    const value = swapped.get(chosen) ?? chosen;
    swapped.set(chosen, swapped.get(index) ?? index);
    return value;
  });
}

export function shuffleValues<T>(random: Random, values: readonly T[]): T[] {
  return drawDistinct(random, values.length, values.length).flatMap((index) => values.slice(index, index + 1));
}

/** `equal` makes each stratum's own figures equally precise; `proportional` makes the pooled ones most precise. */
type Allocation = 'equal' | 'proportional';

export interface StratumSample {
  /** Inclusion probability of each member of the stratum. */
  probability: number;
  /** Indexes of the sampled members, in random order. */
  members: number[];
}

/** Samples min(`count`, population) members without replacement. Every inclusion probability is positive. */
export function drawStratified(
  random: Random,
  sizes: readonly number[],
  count: number,
  allocation: Allocation,
): StratumSample[] {
  const total = Math.min(count, sum(sizes));
  const expected =
    allocation === 'equal' ? allocateEqually(sizes, total) : sizes.map((size) => (size * total) / sum(sizes));
  const counts = roundAtRandom(random, expected);
  return sizes.map((size, stratum) => ({
    probability: size > 0 ? (expected[stratum] ?? 0) / size : 0,
    members: drawDistinct(random, size, counts[stratum] ?? 0),
  }));
}

/** Allocates `total` equally, redistributing what exceeds a stratum's size. */
function allocateEqually(sizes: readonly number[], total: number): number[] {
  const smallestFirst = sizes.toSorted((a, b) => a - b);
  let remaining = total;
  for (const [index, size] of smallestFirst.entries()) {
    const part = remaining / (sizes.length - index);
    if (size >= part) return sizes.map((other) => Math.min(other, part));
    remaining -= size;
  }
  return [...sizes];
}

/** Unbiased randomised rounding that preserves the sum of `values`. */
function roundAtRandom(random: Random, values: readonly number[]): number[] {
  const rounded = values.map(Math.floor);
  let cumulative = random();
  for (const [index, value] of shuffleValues(random, [...values.entries()])) {
    cumulative += value % 1;
    if (cumulative < 1) continue;
    cumulative -= 1;
    rounded[index] = Math.ceil(value);
  }
  return rounded;
}

/**
 * Assigns items to `annotatorCount` annotators, each in a random order. The share `overlap` is assigned to all and
 * the rest to one each, balanced across `strata` so that annotators are not confounded with settings.
 */
export function assignItems<Item>(
  random: Random,
  strata: readonly (readonly Item[])[],
  annotatorCount: number,
  overlap: number,
): Item[][] {
  const total = sumBy(strata, (items) => items.length);
  const shared = overlap > 0 ? Math.max(1, Math.round(total * overlap)) : 0;
  const assignments = Array.from({ length: annotatorCount }, (): Item[] => []);
  let overlapAccumulator = Math.floor(random() * total);
  let nextAnnotator = Math.floor(random() * annotatorCount);
  for (const item of shuffleValues(random, strata).flat()) {
    overlapAccumulator += shared;
    if (overlapAccumulator >= total) {
      overlapAccumulator -= total;
      for (const assignment of assignments) assignment.push(item);
    } else assignments[nextAnnotator++ % annotatorCount]?.push(item);
  }
  return assignments.map((assignment) => shuffleValues(random, assignment));
}
