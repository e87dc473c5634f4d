import { groupBy } from 'es-toolkit';
import type { Agreement, AgreementResult } from '../api/agreement.ts';
import { computeWeightedMeanKappa } from '../stats/kappa.ts';
import type { Queryable } from '../store/database.ts';
import { markResultsSeen } from '../store/labels/audits.ts';
import { checkRaterNames, listRaters } from '../store/labels/raters.ts';
import { listTaxonomies, selectTaxonomy } from '../store/labels/taxonomies.ts';
import { groupRuns, type RunGroups } from '../store/runs/run-groups.ts';
import type { Selection } from '../store/runs/selection.ts';
import { readRunSizes } from '../store/runs/trajectories.ts';
import { compareKappas, compareRaterPair, computeAlphas } from './compare-raters.ts';
import type { RaterLabels } from './human-ratings.ts';
import { loadRatings, type Ratings } from './ratings.ts';

export interface AgreementRequest {
  by: readonly string[];
  taxonomy?: string;
  rater: readonly string[];
  audit: readonly string[];
}

/** Records that the results of the audits behind these ratings were shown to an admin. */
export function markRatingsSeen(db: Queryable, { pooledHumans }: Ratings): Promise<void> {
  return markResultsSeen(db, [...(pooledHumans?.origin?.audits ?? [])]);
}

export async function measureAgreement(
  db: Queryable,
  selection: Selection,
  request: AgreementRequest,
): Promise<Agreement> {
  const by = await groupRuns(db, selection, request.by);
  const allRaters = await listRaters(db, selection.dataset.id);
  checkRaterNames('rater', request.rater, allRaters);
  const raters = allRaters.filter(({ name }) => request.rater.length < 2 || request.rater.includes(name));
  const requiredRater = request.rater.length === 1 ? request.rater[0] : undefined;

  const allTaxonomies = await listTaxonomies(db);
  const taxonomies = request.taxonomy === undefined ? allTaxonomies : [selectTaxonomy(allTaxonomies, request.taxonomy)];
  const sizes = await readRunSizes(db, selection);
  // Concurrent, so that the database reads one taxonomy while another is tallied.
  const parts = await Promise.all(
    taxonomies
      .filter(({ id }) => raters.some((rater) => rater.taxonomy === id))
      .map(async (taxonomy) => {
        const ratings = await loadRatings(db, { selection, taxonomy, raters, sizes, audits: request.audit });
        await markRatingsSeen(db, ratings);
        return computeAgreement(ratings, by, requiredRater);
      }),
  );
  return {
    results: parts.flatMap((part) => part.results),
    alphas: parts.flatMap((part) => part.alphas),
    differences: parts.flatMap((part) => part.differences),
    raters: parts.flatMap((part) => part.raters),
  };
}

function computeAgreement(ratings: Ratings, by: RunGroups, requiredRater: string | undefined): Agreement {
  const { automatedRaters, humanRaters, pooledHumans, adjudicated } = ratings;
  const raters = [...automatedRaters, ...humanRaters].filter(({ byRun }) => byRun.size > 0);
  const isRequested = (...sides: RaterLabels[]) =>
    requiredRater === undefined || sides.some(({ name }) => name === requiredRater);

  const results = raters.flatMap((a, index) => {
    const pairs = raters
      .slice(index + 1)
      .flatMap((b) => (isRequested(a, b) ? compareRaterPair(ratings, a, b, by) : []));
    if (a.kind === 'human' || !isRequested(a)) return pairs;
    const pooledResults = pooledHumans && humanRaters.length > 1 ? compareRaterPair(ratings, a, pooledHumans, by) : [];
    const adjudicatedResults = adjudicated ? compareRaterPair(ratings, a, adjudicated, by) : [];
    return [...pairs, ...addMeanKappa(pooledResults, pairs), ...adjudicatedResults];
  });

  const raterSets = [humanRaters, ...(raters.length > humanRaters.length ? [raters] : [])];
  const alphas = raterSets.flatMap((raterSet) =>
    raterSet.length > 2 && isRequested(...raterSet) ? computeAlphas(ratings, raterSet, by) : [],
  );

  const humanReference = humanRaters.length > 1 ? [pooledHumans ?? []].flat() : humanRaters;
  const differences = automatedRaters.flatMap((a, index) =>
    automatedRaters.slice(index + 1).flatMap((b) => {
      const models = b.kind === 'judge' ? automatedRaters.filter(({ kind }) => kind === 'model') : [];
      return [...humanReference, ...models].flatMap((reference) =>
        isRequested(a, b, reference) ? compareKappas(ratings, a, b, reference) : [],
      );
    }),
  );

  let units = 0;
  for (const run of ratings.runs.values()) units += run.units;
  const coverage = raters.map((rater) => {
    return { taxonomy: ratings.taxonomy.id, name: rater.name, kind: rater.kind, labelled: countLabels(rater), units };
  });
  return { results, alphas, differences, raters: coverage };
}

function addMeanKappa(pooledResults: AgreementResult[], pairs: AgreementResult[]): AgreementResult[] {
  const serializeSetting = (result: AgreementResult) => JSON.stringify(result.setting);
  const bySetting = groupBy(
    pairs.filter(({ b_kind }) => b_kind === 'human'),
    serializeSetting,
  );
  return pooledResults.map((result) => ({
    ...result,
    weighted_mean_kappa: computeWeightedMeanKappa(bySetting[serializeSetting(result)] ?? []),
  }));
}

function countLabels({ byRun }: RaterLabels): number {
  let count = 0;
  for (const [labels = []] of byRun.values()) {
    for (let offset = 0; offset < labels.length; offset++) if ((labels[offset] ?? -1) >= 0) count++;
  }
  return count;
}
