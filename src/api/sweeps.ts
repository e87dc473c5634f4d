import { z } from 'zod';
import { credentialsQuery, datasetParams, defineEndpoint, where } from './endpoint.ts';
import { spend } from './spend.ts';
import { studyConfigSchema } from './study.ts';

const refusedTask = z.object({ directory: z.string(), error: z.string() });
export type RefusedTask = z.output<typeof refusedTask>;
const refusedTasks = z.array(refusedTask).describe('Tasks that the loader or the sandbox refused; they have no runs');

export const sweep = z.object({
  dataset: z.string(),
  state: z.enum(['running', 'paused', 'done']),
  reason: z.string().nullable().describe('Why it is paused, or is pausing'),
  total: z.int().describe('Runs in the study'),
  done: z.int().describe('Stored with an outcome'),
  unscored: z.int().describe('Stored with no outcome, because the verifier gave no reward'),
  failed: z.int().describe('Not stored, because the endpoint or the sandbox failed at every attempt'),
  in_flight: z.int(),
  errors: z.array(z.object({ error: z.string(), runs: z.int(), task: z.string() })).describe('The most frequent'),
  refused_tasks: refusedTasks,
  system_prompts: z.record(z.string(), z.string()).describe('The file of each system_prompt setting value'),
  spend,
  where: z.array(z.string()).describe("Selects the sweep's runs"),
  label_job: z.string().nullable().describe('The job that labels the stored runs, once the sweep has stopped'),
});
export type Sweep = z.output<typeof sweep>;

const sweepEstimate = z.object({
  models: z.int(),
  settings: z.int(),
  tasks: z.int(),
  trials: z.int(),
  runs: z.int(),
  stored: z.int().describe('Runs that the dataset already has, and that would not be repeated'),
  sandbox: z.string().nullable(),
  cap: z.object({ unit: spend.shape.unit, amount: z.number(), used: z.number() }),
  at_most: z
    .number()
    .describe("In the cap's unit, if every remaining run fills its window and its output at every step"),
  projected: z.number().nullable().describe('Cost of the remaining runs at the mean cost of the stored runs'),
  refused_tasks: refusedTasks,
  obstacles: z.array(z.string()).describe('Errors that would prevent the sweep from starting'),
});
export type SweepEstimate = z.output<typeof sweepEstimate>;

const path = '/v1/datasets/:dataset/sweep';
const common = { tag: 'Sweeps', params: datasetParams };

export const startSweep = defineEndpoint({
  ...common,
  method: 'POST',
  path,
  summary: "Start or resume the dataset's sweep. Task paths are absolute, on the service's machine",
  body: studyConfigSchema,
  status: 202,
  response: sweep,
});

export const estimateSweep = defineEndpoint({
  ...common,
  method: 'POST',
  path: `${path}/estimate`,
  summary: 'Estimate the runs and cost of a study without running it',
  body: studyConfigSchema,
  response: sweepEstimate,
});

export const getSweep = defineEndpoint({
  ...common,
  method: 'GET',
  path,
  summary: "Read a sweep's progress",
  response: sweep,
});

export const pauseSweep = defineEndpoint({
  ...common,
  method: 'POST',
  path: `${path}/pause`,
  summary: 'Pause a sweep; runs in flight complete',
  response: sweep,
});

/** Response header of `getPredictions`: the number of runs omitted for lack of a recorded patch. */
export const omittedRunsHeader = 'turnmark-left-out';

export const getPredictions = defineEndpoint({
  ...common,
  method: 'GET',
  path: '/v1/datasets/:dataset/predictions',
  summary: "Download repair runs' patches as SWE-bench predictions, in JSON Lines",
  query: credentialsQuery.extend({ where }),
});
