import { z } from 'zod';
import {
  booleanParameter,
  credentialsQuery,
  datasetParams,
  defineEndpoint,
  repeatedParameter,
  where,
} from './endpoint.ts';
import { createIntegerParameter, runMetadata } from './fields.ts';

const tag = 'Runs';
const runsPath = '/v1/datasets/:dataset/trajectories';

const page = {
  limit: createIntegerParameter(1, 1000).default(100),
  cursor: z
    .string()
    .regex(/^\d{1,9}$/, 'must be the "next" of an earlier page')
    .optional(),
};
const next = z.string().nullable().describe('The cursor of the next page; null on the last');

const deleteLabels = booleanParameter.describe('Confirms that human labels may be deleted too');
const deleted = z.object({ runs: z.int(), person_labels: z.int() });

export const listDatasets = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets',
  tag,
  summary: 'List datasets, oldest first',
  query: z.object({
    ...page,
    search: z
      .string()
      .regex(/^[^\0]*$/)
      .default('')
      .describe('A part of the name'),
  }),
  response: z.object({
    datasets: z.array(
      z.object({
        name: z.string(),
        created_at: z.string(),
        runs: z.int().describe("Subagents' runs are not counted"),
        settings: z.int(),
        resolved: z.int(),
        unresolved: z.int(),
      }),
    ),
    next,
  }),
});

export const deleteDataset = defineEndpoint({
  method: 'DELETE',
  path: '/v1/datasets/:dataset',
  tag,
  summary: 'Delete a dataset with all that is in it',
  params: datasetParams,
  query: z.object({ delete_labels: deleteLabels }),
  response: deleted,
});

const listedRun = runMetadata.extend({
  origin: z.string().nullable().describe('The path that it was last imported from'),
});

export const listTrajectories = defineEndpoint({
  method: 'GET',
  path: runsPath,
  tag,
  summary: 'List runs in the order of import',
  params: datasetParams,
  query: z.object({ where, ...page }),
  response: z.object({ trajectories: z.array(listedRun), next }),
});

export const correctTrajectories = defineEndpoint({
  method: 'PATCH',
  path: runsPath,
  tag,
  summary: 'Correct the task, trial, kind, outcome or setting of runs. Ids, steps and labels stay',
  params: datasetParams,
  body: z.strictObject({
    where,
    all: z.boolean().default(false).describe('Needed when there is no "where"'),
    set: repeatedParameter.describe('key=value'),
    unset: repeatedParameter.describe('Keys that become unknown'),
    pattern: z.string().max(500).optional().describe("Takes values from each run's origin: **/{model}/{tier}/*"),
  }),
  response: z.object({ selected: z.int(), changed: z.int() }),
});

const duplicateGroup = z.object({
  runs: z
    .array(listedRun.pick({ id: true, name: true, turns: true, outcome: true, origin: true }))
    .describe('In import order. A merge keeps the id of the first'),
  conflict: z.string().nullable().describe('Why a merge needs "overwrite"'),
});
export type DuplicateGroup = z.output<typeof duplicateGroup>;

export const listDuplicates = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/duplicates',
  tag,
  summary: 'List the groups of stored runs that are one execution',
  params: datasetParams,
  query: z.object({ where }),
  response: z.object({ duplicates: z.array(duplicateGroup) }),
});

export const mergeDuplicates = defineEndpoint({
  method: 'POST',
  path: '/v1/datasets/:dataset/duplicates/merge',
  tag,
  summary: 'Merge each group of duplicates into its first run, with the longest steps and all labels',
  params: datasetParams,
  query: z.object({ where, overwrite: booleanParameter.describe('Also merges the groups that have a conflict') }),
  response: z.object({
    merged: z.array(duplicateGroup),
    conflicts: z.array(duplicateGroup),
    superseded_labels: z.int().describe('Human labels now in the history, as the same rater gave the unit a later one'),
  }),
});

export const deleteTrajectories = defineEndpoint({
  method: 'DELETE',
  path: runsPath,
  tag,
  summary: 'Delete runs with their subagents and labels',
  params: datasetParams,
  query: z.object({ where, delete_labels: deleteLabels }),
  response: deleted,
});

export const exportTrajectories = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/export',
  tag,
  summary: 'Stream runs as JSON Lines, an ATIF document on each line',
  params: datasetParams,
  query: credentialsQuery.extend({ where }),
});

export const listCredentials = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/credentials',
  tag,
  summary: 'List the runs whose steps contain credentials, which are masked by default',
  params: datasetParams,
  query: z.object({ where }),
  response: z.object({ runs: z.array(z.object({ id: z.string(), name: z.string(), count: z.int() })) }),
});
