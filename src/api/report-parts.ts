import { z } from 'zod';
import { unitKinds } from '../taxonomies/taxonomy.ts';
import { booleanParameter, repeatedParameter, where } from './endpoint.ts';
import { raterKind } from './labels.ts';

/** A taxonomy and the rater whose labels the report uses for it. */
export const labelSource = z.object({
  taxonomy: z.string(),
  title: z.string(),
  unit: z.enum(unitKinds),
  labels: z.array(z.object({ symbol: z.string(), name: z.string(), group: z.string().optional() })),
  rater: z.object({ name: z.string(), kind: raterKind, config: z.record(z.string(), z.unknown()).nullable() }),
  tuning_runs: z.int().describe('Runs whose reference labels the rater was tuned on'),
  units: z.int().describe('Units of the selected runs'),
  labelled: z.int().describe('Those that the rater labelled'),
});
export type LabelSource = z.output<typeof labelSource>;

export const studyQuery = z.object({
  where,
  price: repeatedParameter.describe(
    'MODEL=INPUT,OUTPUT in dollars per million tokens. It replaces the cost in those logs',
  ),
  rater: repeatedParameter.describe(
    'Whose labels to use; needed when several judges have labels. Each taxonomy takes the first that has any',
  ),
  best_rater: booleanParameter.describe('Where `rater` names none, use the judge or model with the most labels'),
  ignore: repeatedParameter.describe(
    'A setting key that need not match in comparisons, because it changes with the compared key',
  ),
});
export type StudyQuery = z.output<typeof studyQuery>;

export type NumberFormat = 'count' | 'number' | 'fine' | 'kappa' | 'percent' | 'points' | 'usd' | 'p';

export interface MeasureDefinition {
  title: string;
  format: NumberFormat;
  /** The table that shows it. */
  topic: 'effort' | 'context' | 'edits' | 'quality' | 'turn-phase' | 'terminal-action';
  /** Defined only for runs that performed the action, so `n` below the run count is not missing data. */
  isConditional?: true;
}

/** Per-setting measures, defined in docs/reports.md. */
export const measureDefinitions = {
  mean_cost: { title: 'Mean cost', format: 'usd', topic: 'effort' },
  median_turns: { title: 'Median turns', format: 'number', topic: 'effort' },
  mean_tool_calls: { title: 'Mean tool calls', format: 'number', topic: 'effort' },
  mean_input_tokens: { title: 'Input tokens a call', format: 'count', topic: 'effort' },
  overflow_rate: { title: 'Overflow', format: 'percent', topic: 'context' },
  mean_peak_context: { title: 'Peak context / window', format: 'percent', topic: 'context' },
  mean_elisions: { title: 'Elisions', format: 'fine', topic: 'context' },
  mean_summaries: { title: 'Summaries', format: 'fine', topic: 'context' },
  mean_recalls: { title: 'Recalls', format: 'fine', topic: 'context' },
  bash_share: { title: 'Calls through bash', format: 'percent', topic: 'edits', isConditional: true },
  mean_repatches: { title: 'Re-patches', format: 'fine', topic: 'edits' },
  median_largest_edit: { title: 'Largest edit, lines', format: 'number', topic: 'edits', isConditional: true },
  whole_file_share: { title: 'Create or replace', format: 'percent', topic: 'edits', isConditional: true },
  unknown_tool_share: { title: 'Unknown tools', format: 'percent', topic: 'quality', isConditional: true },
  without_edit: { title: 'Without edit', format: 'percent', topic: 'turn-phase' },
  at_localization: { title: 'At localization', format: 'percent', topic: 'turn-phase' },
  edited_unresolved: { title: 'Edited, unresolved', format: 'percent', topic: 'turn-phase' },
  without_code: { title: 'Without code', format: 'percent', topic: 'terminal-action' },
  only_exploring: { title: 'Only exploring', format: 'percent', topic: 'terminal-action' },
  coded_unresolved: { title: 'Wrote code, unresolved', format: 'percent', topic: 'terminal-action' },
} as const satisfies Record<string, MeasureDefinition>;

export type MeasureId = keyof typeof measureDefinitions;
export const measureIds = Object.keys(measureDefinitions) as MeasureId[];
