import { z } from 'zod';
import { conflictPolicies } from '../util/answer-version.ts';
import {
  booleanParameter,
  datasetParams,
  defineEndpoint,
  repeatedParameter,
  userDefinedName,
  where,
} from './endpoint.ts';

export const raterKind = z.enum(['judge', 'human', 'model']);

/** One rater's labels for one run, in the order of its units. */
const labelStrip = z.object({
  trajectory: z.string(),
  name: z.string(),
  task: z.string().nullable(),
  taxonomy: z.string(),
  rater: z.string(),
  rater_kind: raterKind,
  labels: z.array(z.string().nullable()),
});
export type LabelStrip = z.output<typeof labelStrip>;

export const conflictPolicy = z
  .enum(conflictPolicies)
  .default('fail')
  .describe(
    'If an edited row changed in the store after the export: fail with 409, keep the stored answer, or overwrite it',
  );

export const sheetImportResult = z.object({
  stored: z.int(),
  kept_rows: z.array(z.int()).optional().describe('Rows where a newer stored answer was kept'),
});

const tag = 'Labels';
const path = '/v1/datasets/:dataset/labels';

export const importLabels = defineEndpoint({
  method: 'POST',
  path,
  tag,
  summary: 'Store label rows: all of them, or none if one is wrong',
  annotators: true,
  params: datasetParams,
  query: z.object({
    filename: z.string().default('labels').describe('For error messages'),
    on_conflict: conflictPolicy,
  }),
  upload:
    'CSV, .xlsx, Parquet or JSON Lines, with the fields trajectory, taxonomy, unit, label, rater and optionally rater_kind',
  response: sheetImportResult,
});

export const exportLabels = defineEndpoint({
  method: 'GET',
  path,
  tag,
  summary: 'Stream label rows',
  params: datasetParams,
  query: z.object({
    format: z.enum(['jsonl', 'csv', 'strips']).default('jsonl').describe('strips: a JSON line for each run and rater'),
    taxonomy: z.string().optional(),
    rater: repeatedParameter,
    audit: repeatedParameter.describe('Restricts human labels, and their weights, to these audits'),
    where,
    reasons: booleanParameter.describe("Add by, sure and reason to judges' rows"),
    job: userDefinedName.optional().describe("Only this job's runs and raters"),
  }),
});
