import { groupBy, uniq } from 'es-toolkit';
import type { Rating } from '../../api/browse.ts';
import type { Queryable } from '../../store/database.ts';
import { markResultsSeen } from '../../store/labels/audits.ts';
import { indexByUnit, readHumanLabels } from '../../store/labels/effective-labels.ts';
import type { HumanLabel } from '../../store/labels/human-labels.ts';
import {
  buildRunLabelsCondition,
  readLabelDetails,
  readPackedLabels,
  readVerdicts,
} from '../../store/labels/packed-labels.ts';
import type { Rater } from '../../store/labels/raters.ts';
import type { RunMetadata } from '../../store/runs/trajectories.ts';
import { countUnits, type Taxonomy, unpackLabels } from '../../taxonomies/taxonomy.ts';
import type { Verdict } from '../../taxonomies/verdict.ts';

type RatingLabels = Pick<Rating, 'adjudicated' | 'labels' | 'reasons' | 'details'>;

/** Reads human labels for display beside a judge's, and marks their audits' results as seen. */
export async function revealHumanLabels(db: Queryable, raters: Rater[], seqs: number[]): Promise<HumanLabel[]> {
  const labels = await readHumanLabels(db, {
    raterIds: raters.map(({ id }) => id),
    condition: buildRunLabelsCondition(seqs),
  });
  await markResultsSeen(db, uniq(labels.flatMap(({ audit }) => audit ?? [])));
  return labels;
}

async function readAutomatedRating(
  db: Queryable,
  run: RunMetadata,
  rater: Rater,
  taxonomy: Taxonomy,
): Promise<RatingLabels[]> {
  const filter = { raterId: rater.id, taxonomy };
  const query = { ...filter, condition: buildRunLabelsCondition([run.seq]) };
  const packed = (await readPackedLabels(db, query)).get(run.seq);
  if (packed === undefined) return [];
  const verdicts = (await readVerdicts<Verdict | null>(db, { ...filter, seqs: [run.seq] })).get(run.seq);
  const details = (await readLabelDetails(db, query, { withCitations: true })).get(run.seq);
  const labels = unpackLabels(taxonomy, packed, details);
  return [
    {
      adjudicated: false,
      labels,
      details,
      reasons: labels.map((_, offset) => verdicts?.[offset]?.reason ?? details?.cause ?? null),
    },
  ];
}

/** Adjudications are returned as a separate rating. */
async function readHumanRating(
  db: Queryable,
  run: RunMetadata,
  rater: Rater,
  taxonomy: Taxonomy,
): Promise<RatingLabels[]> {
  const humanLabels = await revealHumanLabels(db, [rater], [run.seq]);
  return Object.values(groupBy(humanLabels, ({ adjudicated }) => Number(adjudicated))).map((group) => {
    const units = indexByUnit(group, countUnits(taxonomy, run));
    return {
      adjudicated: group.some(({ adjudicated }) => adjudicated),
      labels: units.map((entry) => entry?.label ?? null),
      reasons: units.map((entry) => entry?.note ?? null),
    };
  });
}

const kindOrder = ['judge', 'model', 'human'];

/** Reads every rater's labels for `run`. */
export async function readRatings(db: Queryable, run: RunMetadata, raters: Rater[], taxonomies: readonly Taxonomy[]) {
  const ratings: Rating[] = [];
  for (const taxonomy of taxonomies.filter((entry) => countUnits(entry, run) > 0)) {
    for (const rater of raters.filter((entry) => entry.taxonomy === taxonomy.id)) {
      const entries = await (rater.kind === 'human' ? readHumanRating : readAutomatedRating)(db, run, rater, taxonomy);
      ratings.push(
        ...entries.map((entry) => ({ ...entry, taxonomy: taxonomy.id, rater: rater.name, kind: rater.kind })),
      );
    }
  }
  return ratings.sort((a, b) => kindOrder.indexOf(a.kind) - kindOrder.indexOf(b.kind));
}
