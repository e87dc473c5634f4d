import { flatMapAsync, memoize, orderBy, uniq } from 'es-toolkit';
import type { LabelSource, StudyQuery } from '../api/report-parts.ts';
import type { Queryable } from '../store/database.ts';
import { readTuningRuns } from '../store/labels/alignments.ts';
import { readEffectiveLabels } from '../store/labels/effective-labels.ts';
import { countLabelsByRater, readLabelDetails, readUnsureCounts } from '../store/labels/packed-labels.ts';
import { filterRatersWithLabels, listRaters, type Rater } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import type { Selection } from '../store/runs/selection.ts';
import { isTaxonomyForKind } from '../taxonomies/built-in.ts';
import { countUnits, getLabelIndex, type PackedLabels, type Taxonomy } from '../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../taxonomies/verdict.ts';
import { InputError } from '../util/input-error.ts';

const joinRaterNames = (raters: readonly Rater[]): string => uniq(raters.map(({ name }) => name)).join(', ');

/**
 * Selects at most one rater per taxonomy, so that no statistic mixes raters. With `best_rater`, a taxonomy that no
 * named rater labelled takes the automated rater with the most labels in the selection.
 */
export async function chooseRaters(
  db: Queryable,
  selection: Selection,
  { rater: names, best_rater }: Pick<StudyQuery, 'rater' | 'best_rater'>,
): Promise<Rater[]> {
  const allRaters = await listRaters(db, selection.dataset.id);
  const eligible = allRaters.filter(({ name }) => best_rater || names.length === 0 || names.includes(name));
  const raters = await filterRatersWithLabels(db, eligible, selection);

  const unknown = names.find((name) => !raters.some((rater) => rater.name === name));
  if (unknown !== undefined) {
    const others = await filterRatersWithLabels(db, allRaters, selection);
    const hint = others.length > 0 ? `Use one of: ${joinRaterNames(others)}` : 'No rater has labels for them';
    throw new InputError(`rater: "${unknown}" has not labelled these runs. ${hint}`);
  }
  return flatMapAsync([...Map.groupBy(raters, ({ taxonomy }) => taxonomy).values()], async (candidates) => {
    const named = names.flatMap((name) => candidates.filter((rater) => rater.name === name));
    if (named.length > 0) return named.slice(0, 1);
    const judges = candidates.filter(({ kind }) => kind === 'judge');
    // Versions of the rules are one judge to the user, so labelling again after an upgrade needs no --rater.
    const hasOnlyRules = judges.length > 1 && judges.every(({ name }) => /^rules(?:~|$)/.test(name));
    const [best] =
      best_rater || hasOnlyRules ? await sortByCoverage(db, selection, best_rater ? candidates : judges) : [];
    return best ? [best] : chooseDefaultRater(candidates);
  });
}

/** Returns the automated raters among `raters`, most labels first. Ties go to the newest judge, then the oldest model. */
export async function sortByCoverage(
  db: Queryable,
  { condition }: Selection,
  raters: readonly Rater[],
): Promise<Rater[]> {
  const automated = raters.filter(({ kind }) => kind !== 'human');
  if (uniq(automated.map(({ name }) => name)).length < 2) return automated;
  const labelCounts = await countLabelsByRater(
    db,
    automated.map(({ id }) => id),
    condition,
  );
  return orderBy(
    automated,
    [
      ({ id }) => labelCounts.get(id) ?? 0,
      ({ kind }) => kind === 'judge',
      ({ id, kind }) => (kind === 'judge' ? id : -id),
    ],
    ['desc'],
  );
}

function chooseDefaultRater(candidates: Rater[]): Rater[] {
  for (const kind of ['judge', 'model']) {
    const [first, ...others] = candidates.filter((rater) => rater.kind === kind);
    if (!first) continue;
    if (others.length === 0) return [first];
    const choice = joinRaterNames([first, ...others]);
    throw new InputError(`rater: several ${kind}s have ${first.taxonomy} labels. Choose one with --rater: ${choice}`);
  }
  // With several human raters there is no default.
  return candidates.length === 1 ? candidates : [];
}

export interface RunLabelCounts {
  seq: number;
  packed: PackedLabels;
  units: number;
  labelled: number;
  /** Indexed by label. */
  counts: number[];
}

/** One rater's labels in one taxonomy. */
export interface RaterLabelCounts {
  taxonomy: Taxonomy;
  rater: Rater;
  /** Keyed by `seq`. Includes every run that the taxonomy applies to, labelled or not. */
  runs: Map<number, RunLabelCounts>;
  /** Diagnoses and answer values, keyed by `seq`. */
  details: Map<number, LabelDetails>;
  /** Keyed by `seq`. Empty unless the rater is a rules judge. */
  unsureCounts: Map<number, number>;
  /** Runs that have labels although the taxonomy is for another kind. They are not in `runs`. */
  inapplicableRunCount: number;
  source: LabelSource;
}

interface StoredLabels extends Pick<RaterLabelCounts, 'taxonomy' | 'rater' | 'details' | 'unsureCounts'> {
  stored: Map<number, PackedLabels>;
  tuningRunCount: number;
}

export async function readStoredLabels(db: Queryable, { condition }: Selection, rater: Rater): Promise<StoredLabels> {
  const taxonomy = await findTaxonomy(db, rater.taxonomy);
  const [stored, details, unsureCounts] = await Promise.all([
    readEffectiveLabels(db, { rater, taxonomy, condition }),
    readLabelDetails(db, { raterId: rater.id, taxonomy, condition }),
    rater.config?.judge === 'rules' ? readUnsureCounts(db, rater.id) : new Map<number, number>(),
  ]);
  return { taxonomy, rater, stored, details, unsureCounts, tuningRunCount: (await readTuningRuns(db, rater.id)).size };
}

export function countRaterLabels(
  { stored, tuningRunCount, ...labels }: StoredLabels,
  runs: readonly ReportRun[],
): RaterLabelCounts {
  const { taxonomy, rater } = labels;
  const byRun = new Map<number, RunLabelCounts>();
  const appliesToKind = memoize((kind: ReportRun['kind']) => isTaxonomyForKind(taxonomy, kind));
  const total = { units: 0, labelled: 0 };
  let inapplicableRunCount = 0;
  for (const run of runs) {
    const packed = stored.get(run.seq);
    const units = countUnits(taxonomy, run);
    if (taxonomy.unit === 'run' && units === 0) continue;
    if (!appliesToKind(run.kind)) {
      if (packed !== undefined) inapplicableRunCount++;
      labels.details.delete(run.seq);
      continue;
    }
    const counts = countLabels(taxonomy, run.seq, packed ?? '', units);
    byRun.set(run.seq, counts);
    total.units += units;
    total.labelled += counts.labelled;
  }
  const { id, title, unit } = taxonomy;
  const source = { taxonomy: id, title, unit, labels: taxonomy.labels, rater, tuning_runs: tuningRunCount, ...total };
  return { ...labels, runs: byRun, inapplicableRunCount, source };
}

function countLabels(taxonomy: Taxonomy, seq: number, packed: PackedLabels, units: number): RunLabelCounts {
  const counts = taxonomy.labels.map(() => 0);
  let labelled = 0;
  for (let offset = 0; offset < packed.length; offset++) {
    const label = getLabelIndex(packed, offset);
    if (label < 0) continue;
    counts[label] = (counts[label] ?? 0) + 1;
    labelled++;
  }
  return { seq, packed, units, labelled, counts };
}
