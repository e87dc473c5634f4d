import type { BehaviourDifference } from '../api/compare.ts';
import { formatLabel } from '../charts/rows.ts';
import { adjustPValues } from '../stats/significance.ts';
import { isDiagnosisTaxonomy } from '../store/runs/run-attributes.ts';
import { encodeLabelIndex, getPhases, type Taxonomy } from '../taxonomies/taxonomy.ts';
import type { RunMetric } from './estimates.ts';
import type { RaterLabelCounts, RunLabelCounts } from './label-counts.ts';
import { collectPairedValues, createShareMetric, type TaskPair, testDifference } from './paired.ts';

/** A per-run metric that comparisons test. */
export interface Behaviour extends Pick<BehaviourDifference, 'id' | 'title' | 'unit' | 'taxonomy'> {
  metric: RunMetric;
}

/** The labels that mean editing, checking and only exploring in each built-in step taxonomy. */
export const labelRoles: Record<string, Record<'editing' | 'checking' | 'exploring', string[]>> = {
  'turn-phase': { editing: ['F'], checking: ['V'], exploring: ['L', 'O'] },
  'terminal-action': { editing: ['C', 'M'], checking: ['X', 'T', 'V'], exploring: ['I', 'S', 'N', 'G'] },
};

/** Consecutive identical actions that count as a loop. */
const minLoopLength = 3;

const loopBehaviour: Behaviour = {
  id: 'loop',
  title: `Loops (${minLoopLength} identical actions in a row)`,
  unit: 'share',
  taxonomy: null,
  metric: ({ summary }) => (summary.longestRepeat === null ? null : Number(summary.longestRepeat >= minLoopLength)),
};

const encodeSymbols = ({ labels }: Taxonomy, symbols: readonly string[]): string[] =>
  labels.flatMap(({ symbol }, index) => (symbols.includes(symbol) ? encodeLabelIndex(index) : []));

function defineEditBehaviours({ taxonomy, runs }: RaterLabelCounts): Behaviour[] {
  const roles = labelRoles[taxonomy.id];
  if (!roles) return [];
  const [editing, checking] = [encodeSymbols(taxonomy, roles.editing), encodeSymbols(taxonomy, roles.checking)];
  const findLast = (packed: string, codes: string[]) => Math.max(...codes.map((code) => packed.lastIndexOf(code)));
  const findFirstEdit = (packed: string) =>
    Math.min(...editing.map((code) => packed.indexOf(code) + 1 || Number.POSITIVE_INFINITY));
  const define = (
    id: string,
    title: string,
    unit: Behaviour['unit'],
    read: (labels: RunLabelCounts) => number | null,
  ) => ({
    id: `${taxonomy.id}:${id}`,
    title,
    unit,
    taxonomy: taxonomy.id,
    // A missing label could be the first or last edit, so only fully labelled runs count.
    metric: (({ seq }) => {
      const labels = runs.get(seq);
      return labels && labels.labelled === labels.units ? read(labels) : null;
    }) satisfies RunMetric,
  });
  return [
    define('edited', 'Makes an edit', 'share', ({ packed }) => Number(findLast(packed, editing) >= 0)),
    define('first_edit', `First edit, ${taxonomy.unit} number`, 'number', ({ packed }) => {
      const unit = findFirstEdit(packed);
      return Number.isFinite(unit) ? unit : null;
    }),
    define('verified_last_edit', 'Verifies after the last edit', 'share', ({ packed }) => {
      const lastEdit = findLast(packed, editing);
      return lastEdit < 0 ? null : Number(findLast(packed, checking) > lastEdit);
    }),
  ];
}

function defineShareBehaviours(labelCounts: RaterLabelCounts): Behaviour[] {
  const { taxonomy } = labelCounts;
  const { names } = getPhases(taxonomy);
  // The second of two run-level labels is the complement of the first, and would repeat its test.
  const tested = taxonomy.unit === 'run' && names.length === 2 ? names.slice(0, 1) : names;
  return tested.map((name, phase) => ({
    id: `${taxonomy.id}:${name}`,
    title:
      taxonomy.unit === 'run'
        ? `${taxonomy.title}: ${name}`
        : `${formatLabel(taxonomy, name)}, share of ${taxonomy.unit}s`,
    unit: 'share',
    taxonomy: taxonomy.id,
    metric: createShareMetric(labelCounts, phase),
  }));
}

function defineAnswerBehaviours({ taxonomy, details }: RaterLabelCounts): Behaviour[] {
  if (taxonomy.answer !== 'number' && taxonomy.answer !== 'step') return [];
  const metric: RunMetric = ({ seq }) => {
    const value = details.get(seq)?.value;
    return value === undefined ? null : Number(value);
  };
  return [{ id: `${taxonomy.id}:value`, title: taxonomy.title, unit: 'number', taxonomy: taxonomy.id, metric }];
}

/** Failure diagnoses are excluded: they describe the outcome, and the gap split reports them. */
export function defineBehaviours(labelCounts: readonly RaterLabelCounts[]): Behaviour[] {
  const labelBehaviours = labelCounts
    .filter(({ taxonomy }) => !isDiagnosisTaxonomy(taxonomy))
    .flatMap((counts) => [
      ...defineShareBehaviours(counts),
      ...defineEditBehaviours(counts),
      ...defineAnswerBehaviours(counts),
    ]);
  return [...labelBehaviours, loopBehaviour];
}

/** Tests each behaviour that has data in `pairs`, adjusting the p-values as one family. */
export function compareBehaviours(pairs: readonly TaskPair[], behaviours: readonly Behaviour[]): BehaviourDifference[] {
  const results = behaviours.flatMap(({ metric, ...description }) => {
    const values = collectPairedValues(pairs, metric);
    return values.value.length > 0 ? { ...description, ...testDifference(values) } : [];
  });
  adjustPValues(results);
  return results;
}
