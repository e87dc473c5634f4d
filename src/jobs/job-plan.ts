import { sortBy, sumBy } from 'es-toolkit';
import type { JobRequest } from '../api/job-request.ts';
import { judgeKinds, type LocalJudgeKind } from '../judge/judge-kinds.ts';
import { computeShortHash } from '../store/blob.ts';
import type { Queryable } from '../store/database.ts';
import type { JobPlan } from '../store/jobs/jobs.ts';
import { readPackedLabels } from '../store/labels/packed-labels.ts';
import { bindProvider, canBindProvider } from '../store/labels/rater-providers.ts';
import { ensureJudgeRater, findJudgeRater, type JudgeIdentity } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { selectRuns } from '../store/runs/selection.ts';
import { type RunMetadata, readRuns } from '../store/runs/trajectories.ts';
import { defaultTaxonomies, failureStage, isTaxonomyForKind, terminalDiagnosis } from '../taxonomies/built-in.ts';
import { countLabelled, countUnits, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { createPlannedJudge, type ModelPlan } from './model-plan.ts';

/** The runs that a request selects in one taxonomy. */
interface TaxonomyWork {
  judge: JudgeIdentity & { taxonomy: Taxonomy };
  units: number;
  /** The runs in which this judge has units left to label. */
  pendingRuns: RunMetadata[];
}

export const sumUnitCounts = (taxonomy: Taxonomy, runs: readonly RunMetadata[]): number =>
  sumBy(runs, (run) => countUnits(taxonomy, run));

/** Groups the selected runs by the taxonomies in which they have units. */
async function selectRunsByTaxonomy(db: Queryable, request: JobRequest, plan: ModelPlan | null) {
  const selection = await selectRuns(db, request.dataset, request);
  const runs = await readRuns(db, selection);
  if (runs.length === 0) throw new InputError(`No run in "${request.dataset}" matches the selection`);
  const { taxonomy: id } = request;
  const pinned = plan && id !== undefined && Object.hasOwn(plan.taxonomies, id) ? plan.taxonomies[id] : undefined;
  const requested = pinned ?? (id === undefined ? undefined : await findTaxonomy(db, id));
  const isDiagnosis = plan !== null && requested?.id === failureStage.id && !request.preset && !request.prompt;

  function listTaxonomies({ kind }: RunMetadata): readonly Taxonomy[] {
    if (!requested) return defaultTaxonomies[kind];
    if (isDiagnosis && kind === 'terminal') return [terminalDiagnosis];
    return requested.id === terminalDiagnosis.id && !isTaxonomyForKind(requested, kind) ? [] : [requested];
  }
  const groups = new Map<Taxonomy, RunMetadata[]>();
  for (const run of runs) {
    for (const taxonomy of listTaxonomies(run)) {
      if (countUnits(taxonomy, run) > 0) groups.getOrInsertComputed(taxonomy, () => []).push(run);
    }
  }
  return { selection, groups };
}

/**
 * Replaces the selection with `request.sample` of its runs, so that a retry and an export cover the same runs. They are
 * the first in an order that depends only on the seed and their ids, so a larger sample contains a smaller one.
 */
export async function resolveSample(db: Queryable, request: JobRequest, plan: ModelPlan | null): Promise<JobRequest> {
  if (request.sample === undefined) return request;
  const { groups } = await selectRunsByTaxonomy(db, request, plan);
  const ids = new Set([...groups.values()].flat().flatMap(({ id, parent }) => (parent === null ? id : [])));
  if (ids.size === 0) return request;
  const ranked = [...ids].map((id) => ({ id, rank: computeShortHash([request.seed ?? 1, id]) }));
  return {
    ...request,
    trajectories: sortBy(ranked, ['rank'])
      .slice(0, request.sample)
      .map(({ id }) => id),
  };
}

/** Writes nothing, so that a dry run has no side effect. */
export async function findPendingRuns(db: Queryable, request: JobRequest, plan: ModelPlan | null) {
  const { selection, groups } = await selectRunsByTaxonomy(db, request, plan);
  if (request.prompt && groups.size > 1) {
    const ids = [...groups.keys()].map(({ id }) => id).join(', ');
    throw new InputError(`prompt: it is guidance for one taxonomy, so name one of ${ids}`);
  }

  const datasetId = selection.dataset.id;
  const workByTaxonomy: TaxonomyWork[] = [];
  for (const [taxonomy, taxonomyRuns] of groups) {
    if (plan) await adoptProviderlessRater(db, datasetId, plan, taxonomy);
    const judge = plan
      ? createPlannedJudge(plan, taxonomy)
      : judgeKinds[(request.judge ?? 'rules') as LocalJudgeKind].create(taxonomy);
    if ('assertPromptFits' in judge) await judge.assertPromptFits();
    const rater = await findJudgeRater(db, datasetId, judge);
    const stored =
      rater && (await readPackedLabels(db, { raterId: rater.id, taxonomy, condition: selection.condition }));
    const pendingRuns = taxonomyRuns.filter(
      (run) => countLabelled(stored?.get(run.seq) ?? '') < countUnits(taxonomy, run),
    );
    workByTaxonomy.push({ judge, units: sumUnitCounts(taxonomy, taxonomyRuns), pendingRuns });
  }
  return { datasetId, workByTaxonomy };
}

/** Makes `plan` continue a rater that version 1 stored, unless that rater is bound to another provider. */
async function adoptProviderlessRater(
  db: Queryable,
  datasetId: number,
  plan: ModelPlan,
  taxonomy: Taxonomy,
): Promise<void> {
  plan.providerlessTaxonomies = plan.providerlessTaxonomies?.filter((id) => id !== taxonomy.id) ?? [];
  if (!plan.provider || (await findJudgeRater(db, datasetId, createPlannedJudge(plan, taxonomy)))) return;
  const { config } = createPlannedJudge({ ...plan, provider: undefined }, taxonomy);
  if (await canBindProvider(db, config, plan.provider)) plan.providerlessTaxonomies.push(taxonomy.id);
}

export async function planJob(db: Queryable, request: JobRequest, plan: ModelPlan | null): Promise<JobPlan> {
  const { datasetId, workByTaxonomy } = await findPendingRuns(db, request, plan);
  const work: JobPlan = { datasetId, raterIds: [], total: 0, reused: 0, chunks: [] };
  for (const { judge, units, pendingRuns } of workByTaxonomy) {
    const { id: raterId } = await ensureJudgeRater(db, datasetId, judge);
    if (plan?.provider && !judge.config.provider) await bindProvider(db, judge.config, plan.provider);
    work.raterIds.push(raterId);
    work.total += units;
    work.reused += units - sumUnitCounts(judge.taxonomy, pendingRuns);
    for (const seqs of splitIntoChunks(pendingRuns, getRunsPerChunk(plan))) work.chunks.push({ raterId, seqs });
  }
  return work;
}

/** Large enough to amortize a commit, and small enough that the commit does not delay other clients. */
const maxTurnsPerChunk = 2_000;

/** Live jobs have small chunks, so that progress is steady and the last runs spread over all workers. */
export function getRunsPerChunk(plan: ModelPlan | null): number {
  return plan && !plan.batch ? Math.min(64, Math.ceil(plan.concurrency / 2)) : 100;
}

function* splitIntoChunks(runs: RunMetadata[], maxRuns: number): Generator<number[]> {
  let seqs: number[] = [];
  let turns = 0;
  for (const run of runs) {
    seqs.push(run.seq);
    turns += run.turns;
    if (turns < maxTurnsPerChunk && seqs.length < maxRuns) continue;
    yield seqs;
    seqs = [];
    turns = 0;
  }
  if (seqs.length > 0) yield seqs;
}
