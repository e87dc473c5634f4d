import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import type { Verdict } from '../taxonomies/verdict.ts';
import type { Evidence, Outcome, Steps } from '../trajectory/model.ts';

/** The judge's input. It excludes the setting, and long observations are truncated. */
export interface JudgeInput extends Steps {
  /** Present only when the unit is the whole run. */
  evidence?: Evidence;
  /** Present only when `taxonomy.include` names it. */
  outcome?: Outcome | null;
}

/** One exact configuration, applied to one taxonomy. */
export interface Judge {
  taxonomy: Taxonomy;
  /** A short name for its rater, such as `rules`. */
  name: string;
  /** Every parameter that affects its labels. Each configuration is a separate rater. */
  config: Record<string, unknown>;
  /** One verdict for each unit, in order. */
  label(input: JudgeInput): Promise<Verdict[]>;
}
