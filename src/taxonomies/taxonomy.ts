import { InputError } from '../util/input-error.ts';

export const unitKinds = ['turn', 'action', 'run'] as const;
export type UnitKind = (typeof unitKinds)[number];

export interface Label {
  /** The value in label rows. */
  symbol: string;
  name: string;
  meaning: string;
  /** Typical sources of this label. */
  cues?: string;
  group?: string;
}

export const answerTypes = ['boolean', 'choice', 'number', 'step', 'text'] as const;
export type AnswerType = (typeof answerTypes)[number];

export const optionalInputs = ['gold_patch', 'outcome'] as const;
export type OptionalInput = (typeof optionalInputs)[number];

/** A label set with its guidance: the one definition behind prompts, help panels, docs and the API. */
export interface Taxonomy {
  id: string;
  version: number;
  title: string;
  unit: UnitKind;
  /** Stored labels are indexes into this list, so its order is fixed for an id. */
  labels: Label[];
  /** Tie-break rules, in order. */
  guidance: string[];
  /** Only runs that are known to be unresolved have a unit. */
  unresolvedOnly?: boolean;
  /** Set for a question about a whole run. `title` is then the question's text. */
  answer?: AnswerType;
  /** What a model sees of a whole run besides its steps and its patch. */
  include?: OptionalInput[];
}

/** The store assigns the version. */
export type TaxonomyDefinition = Omit<Taxonomy, 'version'>;

/** How many units a run has in a taxonomy. They are numbered from 1. */
export function countUnits(
  taxonomy: Taxonomy,
  run: { turns: number; actions: number; outcome: string | null },
): number {
  if (taxonomy.unresolvedOnly && run.outcome !== 'unresolved') return 0;
  return { turn: run.turns, action: run.actions, run: 1 }[taxonomy.unit];
}

/**
 * Whether a label is a value, such as `17`, instead of a symbol. `labels` then has two classes: any value, and
 * `noValueLabel`. Packed labels store the class, and `LabelDetails.value` stores the value.
 */
export const hasValueLabels = ({ answer }: Pick<Taxonomy, 'answer'>): boolean =>
  answer === 'number' || answer === 'step' || answer === 'text';

export const noValueLabel = 'none';

const normalizeLabelText = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, ' ');

function matchSymbol({ labels }: Taxonomy, text: string): string | undefined {
  if (labels.some(({ symbol }) => symbol === text)) return text;
  for (const normalize of [(word: string) => word.trim().toLowerCase(), normalizeLabelText]) {
    const matches = labels.filter(({ symbol, name }) =>
      [symbol, name, `${symbol} (${name})`].map(normalize).includes(normalize(text)),
    );
    if (matches.length === 1) return matches[0]?.symbol;
  }
  return undefined;
}

function matchValue({ answer }: Taxonomy, text: string): string | undefined {
  const value = text.trim();
  if (value.toLowerCase() === noValueLabel) return noValueLabel;
  if (answer === 'step') return /^(?:turn\s*|#)?0*([1-9]\d{0,8})$/i.exec(value)?.[1];
  if (answer === 'text') return value || undefined;
  const isNumber = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/i.test(value) && Number.isFinite(Number(value));
  return isNumber ? String(Number(value)) : undefined;
}

const booleanSynonyms = new Map(Object.entries({ true: 'yes', y: 'yes', false: 'no', n: 'no' }));

/**
 * The canonical form of a label in a sheet or a model response, or undefined if `text` is invalid or ambiguous.
 * Symbols and names match regardless of letter case and word separators.
 */
export function matchLabel(taxonomy: Taxonomy, text: string): string | undefined {
  if (hasValueLabels(taxonomy)) return matchValue(taxonomy, text);
  const synonym = taxonomy.answer === 'boolean' ? booleanSynonyms.get(normalizeLabelText(text)) : undefined;
  return synonym ?? matchSymbol(taxonomy, text);
}

/** Like `matchLabel`, but throws an error that lists the valid labels. `turnCount` bounds a step answer. */
export function parseLabel(taxonomy: Taxonomy, text: string, turnCount = Number.POSITIVE_INFINITY): string {
  const label = matchLabel(taxonomy, text);
  if (taxonomy.answer === 'step' && Number(label) > turnCount) {
    throw new InputError(`label "${text}" is out of range; the run has turns 1 to ${turnCount}`);
  }
  if (label !== undefined) return label;
  const expected = hasValueLabels(taxonomy)
    ? [taxonomy.answer === 'step' ? 'a turn number' : `a ${taxonomy.answer}`, noValueLabel]
    : taxonomy.labels.map(({ symbol }) => symbol);
  throw new InputError(`label "${text}" is not in ${taxonomy.id} (${expected.join(', ')})`);
}

/** The index in `taxonomy.labels` of a canonical label, or -1. */
export function findLabelIndex(taxonomy: Taxonomy, label: string | null | undefined): number {
  if (label === null || label === undefined) return -1;
  if (hasValueLabels(taxonomy)) return label === noValueLabel ? 1 : 0;
  return taxonomy.labels.findIndex(({ symbol }) => symbol === label);
}

export const hasGroups = ({ labels }: Taxonomy): boolean => labels.some(({ group }) => group !== undefined);

/** Labels aggregated by group. An ungrouped label is its own phase. */
export interface Phases {
  names: string[];
  /** The phase of each label. */
  phaseByLabel: number[];
}

export function getPhases({ labels }: Taxonomy): Phases {
  const phases = labels.map((label) => label.group ?? label.symbol);
  const names = [...new Set(phases)];
  return { names, phaseByLabel: phases.map((phase) => names.indexOf(phase)) };
}

export function countPhases({ names, phaseByLabel }: Phases, labelCounts: readonly number[]): number[] {
  const counts = names.map(() => 0);
  phaseByLabel.forEach((phase, label) => {
    counts[phase] = (counts[phase] ?? 0) + (labelCounts[label] ?? 0);
  });
  return counts;
}

/** One rater's labels for one run, one character per unit: `A` is the taxonomy's first label, and `.` is missing. */
export type PackedLabels = string;

export const missingLabelCode = '.';
const firstLabelCharCode = 'A'.charCodeAt(0);

export function encodeLabelIndex(labelIndex: number): string {
  return labelIndex < 0 ? missingLabelCode : String.fromCharCode(firstLabelCharCode + labelIndex);
}

/** The label's index in its taxonomy, or -1 if it is missing. `offset` is the unit number minus 1. */
export function getLabelIndex(packed: PackedLabels, offset: number): number {
  const index = packed.charCodeAt(offset) - firstLabelCharCode;
  return index >= 0 ? index : -1;
}

export function packLabels(taxonomy: Taxonomy, symbols: readonly (string | null)[]): PackedLabels {
  return symbols.map((symbol) => encodeLabelIndex(findLabelIndex(taxonomy, symbol))).join('');
}

/** Without the run's `details`, a value (see `hasValueLabels`) is returned as the symbol of its class. */
export function unpackLabels(
  taxonomy: Taxonomy,
  packed: PackedLabels,
  details?: { value?: string } | null,
): (string | null)[] {
  if (details?.value !== undefined) return [details.value];
  return Array.from(packed, (_, offset) => taxonomy.labels[getLabelIndex(packed, offset)]?.symbol ?? null);
}

export function countLabelled(packed: PackedLabels): number {
  return packed.replaceAll(missingLabelCode, '').length;
}
