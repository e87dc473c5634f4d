/** A quotation from a run that a model gave as evidence. */
export interface Citation {
  /** 0 for text outside the turns, such as the task or the patch. */
  turn: number;
  quote: string;
  /** Whether `quote` occurs in that turn. */
  verified: boolean;
}

/** What a judge says about a whole run besides its label. Stored, exported and served with these keys. */
export interface LabelDetails {
  /** The answer to a number, step or text question. Absent if the label is `none`. */
  value?: string;
  /** The turn at which the agent committed to the mistake that decided the failure; null if there is none. */
  decisive_turn?: number | null;
  cause?: string;
  task_defect?: boolean;
  citations?: Citation[];
  /** The outcome that the model was shown. The label is missing again once the run has another. */
  outcome?: string;
}

/** A judge's result for one unit. */
export type Verdict =
  | {
      status: 'labelled';
      /** A symbol of the taxonomy, or a value (see `hasValueLabels`). */
      label: string;
      by: 'rules' | 'llm';
      reason?: string;
      /** Rules only: false where a model or a human could reasonably disagree. */
      sure?: boolean;
      /** Rules only: the stable id of the rule, such as `turn-phase/F/edit-source`. It determines `label` and `sure`. */
      rule?: string;
      /** The id of the model call that gave this label. */
      call?: string;
      /** Cascade only: what the rules gave for a unit that the model labelled. */
      rule_verdict?: { rule?: string; label: string; sure?: boolean };
      /** The model judged without a gold patch. */
      withoutGoldPatch?: true;
      details?: LabelDetails;
    }
  /** The inputs are insufficient to decide. */
  | { status: 'abstained'; reason: string }
  /** No valid response was received. A retry may succeed. */
  | { status: 'failed'; reason: string; call?: string };
