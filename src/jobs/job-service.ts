import type { JobLimits, JobRequest } from '../api/job-request.ts';
import { isJobActive } from '../api/jobs.ts';
import { formatAmount, getCapUnit } from '../api/spend.ts';
import { rulesVersion } from '../judge/rules/index.ts';
import { requireProvider } from '../llm/provider.ts';
import type { Dispatcher } from '../queue/dispatcher.ts';
import { readBudgets } from '../store/jobs/budgets.ts';
import { readJob } from '../store/jobs/job-status.ts';
import {
  insertJob,
  type JobAttempt,
  loadJob,
  markCancelled,
  pauseAttempt,
  type StoredJob,
  startAttempt,
} from '../store/jobs/jobs.ts';
import { generateId } from '../store/jobs/workers.ts';
import { deleteUnusedRaters, hasOtherRulesVersion } from '../store/labels/raters.ts';
import { InputError } from '../util/input-error.ts';
import { cpuThreadCount, createThreadPool } from '../util/thread-pool.ts';
import type { JobContext } from './context.ts';
import { planJob, resolveSample } from './job-plan.ts';
import { buildModelPlan, type InheritedPlanFields, type ModelPlan } from './model-plan.ts';
import type { RenderThread } from './pending-runs.ts';
import { createModelWorkload, createRulesWorkload, type RulesThreads } from './workloads.ts';

/** Each method resolves once its change is committed. */
export interface LabelJobService {
  start(request: JobRequest): Promise<string>;
  pause(id: string): Promise<void>;
  cancel(id: string): Promise<void>;
  resume(id: string, limits: JobLimits): Promise<void>;
  retry(id: string, limits: JobLimits): Promise<void>;
  /** Call after the dispatcher has closed. */
  close(): Promise<void>;
}

type Job = StoredJob<ModelPlan>;

const createStateError = (job: Job, advice: string): InputError =>
  new InputError(`Job ${job.id} is ${job.state}${advice}`, 'conflict');

export function createLabelJobService(context: JobContext, dispatcher: Dispatcher): LabelJobService {
  const { db, providers } = context;
  const renderThread: RenderThread = createThreadPool('render', { maxThreads: 1, idleTimeout: 10_000 });
  const host = { ...context, dispatcher, renderThread, replanJob };
  const rulesThreads: RulesThreads = createThreadPool('rules', { maxThreads: cpuThreadCount, idleTimeout: 10_000 });
  dispatcher.register(createRulesWorkload(host, rulesThreads));
  dispatcher.register(createModelWorkload(host));

  async function buildJobConfig(request: JobRequest, inherited?: InheritedPlanFields | null) {
    const plan = await buildModelPlan(request, providers, inherited ?? undefined);
    if (plan) requireProvider(providers, plan.model);
    await dispatcher.start();
    return { request, plan, judge: plan?.judge ?? request.judge ?? 'rules', queueScope: dispatcher.queueScope };
  }

  async function restartJob(job: Job, limits: JobLimits, { replan }: { replan: boolean }): Promise<void> {
    const config = await buildJobConfig({ ...job.request, ...limits }, job.plan);
    if (config.plan && (limits.budget ?? limits.budget_tokens) !== undefined) await checkCap(job.id, config.plan);
    // Another provider or rules version is another rater, so its labels never continue those of the first.
    const needsPlan =
      replan ||
      config.plan?.provider !== job.plan?.provider ||
      (await hasOtherRulesVersion(db, job.raterIds, rulesVersion));
    if (needsPlan && !replan) await deleteUnusedRaters(db, job.raterIds, job.id);
    await startAttempt(db, job, config, needsPlan ? await planJob(db, config.request, config.plan) : undefined);
    await dispatcher.reconcile();
  }

  async function checkCap(id: string, { cap, price }: ModelPlan): Promise<void> {
    const { spent = 0, unconfirmed = 0 } = (await readBudgets(db, [id])).get(id) ?? {};
    if (cap > spent + unconfirmed) return;
    const [total, used] = [cap, spent + unconfirmed].map((amount) => formatAmount(getCapUnit(price), amount));
    const parameter = price ? 'budget' : 'budget_tokens';
    throw new InputError(`${parameter} (${total}) is the job's new total, and must exceed the amount used (${used})`);
  }

  /** For a judge whose configuration has changed, which makes it another rater. */
  async function replanJob({ id, attempt }: JobAttempt, dropped?: Record<string, string>): Promise<void> {
    const job = await loadJob<ModelPlan>(db, id);
    if (job.attempt !== attempt || !isJobActive(job)) return;
    const plan = job.plan && { ...job.plan, dropped: { ...job.plan.dropped, ...dropped } };
    await deleteUnusedRaters(db, job.raterIds, id);
    await restartJob({ ...job, plan }, {}, { replan: true });
  }

  return {
    async start(unsampledRequest) {
      const config = await buildJobConfig(unsampledRequest);
      const request = await resolveSample(db, unsampledRequest, config.plan);
      const id = generateId();
      await insertJob(db, id, { ...config, request }, await planJob(db, request, config.plan));
      void dispatcher.reconcile();
      return id;
    },

    async pause(id) {
      const job = await loadJob<ModelPlan>(db, id);
      if (!isJobActive(job) && job.state !== 'paused') throw createStateError(job, ', so there is nothing to pause');
      await pauseAttempt(db, job, { cause: 'requested', message: 'It was paused on request' });
      await dispatcher.reconcile();
    },

    async cancel(id) {
      const job = await loadJob<ModelPlan>(db, id);
      if (job.state === 'done' || job.state === 'failed') {
        throw createStateError(job, ', so there is nothing to cancel');
      }
      await markCancelled(db, id);
      await dispatcher.reconcile();
      if (job.plan?.batch) await (await import('./batches.ts')).cancelBatches(context, job);
    },

    async resume(id, limits) {
      const job = await loadJob<ModelPlan>(db, id);
      if (!isJobActive(job) && job.state !== 'paused') {
        throw createStateError(job, ': retry it to label the missing units');
      }
      const hasNewLimits = Object.values(limits).some((limit) => limit !== undefined);
      if (isJobActive(job) && !hasNewLimits && (await readJob(db, id)).waiting_for !== 'worker') return;
      await restartJob(job, limits, { replan: false });
    },

    async retry(id, limits) {
      const job = await loadJob<ModelPlan>(db, id);
      if (isJobActive(job) || job.state === 'paused') {
        throw createStateError(job, ': it must end before it can be retried');
      }
      await restartJob(job, limits, { replan: true });
    },

    async close() {
      await Promise.all([renderThread.close(), rulesThreads.close()]);
    },
  };
}
