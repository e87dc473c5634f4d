import { z } from 'zod';
import { answerVersionPattern } from '../util/answer-version.ts';
import { labelNote } from './agreement.ts';
import { auditProgress } from './audits.ts';
import { turnView } from './browse.ts';
import { booleanParameter, defineEndpoint, userDefinedName } from './endpoint.ts';
import { createIntegerParameter } from './fields.ts';
import { conflictPolicy, sheetImportResult } from './labels.ts';
import { taxonomy } from './taxonomies.ts';

// Annotators can read only these responses. None contains a dataset, audit name, run, setting or other rater.

const codebook = taxonomy.pick({ id: true, title: true, unit: true, labels: true, guidance: true, answer: true });

const ownAudit = auditProgress.extend({ id: z.string(), created_at: z.string(), taxonomy: codebook });
export type OwnAudit = z.output<typeof ownAudit>;

const answerRequest = z.strictObject({
  version: z
    .string()
    .regex(answerVersionPattern)
    .optional()
    .describe(
      'The version that this answer replaces. If the stored answer has another version and differs, the response is 409',
    ),
  label: z.string().nullable().default(null).describe('A symbol or a name. Null, without skipped, clears the answer'),
  skipped: z.boolean().default(false),
  note: labelNote,
});

const queueItem = z.object({
  position: z.int().describe("From 1, in this person's own order"),
  unit: z.int(),
  label: z.string().nullable(),
  skipped: z.boolean(),
  note: z.string().nullable(),
  version: z.string().describe('Changes whenever the answer does'),
});
export type QueueItem = z.output<typeof queueItem>;

const itemContext = queueItem.extend({
  task: z.string(),
  turns: z.array(turnView).describe('Ends with the turn that is or holds the unit. What came later is not shown'),
  evidence: z
    .object({
      issue: z.string().nullable(),
      patch: z.string().nullable(),
      gold_patch: z.string().nullable(),
      outcome: z.string().optional().describe('Only if the question includes it'),
    })
    .nullable()
    .describe('Only when the unit is a whole run'),
});
export type ItemContext = z.output<typeof itemContext>;

const tag = 'Annotation';
const path = '/v1/me/audits';

const auditParams = z.object({ audit: userDefinedName });
const itemParams = auditParams.extend({ position: createIntegerParameter(1) });
const contextTurnCount = createIntegerParameter(1, 100_000).default(30).describe('Maximum number of context turns');

export const listOwnAudits = defineEndpoint({
  method: 'GET',
  path,
  tag,
  summary: 'List the audits that this token can answer, with progress and codebook',
  annotators: true,
  response: z.object({ audits: z.array(ownAudit) }),
});

export const getQueue = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/items`,
  tag,
  summary: 'List all of your items in order, with your answers',
  annotators: true,
  params: auditParams,
  response: z.object({ items: z.array(queueItem) }),
});

export const getNextItems = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/next`,
  tag,
  summary: 'Get the next items that you have neither labelled nor skipped, with context',
  annotators: true,
  params: auditParams,
  query: z.object({ count: createIntegerParameter(1, 20).default(1), turns: contextTurnCount }),
  response: z.object({ items: z.array(itemContext) }),
});

export const getItem = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/items/:position`,
  tag,
  summary: 'Get one item with context',
  annotators: true,
  params: itemParams,
  query: z.object({
    turns: contextTurnCount,
    whole: booleanParameter.describe(
      'Do not shorten the long outputs of the last turn; for a whole run, of the first turn returned',
    ),
  }),
  response: itemContext,
});

export const saveAnswer = defineEndpoint({
  method: 'PUT',
  path: `${path}/:audit/items/:position`,
  tag,
  summary: 'Label, skip or clear an item. Idempotent; the response is sent after the commit',
  annotators: true,
  params: itemParams,
  body: answerRequest,
  response: queueItem,
});

export const getOwnSheet = defineEndpoint({
  method: 'GET',
  path: `${path}/:audit/sheet`,
  tag,
  summary: 'Download your items as a CSV sheet, to be filled in',
  annotators: true,
  params: auditParams,
});

export const importAuditSheet = defineEndpoint({
  method: 'POST',
  path: '/v1/audit-sheets',
  tag,
  summary: "Store a filled-in sheet: all of it, or none if a row is wrong. An admin may send anybody's",
  annotators: true,
  query: z.object({
    filename: z.string().default('sheet').describe('For error messages'),
    on_conflict: conflictPolicy,
  }),
  upload: 'CSV or .xlsx with the columns item, label and optionally note',
  response: sheetImportResult,
});
