import { z } from 'zod';
import { comparisonsSchema, trialsSchema } from './compare.ts';
import { credentialsQuery, datasetParams, defineEndpoint, repeatedParameter, where } from './endpoint.ts';
import { interval, settingValues } from './fields.ts';
import { raterKind } from './labels.ts';
import { labelSource, measureIds, studyQuery } from './report-parts.ts';

export const measureSchema = z.object({
  value: z.number().nullable().describe('Null when no run has the required data'),
  n: z.int().describe('Runs with the required data'),
  ci95: interval.nullable(),
  bounds: interval.nullable().describe('For a share of runs of which some are undecided: if none count, and if all do'),
});
export type Measure = z.output<typeof measureSchema>;

export const successSchema = z.object({
  resolved: z.int(),
  unresolved: z.int(),
  unknown: z.int(),
  rate: z.number().nullable().describe('Among known outcomes'),
  ci95: interval.nullable(),
  bounds: interval.describe('The rate if no unknown outcome is a success, and if all are'),
});
export type SuccessRate = z.output<typeof successSchema>;

/** Below this number of audited units, a report omits κ and corrected shares. */
export const minAuditedUnits = 10;

/** Agreement between the rater and the reference raters. */
const judgeAgreement = z.object({
  n: z.int(),
  runs: z.int(),
  raw: z.number().nullable(),
  kappa: z.number().nullable(),
  weighted: z.boolean().describe('Whether raw, kappa and ci95 use unequal sampling weights'),
  unweighted_kappa: z.number().nullable(),
  ci95: interval.nullable(),
  reason: z.string().nullable(),
  worse: z.boolean().nullable().describe('Whether the rater errs reliably more here than in the other settings'),
});
export type JudgeAgreement = z.output<typeof judgeAgreement>;

export const shareSchema = z.object({
  label: z.string(),
  count: z.int(),
  raw: z.number().nullable().describe('Among labelled units'),
  corrected: z.number().nullable().describe('For judge error, by PPI++'),
  ci95: interval.nullable().describe('Of the corrected share'),
});
export type LabelShare = z.output<typeof shareSchema>;

/** Label counts by turn or action index. */
export const profileSchema = z.object({
  median: z.number().describe('Length of the median run'),
  success: measureSchema.describe('Of the runs in the profile, which may be fewer than those of the row'),
  mean_cost: measureSchema,
  bands: z
    .array(z.object({ name: z.string().nullable(), counts: z.array(z.number()) }))
    .describe('Runs at each unit, for each label or group of labels; the name is null for missing labels'),
});
export type Profile = z.output<typeof profileSchema>;

const rowLabels = z.object({
  taxonomy: z.string(),
  runs: z.int(),
  units: z.int(),
  missing: z.int(),
  unsure_share: z.number().nullable().describe('Labels that the rules gave without confidence. Null for other raters'),
  agreement: judgeAgreement.nullable().describe('Null: not audited'),
  shares: z.array(shareSchema),
  groups: z.array(shareSchema).describe('The same by group, if the labels have groups'),
  uncorrected: z.string().nullable().describe('Why the corrected shares are null'),
  profile: profileSchema.nullable(),
  task_defects: z
    .object({
      diagnosed: z.int().describe('Runs with a task-defect flag'),
      count: z.int(),
      share: z.number().nullable().describe('Null if over 5% of the labelled runs have no flag, as with a cascade'),
      ci95: interval.nullable().describe('Clustered by task'),
      shares_without: z.array(shareSchema).describe('`shares` among the diagnosed runs that are not task defects'),
    })
    .nullable()
    .describe('Null unless the rater gave diagnoses'),
});
export type RowLabels = z.output<typeof rowLabels>;

const passRate = z.object({ value: z.number(), ci95: interval.nullable() });
const passAtK = z.object({
  k: z.int(),
  tasks: z.int().describe('Tasks with at least k known outcomes'),
  pass_at_k: passRate.describe('At least one of k trials resolves the task'),
  pass_hat_k: passRate.describe('pass^k: all k trials do'),
});
export type PassAtK = z.output<typeof passAtK>;

