import { z } from 'zod';
import {
  booleanParameter,
  datasetParams,
  defineEndpoint,
  repeatedParameter,
  userDefinedName,
  where,
} from './endpoint.ts';
import { createIntegerParameter, interval, settingValues } from './fields.ts';
import { raterKind } from './labels.ts';

/** Name of the rater that pools all humans. Multiple labels for one unit get equal weight. */
export const pooledHumansName = '(people)';
/** Name of the pooled human rater, with adjudicated labels replacing the annotators' labels. */
export const adjudicatedName = '(adjudicated)';

const nullableNumber = z.number().nullable();

const agreementFigures = z.object({
  raw: nullableNumber.describe('The share of units with the same label'),
  kappa: nullableNumber,
  ci95: interval.nullable().describe('Resampled by run'),
  reason: z.string().nullable().describe('Why kappa or ci95 is null'),
  weighted: z.boolean().describe('True if raw, kappa, ci95 and per_label use unequal sampling weights'),
  unweighted_raw: nullableNumber,
  unweighted_kappa: nullableNumber.describe('Every unit counts once: describes the sample, not the audited runs'),
  confusion: z
    .object({ labels: z.array(z.string()), counts: z.array(z.array(z.number())) })
    .describe(
      `Units, unweighted: a row for each label of a, a column for each of b. Fractions occur for ${pooledHumansName}`,
    ),
  per_label: z
    .array(
      z.object({
        label: z.string(),
        support: z.number(),
        precision: nullableNumber,
        recall: nullableNumber,
        f1: nullableNumber,
      }),
    )
    .describe('Of a, with b as the reference'),
});
export type AgreementFigures = z.output<typeof agreementFigures>;

const agreementResult = z.object({
  taxonomy: z.string(),
  a: z.string().describe('Judges come before models, and models before people'),
  b: z.string(),
  a_kind: raterKind,
  b_kind: raterKind,
  setting: settingValues.nullable().describe('Null on the pooled row'),
  n: z.int().describe('Units that both labelled'),
  runs: z.int(),
  missing: z.int().describe('Units left out as a judge gave no label, or a person did not label an assigned one'),
  tuning_runs: z.int().describe('Runs left out because a was tuned on their labels'),
  ...agreementFigures.shape,
  groups: agreementFigures.nullable().describe("The same for the taxonomy's groups of labels, if it has any"),
  within_two_turns: agreementFigures
    .pick({ raw: true, kappa: true, ci95: true, reason: true })
    .optional()
    .describe(
      'Only for a step question, whose raw and kappa require the same turn, and whose confusion has two classes',
    ),
  weighted_mean_kappa: nullableNumber.describe(
    `For ${pooledHumansName}: the mean of each person's κ, weighted by their units`,
  ),
  blind: z.boolean().nullable().describe("Whether all of the people's labels were blind. Null without people"),
  random: z.boolean().nullable().describe('Whether an audit drew them all. Then figures use its sampling weights'),
  judge_made_after_results: z.boolean().describe("The judge may have been tuned on these labels' results"),
  worse_than_elsewhere: z.boolean().nullable().describe('Whether a errs reliably more in this setting. Null: untested'),
});
export type AgreementResult = z.output<typeof agreementResult>;

const alphaResult = z.object({
  taxonomy: z.string(),
  raters: z.array(z.string()),
  setting: settingValues.nullable(),
  n: z.int(),
  alpha: nullableNumber,
  weighted: z.boolean(),
  unweighted_alpha: nullableNumber,
  groups_alpha: nullableNumber,
  reason: z.string().nullable(),
});
export type AlphaResult = z.output<typeof alphaResult>;

const kappaDifference = z.object({
  taxonomy: z.string(),
  a: z.string(),
  b: z.string(),
  reference: z.string(),
  n: z.int().describe('Units that all three labelled'),
  runs: z.int(),
  weighted: z.boolean(),
  kappa_a: nullableNumber,
  kappa_b: nullableNumber,
  difference: nullableNumber.describe('kappa_b - kappa_a'),
  ci95: interval.nullable().describe('Paired, and resampled by run'),
  reason: z.string().nullable(),
});
export type KappaDifferenceResult = z.output<typeof kappaDifference>;

