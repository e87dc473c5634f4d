import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { chunk, minBy, sumBy } from 'es-toolkit';
import type { JobRequest } from '../api/job-request.ts';
import type { JobEstimate } from '../api/jobs.ts';
import { getCapUnit, roundUpCap } from '../api/spend.ts';
import { buildNextRequests } from '../judge/llm/model-judge.ts';
import { estimateMaxCost } from '../llm/budget.ts';
import { computeCostUsd, computeMaxCostUsd } from '../llm/prices.ts';
import { findProvider } from '../llm/provider.ts';
import { countRequestTokens, loadTokenCounter } from '../llm/tokens.ts';
import { createSeededRandom, drawDistinct } from '../stats/sampling.ts';
import type { Queryable } from '../store/database.ts';
import type { RunMetadata } from '../store/runs/trajectories.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import type { JobContext } from './context.ts';
import { findPendingRuns, resolveSample, sumUnitCounts } from './job-plan.ts';
import { buildModelPlan, createPlannedJudge, type ModelPlan } from './model-plan.ts';
import { getPendingUnits, loadPendingRuns } from './pending-runs.ts';

/** Above this many runs in a taxonomy, the estimate is extrapolated from a seeded sample. */
const maxSampledRuns = 500;
/** Providers cache no shorter prefix. */
const minCachedPrefixTokens = 1024;
/** Allows for other vendors' tokenizers and a few retried requests. */
const upperBoundFactor = 1.2;

/** A label with its reason, and a diagnosis or one quotation. */
const minRunAnswerTokens = 50;

/** A cascade sends at least about this many runs whole, even if every rule is certified. */
const minCascadeSample = 80;
const cascadeNote =
  'The counts and the high price assume that no rule is certified; the low price assumes that all are';

const emptyTotals = { units: 0, requests: 0, input: 0, minOutputTokens: 0, maxOutputTokens: 0, minCost: 0, maxCost: 0 };
type EstimateTotals = typeof emptyTotals;

async function estimateRuns(db: Queryable, plan: ModelPlan, taxonomy: Taxonomy, runs: RunMetadata[]) {
  const { price, settings } = plan;
  const countTokens = await loadTokenCounter();
  const judge = createPlannedJudge(plan, taxonomy);
  const totals = { ...emptyTotals, maxRequestCost: 0 };
  const seenKeys = new Set<string>();
  for (const page of chunk(runs, 20)) {
    const seqs = page.map((run) => run.seq);
    for (const run of await loadPendingRuns(db, judge, { jobId: null, seqs })) {
      if (seenKeys.has(run.key)) continue;
      seenKeys.add(run.key);
      const requests = await buildNextRequests(run, run.results, getPendingUnits(run));
      const isWholeRun = taxonomy.unit === 'run' && judge.style !== 'paper';
      totals.units += isWholeRun ? Math.min(requests.length, 1) : sumBy(requests, ({ units }) => units.length);
      // The request that combines a run's parts depends on their answers. Its shortest part stands in for it.
      const combining = minBy(
        requests.filter(({ isPart }) => isPart),
        ({ units }) => units.length,
      );
      for (const { units, request } of combining ? [...requests, combining] : requests) {
        const input = countRequestTokens(request, countTokens);
        const prefix = countRequestTokens({ ...request, messages: request.messages.slice(0, 1) }, countTokens);
        const minOutputTokens = isWholeRun ? minRunAnswerTokens : units.length * (settings.rationales ? 20 : 9);
        const maxOutputTokens = request.parameters.maxOutputTokens ?? minOutputTokens;
        totals.requests++;
        totals.input += input;
        totals.minOutputTokens += minOutputTokens;
        totals.maxOutputTokens += maxOutputTokens;
        const cachedTokens = prefix >= minCachedPrefixTokens ? prefix : 0;
        totals.minCost += price
          ? computeCostUsd(price, { inputTokens: input, cachedTokens, outputTokens: minOutputTokens })
          : 0;
        const maxInputTokens = input * upperBoundFactor;
        totals.maxCost += price
          ? computeMaxCostUsd(price, maxInputTokens, maxOutputTokens)
          : maxInputTokens + maxOutputTokens;
        totals.maxRequestCost = Math.max(totals.maxRequestCost, estimateMaxCost(request, price));
      }
    }
    await yieldToEventLoop();
  }
  return totals;
}

/** Builds the job's uncached requests without sending them. `unsavedTaxonomy` replaces `request.taxonomy`. */
export async function estimateJob(
  { db, providers }: JobContext,
  request: JobRequest,
  unsavedTaxonomy?: Taxonomy,
): Promise<JobEstimate> {
  const taxonomies = unsavedTaxonomy ? { [unsavedTaxonomy.id]: unsavedTaxonomy } : {};
  const plan = await buildModelPlan(request, providers, { taxonomies, dropped: {} });
  const { workByTaxonomy } = await findPendingRuns(db, await resolveSample(db, request, plan), plan);
  const total = { ...emptyTotals };
  let maxRequestCost = 0;
  for (const { judge, pendingRuns } of workByTaxonomy) {
    if (!plan || pendingRuns.length === 0) continue;
    const sampleIndices = drawDistinct(
      createSeededRandom(1),
      pendingRuns.length,
      Math.min(pendingRuns.length, maxSampledRuns),
    );
    const sample = sampleIndices.flatMap((index) => pendingRuns[index] ?? []);
    const totals = await estimateRuns(db, plan, judge.taxonomy, sample);
    const scale = sumUnitCounts(judge.taxonomy, pendingRuns) / sumUnitCounts(judge.taxonomy, sample);
    if (judge.config.judge === 'cascade') totals.minCost *= Math.min(1, minCascadeSample / pendingRuns.length);
    for (const key of Object.keys(emptyTotals) as (keyof EstimateTotals)[]) total[key] += totals[key] * scale;
    maxRequestCost = Math.max(maxRequestCost, totals.maxRequestCost);
  }

  const sampled = plan !== null && workByTaxonomy.some(({ pendingRuns }) => pendingRuns.length > maxSampledRuns);
  // The last request starts only if its maximum cost fits.
  const enough = roundUpCap(getCapUnit(plan?.price ?? null), total.maxCost + maxRequestCost);
  const lacksProvider = plan !== null && !findProvider(providers, plan.model);
  return {
    units: sumBy(workByTaxonomy, ({ units }) => units),
    model_units: Math.round(total.units),
    requests: Math.round(total.requests),
    input_tokens: Math.round(total.input),
    output_tokens: { low: Math.round(total.minOutputTokens), high: Math.round(total.maxOutputTokens) },
    cost_usd: plan && !plan.price ? null : { low: total.minCost, high: total.maxCost },
    cap: plan && { unit: getCapUnit(plan.price), amount: plan.cap, enough },
    sampled_runs: sampled
      ? sumBy(workByTaxonomy, ({ pendingRuns }) => Math.min(pendingRuns.length, maxSampledRuns))
      : null,
    notes: [...(plan?.notes ?? []), ...(plan?.judge === 'cascade' ? [cascadeNote] : [])],
    obstacles: lacksProvider
      ? [`No provider serves "${plan.model}". Set OPENAI_API_KEY, OPENAI_BASE_URL or TURNMARK_PROVIDERS`]
      : [],
  };
}
