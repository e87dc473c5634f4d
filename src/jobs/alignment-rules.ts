import { chunk, countBy, maxBy, partition, uniq, zip } from 'es-toolkit';
import { isPooledReference, listLabelledOffsets } from '../agreement/alignment-split.ts';
import type { RaterLabels } from '../agreement/human-ratings.ts';
import type { Ratings } from '../agreement/ratings.ts';
import { decodeLabel } from '../agreement/step-labels.ts';
import { loadReasons, type UnitKey } from '../agreement/unit-details.ts';
import {
  buildAlignmentPrompt,
  createCaseRenderer,
  parseAlignmentLines,
  type TrainingCase,
} from '../judge/llm/alignment-prompt.ts';
import { buildSystemPrompt } from '../judge/llm/prompt.ts';
import { loadTokenCounter } from '../llm/tokens.ts';
import { createSeededRandom, shuffleValues } from '../stats/sampling.ts';
import type { Queryable } from '../store/database.ts';
import type { Rater } from '../store/labels/raters.ts';
import { readBodies } from '../store/runs/bodies.ts';
import { InputError } from '../util/input-error.ts';
import type { ModelPlan } from './model-plan.ts';
import type { SingleRequester } from './single-request.ts';

type TrainingUnit = UnitKey & Pick<TrainingCase, 'judgeLabel' | 'referenceLabel'>;

const maxDisagreements = 50;
/** Agreeing cases show the model where a rule must stop. */
const maxAgreements = 25;
export const maxTrainingCases = maxDisagreements + maxAgreements;
const runsPerRead = 25;

export interface TrainingData {
  ratings: Ratings;
  rater: Rater;
  baseline: RaterLabels;
  /** Holds only training runs. */
  reference: RaterLabels;
}

/** Lists the units that both labelled. Where pooled annotators differ, the reference is their strict majority, if any. */
function listTrainingUnits({ ratings: { taxonomy }, baseline, reference }: TrainingData): TrainingUnit[] {
  return [...listLabelledOffsets(reference)].flatMap(([seq, offsets]) =>
    offsets.flatMap((offset) => {
      const judgeLabel = decodeLabel(taxonomy, baseline.byRun.get(seq)?.[0]?.[offset] ?? -1);
      const votes = (reference.byRun.get(seq) ?? []).flatMap(
        (codes) => decodeLabel(taxonomy, codes[offset] ?? -1) ?? [],
      );
      const [referenceLabel = '', voteCount = 0] =
        maxBy(Object.entries(countBy(votes, String)), ([, count]) => count) ?? [];
      return judgeLabel !== undefined && 2 * voteCount > votes.length
        ? { seq, offset, judgeLabel, referenceLabel }
        : [];
    }),
  );
}

const formatLabelPair = (unit: TrainingUnit): string => `judge ${unit.judgeLabel}, reference ${unit.referenceLabel}`;

/** Orders `units` so that any prefix covers the pairs of labels evenly. */
function interleaveByLabelPair(units: readonly TrainingUnit[]): TrainingUnit[] {
  const groups = [...Map.groupBy(units, formatLabelPair).values()].sort((a, b) => b.length - a.length);
  return groups.length > 0
    ? zip(...groups)
        .flat()
        .filter(Boolean)
    : [];
}

async function loadTrainingCases(
  db: Queryable,
  data: TrainingData,
  units: TrainingUnit[],
  seed: number,
): Promise<TrainingCase[]> {
  const { ratings, rater, reference } = data;
  const noteRows = ratings.rows.filter(
    (row) => row.note && (isPooledReference(reference.name) || row.rater === reference.name),
  );
  const notesByUnit = Map.groupBy(noteRows, ({ seq, unit }) => `${seq} ${unit - 1}`);
  const getNotes = ({ seq, offset, referenceLabel }: TrainingUnit) =>
    (notesByUnit.get(`${seq} ${offset}`) ?? []).flatMap(({ label, note }) => (label === referenceLabel && note) || []);

  // Units with notes come first, because a note states the convention.
  const ordered = partition(shuffleValues(createSeededRandom(seed), units), (unit) => getNotes(unit).length > 0).flat();
  const [agreements, disagreements] = partition(ordered, (unit) => unit.judgeLabel === unit.referenceLabel);
  const sampledDisagreements = interleaveByLabelPair(disagreements).slice(0, maxDisagreements);
  const sampledAgreements = interleaveByLabelPair(agreements).slice(0, maxAgreements);
  // Two disagreements for each agreement, so that both kinds remain if the list is shortened to fit the window.
  const sample = zip(chunk(sampledDisagreements, 2), sampledAgreements).flat(2).filter(Boolean);

  const getReason = await loadReasons(db, ratings.taxonomy, [rater], sample);
  const texts = new Map<TrainingUnit, string>();
  for (const seqs of chunk(uniq(sample.map(({ seq }) => seq)), runsPerRead)) {
    for (const body of await readBodies(db, seqs)) {
      const renderCase = createCaseRenderer(ratings.taxonomy, body.steps());
      for (const unit of sample) if (unit.seq === body.seq) texts.set(unit, renderCase(unit.offset));
    }
  }
  return sample.map((unit) => ({
    ...unit,
    text: texts.get(unit) ?? '',
    judgeReason: getReason(rater.name, unit),
    notes: getNotes(unit),
  }));
}

/** Has the model write rules and examples from the training part, as lines of at most `maxTokens` in total. */
export async function writeAlignmentLines(
  db: Queryable,
  requester: SingleRequester,
  data: TrainingData,
  { plan, seed, maxTokens }: { plan: ModelPlan; seed: number; maxTokens: number },
): Promise<string[]> {
  const units = listTrainingUnits(data);
  if (units.every((unit) => unit.judgeLabel === unit.referenceLabel)) {
    throw new InputError(
      `The judge agrees with the reference on all ${units.length} training units, so there is nothing to learn`,
    );
  }
  const labelCounts = Object.entries(countBy(units, formatLabelPair))
    .sort(([, a], [, b]) => b - a)
    .slice(0, maxTrainingCases)
    .map(([pair, count]) => `${pair}: ${count}`);
  const judgePrompt = buildSystemPrompt(data.ratings.taxonomy, plan.settings);
  const countTokens = await loadTokenCounter();
  return requester.send({
    subject: 'rules',
    items: await loadTrainingCases(db, data, units, seed),
    answerTokens: 2 * maxTokens,
    buildPrompt: (cases) => buildAlignmentPrompt({ judgePrompt, labelCounts, cases, maxTokens }),
    parseResponse(response, cases) {
      const lines = parseAlignmentLines(response, { cases, maxTokens }, countTokens);
      return lines.length > 0 ? lines : undefined;
    },
  });
}
