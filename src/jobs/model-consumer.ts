import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { noop, once } from 'es-toolkit';
import { labelPendingUnits, type ModelJudge } from '../judge/llm/model-judge.ts';
import { findProvider, getProviderId } from '../llm/provider.ts';
import type { Dispatcher, StopSignals } from '../queue/dispatcher.ts';
import type { Consumer, Reschedule } from '../queue/queue.ts';
import { computeShortHash } from '../store/blob.ts';
import { type Chunk, listNextChunks, startChunk } from '../store/jobs/job-chunks.ts';
import {
  failAttempt,
  type JobAttempt,
  loadJob,
  markJobRunning,
  type PauseReason,
  pauseAttempt,
  readCertification,
  readRaterHashes,
  type StoredCertification,
  storeCertification,
} from '../store/jobs/jobs.ts';
import { readOpenBatches } from '../store/jobs/model-batches.ts';
import { createLeaseOwnerId } from '../store/jobs/workers.ts';
import { memoizeUntilRejected } from '../util/async.ts';
import { certifyCascade, type LabelRun, readTrustedRules } from './certify-cascade.ts';
import { type JobContext, retryDatabaseWrite, runWithLeases } from './context.ts';
import { getRunsPerChunk } from './job-plan.ts';
import { createPlannedJudgeLookup, type ModelPlan } from './model-plan.ts';
import {
  attachCachedCalls,
  commitChunkProgress,
  getPendingUnits,
  type PendingRun,
  type RenderThread,
  readJudgeTasks,
} from './pending-runs.ts';
import { createJudgeRequestExecutor, type JobExecution, type ModelJob } from './request-executor.ts';

export interface LabelJobHost extends JobContext {
  dispatcher: Dispatcher;
  renderThread: RenderThread;
  /** Plans the job again if `attempt` is still active. `dropped` adds preset parameters that the endpoint rejected. */
  replanJob(attempt: JobAttempt, dropped?: Record<string, string>): Promise<void>;
}

/** A chunk's number, or a step that covers the whole job. */
type ModelEntry = number | 'batches' | 'certification';

/** A pause waits this long for calls in flight, so that the counts of a paused job are mostly final. */
const pauseGraceMs = 2_000;
/** Starting the render thread costs more than it saves on a job with at most this many chunks. */
const maxChunksWithoutThread = 8;

/**
 * Executes one attempt of a model job in this process. A live job has an entry for each chunk. A batch job has a
 * single entry, which is rescheduled until the provider has answered every chunk. A cascade first has one entry that
 * certifies its rules.
 */
