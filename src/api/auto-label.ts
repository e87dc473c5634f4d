import { z } from 'zod';
import { datasetParams, defineEndpoint } from './endpoint.ts';
import { jobRequest } from './job-request.ts';

const common = { path: '/v1/datasets/:dataset/auto-label', tag: 'Jobs', params: datasetParams } as const;

const autoLabelRequest = jobRequest.omit({ dataset: true, trajectories: true });
export type AutoLabelRequest = z.output<typeof autoLabelRequest>;

const autoLabelStatus = z.object({
  request: autoLabelRequest.nullable().describe('Null if the dataset does not label arrivals'),
  used: z.number().describe('The part of the budget that its jobs have used'),
  waiting_runs: z.int().describe('Arrivals that have no job yet'),
  waiting_for: z.string().nullable().describe('Why they have none'),
});
export type AutoLabelStatus = z.output<typeof autoLabelStatus>;

export const getAutoLabel = defineEndpoint({
  ...common,
  method: 'GET',
  summary: 'Show how a dataset labels the runs that arrive in it',
  response: autoLabelStatus,
});

export const enableAutoLabel = defineEndpoint({
  ...common,
  method: 'PUT',
  summary: 'Label each run that an import adds or changes. A model needs a budget, which is the total for all its jobs',
  body: autoLabelRequest,
  response: autoLabelStatus,
});

export const disableAutoLabel = defineEndpoint({
  ...common,
  method: 'DELETE',
  summary: 'Stop labelling arrivals. A job that has started continues',
  response: autoLabelStatus,
});
