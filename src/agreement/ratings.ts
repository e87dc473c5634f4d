import { sortBy } from 'es-toolkit';
import { loadSamplingWeights, readWeightedLabels, type SamplingWeights } from '../labels/sampling-weights.ts';
import type { UnitWeights } from '../stats/kappa.ts';
import type { Queryable } from '../store/database.ts';
import { readTuningRuns } from '../store/labels/alignments.ts';
import { readAssignments } from '../store/labels/audit-items.ts';
import { resolveAuditFilter } from '../store/labels/audits.ts';
import { readEffectiveLabels } from '../store/labels/effective-labels.ts';
import { readLabelDetails } from '../store/labels/packed-labels.ts';
import type { Rater } from '../store/labels/raters.ts';
import { narrowToRuns, type Selection } from '../store/runs/selection.ts';
import { type RunSize, readRunSizes } from '../store/runs/trajectories.ts';
import { countUnits, getLabelIndex, type PackedLabels, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { buildHumanRatings, type HumanRatings, type RaterLabels } from './human-ratings.ts';
import { encodeLabel } from './step-labels.ts';

/** All labels of one taxonomy in the selected runs. */
export interface Ratings extends HumanRatings {
  taxonomy: Taxonomy;
  runs: Map<number, { settingId: number; units: number }>;
  /** Judges, then models. */
  automatedRaters: RaterLabels[];
  sampling: SamplingWeights;
}

export interface RatingsRequest {
  selection: Selection;
  taxonomy: Taxonomy;
  raters: readonly Rater[];
  /** Audit names or ids. If non-empty, human labels from other sources are excluded. */
  audits?: readonly string[];
  /** Excludes human labels that no audit sampled. */
  onlySampled?: boolean;
  /** Reads automated labels only for sampled or human-labelled runs. */
  onlyAnnotatedRuns?: boolean;
  /** Sizes of the selected runs, if already loaded. */
  sizes?: readonly RunSize[];
}

/** Returns views of one buffer, because allocating thousands of small typed arrays is slow. */
function unpackRunLabels(stored: Map<number, PackedLabels>, runs: Ratings['runs']): RaterLabels['byRun'] {
  let size = 0;
  for (const packed of stored.values()) size += packed.length;
  const buffer = new Int16Array(size);
  const byRun: RaterLabels['byRun'] = new Map();
  let end = 0;
  for (const [seq, packed] of stored) {
    const start = end;
    for (let offset = 0; offset < packed.length; offset++) buffer[end++] = getLabelIndex(packed, offset);
    if (runs.has(seq)) byRun.set(seq, [buffer.subarray(start, end)]);
  }
  return byRun;
}

export async function loadRatings(db: Queryable, request: RatingsRequest): Promise<Ratings> {
  const { taxonomy, audits: auditNames = [] } = request;
  const raters = request.raters.filter((rater) => rater.taxonomy === taxonomy.id);
  const humans = raters.filter((rater) => rater.kind === 'human');

  const { dataset, condition } = request.selection;
  const auditIds = await resolveAuditFilter(db, dataset.id, auditNames);
  const sampling = await loadSamplingWeights(db, { datasetId: dataset.id, taxonomy: taxonomy.id, auditIds });
  const assignments = await readAssignments(
    db,
    sampling.audits.map(({ id }) => id),
  );
  const stored = await readWeightedLabels(db, sampling, { raterIds: humans.map(({ id }) => id), condition, auditIds });
  const labelRows = stored.filter((label) => !request.onlySampled || label.adjudicated || label.weight !== null);

  let { selection } = request;
  if (request.onlyAnnotatedRuns) {
    const seqs = new Set([...labelRows, ...assignments].map(({ seq }) => seq));
    selection = narrowToRuns(selection, [...seqs]);
  }
  const runs: Ratings['runs'] = new Map();
  for (const run of request.sizes ?? (await readRunSizes(db, selection))) {
    const units = countUnits(taxonomy, run);
    if (units > 0) runs.set(run.seq, { settingId: run.settingId, units });
  }

  const others = sortBy(
    raters.filter((rater) => rater.kind !== 'human'),
    [(rater) => Number(rater.kind === 'model')],
  );
  const automatedRaters = await Promise.all(
    others.map(async (rater): Promise<RaterLabels> => {
      const { name, kind, config, createdAt } = rater;
      const query = { rater, raterId: rater.id, taxonomy, condition: selection.condition };
      const byRun = unpackRunLabels(await readEffectiveLabels(db, query), runs);
      for (const [seq, { value }] of taxonomy.answer === 'step' ? await readLabelDetails(db, query) : []) {
        if (value !== undefined) byRun.get(seq)?.[0]?.set([encodeLabel(taxonomy, value)]);
      }
      return { name, kind, byRun, tuningRuns: await readTuningRuns(db, rater.id), ...(config && { createdAt }) };
    }),
  );
  return {
    taxonomy,
    runs,
    automatedRaters,
    sampling,
    ...buildHumanRatings({ taxonomy, runs, assignments }, humans, labelRows),
  };
}

export function listRaterLabels({ automatedRaters, humanRaters, pooledHumans, adjudicated }: Ratings): RaterLabels[] {
  return [
    ...automatedRaters,
    ...humanRaters,
    ...[pooledHumans, adjudicated].filter((raterLabels) => raterLabels !== null),
  ];
}

/** Returns the unit weights of each run for a comparison of `raters`: 1, unless audits sampled all their human labels. */
export function selectWeights(ratings: Ratings, raters: readonly RaterLabels[]): (seq: number) => UnitWeights {
  const [human, ...otherHumans] = raters.filter(({ origin }) => origin);
  if (!human || raters.some(({ origin }) => origin?.random === false)) return () => 1;
  const byRun = (otherHumans.length === 0 && human.weights) || ratings.pooledWeights;
  return (seq) => byRun.get(seq) ?? 1;
}