const taskSuccess = z.object({ task: z.string(), trials: z.int().describe('With a known outcome'), resolved: z.int() });
export type TaskSuccess = z.output<typeof taskSuccess>;

const reportRow = z.object({
  setting: settingValues,
  runs: z.int(),
  tasks: z.int(),
  mixed: z.array(z.string()).describe('Setting keys that differ within the row'),
  success: successSchema,
  without_log: z
    .object({
      tasks: z.array(z.string()),
      success: z.number().describe('Over the runs and these tasks; an unknown outcome counts as unresolved'),
    })
    .nullable()
    .describe('Tasks that a results file names, and that have no run'),
  stop_reasons: z.array(
    z.object({ stop_reason: z.string().nullable(), runs: z.int(), resolved: z.int(), unresolved: z.int() }),
  ),
  pass_at_k: z.array(passAtK).describe('Empty without repeated trials'),
  per_task: z.array(taskSuccess).describe('Empty without repeated trials'),
  measures: z.record(z.enum(measureIds), measureSchema),
  labels: z.array(rowLabels),
});
export type ReportRow = z.output<typeof reportRow>;

const reportAudit = z.object({
  taxonomy: z.string(),
  raters: z.array(z.object({ name: z.string(), kind: raterKind })),
  samples: z
    .array(
      z.object({ name: z.string(), design: z.string(), seed: z.number(), units: z.int(), where: z.array(z.string()) }),
    )
    .describe('The random audits behind the labels; none if they were picked another way'),
  blind: z.boolean(),
  tuned_after: z.boolean().describe("The judge was configured after the audit's results were seen"),
  agreement: judgeAgreement,
  confusion: z.array(z.array(z.number())).describe("Counts: the rater's labels in rows, the checkers' in columns"),
});
export type ReportAudit = z.output<typeof reportAudit>;

export const reportSchema = z.object({
  dataset: z.string(),
  version: z.string().describe('Of Turnmark'),
  where: z.array(z.string()),
  by: z.array(z.string()),
  shared: settingValues.describe('What all the runs have in common'),
  runs: z.int(),
  child_runs: z.int().describe("Subagents' runs, which are left out"),
  sources: z.array(labelSource),
  audits: z.array(reportAudit),
  rows: z.array(reportRow),
  comparisons: comparisonsSchema.pick({ trials: true, paired_by: true, without_task: true, families: true }),
  cautions: z.array(z.string()).describe('Limitations of the reported numbers'),
  methods: z.array(z.string()).describe('Paragraphs'),
});
export type Report = z.output<typeof reportSchema>;

const reportQuery = studyQuery.extend({
  by: repeatedParameter.describe('A key of `where`; by default, every setting key that differs between the runs'),
  compare: repeatedParameter.describe(
    "key=baseline; by default, those of the paper's three families that the runs allow",
  ),
  trials: trialsSchema,
});
export type ReportQuery = z.output<typeof reportQuery>;

const tag = 'Reports';

export const getReport = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/report',
  tag,
  summary: 'Measures, label shares and profiles for each setting',
  params: datasetParams,
  query: reportQuery,
  response: reportSchema,
});

export const getReportFile = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/report/:file',
  tag,
  summary: 'Download report.html, a figure as ID.svg, or a table as ID.csv, ID.md or ID.tex',
  params: datasetParams.extend({ file: z.string() }),
  query: reportQuery,
});

export const dataTableNames = ['runs', 'steps'] as const;
export const dataTableFormats = ['csv', 'jsonl', 'parquet'] as const;

export const exportDataTable = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/tables/:table',
  tag,
  summary: 'Stream a flat table with one row per run or per action, with settings, outcomes and labels',
  params: datasetParams.extend({ table: z.enum(dataTableNames) }),
  query: credentialsQuery.extend({
    where,
    rater: repeatedParameter.describe("Only these raters' columns"),
    format: z.enum(dataTableFormats).default('csv'),
  }),
});
