import { z } from 'zod';
import {
  booleanParameter,
  credentialsQuery,
  datasetParams,
  defineEndpoint,
  userDefinedName,
  where,
} from './endpoint.ts';
import { createIntegerParameter, runMetadata, settingValue } from './fields.ts';
import { labelDetails } from './label-details.ts';
import { raterKind } from './labels.ts';

const runParams = datasetParams.extend({ id: userDefinedName });
const labelSymbols = z.array(z.string().nullable());

const runRow = runMetadata.extend({
  strip: z
    .object({
      taxonomy: z.string(),
      labels: labelSymbols,
      disputed: z
        .array(z.int())
        .describe('Units on which another rater disagrees. Human raters are included only when `disputed` is set'),
    })
    .nullable(),
  stage: z.string().nullable().describe('The failure stage'),
});
export type RunRow = z.output<typeof runRow>;

const runFilter = z.object({
  where,
  search: userDefinedName.optional().describe('Part of a name or a task id'),
  taxonomy: userDefinedName
    .optional()
    .describe('Of the strips. Without it, each run shows the first that it has labels in'),
  rater: userDefinedName
    .optional()
    .describe('The judge or model whose strips are shown. Without it, the one with the most labels'),
  pattern: userDefinedName.optional().describe('A regular expression over label symbols, such as F[^V]*$'),
  stage: userDefinedName.optional().describe('A failure stage'),
  disputed: booleanParameter.describe('Only runs with a unit to which another rater gave another label'),
  against: userDefinedName.optional().describe('Count only this rater as another'),
  sort: z
    .enum(['imported', 'name', 'outcome', 'turns', 'cost'])
    .default('imported')
    .describe('name: the task id, for a run whose name does not hold it'),
  descending: booleanParameter,
  offset: createIntegerParameter(0).default(0),
  limit: createIntegerParameter(1, 500).default(100),
});
export type RunFilter = z.output<typeof runFilter>;

const ratingSchema = z.object({
  taxonomy: z.string(),
  rater: z.string(),
  kind: raterKind,
  adjudicated: z.boolean(),
  labels: labelSymbols,
  reasons: z.array(z.string().nullable()).describe("A judge's reason or a person's note, for each unit"),
  details: labelDetails.optional().describe('Of the label of a whole run: its diagnosis or its quotations'),
});
export type Rating = z.output<typeof ratingSchema>;

const outputView = z.object({
  text: z.string(),
  cut: z.boolean().describe('Whether the middle of `text` is truncated'),
});
export type OutputView = z.output<typeof outputView>;

export const turnView = z.object({
  number: z.int(),
  first_action: z.int().describe("The number, within the run, of this turn's first action"),
  thought: z.string(),
  actions: z.array(
    z.object({
      tool: z.string(),
      args: z.record(z.string(), z.unknown()),
      observation: outputView.nullable(),
      exit_code: z.number().nullable(),
    }),
  ),
  observation: outputView.nullable().describe('What followed the response and belongs to no single action'),
});
export type TurnView = z.output<typeof turnView>;

const tag = 'Browsing';
const runPath = '/v1/datasets/:dataset/runs/:id';

export const getOverview = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/overview',
  tag,
  summary: "List a dataset's setting keys with their values, and its raters",
  params: datasetParams,
  response: z.object({
    settings: z.array(z.object({ key: z.string(), values: z.array(settingValue), varies: z.boolean() })),
    keys: z
      .array(z.object({ key: z.string(), source: z.enum(['setting', 'run', 'task', 'rater']) }))
      .describe('Every key of `where` and `by`'),
    raters: z.array(z.object({ taxonomy: z.string(), name: z.string(), kind: raterKind })),
  }),
});

export const browseRuns = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/runs',
  tag,
  summary: 'Filter and sort runs, and read a page of them with their labels',
  params: datasetParams,
  query: runFilter,
  response: z.object({
    total: z.int(),
    subagents: z.int().describe('Subagent runs among `total`, which reports leave out'),
    unlabelled: z.int().describe('Runs that `pattern` or `stage` could not search, because they lack labels'),
    rater: z.string().nullable().describe('The rater of `strip`'),
    stage_rater: z.string().nullable(),
    runs: z.array(runRow),
  }),
});

export const getRun = defineEndpoint({
  method: 'GET',
  path: runPath,
  tag,
  summary: "Read a run's metadata and task, and every rater's labels and reasons",
  params: runParams,
  query: credentialsQuery,
  response: runMetadata.extend({
    task_text: z.string(),
    credentials: z.int().describe('Occurrences of credentials in the steps, issue and patches; masked by default'),
    first_actions: z.array(z.int()).describe("Each turn's first_action"),
    has_patches: z.boolean(),
    children: z.array(z.object({ id: z.string(), name: z.string() })),
    ratings: z.array(ratingSchema),
  }),
});

export const getTurns = defineEndpoint({
  method: 'GET',
  path: `${runPath}/turns`,
  tag,
  summary: "Read a page of a run's turns, with long outputs truncated",
  params: runParams,
  query: credentialsQuery.extend({
    offset: createIntegerParameter(0).default(0),
    limit: createIntegerParameter(1, 200).default(50),
  }),
  response: z.object({ turns: z.array(turnView) }),
});

export const getOutput = defineEndpoint({
  method: 'GET',
  path: `${runPath}/output`,
  tag,
  summary: 'Read one untruncated output',
  params: runParams,
  query: credentialsQuery.extend({
    turn: createIntegerParameter(1),
    action: createIntegerParameter(1)
      .optional()
      .describe("Its position in the turn. Without it, the turn's own output"),
  }),
  response: z.object({ text: z.string() }),
});

export const getPatches = defineEndpoint({
  method: 'GET',
  path: `${runPath}/patches`,
  tag,
  summary: "Read the issue, the agent's patch and the gold patch",
  params: runParams,
  query: credentialsQuery,
  response: z.object({
    issue_text: z.string().nullable(),
    patch: z.string().nullable(),
    gold_patch: z.string().nullable(),
  }),
});
