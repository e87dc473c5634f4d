import { findLabelIndex, noValueLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';

// Agreement keeps one 16-bit code per unit. For most taxonomies the code is the label's index. For a step question,
// whose two classes have the indexes 0 (a turn) and 1 (none), turn N has the code N + 1, so that turns can be compared.
const noTurnCode = 1;
const maxCode = 2 ** 15 - 1;

/** Negative for an invalid label. */
export function encodeLabel(taxonomy: Taxonomy, label: string): number {
  if (taxonomy.answer !== 'step') return findLabelIndex(taxonomy, label);
  return label === noValueLabel ? noTurnCode : Math.min(Number(label) + 1, maxCode);
}

export const decodeTurn = (code: number): number | null => (code === noTurnCode ? null : code - 1);

export function decodeLabel(taxonomy: Taxonomy, code: number): string | undefined {
  if (taxonomy.answer !== 'step') return taxonomy.labels[code]?.symbol;
  return code < 0 ? undefined : String(decodeTurn(code) ?? noValueLabel);
}

/** The index in `taxonomy.labels`. Negative codes are returned unchanged. */
export const getClassIndex = ({ answer }: Taxonomy, code: number): number =>
  answer === 'step' && code > noTurnCode ? 0 : code;
