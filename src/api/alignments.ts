import { z } from 'zod';
import { datasetParams, defineEndpoint, repeatedParameter, userDefinedName } from './endpoint.ts';
import { interval } from './fields.ts';
import { jobRequest } from './job-request.ts';
import { jobEstimate } from './jobs.ts';
import { capUnit } from './spend.ts';

const alignmentRequest = jobRequest
  .pick({
    where: true,
    api: true,
    temperature: true,
    top_p: true,
    reasoning_effort: true,
    rationales: true,
    price: true,
    prompt: true,
    prompt_mode: true,
    rater: true,
    budget: true,
    budget_tokens: true,
    concurrency: true,
    rpm: true,
    timeout: true,
    window: true,
    max_output_tokens: true,
  })
  .extend({
    taxonomy: z.string(),
    model: userDefinedName,
    reference: userDefinedName
      .optional()
      .describe(
        'A rater, (people) or (adjudicated). Default: the human labels with adjudications, else the only imported model',
      ),
    audit: repeatedParameter.describe('Restricts human reference labels to these audits'),
    seed: z.int32().min(0).default(1).describe('Splits the tasks that no earlier alignment has assigned'),
  });
export type AlignmentRequest = z.output<typeof alignmentRequest>;

const splitPart = z.object({ tasks: z.int(), runs: z.int(), units: z.int() });
const nullableNumber = z.number().nullable();

const alignmentResult = z.object({
  baseline_rater: z.string(),
  rater: z.string(),
  n: z.int().describe('Held-out units that the reference and both judges labelled'),
  runs: z.int(),
  weighted: z.boolean(),
  kappa_before: nullableNumber,
  kappa_after: nullableNumber,
  disagreements_before: z.number(),
  disagreements_after: z.number(),
  difference: nullableNumber,
  interval: interval.nullable().describe('Of the difference, paired and resampled by run'),
  confidence: z.number().describe('Level of the interval: 0.95 at the first attempt, and higher at each later one'),
  gain_shown: z.boolean(),
  more_labels: z.int().nullable().describe('Further reference labels that would show a gain of the observed size'),
  summary: z.string(),
});
export type AlignmentResult = z.output<typeof alignmentResult>;

const alignment = z.object({
  id: z.string(),
  taxonomy: z.string(),
  model: z.string(),
  reference: z.string(),
  state: z.enum(['baseline', 'writing', 'scoring', 'done', 'failed']),
  reason: z.string().nullable().describe('Why it failed. The same request continues it, and reuses all stored labels'),
  job: z.string().nullable().describe('The labelling job of the current state'),
  attempt: z.int().describe('One more than the number of tuned prompts already scored on the held-out tasks'),
  training: splitPart,
  held_out: splitPart,
  prompt: z.string().nullable().describe('The new prompt file'),
  added_input_share: nullableNumber.describe('The increase in input tokens that the added rules cause'),
  job_request: jobRequest.nullable().describe('The body of POST /v1/jobs that labels the dataset with the new judge'),
  spend: z.object({ unit: capUnit, cap: z.number(), spent: z.number() }),
  result: alignmentResult.nullable(),
  created_at: z.string(),
});
export type Alignment = z.output<typeof alignment>;

export const isAlignmentActive = ({ state }: Pick<Alignment, 'state'>): boolean =>
  state !== 'done' && state !== 'failed';

const tag = 'Agreement';
const path = '/v1/datasets/:dataset/alignments';

export const createAlignment = defineEndpoint({
  method: 'POST',
  path,
  tag,
  summary: "Improve a model judge's prompt from reference labels, and score it on held-out tasks",
  params: datasetParams,
  body: alignmentRequest,
  status: 202,
  response: z.object({ id: z.string() }),
});

export const estimateAlignment = defineEndpoint({
  method: 'POST',
  path: `${path}/estimate`,
  tag,
  summary: 'Estimate the requests and cost of an alignment without calling a model',
  params: datasetParams,
  body: alignmentRequest,
  response: jobEstimate,
});

export const listAlignments = defineEndpoint({
  method: 'GET',
  path,
  tag,
  summary: 'List alignments, oldest first',
  params: datasetParams,
  response: z.object({ alignments: z.array(alignment) }),
});

export const getAlignment = defineEndpoint({
  method: 'GET',
  path: `${path}/:id`,
  tag,
  summary: "Read an alignment's state, prompt and result",
  params: datasetParams.extend({ id: userDefinedName }),
  response: alignment,
});
