import { sumBy } from 'es-toolkit';
import {
  type JudgeCallResult,
  type JudgeRequest,
  labelPendingUnits,
  processJudgeResponse,
} from '../judge/llm/model-judge.ts';
import { BatchApiError, type BatchOutcome, createBatchApi } from '../llm/batch.ts';
import { addSpending, computeCharge, estimateMaxCost, formatBudgetShortfall, zeroSpending } from '../llm/budget.ts';
import { abortedResult, isFatalFailure, isRetryableFailure } from '../llm/failures.ts';
import { requireProvider } from '../llm/provider.ts';
import { loadTokenCounter } from '../llm/tokens.ts';
import type { ModelRequest, ModelResult } from '../llm/types.ts';
import type { Reschedule } from '../queue/queue.ts';
import { packJson, unpackJson } from '../store/blob.ts';
import { readBudgets } from '../store/jobs/budgets.ts';
import { listChunks } from '../store/jobs/job-chunks.ts';
import { markJobRunning, type StoredJob } from '../store/jobs/jobs.ts';
import {
  batchLeasePrefix,
  closeBatch,
  confirmBatch,
  insertBatch,
  type OpenBatch,
  readBatchedCalls,
  readOpenBatches,
} from '../store/jobs/model-batches.ts';
import type { NewModelCall } from '../store/jobs/model-calls.ts';
import { generateId } from '../store/jobs/workers.ts';
import { InputError } from '../util/input-error.ts';
import { type JobContext, runWithLeases } from './context.ts';
import type { ModelPlan } from './model-plan.ts';
import { commitChunkProgress, getPendingUnits, loadPendingRuns, type PendingRun } from './pending-runs.ts';
import { type JobExecution, type JudgeRequestExecutor, toPauseReason } from './request-executor.ts';

/** Well below the provider's limits, so that a batch needs one short transaction and little memory. */
const maxBatchSize = { requests: 2_000, characters: 16_000_000 };
const maxPollIntervalMs = 60_000;
const maxConsecutiveErrors = 6;

interface BatchLine {
  text: string;
  raterId: number;
  call: NewModelCall & { reserved: number };
}

/** A released version stored batched requests with `replySchema` for `responseSchema`. */
type StoredRequest = ModelRequest & { replySchema?: ModelRequest['responseSchema'] };

/**
 * Returns the requests that `run` needs next. This attempt's batched calls are replayed through `labelPendingUnits`,
 * so live and batched calls have the same retry policy, and units that it gives up on fail in `run.results`.
 */
async function listNextRequests(run: PendingRun): Promise<JudgeRequest[]> {
  const requests: JudgeRequest[] = [];
  const history = run.calls.flatMap(({ units, answers, batchResult }) =>
    batchResult ? { units, result: { ...JSON.parse(batchResult), answers } as JudgeCallResult } : [],
  );
  const nextIndexByUnit = new Map<number, number>();

  await labelPendingUnits(run, run.results, async (request) => {
    // A failure applies to a whole request, and says nothing about a part of it.
    const isApplicable = ({ units, result }: (typeof history)[number]): boolean =>
      !result.failure || units.every((unit) => request.units.includes(unit));
    const indexes = request.units.map((unit) => {
      const start = nextIndexByUnit.get(unit) ?? 0;
      const index = history.findIndex((call, at) => at >= start && call.units.includes(unit) && isApplicable(call));
      nextIndexByUnit.set(unit, index + 1);
      return index;
    });
    const recorded = history[Math.min(...indexes)];
    if (!recorded) requests.push(request);
    return recorded?.result ?? abortedResult;
  });
  return requests;
}

/** What `listNextRequests` replays. A batch has no client to retry a transient failure, so it counts as an attempt. */
function serializeBatchResult(callId: string, result: JudgeCallResult): string {
  const { failure } = result;
  if (failure && !isRetryableFailure(failure) && !isFatalFailure(failure)) return JSON.stringify({ failure });
  const response = failure ? { finish: 'stop', problem: failure.message } : result;
  return JSON.stringify({ ...response, call: callId, answers: undefined });
}