const raterCoverage = z.object({
  taxonomy: z.string(),
  name: z.string(),
  kind: raterKind,
  labelled: z.int(),
  units: z.int().describe('In all selected runs'),
});

const agreement = z.object({
  results: z.array(agreementResult),
  alphas: z.array(alphaResult).describe("Krippendorff's α, where there are three raters or more"),
  differences: z.array(kappaDifference).describe('For each two judges or models, against each reference'),
  raters: z.array(raterCoverage),
});
export type Agreement = z.output<typeof agreement>;

const tag = 'Agreement';
const path = '/v1/datasets/:dataset';
const auditFilter = repeatedParameter.describe(
  "Of people's labels, only those from this audit (name or id); may repeat",
);

export const getAgreement = defineEndpoint({
  method: 'GET',
  path: `${path}/agreement`,
  tag,
  summary: 'Measure how far each pair of raters agrees, pooled and by setting',
  params: datasetParams,
  query: z.object({
    by: repeatedParameter.describe('A setting key, or "setting" for all of them; may repeat'),
    where,
    taxonomy: z.string().optional(),
    rater: repeatedParameter.describe('One name: the pairs with this rater. Several: the pairs among them'),
    audit: auditFilter,
  }),
  response: agreement,
});

const comparedUnit = z.object({
  trajectory: z.string(),
  name: z.string(),
  unit: z.int(),
  setting: settingValues,
  labels: z.array(z.object({ rater: z.string(), kind: raterKind, label: z.string(), note: z.string().nullable() })),
  step: z.string().nullable().describe("The unit's actions or thought, truncated. Null unless steps is set"),
  skips: z.array(z.object({ rater: z.string(), note: z.string() })).describe('Notes of annotators who gave no label'),
  adjudicated: z.object({ by: z.string(), label: z.string(), note: z.string().nullable() }).nullable(),
});
export type ComparedUnit = z.output<typeof comparedUnit>;

export const listComparedUnits = defineEndpoint({
  method: 'GET',
  path: `${path}/agreement/units`,
  tag,
  summary: 'List the units on which two raters disagree, or those in one cell of their confusion matrix',
  params: datasetParams,
  query: z.object({
    taxonomy: z.string(),
    a: userDefinedName,
    b: userDefinedName,
    a_label: z.string().optional().describe('A label or a group. With both a_label and b_label, agreements count too'),
    b_label: z.string().optional(),
    open: booleanParameter.describe('Only units that nobody has adjudicated'),
    where,
    audit: auditFilter,
    steps: booleanParameter.describe('Include the text of each step'),
    offset: createIntegerParameter(0).default(0),
    limit: createIntegerParameter(0, 10_000).default(100),
  }),
  response: z.object({ total: z.int(), units: z.array(comparedUnit) }),
});

export const labelNote = z.string().trim().max(4_000).nullable().default(null);

export const adjudicateUnit = defineEndpoint({
  method: 'PUT',
  path: `${path}/adjudications`,
  tag,
  summary: "Set one unit's final label. The raters' own labels are unchanged",
  params: datasetParams,
  body: z.strictObject({
    trajectory: userDefinedName.describe("The run's id"),
    taxonomy: z.string(),
    unit: z.int32().min(1),
    label: z.string().nullable().describe('Null withdraws the adjudication'),
    note: labelNote,
  }),
  response: comparedUnit.pick({ adjudicated: true }),
});

export const getLabelHistory = defineEndpoint({
  method: 'GET',
  path: `${path}/labels/history`,
  tag,
  summary: 'List every label that people have given in one run, with those they changed or withdrew',
  params: datasetParams,
  query: z.object({ trajectory: userDefinedName.describe("The run's id"), unit: createIntegerParameter(0).optional() }),
  response: z.object({
    labels: z.array(
      z.object({
        taxonomy: z.string(),
        unit: z.int(),
        rater: z.string(),
        label: z.string(),
        note: z.string().nullable(),
        audit: z.string().nullable(),
        blind: z.boolean(),
        adjudicated: z.boolean(),
        given_at: z.string(),
        replaced_at: z.string().nullable(),
      }),
    ),
  }),
});
