import { sumBy } from 'es-toolkit';
import type { AutoLabelRequest, AutoLabelStatus } from '../api/auto-label.ts';
import { type Providers, requireProvider } from '../llm/provider.ts';
import type { Database } from '../store/database.ts';
import { readBudgets } from '../store/jobs/budgets.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import {
  type AutoLabelRow,
  clearArrivals,
  deleteAutoLabel,
  readArrivalIds,
  readAutoLabel,
  saveAutoLabel,
  saveAutoLabelError,
} from '../store/runs/arrivals.ts';
import { ensureDataset, findDataset, withDatasetLock } from '../store/runs/datasets.ts';
import { selectRuns } from '../store/runs/selection.ts';
import { readRuns } from '../store/runs/trajectories.ts';
import { InputError } from '../util/input-error.ts';
import type { LabelJobService } from './job-service.ts';
import { buildModelPlan } from './model-plan.ts';

interface AutoLabelContext {
  db: Database;
  providers: Providers;
  labelling: LabelJobService;
}

type AutoLabel = AutoLabelRow<AutoLabelRequest>;

async function readUsedBudget(db: Database, { jobIds }: AutoLabel): Promise<number> {
  const budgets = await readBudgets(db, jobIds);
  return sumBy([...budgets.values()], ({ spent, unconfirmed }) => spent + unconfirmed);
}

/** Only one model job is open at a time, since each may spend all that is left of the budget. */
function describeBlocker({ openJob, request }: AutoLabel, used: number): string | null {
  if (openJob?.state === 'paused') return `job ${openJob.id} is paused; resume or cancel it`;
  if (openJob) return `job ${openJob.id} has not ended yet`;
  const budget = request.budget ?? request.budget_tokens;
  return budget !== undefined && budget <= used ? 'its budget is used up; enable it again with a new budget' : null;
}

export async function readAutoLabelStatus(db: Database, dataset: string): Promise<AutoLabelStatus> {
  await findDataset(db, dataset);
  const autoLabel = await readAutoLabel<AutoLabelRequest>(db, dataset);
  if (!autoLabel) return { request: null, used: 0, waiting_runs: 0, waiting_for: null };
  const used = await readUsedBudget(db, autoLabel);
  const { request, arrivalCount, error } = autoLabel;
  return {
    request,
    used,
    waiting_runs: arrivalCount,
    waiting_for: arrivalCount > 0 ? (describeBlocker(autoLabel, used) ?? error) : null,
  };
}

/** Creates the dataset if it is new, so that labelling can be set up before the first run arrives. */
export async function startAutoLabelling(
  { db, providers }: AutoLabelContext,
  dataset: string,
  request: AutoLabelRequest,
): Promise<void> {
  const plan = await buildModelPlan({ ...request, dataset }, providers);
  if (plan) requireProvider(providers, plan.model);
  if (plan && (request.budget ?? request.budget_tokens) === undefined) {
    const option = plan.price ? '--budget' : '--budget-tokens';
    throw new InputError(`budget: "${plan.model}" labels arrivals only under a stated total; give ${option}`);
  }
  if (request.taxonomy !== undefined) await findTaxonomy(db, request.taxonomy);
  // The rules judge spends nothing, so a budget would only be mistaken for one that is in use.
  const stored = plan ? request : { ...request, budget: undefined, budget_tokens: undefined };
  await withDatasetLock(db, dataset, async () => saveAutoLabel(db, (await ensureDataset(db, dataset)).id, stored));
}

export function stopAutoLabelling(db: Database, dataset: string): Promise<void> {
  return withDatasetLock(db, dataset, async () => deleteAutoLabel(db, (await findDataset(db, dataset)).id));
}

/** Starts one job for the waiting runs of `dataset`. Returns its id, or why the runs still wait, or neither if none do. */
export function labelArrivals(
  { db, labelling }: AutoLabelContext,
  dataset: string,
): Promise<{ jobId?: string; blocker?: string }> {
  return withDatasetLock(db, dataset, async () => {
    const autoLabel = await readAutoLabel<AutoLabelRequest>(db, dataset);
    if (!autoLabel?.arrivalCount) return {};
    const { datasetId, request } = autoLabel;
    const used = await readUsedBudget(db, autoLabel);
    const blocker = describeBlocker(autoLabel, used);
    if (blocker) return { blocker };
    try {
      const trajectories = await readArrivalIds(db, datasetId);
      const selection = await selectRuns(db, dataset, { where: request.where, trajectories });
      if ((await readRuns(db, selection, { after: 0, limit: 1 })).length === 0) {
        await clearArrivals(db, datasetId, []);
        return {};
      }
      const budget = request.budget === undefined ? undefined : request.budget - used;
      const budget_tokens = request.budget_tokens === undefined ? undefined : Math.floor(request.budget_tokens - used);
      const jobId = await labelling.start({ ...request, dataset, trajectories, budget, budget_tokens });
      await clearArrivals(db, datasetId, (budget ?? budget_tokens) === undefined ? [] : [jobId]);
      return { jobId };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      await saveAutoLabelError(db, datasetId, error.message);
      return { blocker: error.message };
    }
  });
}