/** Executes a job through the provider's Batch API. Every step is safe to repeat after an error or a crash. */
export function createBatchRunner(execution: JobExecution, executor: JudgeRequestExecutor) {
  const { db, job, intervals, stopSignal, forceStopSignal } = execution;
  const api = createBatchApi(
    requireProvider(execution.providers, job.plan.model),
    job.plan.settings.api,
    forceStopSignal,
  );
  let maxRequests = maxBatchSize.requests;
  let pollIntervalMs = intervals.pollMs;
  let errorCount = 0;
  /** Since the last submission: whether a batch ran, and the sizes of those that exceeded the provider's queue. */
  let round = { hasAcceptedBatch: false, refusedSizes: [] as number[] };

  /** Returns undefined if the batch never reached the provider. */
  async function fetchOutcome(batch: OpenBatch): Promise<BatchOutcome | undefined> {
    if (!batch.remoteId && batch.isSubmitting) return { state: 'running' };
    try {
      const remoteId = batch.remoteId ?? (await api.findBatch(batch.fileId));
      if (remoteId === null) return undefined;
      if (!batch.remoteId) await confirmBatch(db, batch.id, remoteId);
      return await api.getBatchOutcome(remoteId);
    } catch (error) {
      // Another job of the same rater may have just collected the batch and deleted its files.
      if ((await readOpenBatches(db, [batch.raterId])).some(({ id }) => id === batch.id)) throw error;
      return undefined;
    }
  }

  /** Stores a batch's results and releases its budget reservation. Returns its number of requests. */
  async function storeResults(batch: OpenBatch, ended?: BatchOutcome & { state: 'ended' }): Promise<number> {
    const judge = execution.getJudge(batch.taxonomy);
    const { price } = JSON.parse(batch.plan) as ModelPlan;
    const batchedCalls = await readBatchedCalls(db, batch.id);
    const used = { ...zeroSpending, unconfirmed: -sumBy(batchedCalls, (call) => call.reserved) };
    const completedCalls: NewModelCall[] = [];
    const missingResult: ModelResult = {
      ok: false,
      failure: { kind: 'unavailable', message: 'The batch has no result for it', maybeBilled: ended?.complete },
    };

    for (const { reserved, ...call } of ended ? batchedCalls : []) {
      const { replySchema, ...stored } = unpackJson<StoredRequest>(call.request);
      const request = { responseSchema: replySchema, ...stored };
      const modelResult = ended?.results.get(call.id) ?? missingResult;
      const result = await processJudgeResponse(judge, { units: call.units, request }, modelResult);
      addSpending(used, computeCharge(modelResult, price, reserved));
      if (result.failure && isFatalFailure(result.failure)) execution.pause(toPauseReason(result.failure));
      completedCalls.push({
        ...call,
        answers: result.failure ? [] : result.answers,
        problem: result.failure ? result.failure.message : result.problem,
        request: packJson(api.encodeRequest(request)),
        response: modelResult.exchange ? packJson(modelResult.exchange.response) : null,
        batchResult: serializeBatchResult(call.id, result),
      });
    }
    await closeBatch(db, batch, completedCalls, used);
    await api.deleteFiles([batch.fileId, ...(ended?.files ?? [])]);
    return batchedCalls.length;
  }

  /** Collects the ended batches of the job's raters, whichever job submitted them. Reschedules if any still runs. */
  async function collectBatches(): Promise<Reschedule | undefined> {
    let isRunning = false;
    for (const batch of await readOpenBatches(db, job.raterIds)) {
      const outcome = await fetchOutcome(batch);
      if (outcome?.state === 'running') {
        isRunning = true;
        continue;
      }
      const size = await storeResults(batch, outcome?.state === 'ended' ? outcome : undefined);
      if (outcome?.state === 'ended') round.hasAcceptedBatch = true;
      if (outcome?.state !== 'refused') continue;
      if (outcome.tooLarge && size > 1) round.refusedSizes.push(size);
      else execution.pause({ cause: 'endpoint', message: `The provider refused a batch. ${outcome.reason}` });
    }
    pollIntervalMs = isRunning ? Math.min(pollIntervalMs * 1.3, maxPollIntervalMs) : intervals.pollMs;
    return isRunning ? { delayMs: pollIntervalMs } : undefined;
  }

  /** Commits or checkpoints each chunk, and yields the requests that it still needs. */
  async function* generateLines(): AsyncGenerator<BatchLine> {
    const countTokens = await loadTokenCounter();
    const requestedKeys = new Set<string>();
    for (const chunk of await listChunks(db, job.id)) {
      if (stopSignal.aborted) return;
      const judge = execution.getJudge(chunk.taxonomy);
      const runs = await loadPendingRuns(db, judge, chunk, await execution.readTrustedRules(chunk));
      const lines: BatchLine[] = [];
      for (const run of runs) {
        if (!executor.hasPassedPreflight()) {
          // One unit is sent live, so that a rejected parameter is reported now and not after a day.
          const preflightTask = { ...run, requiredUnits: getPendingUnits(run).slice(0, 1) };
          await labelPendingUnits(preflightTask, run.results, (request) =>
            executor.sendRequest(judge, run.key, request),
          );
          await executor.flushUsage();
        }
        const requests = await listNextRequests(run);
        for (const { units, request } of requestedKeys.has(run.key) ? [] : requests) {
          const id = crypto.randomUUID();
          const reserved = estimateMaxCost(request, job.plan.price, countTokens);
          const call = {
            id,
            jobId: job.id,
            key: run.key,
            units,
            answers: [],
            request: packJson(request),
            response: null,
          };
          lines.push({ text: api.formatRequestLine(id, request), raterId: chunk.raterId, call: { ...call, reserved } });
        }
        if (requests.length > 0) requestedKeys.add(run.key);
      }
      await commitChunkProgress(db, judge, chunk, runs);
      yield* lines;
    }
  }

  async function submitBatch(lines: BatchLine[]): Promise<void> {
    const [raterId, id] = [lines[0]?.raterId, generateId()];
    if (raterId === undefined || stopSignal.aborted) return;
    const fileId = await api.uploadRequests(lines.map(({ text }) => text));
    const calls = lines.map(({ call }) => ({ ...call, batchId: id }));
    const reserved = { ...zeroSpending, unconfirmed: sumBy(calls, (call) => call.reserved) };
    // Stored first: after a crash, the provider's batch list shows whether it was created.
    await insertBatch(db, { id, jobId: job.id, raterId, fileId, remoteId: null }, calls, reserved);
    await confirmBatch(db, id, await api.createBatch(fileId));
  }

  /** Submits the pending requests whose maximum cost fits the budget. */
  async function submitBatches(): Promise<void> {
    if (!round.hasAcceptedBatch && round.refusedSizes.length > 0) {
      maxRequests = Math.floor(Math.min(...round.refusedSizes) / 2);
    }
    round = { hasAcceptedBatch: false, refusedSizes: [] };
    let batch: BatchLine[] = [];
    let characterCount = 0;
    let remainingAmount: number | undefined;
    let firstOverBudgetCost: number | undefined;

    for await (const line of generateLines()) {
      // Read at the first line, so that it includes the preflight request's cost.
      if (remainingAmount === undefined) {
        const { cap = 0, spent = 0, unconfirmed = 0 } = (await readBudgets(db, [job.id])).get(job.id) ?? {};
        remainingAmount = cap - spent - unconfirmed;
      }
      // The remaining chunks are still iterated, so that their collected answers are stored.
      if (firstOverBudgetCost !== undefined || line.call.reserved > remainingAmount) {
        firstOverBudgetCost ??= line.call.reserved;
        continue;
      }
      if (
        batch.length >= maxRequests ||
        characterCount > maxBatchSize.characters ||
        line.raterId !== batch[0]?.raterId
      ) {
        await submitBatch(batch);
        [batch, characterCount] = [[], 0];
      }
      batch.push(line);
      characterCount += line.text.length;
      remainingAmount -= line.call.reserved;
    }
    if (batch.length > 0) await submitBatch(batch);
    else if (firstOverBudgetCost !== undefined) {
      const message = formatBudgetShortfall(firstOverBudgetCost, remainingAmount ?? 0, job.plan.price);
      execution.pause({ cause: 'budget', message });
    }
  }

  /** Collects, and submits what is still pending once no batch is open. */
  async function runRound(): Promise<Reschedule | undefined> {
    if (!(await markJobRunning(db, job))) return undefined;
    const reschedule = await collectBatches();
    if (reschedule) return reschedule;
    const keys = job.raterIds.map((raterId) => `${batchLeasePrefix}${raterId}`);
    await runWithLeases(
      db,
      { ...execution.createLeaseOwner(), keys, stopSignal: forceStopSignal },
      async (leasedKeys) => {
        if (leasedKeys.size === keys.length && (await readOpenBatches(db, job.raterIds)).length === 0)
          await submitBatches();
      },
    );
    return { delayMs: intervals.pollMs };
  }

  /** Reschedules `step` after a transient Batch API error, and pauses the job after any other. */
  const handleApiErrors =
    (step: () => Promise<Reschedule | undefined>) => async (): Promise<Reschedule | undefined> => {
      try {
        const reschedule = await step();
        errorCount = 0;
        return reschedule;
      } catch (error) {
        if (!(error instanceof BatchApiError)) throw error;
        if (++errorCount >= maxConsecutiveErrors || !isRetryableFailure(error.failure)) {
          execution.pause({
            cause: toPauseReason(error.failure).cause,
            message: `The Batch API failed. ${error.message}`,
          });
        }
        return { delayMs: intervals.backoffMs * 2 ** errorCount };
      }
    };

  return { runRound: handleApiErrors(runRound), collectBatches: handleApiErrors(collectBatches) };
}

/** The results that the batches complete before they stop are collected by the next job of the same rater. */
export async function cancelBatches({ db, providers }: JobContext, job: StoredJob<ModelPlan>): Promise<void> {
  const batches = (await readOpenBatches(db, job.raterIds)).filter(({ jobId }) => jobId === job.id);
  if (batches.length === 0) return;
  try {
    const api = createBatchApi(requireProvider(providers, job.plan?.model ?? ''), job.plan?.settings.api);
    for (const { remoteId, fileId } of batches) {
      const id = remoteId ?? (await api.findBatch(fileId));
      if (id && (await api.getBatchOutcome(id)).state === 'running') await api.cancelBatch(id);
    }
  } catch (error) {
    const cause = (error as Error).message;
    throw new InputError(`The job is cancelled, but its batches still run: cancel it again. ${cause}`, 'conflict');
  }
}
