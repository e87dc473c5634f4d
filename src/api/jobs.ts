import { z } from 'zod';
import { datasetName, defineEndpoint, userDefinedName } from './endpoint.ts';
import { createIntegerParameter } from './fields.ts';
import { jobLimits, jobRequest } from './job-request.ts';
import { capUnit, spend } from './spend.ts';

export const jobState = z.enum(['queued', 'running', 'paused', 'done', 'failed', 'cancelled']);
export type JobState = z.output<typeof jobState>;

export const pauseCause = z
  .enum([
    'requested',
    'interrupted',
    'auth',
    'model',
    'parameter',
    'quota',
    'budget',
    'window',
    'endpoint',
    'invalid-responses',
  ])
  .describe(
    'auth: a missing or rejected key. model: an unknown model. parameter: a rejected parameter. ' +
      'window: the prompt does not fit. endpoint: unreachable, or failing repeatedly',
  );
export type PauseCause = z.output<typeof pauseCause>;

const certification = z.object({
  taxonomy: z.string(),
  min_agreement: z
    .number()
    .describe("Lower bound on the share of units on which the job's labels agree with the model"),
  confidence: z.number(),
  units: z.int().describe('Units that the bound covers: those that the rater had not labelled before'),
  saved_units: z.int().describe('Units that keep a certified rule label, and need no model call'),
  sampled_runs: z.int().describe('Runs that the model labelled whole to establish the bound'),
  rules: z
    .array(
      z.object({
        rule: z.string(),
        harness: z.string(),
        certified: z.boolean().describe('If false, its units were escalated to the model'),
        units: z.int(),
        checked: z.int(),
        disagreed: z.int(),
      }),
    )
    .describe('Most units first'),
});
export type Certification = z.output<typeof certification>;

export const job = z.object({
  id: z.string(),
  dataset: z.string(),
  judge: jobRequest.shape.judge.unwrap(),
  model: z.string().nullable(),
  raters: z.array(z.object({ name: z.string(), taxonomy: z.string() })),
  selection: z.object({
    taxonomy: z.string().nullable(),
    where: z.array(z.string()),
    trajectories: z.int().nullable().describe('The number of runs that the request listed by id'),
    sample: z.int().nullable(),
  }),
  state: jobState,
  pause_cause: pauseCause.nullable(),
  call_problem: z
    .object({ kind: z.enum(['failing', 'hanging']), message: z.string() })
    .nullable()
    .describe('Set on an active job from a failed call, or a minute without a response, until the next response'),
  waiting_for: z
    .enum(['worker', 'rate-limit', 'batch', 'certification', 'calls-in-flight'])
    .nullable()
    .describe('What an active job is blocked on; calls-in-flight if a stopped job has responses yet to store'),
  reason: z.string().nullable().describe('Why it is paused, or why it or some of its units failed'),
  notes: z.array(z.string()).describe('Deviations from the request, such as a preset parameter that was dropped'),
  total: z.int().describe('Units selected'),
  done: z.int().describe('Units that have an answer, including those counted in reused and abstained'),
  failed: z.int().describe('Units without a label because no response had a valid answer'),
  abstained: z.int().describe('Units that the judge could not decide from its inputs'),
  reused: z.int().describe('Units in runs that this rater had already labelled'),
  seconds_left: z.number().nullable().describe('Estimated from the throughput since the last start, resume or retry'),
  spend: spend.nullable().describe('Null for the rules judge'),
  check: z
    .object({ units: z.int(), agreed: z.int(), share: z.number(), ci95: z.array(z.number()) })
    .nullable()
    .describe("For a cascade that has stopped: the model's agreement with confident rule labels in this dataset"),
  certification: z.array(certification).nullable().describe('For a cascade whose certification has ended'),
  created_at: z.string(),
  finished_at: z.string().nullable(),
});
export type Job = z.output<typeof job>;

export const isJobActive = ({ state }: { state: string }): boolean => state === 'queued' || state === 'running';

const range = z.object({ low: z.number(), high: z.number() });

export const jobEstimate = z.object({
  units: z.int().describe('Units selected'),
  model_units: z.int().describe('Units that would be sent to the model'),
  requests: z.int().describe('Assuming that every response is valid'),
  input_tokens: z.int(),
  output_tokens: range.describe('From labels only to the full output token limit'),
  cost_usd: range.nullable().describe('Null when the model has no known price'),
  cap: z
    .object({ unit: capUnit, amount: z.number(), enough: z.number().describe('A cap that covers the upper bound') })
    .nullable(),
  sampled_runs: z.int().nullable().describe('Sample size, if the figures are extrapolated from a sample of runs'),
  notes: z.array(z.string()),
  obstacles: z.array(z.string()).describe('Errors that would prevent the job from starting'),
});
export type JobEstimate = z.output<typeof jobEstimate>;

const tag = 'Jobs';
const jobParams = z.object({ id: userDefinedName });

export const createJob = defineEndpoint({
  method: 'POST',
  path: '/v1/jobs',
  tag,
  summary: 'Start a judge on some runs of a dataset',
  body: jobRequest,
  status: 202,
  response: z.object({ id: z.string() }),
});

export const estimateJob = defineEndpoint({
  method: 'POST',
  path: '/v1/jobs/estimate',
  tag,
  summary: 'Estimate the requests and cost of a job without calling a model',
  body: jobRequest,
  response: jobEstimate,
});

export const listJobs = defineEndpoint({
  method: 'GET',
  path: '/v1/jobs',
  tag,
  summary: 'List jobs, newest first',
  query: z.object({
    dataset: datasetName.optional(),
    limit: createIntegerParameter(1, 1000).default(50),
  }),
  response: z.object({ jobs: z.array(job) }),
});

export const getJob = defineEndpoint({
  method: 'GET',
  path: '/v1/jobs/:id',
  tag,
  summary: "Read a job's state and progress",
  params: jobParams,
  response: job,
});

const defineControlEndpoint = (verb: string, summary: string) =>
  defineEndpoint({ method: 'POST', path: `/v1/jobs/:id/${verb}`, tag, summary, params: jobParams, response: job });

export const pauseJob = defineControlEndpoint('pause', 'Pause a job; responses to calls in flight are stored');
export const cancelJob = defineControlEndpoint('cancel', 'Cancel a job; its stored labels are kept');
export const resumeJob = {
  ...defineControlEndpoint('resume', 'Resume a paused job, optionally with new limits'),
  body: jobLimits,
};
export const retryJob = {
  ...defineControlEndpoint('retry', 'Retry the units that an ended job left unlabelled'),
  body: jobLimits,
};

export const getJudges = defineEndpoint({
  method: 'GET',
  path: '/v1/judges',
  tag,
  summary: 'Report whether a model endpoint is configured',
  response: z.object({ model_endpoint: z.boolean() }),
});
