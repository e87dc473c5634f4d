import { z } from 'zod';
import { datasetName, userDefinedName, where } from './endpoint.ts';

const rate = z.number().nonnegative();

/** Options that may change on resume or retry, because none is part of the rater's identity. */
export const jobLimits = z.strictObject({
  budget: z.number().nonnegative().optional().describe('Maximum total cost of the job, in US dollars. Default: 5'),
  budget_tokens: z.int().nonnegative().optional().describe('The cap for a model with no price. Default: 5 million'),
  concurrency: z.int().min(1).max(2048).optional().describe('Maximum calls in flight per process. Default: 16'),
  rpm: z.number().min(0.1).optional().describe('Maximum requests per minute, across all processes'),
  timeout: z
    .number()
    .min(0.01)
    .max(86_400)
    .optional()
    .describe('Timeout of one call, in seconds. Default: 300, or 900 at high effort'),
  window: z
    .int()
    .min(256)
    .optional()
    .describe("The model's context window, in tokens. Default: as listed, or else 32,768"),
  max_output_tokens: z.int().min(16).optional().describe('Per response, including reasoning. Default: as needed'),
});
export type JobLimits = z.output<typeof jobLimits>;

/** Options that apply only to judges that call a model. */
export const modelOptions = z.strictObject({
  model: userDefinedName.optional(),
  preset: z.enum(['paper']).optional().describe('paper: the model and parameters of Fan et al. (2026)'),
  api: z.enum(['chat', 'responses']).optional().describe('Default: chat, for Chat Completions'),
  temperature: z.number().min(0).max(2).optional(),
  top_p: z.number().min(0).max(1).optional(),
  reasoning_effort: userDefinedName.optional(),
  prompt: z.string().trim().min(1, 'is empty').max(500_000).optional().describe('Rules for the model, as text'),
  prompt_mode: z
    .enum(['replace', 'append'])
    .optional()
    .describe("Whether `prompt` replaces the taxonomy's guidance or is appended to it. Default: replace"),
  rationales: z.boolean().optional().describe('Ask for a short reason with each label'),
  rater: userDefinedName.optional().describe('A name for the rater, if this configuration is new'),
  batch: z.boolean().optional().describe("Use the provider's Batch API"),
});

export const jobRequest = z.strictObject({
  dataset: datasetName,
  taxonomy: z.string().optional().describe("Without one, each run gets its kind's taxonomies"),
  judge: z.enum(['rules', 'llm', 'cascade']).optional().describe('rules, unless a model is named'),
  where,
  trajectories: z.array(userDefinedName).optional().describe('Only the runs with these ids'),
  sample: z.int().min(1).optional().describe('Only this many of the selected runs, drawn by `seed`'),
  ...modelOptions.shape,
  ...jobLimits.shape,
  price: z
    .strictObject({ input: rate, output: rate, cached: rate.optional() })
    .optional()
    .describe('US dollars per million tokens. Default: the list price'),
  min_agreement: z
    .number()
    .min(0.5)
    .max(1)
    .optional()
    .describe("Share of units on which a cascade's labels must agree with the model, at 95% confidence. Default: 0.95"),
  check_share: z
    .number()
    .min(0)
    .max(1)
    .optional()
    .describe("Share of certified rules' labels that a cascade also sends to the model. Default: 0"),
  seed: z.int().optional().describe('Selects the runs of `sample`, and the units that a cascade checks. Default: 1'),
});
export type JobRequest = z.output<typeof jobRequest>;
