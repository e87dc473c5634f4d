import { z } from 'zod';
import { answerTypes, optionalInputs } from '../taxonomies/taxonomy.ts';
import { datasetParams, defineEndpoint, userDefinedName, where } from './endpoint.ts';
import { createIntegerParameter, settingValues } from './fields.ts';
import { jobRequest } from './job-request.ts';
import { estimateJob } from './jobs.ts';
import { labelDetails } from './label-details.ts';
import { taxonomy } from './taxonomies.ts';

const tag = 'Questions';
const datasetPath = '/v1/datasets/:dataset';

const questionFields = z.strictObject({
  question: z
    .string()
    .trim()
    .min(1, 'is empty')
    .max(4000)
    .describe('In your own words, or the id of a saved or ready question'),
  answer: z.enum(answerTypes).optional().describe('Required unless `question` is an id'),
  choices: z.array(z.string()).optional().describe('For the answer type choice: 2 to 60'),
  id: userDefinedName.optional().describe('Default: derived from the question. A saved id gets a new version'),
  guidance: z.array(z.string().max(4000)).max(100).optional().describe('Tie-break rules'),
  include: z.array(z.enum(optionalInputs)).optional().describe('What the model sees besides the run and its patch'),
  unresolved_only: z.boolean().optional(),
});
export type QuestionFields = z.output<typeof questionFields>;

const askRequest = jobRequest
  .omit({ dataset: true, taxonomy: true, judge: true, preset: true, rationales: true, check_share: true })
  .extend({ ...questionFields.shape, model: userDefinedName });
export type AskRequest = z.output<typeof askRequest>;

export const listQuestions = defineEndpoint({
  method: 'GET',
  path: '/v1/questions',
  tag,
  summary: 'List the saved questions, and the ready ones that have not been saved yet, which have version 0',
  response: z.object({ questions: z.array(taxonomy) }),
});

export const askQuestion = defineEndpoint({
  method: 'POST',
  path: `${datasetPath}/ask`,
  tag,
  summary: 'Save a question, and start a job in which a model answers it for each selected run',
  params: datasetParams,
  body: askRequest,
  status: 202,
  response: z.object({ id: z.string().describe("The job's id"), question: taxonomy }),
});

export const estimateQuestion = defineEndpoint({
  method: 'POST',
  path: `${datasetPath}/ask/estimate`,
  tag,
  summary: 'Estimate the requests, tokens and cost of a question; saves nothing and calls no model',
  params: datasetParams,
  body: askRequest,
  response: estimateJob.response,
});

const runAnswer = labelDetails.extend({
  trajectory: z.string(),
  name: z.string(),
  task: z.string().nullable(),
  setting: settingValues,
  label: z.string().nullable().describe('The answer. Null if the model gave no valid one; `reason` says why'),
  reason: z.string().nullable(),
});
export type RunAnswer = z.output<typeof runAnswer>;

const answerSource = z.object({
  question: userDefinedName.describe('The id of a question, or of any other taxonomy of whole runs'),
  rater: userDefinedName.optional().describe('Required if several judges or models have answered'),
  where,
});
export type AnswerSource = z.output<typeof answerSource>;

export const listAnswers = defineEndpoint({
  method: 'GET',
  path: `${datasetPath}/answers`,
  tag,
  summary: "Count and list one rater's answers or diagnoses, with their evidence",
  params: datasetParams,
  query: answerSource.extend({
    job: userDefinedName.optional().describe("Only this job's runs and rater"),
    label: z.string().optional().describe('List only runs with this label; for a value, `answered` or `none`'),
    offset: createIntegerParameter(0).default(0),
    limit: createIntegerParameter(1, 1000).default(50),
  }),
  response: z.object({
    rater: z.string(),
    runs: z.int().describe('Selected runs that the question applies to, without subagents'),
    answered: z.int(),
    unverified: z.int().describe('Answers with no quotation, or with one that is not in the run'),
    counts: z.array(z.object({ label: z.string(), count: z.int() })),
    total: z.int().describe('Rows on all pages'),
    answers: z.array(runAnswer),
  }),
});
export type AnswersQuery = z.output<typeof listAnswers.query>;
export type AnswerList = z.output<typeof listAnswers.response>;

const categoriesRequest = jobRequest
  .pick({
    api: true,
    temperature: true,
    top_p: true,
    reasoning_effort: true,
    budget: true,
    budget_tokens: true,
    timeout: true,
    window: true,
    max_output_tokens: true,
    price: true,
    seed: true,
  })
  .extend({
    ...answerSource.shape,
    question: userDefinedName.describe('The id of a text question, or failure-stage or terminal-diagnosis for causes'),
    model: userDefinedName,
    id: userDefinedName.optional().describe('Of the new taxonomy'),
    count: z.int().min(2).max(30).default(8).describe('The maximum number of categories, besides "other"'),
  });
export type CategoriesRequest = z.output<typeof categoriesRequest>;

export const proposeCategories = defineEndpoint({
  method: 'POST',
  path: `${datasetPath}/categories`,
  tag,
  summary: 'Have a model propose categories for text answers or causes, as a taxonomy file; saves nothing',
  params: datasetParams,
  body: categoriesRequest,
  response: z.object({
    id: z.string(),
    file: z.string().describe('YAML, to edit and then post to /v1/taxonomies'),
    texts: z.int().describe('Answers or causes in the selection'),
    texts_read: z.int().describe('The seeded sample of them that the model read'),
    spent: z.string().describe('In dollars, or in tokens for a model with no price'),
  }),
});
export type ProposedCategories = z.output<typeof proposeCategories.response>;
