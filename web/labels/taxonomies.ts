import type { CSSProperties } from 'react';
import { listTaxonomies, type TaxonomyView } from '../../src/api/taxonomies.ts';
import { getContrastColour, getLabelColour } from '../../src/charts/colours.ts';
import { useSuspenseEndpoint } from '../service/queries.ts';

/** The taxonomy fields needed to render a label. */
export type LabelSet = Pick<TaxonomyView, 'id' | 'title' | 'unit' | 'labels' | 'guidance' | 'answer'>;

export const useTaxonomies = (): TaxonomyView[] => useSuspenseEndpoint(listTaxonomies, {}).taxonomies;

export const toTaxonomyOption = ({ id, title }: LabelSet) => ({ value: id, name: title });

/** The labels that a button can give. A turn is typed instead. */
export const listFixedLabels = ({ answer, labels }: LabelSet) => (answer === 'step' ? labels.slice(1) : labels);

export function describeLabel(taxonomy: LabelSet, symbol: string) {
  const symbolIndex = taxonomy.labels.findIndex((label) => label.symbol === symbol);
  // A value has the colour of its class.
  const index = symbolIndex < 0 && taxonomy.answer ? 0 : symbolIndex;
  const background = getLabelColour(taxonomy.id, symbol, Math.max(index, 0));
  const hasShortSymbols = taxonomy.labels.every((label) => label.symbol.length <= 2);
  return {
    name: taxonomy.labels[symbolIndex]?.name ?? (taxonomy.answer === 'step' ? `Turn ${symbol}` : symbol),
    /** Shown on the colour, so that colour is never the only cue. Labels with long symbols are numbered. */
    mark: index < 0 ? symbol.charAt(0) : hasShortSymbols ? symbol : String(index + 1),
    style: { background, color: getContrastColour(background) } satisfies CSSProperties,
  };
}
