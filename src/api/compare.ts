import { z } from 'zod';
import { datasetParams, defineEndpoint } from './endpoint.ts';
import { interval, settingValue, settingValues } from './fields.ts';
import { labelSource, studyQuery } from './report-parts.ts';

/** Means of one metric under the baseline and the compared value, over tasks with data on both sides. */
export const differenceSchema = z.object({
  n: z.int().describe('Tasks'),
  baseline: z.number().nullable(),
  value: z.number().nullable(),
  difference: z.number().nullable().describe('value - baseline'),
  ci95: interval.nullable(),
  reason: z.string().nullable().describe('Why the difference or its interval is null'),
});
export type MeanDifference = z.output<typeof differenceSchema>;

const relativeDifferenceSchema = differenceSchema.extend({
  change: z.number().nullable().describe('difference / baseline'),
});

const testFields = {
  p: z.number().nullable(),
  p_adjusted: z.number().nullable().describe('Benjamini-Hochberg, within the family'),
  significant: z.boolean().nullable().describe('p_adjusted is at most 0.05'),
};

const taskDifference = z.object({
  task: z.string(),
  difference: z.number().describe("The task's success rate, value - baseline"),
  baseline_run: z
    .string()
    .describe('A run id. With several trials, a resolved run of the better side and an unresolved run of the other'),
  value_run: z.string(),
  ending: z.string().nullable().describe('How the unresolved run ended, as in the `ending` split of `gap`'),
});
export type TaskDifference = z.output<typeof taskDifference>;

const gapSplit = z.object({
  key: z.string().describe('ending, stop_reason, task_defect, or a run-level taxonomy'),
  title: z.string(),
  parts: z.array(
    z.object({
      value: z.string().nullable().describe('Of the losing run. Null if it has none'),
      won: z.number().describe('Tasks; fractional where the failed trials of a task ended differently'),
      lost: z.number(),
      difference: z.number().describe('The parts of a split add up to success.difference'),
      ci95: interval.nullable(),
      ...testFields,
    }),
  ),
});
export type GapSplit = z.output<typeof gapSplit>;

const behaviourDifference = differenceSchema.extend({
  id: z.string(),
  title: z.string(),
  unit: z.enum(['share', 'number']),
  taxonomy: z.string().nullable(),
  ...testFields,
});
export type BehaviourDifference = z.output<typeof behaviourDifference>;

/** Present in the compare call, and omitted from reports. */
const explanationSchema = z.object({
  won_tasks: z.array(taskDifference).describe('Tasks resolved more often than under the baseline'),
  lost_tasks: z.array(taskDifference),
  gap: z.array(gapSplit).describe('The success difference, split by how the losing run ended'),
  behaviours: z.array(behaviourDifference).describe('Associations, paired by task'),
  behaviours_by_outcome: z
    .array(behaviourDifference)
    .describe('The same, between the unresolved (baseline) and resolved (value) runs of each task'),
});
export type Explanation = z.output<typeof explanationSchema>;

export const comparisonSchema = z.object({
  setting: settingValues.describe('The other setting keys, which both sides share'),
  value: settingValue,
  also_differs: z.array(z.string()).describe('Unmatched setting keys in which the sides differ too'),
  paired: z.int().describe('Tasks run on both sides'),
  unpaired: z.object({ baseline: z.int(), value: z.int() }).describe('Tasks run on one side only'),
  repeated: z.int().describe('Paired tasks with several trials on a side'),
  success: differenceSchema.extend({
    unknown: z.int().describe('Paired tasks left out because a side has no known outcome'),
    better: z.int().describe('Tasks resolved more often than under the baseline'),
    worse: z.int(),
    test: z.enum(['mcnemar', 'sign-flip']).describe('sign-flip when some task has several trials'),
    ...testFields,
  }),
  cost: relativeDifferenceSchema,
  turns: relativeDifferenceSchema,
  tool_calls: relativeDifferenceSchema,
  input_tokens: relativeDifferenceSchema,
  median_turns: z.object({
    baseline: z.number().nullable(),
    value: z.number().nullable(),
    change: z.number().nullable(),
  }),
  shares: z
    .array(differenceSchema.extend({ taxonomy: z.string(), label: z.string() }))
    .describe('Of a phase within a run'),
  ...explanationSchema.partial().shape,
});
export type Comparison = z.output<typeof comparisonSchema>;

export const familySchema = z.object({
  key: z.string(),
  baseline: settingValue,
  benchmark: settingValue.nullable().describe('Each benchmark is a family of its own'),
  comparisons: z.array(comparisonSchema),
  unmatched: z.array(settingValues).describe('Settings with another value of the key, and no baseline to pair with'),
});
export type ComparisonFamily = z.output<typeof familySchema>;

export const trialsSchema = z
  .enum(['mean', 'first'])
  .default('mean')
  .describe("For a task run several times in one setting: its trials' mean, or its first trial alone");

export const comparisonsSchema = z.object({
  dataset: z.string(),
  trials: z.enum(['mean', 'first']),
  paired_by: z.enum(['task', 'name']).describe('name: no run has a task id, and names recur between settings'),
  without_task: z.int().describe('Runs that cannot be paired because they have no task id'),
  sources: z.array(labelSource),
  families: z.array(familySchema),
  cautions: z.array(z.string()),
});
export type Comparisons = z.output<typeof comparisonsSchema>;

const compareQuery = studyQuery.extend({
  by: z.string().optional().describe('The key that differs: a setting key, or another key of `where`'),
  baseline: z.string().optional().describe('Its value on the baseline side'),
  preset: z.enum(['paper']).optional().describe('Instead of by and baseline: tier, planning and action space'),
  trials: trialsSchema,
});
export type CompareQuery = z.output<typeof compareQuery>;

export const getComparisons = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/compare',
  tag: 'Reports',
  summary: 'Compare groups of runs with a baseline, task by task, and explain the difference',
  params: datasetParams,
  query: compareQuery,
  response: comparisonsSchema,
});