export async function createModelConsumer(
  host: LabelJobHost,
  attempt: JobAttempt,
  signals: StopSignals,
): Promise<Consumer<ModelEntry>> {
  const { db, log, dispatcher, intervals } = host;
  const job = { ...(await loadJob<ModelPlan>(db, attempt.id)), ...attempt } as ModelJob;
  const { plan } = job;
  const pauseController = new AbortController();
  const stopSignal = AbortSignal.any([signals.stopSignal, pauseController.signal]);
  setMaxListeners(0, stopSignal);
  const activeEntries = new Set<Promise<unknown>>();
  /** Chunks that wait for another owner's leases. The preflight request comes from the chunk after them. */
  const blockedChunks = new Set<number>();
  let pendingRunCount = 0;
  let certifications: StoredCertification[] | null = null;
  const loadCertifications = async () => (certifications ??= await readCertification(db, job.id));
  let storePause: (() => Promise<void>) | undefined;

  function pause({ parameter, ...reason }: PauseReason & { parameter?: string }): void {
    if (stopSignal.aborted) return;
    pauseController.abort();
    storePause = memoizeUntilRejected(async () => {
      await Promise.race([Promise.allSettled(activeEntries), sleep(pauseGraceMs, undefined, { ref: false })]);
      const option = parameter?.replace('.', '_') ?? '';
      if (plan.optional.includes(option)) return host.replanJob(job, { [option]: reason.message });
      log.warn({ job: job.id, reason: reason.message }, 'job paused');
      await pauseAttempt(db, job, reason);
    });
    // `process` awaits it too, and reports its errors.
    storePause().catch(() => {});
  }

  const execution: JobExecution = {
    ...host,
    job,
    stopSignal,
    forceStopSignal: signals.forceStopSignal,
    getJudge: createPlannedJudgeLookup(plan),
    readTrustedRules: async (chunk) =>
      plan.judge === 'cascade' ? readTrustedRules(db, (await loadCertifications()) ?? [], chunk) : undefined,
    createLeaseOwner: () => ({ ownerId: createLeaseOwnerId(dispatcher.workerId), workId: job.id }),
    pause,
  };
  const getExecutor = once(() => createJudgeRequestExecutor(execution));
  const getBatches = once(async () => (await import('./batches.ts')).createBatchRunner(execution, getExecutor()));

  // After an upgrade, the judge's configuration can differ from that of the rater that the job was planned for.
  const hasOutdatedRater = (await readRaterHashes(db, job.id)).some(
    ({ taxonomy, configHash }) => configHash !== computeShortHash(execution.getJudge(taxonomy).config),
  );

  /** Labels those of `tasks` that no other owner has leased, and calls `onLabelled` before releasing the leases. */
  function labelTasks<Result>(
    judge: ModelJudge,
    tasks: Awaited<ReturnType<typeof readJudgeTasks>>,
    releaseWeight: () => void,
    onLabelled: (runs: PendingRun[], blockedRuns: PendingRun[]) => Promise<Result>,
  ): Promise<Result> {
    const executor = getExecutor();
    const keys = tasks.map(({ key }) => key);
    const leases = { ...execution.createLeaseOwner(), keys, stopSignal: signals.forceStopSignal };
    return runWithLeases(db, leases, async (leasedKeys) => {
      // Read under the leases, so that it includes every response of their previous owners.
      const runs = await attachCachedCalls(db, job.id, tasks);
      const runsByKey = Map.groupBy(runs, ({ key }) => key);
      const labelling = [...leasedKeys].map(async (key) => {
        pendingRunCount++;
        try {
          // In sequence, so that identical runs share their answers.
          for (const run of runsByKey.get(key) ?? []) {
            await labelPendingUnits(run, run.results, (request) => executor.sendRequest(judge, key, request));
            releaseWeight();
          }
        } finally {
          pendingRunCount--;
        }
      });
      await Promise.allSettled(labelling);
      await Promise.all(labelling);
      // These may be the job's last runs, and a job that is done must report its full cost.
      if (pendingRunCount === 0) await executor.flushUsage();
      return onLabelled(
        runs,
        runs.filter((run) => !leasedKeys.has(run.key) && getPendingUnits(run).length > 0),
      );
    });
  }

  /** Returns whether another owner holds the lease of a run that still has pending units. */
  async function labelChunk(chunk: Chunk, releaseWeight: () => void): Promise<boolean> {
    const judge = execution.getJudge(chunk.taxonomy);
    const thread = chunk.number > maxChunksWithoutThread ? host.renderThread : undefined;
    const trustedRules = await execution.readTrustedRules(chunk);
    const tasks = await readJudgeTasks(db, judge, chunk.seqs, { thread, trustedRules });
    return labelTasks(judge, tasks, releaseWeight, async (runs, blockedRuns) => {
      // A partial result must not overwrite the labels that the lease's owner is about to store.
      for (const run of blockedRuns) run.results.clear();
      await retryDatabaseWrite(() => commitChunkProgress(db, judge, chunk, runs), signals.forceStopSignal);
      return blockedRuns.length > 0;
    });
  }

  const labelSampledRun: LabelRun = async (judge, seq, trustedRules) => {
    for (; ; await sleep(intervals.pollMs)) {
      stopSignal.throwIfAborted();
      const tasks = await readJudgeTasks(db, judge, [seq], { trustedRules: new Map([[seq, trustedRules]]) });
      const [run] = await labelTasks(judge, tasks, noop, async (runs) => runs);
      if (!run || getPendingUnits(run).length === 0) return run?.buildVerdicts(run.results) ?? [];
    }
  };

  async function certifyJob(): Promise<undefined> {
    if ((await loadCertifications()) || !(await markJobRunning(db, job))) return;
    try {
      await storeCertification(db, job, await certifyCascade(execution, labelSampledRun));
    } catch (error) {
      if (!stopSignal.aborted) throw error;
    }
    void dispatcher.reconcile();
  }

  /** Collects the batches that the job's raters have already paid for. */
  async function collectEarlierBatches(): Promise<Reschedule | undefined> {
    return (await readOpenBatches(db, job.raterIds)).length > 0 ? (await getBatches()).collectBatches() : undefined;
  }

  async function processEntry(entry: ModelEntry, releaseWeight: () => void): Promise<Reschedule | undefined> {
    const provider = findProvider(host.providers, plan.model);
    const providerId = provider && getProviderId(provider);
    if (!providerId) {
      pause({
        cause: 'auth',
        message: `A worker has no provider for "${plan.model}". Set OPENAI_API_KEY, OPENAI_BASE_URL or TURNMARK_PROVIDERS where it starts`,
      });
      return undefined;
    }
    if (providerId !== (plan.provider ?? providerId)) {
      const message = `The job was planned for the provider ${plan.provider}, and a worker is configured with ${providerId}. Configure all processes alike; resuming with another provider starts another rater`;
      pause({ cause: 'endpoint', message });
      return undefined;
    }
    if (hasOutdatedRater) {
      const reschedule = await collectEarlierBatches();
      if (!reschedule) await host.replanJob(job);
      return reschedule;
    }
    if (entry === 'certification') return (await collectEarlierBatches()) ?? certifyJob();
    if (entry === 'batches') return (await getBatches()).runRound();
    await db.requestPriority.yieldToInteractiveRequests();
    const chunk = await startChunk(db, { jobId: job.id, attempt: job.attempt, number: entry });
    if (!chunk) return undefined;
    if (chunk.preflightPassed) getExecutor().skipPreflight();
    const reschedule = chunk.preflightPassed ? undefined : await collectEarlierBatches();
    if (reschedule) return reschedule;
    const isBlocked = await labelChunk(chunk, releaseWeight);
    if (isBlocked) blockedChunks.add(entry);
    else blockedChunks.delete(entry);
    if (!chunk.preflightPassed) void dispatcher.reconcile();
    return isBlocked ? { delayMs: intervals.pollMs } : undefined;
  }

  return {
    // Two chunks beyond the call slots are prefetched, so that a slot never waits for the database.
    concurrency: plan.batch ? 1 : plan.concurrency + 2 * getRunsPerChunk(plan),
    maxAttempts: 5,

    async listEntries() {
      if (plan.judge === 'cascade' && !(await loadCertifications())) {
        return [{ id: 'certification', priority: 1, item: 'certification' }];
      }
      if (plan.batch) return [{ id: 'batches', priority: 1, item: 'batches' }];
      const chunks = await listNextChunks(db, [job.id], blockedChunks.size + 1);
      return chunks.map(({ number, runCount }) => ({
        id: `chunk-${number}`,
        priority: number,
        item: number,
        weight: runCount,
      }));
    },

    async process(entry, releaseWeight) {
      const processing = Promise.resolve(stopSignal.aborted ? undefined : processEntry(entry, releaseWeight));
      activeEntries.add(processing);
      const reschedule = await processing.finally(() => activeEntries.delete(processing));
      // The entry stays active until the pause is stored, or another process would repeat the failed request.
      await storePause?.();
      return reschedule;
    },

    recordFailure: (_, message) => failAttempt(db, job, message),
  };
}
