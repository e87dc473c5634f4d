import { z } from 'zod';

/** A whole number in a path or a query, where everything arrives as text. */
export const createIntegerParameter = (min: number, max = 2 ** 31 - 1) =>
  z.coerce.number<number>().pipe(z.int().min(min).max(max));

export const interval = z.tuple([z.number(), z.number()]);

export const settingValue = z.union([z.string(), z.number(), z.boolean()]);

/** Null where the runs lack the key. */
export const settingValues = z.record(z.string(), settingValue.nullable());
export type { SettingValues } from '../settings/grouping.ts';

export const runMetadata = z.object({
  id: z.string(),
  name: z.string(),
  task: z.string().nullable(),
  trial: z.string().nullable(),
  kind: z.string(),
  outcome: z.enum(['resolved', 'unresolved']).nullable(),
  stop_reason: z.string().nullable(),
  setting: z.record(z.string(), settingValue),
  parent: z.string().nullable().describe('The run that started this subagent'),
  turns: z.int(),
  actions: z.int(),
  cost_usd: z.number().nullable(),
});
export type RunMetadataView = z.output<typeof runMetadata>;
