import { adjudicatedName, pooledHumansName } from '../api/agreement.ts';
import type { Assignment } from '../store/labels/audit-items.ts';
import type { RankedHumanLabel } from '../store/labels/effective-labels.ts';
import type { Rater } from '../store/labels/raters.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { encodeLabel } from './step-labels.ts';

/** Label index of a unit with no label. */
export const absentLabel = -1;
/** Label index of a unit that an audit assigned to the annotator and that is skipped or unanswered. */
const pendingLabel = -2;

/** By run key: the sampling weight of each labelled unit. */
type WeightsByRun = Map<number, Float64Array>;

/** Labels of one rater, or of several humans pooled as one rater. */
export interface RaterLabels {
  name: string;
  kind: Rater['kind'];
  /** By run key, one array per pooled rater: each unit's code from `encodeLabel`, `absentLabel` or `pendingLabel`. */
  byRun: Map<number, Int16Array[]>;
  /** For a judge: when its configuration was first used. */
  createdAt?: Date;
  /** For an automated rater: keys of the runs whose reference labels it was tuned on. */
  tuningRuns?: ReadonlySet<number>;
  /** For humans: provenance of the labels. `random` is true if audits sampled all of them. */
  origin?: { blind: boolean; random: boolean; audits: Set<string> };
  /** For a single human: weights for a comparison with an automated rater. */
  weights?: WeightsByRun;
}

export interface HumanRatings {
  humanRaters: RaterLabels[];
  /** All humans pooled as one rater. Null without human labels. */
  pooledHumans: RaterLabels | null;
  /** Null unless some unit was adjudicated. */
  adjudicated: RaterLabels | null;
  /** Weights for comparisons that involve several humans. */
  pooledWeights: WeightsByRun;
  /** The stored row of each label in `humanRaters` and of each adjudication. */
  rows: (RankedHumanLabel & { rater: string })[];
}

interface RatingsScope {
  taxonomy: Taxonomy;
  runs: Map<number, { units: number }>;
  assignments: readonly Assignment[];
}

// These two functions run once per unit, so they use loops instead of callbacks.
export function hasLabel(lists: readonly Int16Array[] | undefined, offset: number): boolean {
  for (const labels of lists ?? []) if ((labels[offset] ?? absentLabel) >= 0) return true;
  return false;
}

export function isLabelledOrAssigned(lists: readonly Int16Array[], offset: number): boolean {
  for (const labels of lists) if ((labels[offset] ?? absentLabel) !== absentLabel) return true;
  return false;
}

/** Converts effective labels to `RaterLabels`. Omits labels whose unit no longer exists, as after an outcome change. */
export function buildHumanRatings(
  { taxonomy, runs, assignments }: RatingsScope,
  humans: readonly Rater[],
  labelRows: readonly RankedHumanLabel[],
): HumanRatings {
  const getLabelIndex = (row: RankedHumanLabel) => encodeLabel(taxonomy, row.label);
  const getUnitCount = (seq: number) => runs.get(seq)?.units ?? 0;
  const current = labelRows.filter((row) => row.unit <= getUnitCount(row.seq) && getLabelIndex(row) >= 0);
  const ownLabels = current.filter((row) => !row.adjudicated);
  const adjudications = current.filter((row) => row.adjudicated);

  function indexWeights(rows: readonly RankedHumanLabel[], key: 'weight' | 'pooledWeight'): WeightsByRun {
    const byRun: WeightsByRun = new Map();
    for (const { seq, unit, [key]: weight } of rows) {
      if (weight !== null) byRun.getOrInsertComputed(seq, () => new Float64Array(getUnitCount(seq)))[unit - 1] = weight;
    }
    return byRun;
  }

  function buildRaterLabels({ id, name, kind }: Rater): RaterLabels {
    const byRun = new Map<number, [Int16Array]>();
    function setLabel({ seq, unit }: Pick<Assignment, 'seq' | 'unit'>, labelIndex: number): void {
      if (!runs.has(seq)) return;
      const [labels] = byRun.getOrInsertComputed(seq, () => [new Int16Array(getUnitCount(seq)).fill(absentLabel)]);
      labels[unit - 1] = labelIndex;
    }
    const rows = ownLabels.filter(({ raterId }) => raterId === id);
    for (const assignment of assignments) if (assignment.raterId === id) setLabel(assignment, pendingLabel);
    for (const row of rows) setLabel(row, getLabelIndex(row));
    const origin = {
      blind: rows.every((row) => row.blind),
      random: rows.every((row) => row.weight !== null),
      audits: new Set(rows.flatMap((row) => row.audit ?? [])),
    };
    return { name, kind, byRun, origin, weights: indexWeights(rows, 'weight') };
  }

  const humanRaters = humans.map(buildRaterLabels).filter(({ byRun }) => byRun.size > 0);
  const pooledHumans = humanRaters.length > 0 ? poolHumanRaters(humanRaters) : null;
  const names = new Map(humans.map(({ id, name }) => [id, name]));
  return {
    humanRaters,
    pooledHumans,
    adjudicated:
      pooledHumans && adjudications.length > 0 ? applyAdjudications(pooledHumans, adjudications, getLabelIndex) : null,
    pooledWeights: indexWeights(ownLabels, 'pooledWeight'),
    rows: current.map((row) => ({ ...row, rater: names.get(row.raterId) ?? '' })),
  };
}

export function poolHumanRaters(humanRaters: readonly RaterLabels[]): RaterLabels {
  const byRun: RaterLabels['byRun'] = new Map();
  for (const humanRater of humanRaters) {
    for (const [seq, lists] of humanRater.byRun) byRun.set(seq, [...(byRun.get(seq) ?? []), ...lists]);
  }
  const origins = humanRaters.flatMap(({ origin }) => origin ?? []);
  const origin = {
    blind: origins.every(({ blind }) => blind),
    random: origins.every(({ random }) => random),
    audits: new Set(origins.flatMap(({ audits }) => [...audits])),
  };
  return { name: pooledHumansName, kind: 'human', byRun, origin };
}

/** Ignores adjudications of units without a human label, because those units were not sampled. */
function applyAdjudications(
  pooledHumans: RaterLabels,
  adjudications: RankedHumanLabel[],
  getLabelIndex: (row: RankedHumanLabel) => number,
): RaterLabels {
  const byRun = new Map([...pooledHumans.byRun].map(([seq, lists]) => [seq, lists.map((labels) => labels.slice())]));
  for (const row of adjudications) {
    const lists = byRun.get(row.seq) ?? [];
    if (hasLabel(lists, row.unit - 1)) for (const labels of lists) labels[row.unit - 1] = getLabelIndex(row);
  }
  return {
    ...pooledHumans,
    name: adjudicatedName,
    byRun,
    origin: pooledHumans.origin && { ...pooledHumans.origin, blind: false },
  };
}
