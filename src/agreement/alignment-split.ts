import { sumBy, uniq } from 'es-toolkit';
import { adjudicatedName, pooledHumansName } from '../api/agreement.ts';
import type { AlignmentResult } from '../api/alignments.ts';
import { formatCount } from '../charts/format.ts';
import { computeMargins, type PairTally } from '../stats/kappa.ts';
import { computeSampleSizeFactor, estimateKappaDifference, getAttemptErrorRate } from '../stats/kappa-difference.ts';
import { createSeededRandom, shuffleValues } from '../stats/sampling.ts';
import { InputError } from '../util/input-error.ts';
import { tallyPairedRaters } from './compare-raters.ts';
import { hasLabel, type RaterLabels } from './human-ratings.ts';
import { listRaterLabels, type Ratings } from './ratings.ts';

export interface TaskSplit {
  training: string[];
  heldOut: string[];
}

/** Assigns half of `tasks` to each part. A task keeps its `previous` part, so no seed moves a training task into the held-out part. */
export function splitTasks(tasks: readonly string[], seed: number, previous: readonly TaskSplit[]): TaskSplit {
  const previousTraining = new Set(previous.flatMap(({ training }) => training));
  const previousHeldOut = new Set(previous.flatMap(({ heldOut }) => heldOut));
  const split: TaskSplit = { training: [], heldOut: [] };
  const unassigned: string[] = [];
  for (const task of uniq(tasks).sort()) {
    (previousTraining.has(task) ? split.training : previousHeldOut.has(task) ? split.heldOut : unassigned).push(task);
  }
  for (const task of shuffleValues(createSeededRandom(seed), unassigned)) {
    (split.heldOut.length <= split.training.length ? split.heldOut : split.training).push(task);
  }
  return split;
}

/** Without `name`: the human labels with adjudications applied, or else the only imported model. */
export function selectReference(ratings: Ratings, name: string | undefined): RaterLabels {
  const candidates = listRaterLabels(ratings).filter(({ byRun }) => byRun.size > 0);
  const models = candidates.filter(({ kind }) => kind === 'model');
  const humans = ratings.humanRaters.length === 1 ? ratings.humanRaters[0] : ratings.pooledHumans;
  const reference =
    name === undefined
      ? (ratings.adjudicated ?? humans ?? (models.length === 1 ? models[0] : undefined))
      : candidates.find((candidate) => candidate.name === name && candidate.kind !== 'judge');
  if (reference) return reference;
  const names = candidates.flatMap((candidate) => (candidate.kind === 'judge' ? [] : candidate.name));
  throw new InputError(
    names.length > 0
      ? `reference: name one of ${names.join(', ')}`
      : `reference: no person or imported model has ${ratings.taxonomy.id} labels in the selected runs; run an audit or import labels`,
  );
}

/** Maps each run key to the offsets of the units that `reference` labelled. Runs without any are omitted. */
export function listLabelledOffsets(reference: RaterLabels): Map<number, number[]> {
  const entries = [...reference.byRun].map(([seq, lists]) => {
    return [seq, [...(lists[0]?.keys() ?? [])].filter((offset) => hasLabel(lists, offset))] as const;
  });
  return new Map(entries.filter(([, offsets]) => offsets.length > 0));
}

export const isPooledReference = (name: string): boolean => [pooledHumansName, adjudicatedName].includes(name);

function countDisagreements({ counts }: PairTally): number {
  const { total, diagonal } = computeMargins(counts);
  return Math.round((total - sumBy(diagonal, (count) => count)) * 100) / 100;
}

function summarizeResult(result: Omit<AlignmentResult, 'summary'>, reason: string | null): string {
  const { difference, interval, confidence, gain_shown, more_labels } = result;
  if (difference === null || interval === null) return `No gain is shown: ${reason}.`;
  const level = `${Number((100 * confidence).toFixed(2))}%`;
  const estimate = `κ changed by ${difference.toFixed(3)} (${level} interval ${interval[0].toFixed(3)} to ${interval[1].toFixed(3)})`;
  if (gain_shown) return `The gain is shown on held-out tasks: ${estimate}.`;
  if (interval[1] < 0) return `The new judge is worse on held-out tasks: ${estimate}.`;
  const remedy =
    more_labels === null
      ? ''
      : ` A gain of this size would take about ${formatCount(more_labels, 'more reference label')} to show.`;
  return `No gain is shown: ${estimate}.${remedy}`;
}

/** Scores both judges against `reference`, which must hold only held-out runs. */
export function scoreAlignment(
  ratings: Ratings,
  { baseline, candidate, reference }: Record<'baseline' | 'candidate' | 'reference', RaterLabels>,
  attempt: number,
): AlignmentResult {
  const [before, after] = tallyPairedRaters(ratings, baseline, candidate, reference);
  const errorRate = getAttemptErrorRate(attempt);
  const estimate = estimateKappaDifference(before, after, errorRate);
  const isGainShown = estimate.interval !== null && estimate.interval[0] > 0;
  const sizeFactor = isGainShown ? null : computeSampleSizeFactor(estimate, getAttemptErrorRate(attempt + 1));
  const result = {
    baseline_rater: baseline.name,
    rater: candidate.name,
    n: before.n,
    runs: before.runs.length,
    weighted: before.hasUnequalWeights(),
    kappa_before: estimate.kappaA,
    kappa_after: estimate.kappaB,
    disagreements_before: countDisagreements(before),
    disagreements_after: countDisagreements(after),
    difference: estimate.difference,
    interval: estimate.interval,
    confidence: 1 - 2 * errorRate,
    gain_shown: isGainShown,
    // Half of any new labels go to the training part.
    more_labels: sizeFactor === null ? null : 2 * Math.max(1, Math.ceil(before.n * (sizeFactor - 1))),
  };
  return { ...result, summary: summarizeResult(result, estimate.reason) };
}
