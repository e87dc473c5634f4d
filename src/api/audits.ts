import { z } from 'zod';
import { booleanParameter, datasetParams, defineEndpoint, userDefinedName, where } from './endpoint.ts';
import { settingValues } from './fields.ts';

const auditDesign = z.enum(['units', 'runs']);
export type AuditDesign = z.output<typeof auditDesign>;

/** Maximum number of items in one audit, summed over all annotators. */
export const maxAuditItems = 200_000;

const auditRequest = z.strictObject({
  people: z.array(userDefinedName).min(1).max(50),
  name: userDefinedName.optional().describe('Annotators never see it'),
  taxonomy: z.string().optional().describe('Needed unless judges have labelled steps in just one'),
  design: auditDesign.default('units').describe('Draw scattered units, or whole runs'),
  size: z.int().min(1).max(maxAuditItems).optional().describe('How many to draw: 300 units or 30 runs by default'),
  overlap: z.number().min(0).max(1).default(0.2).describe('The share that everybody labels'),
  allocation: z.enum(['equal', 'proportional']).default('equal').describe('How the sample is split between settings'),
  by: z.array(z.string()).default([]).describe('The setting keys to stratify by. None means all'),
  where,
  seed: z.int32().min(0).optional().describe('Chosen at random, and stored, if absent'),
});
export type AuditRequest = z.output<typeof auditRequest>;

export const auditProgress = z.object({ assigned: z.int(), labelled: z.int(), skipped: z.int() });
export type AuditProgress = z.output<typeof auditProgress>;

const audit = z.object({
  id: z.string(),
  name: z.string(),
  taxonomy: z.string(),
  design: auditDesign,
  size: z.int().describe('Units or runs drawn'),
  units: z.int(),
  overlap: z.number(),
  allocation: z.string(),
  where: z.array(z.string()),
  seed: z.int(),
  created_at: z.string(),
  results_seen_at: z.string().nullable(),
  sheet_exported_at: z.string().nullable().describe('When a sheet was last downloaded'),
  ...auditProgress.shape,
  people: z.array(auditProgress.extend({ name: z.string() })),
});
export type Audit = z.output<typeof audit>;

const precision = z.object({
  judge: z.string(),
  setting: settingValues.nullable(),
  n: z.int(),
  margin: z.number().nullable().describe("Half the width of κ's 95% interval"),
  more_units: z.int().nullable().describe('About how many more labelled units would give the target margin'),
  reason: z.string().nullable(),
});

const auditStatus = audit.extend({
  strata: z.array(z.object({ setting: settingValues, population: z.int(), drawn: z.int(), probability: z.number() })),
  wanted_margin: z.number(),
  precision: z.array(precision),
  notes: z
    .array(
      z.object({
        person: z.string(),
        trajectory: z.string(),
        name: z.string(),
        unit: z.int(),
        skipped: z.boolean(),
        note: z.string(),
      }),
    )
    .describe('Notes on skipped and unanswered items'),
});
export type AuditStatus = z.output<typeof auditStatus>;

const annotatorToken = z.object({ name: z.string(), token: z.string().describe('The link is URL/#token=TOKEN') });

const tag = 'Audits';
const path = '/v1/datasets/:dataset/audits';
const auditParams = datasetParams.extend({ audit: userDefinedName.describe('Its name or id') });

export const createAudit = defineEndpoint({
  method: 'POST',
  path,
  tag,
  summary: 'Draw a sample and assign it to annotators. Their tokens appear only in this response',
  params: datasetParams,
  body: auditRequest,
  status: 201,
  response: audit.extend({ tokens: z.array(annotatorToken) }),
});

export const listAudits = defineEndpoint({
  method: 'GET',
  path,
  tag,
  summary: 'List audits, with their progress',
  params: datasetParams,
  response: z.object({ audits: z.array(audit) }),
});

export const getAudit = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit`,
  tag,
  summary: 'Show progress, and how many more labels the target margin requires. Does not include κ',
  params: auditParams,
  query: z.object({ margin: z.coerce.number<number>().min(0.001).max(1).default(0.05) }),
  response: auditStatus,
});

export const deleteAudit = defineEndpoint({
  method: 'DELETE',
  path: `${path}/:audit`,
  tag,
  summary: 'Delete an audit that has no answers. Importing one of its sheets restores it',
  params: auditParams,
  query: z.object({ force: booleanParameter.describe('Required once a sheet has been downloaded') }),
  response: z.object({ deleted: z.string() }),
});

export const createAuditToken = defineEndpoint({
  method: 'POST',
  path: `${path}/:audit/tokens`,
  tag,
  summary: 'Create another token for an annotator. Earlier tokens stay valid until revoked',
  params: auditParams,
  body: z.strictObject({ name: userDefinedName }),
  status: 201,
  response: annotatorToken,
});

export const listAuditSample = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/sample`,
  tag,
  summary: 'List what was drawn, with inclusion probabilities and the answers so far',
  params: auditParams,
  response: z.object({
    items: z.array(
      z.object({
        trajectory: z.string(),
        unit: z.int(),
        probability: z.number(),
        person: z.string(),
        position: z.int(),
        label: z.string().nullable(),
        skipped: z.boolean(),
        note: z.string().nullable(),
      }),
    ),
  }),
});

export const getAnnotatorSheet = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/sheet`,
  tag,
  summary: "Download one annotator's items as a blind CSV sheet, to be filled in",
  params: auditParams,
  query: z.object({ person: userDefinedName }),
});
