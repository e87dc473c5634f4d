import type { AgreementResult } from '../api/agreement.ts';
import type { AuditedUnit } from '../stats/corrected-shares.ts';
import type { Queryable } from '../store/database.ts';
import type { AuditPlan } from '../store/labels/audits.ts';
import { listRaters, type Rater } from '../store/labels/raters.ts';
import { groupRuns } from '../store/runs/run-groups.ts';
import type { Selection } from '../store/runs/selection.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { markRatingsSeen } from './agreement.ts';
import { compareRaterPair } from './compare-raters.ts';
import { absentLabel, hasLabel, type RaterLabels } from './human-ratings.ts';
import { loadRatings, type Ratings, type RatingsRequest } from './ratings.ts';
import { getClassIndex } from './step-labels.ts';

/** Agreement and audit data for estimating one judge's accuracy. */
export interface JudgeEvidence {
  /** The pooled result, then one per setting with shared units. Empty if the judge has no reference labels. */
  agreement: AgreementResult[];
  /** By run key, from random audits only. Excludes adjudications, which cover only disputed units. */
  audited: Map<number, AuditedUnit[]>;
  /** False for a run outside every labelled audit's frame, such as one imported later. Corrected shares omit it. */
  isInSamplingFrame: (seq: number) => boolean;
  audits: (AuditPlan & { name: string; people: string[] })[];
}

export const emptyJudgeEvidence: JudgeEvidence = {
  agreement: [],
  audited: new Map(),
  isInSamplingFrame: () => false,
  audits: [],
};

interface EvidenceRequest {
  selection: Selection;
  taxonomy: Taxonomy;
  judge: Rater;
  by: readonly string[];
}

/** A preferred source with fewer labels than this is replaced by one with more than twice as many. */
const minPreferredLabelCount = 30;

/** Selects reference labels in order of preference: audits, other human labels, an imported model. */
export async function loadJudgeEvidence(db: Queryable, request: EvidenceRequest): Promise<JudgeEvidence> {
  const { selection, taxonomy, judge } = request;
  const by = await groupRuns(db, selection, request.by);
  const others = (await listRaters(db, selection.dataset.id)).filter(
    (rater) => rater.taxonomy === taxonomy.id && rater.id !== judge.id,
  );
  const humans = others.filter(({ kind }) => kind === 'human');
  const sources: Pick<RatingsRequest, 'raters' | 'onlySampled' | 'onlyAnnotatedRuns'>[] = [
    ...(humans.length > 0 ? [true, false] : []).map((onlySampled) => {
      return { raters: humans, onlySampled, onlyAnnotatedRuns: true };
    }),
    ...others.filter(({ kind }) => kind === 'model').map((model) => ({ raters: [model] })),
  ];
  let best:
    | { n: number; ratings: Ratings; judged: RaterLabels; reference: RaterLabels; agreement: AgreementResult[] }
    | undefined;
  for (const source of sources) {
    const ratings = await loadRatings(db, { selection, taxonomy, ...source, raters: [judge, ...source.raters] });
    const judged = ratings.automatedRaters.find(({ name }) => name === judge.name);
    const humanLabels = ratings.humanRaters.length === 1 ? ratings.humanRaters[0] : ratings.pooledHumans;
    const reference = humanLabels ?? ratings.automatedRaters.find((raterLabels) => raterLabels !== judged);
    if (!judged || !reference) continue;
    const agreement = compareRaterPair(ratings, judged, reference, by);
    const n = agreement[0]?.n ?? 0;
    if (n > 2 * (best?.n ?? 0)) best = { n, ratings, judged, reference, agreement };
    if (best && best.n >= minPreferredLabelCount) break;
  }
  if (!best) return emptyJudgeEvidence;
  const { ratings, judged, reference, agreement } = best;
  await markRatingsSeen(db, ratings);
  // Imported labels have weights but no sampling frame, which corrected shares need.
  const hasFrame = reference.origin && ratings.rows.every((row) => row.adjudicated || row.assigned);
  return { ...(hasFrame ? computeSampleEvidence(ratings, judged, reference) : emptyJudgeEvidence), agreement };
}

const getUnitLabels = (lists: readonly Int16Array[], offset: number): number[] =>
  lists.map((labels) => labels[offset] ?? absentLabel).filter((label) => label >= 0);

function computeSampleEvidence(
  ratings: Ratings,
  judged: RaterLabels,
  reference: RaterLabels,
): Omit<JudgeEvidence, 'agreement'> {
  const getWeight = (seq: number) => ratings.sampling.getWeight(seq);
  const toClass = (code: number) => getClassIndex(ratings.taxonomy, code);
  const audited = new Map<number, AuditedUnit[]>();
  for (const [seq, lists] of reference.byRun) {
    if (judged.tuningRuns?.has(seq)) continue;
    const weight = getWeight(seq);
    const units: AuditedUnit[] = [];
    judged.byRun.get(seq)?.[0]?.forEach((judge, offset) => {
      if (judge < 0 || !hasLabel(lists, offset)) return;
      units.push({ judge: toClass(judge), humans: getUnitLabels(lists, offset).map(toClass), weight });
    });
    if (units.length > 0) audited.set(seq, units);
  }
  const audits = ratings.sampling.audits.flatMap((audit) => {
    const people = ratings.humanRaters.filter(({ origin }) => origin?.audits.has(audit.id)).map(({ name }) => name);
    return people.length > 0 ? { ...audit.plan, name: audit.name, people } : [];
  });
  return { audited, isInSamplingFrame: (seq) => Number.isFinite(getWeight(seq)), audits };
}
