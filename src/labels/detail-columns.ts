import { z } from 'zod';
import { labelDetails } from '../api/label-details.ts';
import type { SheetRow } from '../formats/label-sheet.ts';
import { hasValueLabels, noValueLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../taxonomies/verdict.ts';
import { InputError } from '../util/input-error.ts';
import { parseJson } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';

/** The columns of a label sheet that hold `details`. Its value is the row's label. */
export const toDetailCells = ({ decisive_turn, cause, task_defect, citations, outcome }: LabelDetails = {}) => ({
  decisive_turn,
  cause,
  task_defect,
  citations,
  shown_outcome: outcome,
});

const detailCells = z.object({
  decisive_turn: z.coerce.number().int().positive().optional(),
  cause: z.string().optional(),
  task_defect: z.stringbool().optional(),
  citations: z.preprocess(
    (text) => (typeof text === 'string' ? (parseJson(text) ?? text) : text),
    labelDetails.shape.citations,
  ),
  shown_outcome: z.enum(['resolved', 'unresolved', 'unknown']).optional(),
});

/** The details of an automated rater's canonical `label` for a whole run. Undefined if the row has none. */
export function parseDetailCells(
  taxonomy: Taxonomy,
  label: string,
  cells: SheetRow['cells'],
): LabelDetails | undefined {
  if (taxonomy.unit !== 'run') return undefined;
  const { data, error } = detailCells.safeParse(cells);
  if (!data) {
    const column = String(error.issues[0]?.path[0]);
    throw new InputError(`${column} "${cells[column]?.slice(0, 80)}" is invalid: ${error.issues[0]?.message}`);
  }
  const details: LabelDetails = {
    value: hasValueLabels(taxonomy) && label !== noValueLabel ? sanitizeText(label) : undefined,
    decisive_turn: data.decisive_turn ?? (data.cause === undefined ? undefined : null),
    cause: data.cause && sanitizeText(data.cause),
    task_defect: data.task_defect,
    citations: data.citations?.map((citation) => ({ ...citation, quote: sanitizeText(citation.quote) })),
    outcome: data.shown_outcome,
  };
  return listDetailValues(details) && details;
}

/** A canonical form for comparisons and checksums. Undefined if `details` is empty. */
export function listDetailValues(details: LabelDetails = {}): unknown[] | undefined {
  const { value, decisive_turn, cause, task_defect, citations, outcome } = details;
  const quotes = citations?.map(({ turn, quote, verified }) => [turn, quote, verified]);
  const values = [value, decisive_turn, cause || undefined, task_defect, quotes, outcome].map((entry) => entry ?? null);
  return values.some((entry) => entry !== null) ? values : undefined;
}
