import { z } from 'zod';

const positiveInteger = z.int().positive();
const fraction = z.number().positive().max(1);

/** Numeric harness parameters. Defaults follow the paper where it specifies a value. */
export const harnessLimits = z
  .strictObject({
    max_steps: positiveInteger.default(300),
    max_output_tokens: positiveInteger.default(16_384),
    tool_result_chars: z.int().min(500).default(24_000),
    parallel_reads: positiveInteger.default(8),
    temperature: z.number().min(0).nullable().default(0).describe('Null leaves it out of requests'),
    top_p: fraction.nullable().default(0.95).describe('Null leaves it out of requests'),
    soft_threshold: fraction.default(0.6),
    hard_threshold: fraction.default(0.85),
    recent_share: fraction.default(0.3),
    recent_turns: positiveInteger.default(2),
    bulky_chars: z.int().min(200).default(500).describe('A shorter tool result is never elided'),
    summary_share: fraction.default(0.1).describe('Maximum fraction of the window used by the running summary'),
    stuck_reminder: positiveInteger.default(5),
    stuck_stop: positiveInteger.default(8),
    command_seconds: z.number().positive().default(120).describe('Default command timeout'),
    agent_seconds: z.number().positive().optional().describe("Overrides the task's agent timeout"),
    endpoint_context: positiveInteger.optional().describe('Context length of the endpoint: input plus output tokens'),
  })
  .refine((limits) => limits.soft_threshold <= limits.hard_threshold, {
    path: ['soft_threshold'],
    error: 'must not be above hard_threshold',
  });
export type HarnessLimits = z.output<typeof harnessLimits>;

const ruleList = z.array(z.string().min(1)).default([]);

/** Each rule is `TOOL` or `TOOL:PATTERN`. A call that matches no rule is allowed. */
export const permissionRules = z.strictObject({ deny: ruleList, ask: ruleList });
export type PermissionRules = z.output<typeof permissionRules>;

/** Stop reasons attributable to the model: the verifier still scores the run. */
export const scoredStopReasons = ['completed', 'max_steps', 'context_overflow', 'stuck', 'timeout', 'refused'] as const;
/** Stop reasons unrelated to the model: the run has no outcome. */
export const unscoredStopReasons = ['budget', 'model_error', 'sandbox_error', 'cancelled'] as const;
export type StopReason = (typeof scoredStopReasons)[number] | (typeof unscoredStopReasons)[number];
