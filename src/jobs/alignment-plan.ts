import { sumBy } from 'es-toolkit';
import { listLabelledOffsets, selectReference, splitTasks, type TaskSplit } from '../agreement/alignment-split.ts';
import { loadRatings } from '../agreement/ratings.ts';
import type { Alignment, AlignmentRequest } from '../api/alignments.ts';
import type { JobRequest } from '../api/job-request.ts';
import type { JobEstimate } from '../api/jobs.ts';
import { roundUpCap } from '../api/spend.ts';
import { computeMaxCostUsd } from '../llm/prices.ts';
import { checkRunCount } from '../stats/intervals.ts';
import type { Queryable } from '../store/database.ts';
import { listAlignments } from '../store/labels/alignments.ts';
import { listRaters } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { narrowToRuns, selectNonEmptyRuns } from '../store/runs/selection.ts';
import { readRuns } from '../store/runs/trajectories.ts';
import { InputError } from '../util/input-error.ts';
import { maxTrainingCases } from './alignment-rules.ts';
import type { JobContext } from './context.ts';
import { estimateJob } from './estimate.ts';
import { buildModelPlan, type ModelPlan } from './model-plan.ts';

export interface AlignmentRecord extends Omit<Alignment, 'id' | 'taxonomy' | 'created_at'> {
  split: TaskSplit;
  /** Hash of the judge, the reference and the split. A failed alignment is continued by a request with the same key. */
  key: string;
}

/** The added rules may lengthen the average request by this share, and by at most `maxAddedTokens`. */
const maxAddedInputShare = 0.3;
const maxAddedTokens = 600;
/** Covers the heading above the added rules. */
export const headingTokens = 10;
const tokensPerTrainingCase = 500;

export async function loadReferenceRatings(db: Queryable, dataset: string, request: AlignmentRequest) {
  const selection = await selectNonEmptyRuns(db, dataset, request);
  const taxonomy = await findTaxonomy(db, request.taxonomy);
  const raters = await listRaters(db, selection.dataset.id);
  const ratings = await loadRatings(db, { selection, taxonomy, raters, audits: request.audit });
  return { selection, raters, ratings, reference: selectReference(ratings, request.reference) };
}

/** Splits the reference labels by task, and builds the job requests. Calls no model and stores nothing. */
export async function planAlignment(context: JobContext, dataset: string, request: AlignmentRequest) {
  const { db } = context;
  const { selection, ratings, reference } = await loadReferenceRatings(db, dataset, request);
  const { id: taxonomy, answer } = ratings.taxonomy;
  if (answer === 'number' || answer === 'text') {
    throw new InputError(
      `taxonomy: "${taxonomy}" has ${answer} answers, which have no κ to improve; ask it as a choice question`,
    );
  }
  const offsets = listLabelledOffsets(reference);
  const runs = await readRuns(db, narrowToRuns(selection, [...offsets.keys()]));
  const getTask = (run: (typeof runs)[number]) => run.task ?? run.name;
  const alignments = (await listAlignments<AlignmentRecord>(db, selection.dataset.id)).filter(
    (other) => other.taxonomy === taxonomy,
  );
  const previousSplits = alignments.flatMap(({ record }) => (record.prompt === null ? [] : record.split));
  const split = splitTasks(runs.map(getTask), request.seed, previousSplits);

  function describePart(tasks: readonly string[]) {
    const taskSet = new Set(tasks);
    const partRuns = runs.filter((run) => taskSet.has(getTask(run)));
    const size = {
      tasks: tasks.length,
      runs: partRuns.length,
      units: sumBy(partRuns, ({ seq }) => offsets.get(seq)?.length ?? 0),
    };
    return { size, ids: partRuns.map(({ id }) => id), seqs: new Set(partRuns.map(({ seq }) => seq)) };
  }
  const [training, heldOut] = [describePart(split.training), describePart(split.heldOut)];
  const sizeProblem = training.size.runs === 0 ? 'no task is left for training' : checkRunCount(heldOut.size.runs);
  if (sizeProblem) {
    throw new InputError(
      `reference: "${reference.name}" covers too few tasks to hold out half (${sizeProblem}); label more tasks`,
    );
  }

  const { reference: _reference, audit: _audit, seed: _seed, rater: _rater, ...judgeOptions } = request;
  const baselineJob: JobRequest = {
    ...judgeOptions,
    dataset,
    judge: 'llm',
    trajectories: [...training.ids, ...heldOut.ids],
  };
  const buildCandidateJob = (addedText: string): JobRequest => ({
    ...baselineJob,
    prompt: request.prompt ? `${request.prompt}\n${addedText}` : addedText,
    prompt_mode: request.prompt ? request.prompt_mode : 'append',
    trajectories: heldOut.ids,
  });
  // No rater has this prompt, so the estimate covers every held-out run.
  const heldOutEstimate = await estimateJob(context, buildCandidateJob('-'));
  const meanInputTokens = heldOutEstimate.input_tokens / Math.max(heldOutEstimate.requests, 1);
  const maxTokens = Math.floor(
    Math.min(maxAddedTokens, maxAddedInputShare * (meanInputTokens - headingTokens) - headingTokens),
  );

  const modelPlan = (await buildModelPlan(baselineJob, context.providers)) as ModelPlan;
  return {
    datasetId: selection.dataset.id,
    reference: reference.name,
    alignments,
    split,
    training,
    heldOut,
    modelPlan,
    baselineJob,
    buildCandidateJob,
    meanInputTokens,
    maxTokens,
  };
}

