import { z } from 'zod';
import type { LabelDetails } from '../taxonomies/verdict.ts';

export const citation = z.object({
  turn: z.int().describe('0 for the task or a patch'),
  quote: z.string(),
  verified: z.boolean().describe('Whether the quotation occurs in that turn'),
});

export const labelDetails = z.object({
  value: z.string().optional().describe('The answer to a number, step or text question'),
  decisive_turn: z.int().nullish().describe('Null if no turn decided the failure'),
  cause: z.string().optional(),
  task_defect: z
    .boolean()
    .optional()
    .describe('The work is valid by the task text, and only the evaluation rejects it'),
  citations: z.array(citation).optional(),
  outcome: z.string().optional().describe('The outcome that the model was shown'),
}) satisfies z.ZodType<LabelDetails>;
export type { LabelDetails };
