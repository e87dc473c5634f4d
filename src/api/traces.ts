import { z } from 'zod';
import { datasetParams, defineEndpoint, userDefinedName } from './endpoint.ts';
import { createIntegerParameter } from './fields.ts';
import { labelDetails } from './label-details.ts';

export const trace = z.object({
  taxonomy: z.string(),
  rater: z.string(),
  config: z.record(z.string(), z.unknown()).describe('Everything that decides the labels of this rater'),
  verdict: z.object({
    status: z.enum(['labelled', 'abstained', 'failed']),
    label: z.string().optional(),
    by: z.enum(['rules', 'llm']).optional(),
    reason: z.string().optional(),
    sure: z.boolean().optional(),
    rule: z.string().optional().describe('The id of the rule that gave the label'),
    checked: z.string().optional().describe("The model's label for a sure unit that a cascade of version 1 checked"),
    rule_verdict: z
      .object({ rule: z.string().optional(), label: z.string(), sure: z.boolean().optional() })
      .optional()
      .describe('What the rules gave for a unit that a cascade sent to the model'),
    without_gold_patch: z.boolean().optional(),
    details: labelDetails.optional(),
  }),
  call: z
    .object({ id: z.string(), job: z.string(), created_at: z.string(), request: z.unknown(), reply: z.unknown() })
    .nullable()
    .describe('The request and response bodies, with credentials masked. Null if no model call covered this unit'),
});
export type Trace = z.output<typeof trace>;

export const traceUnit = defineEndpoint({
  method: 'GET',
  path: '/v1/datasets/:dataset/trace',
  tag: 'Jobs',
  summary: 'Show how each judge came to its label for one unit',
  params: datasetParams,
  query: z.object({
    trajectory: z.string().min(1).describe('An id, or a name that only one run has'),
    unit: createIntegerParameter(1),
    taxonomy: z.string().optional(),
    rater: userDefinedName.optional(),
  }),
  response: z.object({ traces: z.array(trace) }),
});

export type TraceQuery = z.output<typeof traceUnit.query>;