export type AlignmentPlan = Awaited<ReturnType<typeof planAlignment>>;

/** Sums the baseline job, an upper bound for the call that writes the rules, and the new judge's job. */
export async function estimateAlignment(
  context: JobContext,
  dataset: string,
  request: AlignmentRequest,
): Promise<JobEstimate> {
  const { baselineJob, buildCandidateJob, maxTokens, modelPlan, training, heldOut } = await planAlignment(
    context,
    dataset,
    request,
  );
  const baseline = await estimateJob(context, baselineJob);
  const candidate = await estimateJob(context, buildCandidateJob('rule '.repeat(maxTokens)));
  const sumJobs = (getValue: (estimate: JobEstimate) => number | undefined) =>
    (getValue(baseline) ?? 0) + (getValue(candidate) ?? 0);

  const { price } = modelPlan;
  const writerInput = (Math.min(training.size.units, maxTrainingCases) + 2) * tokensPerTrainingCase;
  const writerOutput = Math.ceil(candidate.output_tokens.high / Math.max(candidate.requests, 1)) + 2 * maxTokens;
  const writerCost = price ? computeMaxCostUsd(price, writerInput, writerOutput) : writerInput + writerOutput;
  return {
    units: sumJobs(({ units }) => units),
    model_units: sumJobs(({ model_units }) => model_units),
    requests: sumJobs(({ requests }) => requests) + 1,
    input_tokens: sumJobs(({ input_tokens }) => input_tokens) + writerInput,
    output_tokens: {
      low: sumJobs(({ output_tokens }) => output_tokens.low),
      high: sumJobs(({ output_tokens }) => output_tokens.high) + writerOutput,
    },
    cost_usd: price && {
      low: sumJobs(({ cost_usd }) => cost_usd?.low),
      high: sumJobs(({ cost_usd }) => cost_usd?.high) + writerCost,
    },
    cap: baseline.cap && {
      ...baseline.cap,
      enough: roundUpCap(baseline.cap.unit, sumJobs(({ cap }) => cap?.enough) + writerCost),
    },
    sampled_runs: baseline.sampled_runs,
    notes: [`${training.size.units} reference labels are for training, and ${heldOut.size.units} are held out`],
    obstacles: baseline.obstacles,
  };
}
