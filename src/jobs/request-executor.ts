import { isEqual } from 'es-toolkit';
import pLimit from 'p-limit';
import type { Job, PauseCause } from '../api/jobs.ts';
import {
  type JudgeCallResult,
  type JudgeRequest,
  type ModelJudge,
  processJudgeResponse,
  staleRequestResult,
} from '../judge/llm/model-judge.ts';
import { createBudget } from '../llm/budget.ts';
import { type ClientMiddleware, createModelClient } from '../llm/client.ts';
import { abortedResult, isFatalFailure } from '../llm/failures.ts';
import { requireProvider } from '../llm/provider.ts';
import { createRateLimitMiddleware } from '../llm/rate-limit.ts';
import type { ModelFailure } from '../llm/types.ts';
import type { Dispatcher, StopSignals } from '../queue/dispatcher.ts';
import { compressBytes, packJson } from '../store/blob.ts';
import type { Chunk } from '../store/jobs/job-chunks.ts';
import { markPreflightPassed, type PauseReason, type StoredJob, setCallProblem } from '../store/jobs/jobs.ts';
import { insertModelCalls, type NewModelCall } from '../store/jobs/model-calls.ts';
import type { LeaseOwner } from '../store/jobs/workers.ts';
import { coalesceCalls } from '../util/async.ts';
import {
  createDatabaseBudgetStore,
  createDatabaseRateLimitStore,
  type JobContext,
  retryDatabaseWrite,
} from './context.ts';
import type { ModelPlan } from './model-plan.ts';
import type { TrustedRules } from './pending-runs.ts';

export type ModelJob = StoredJob<ModelPlan> & { plan: ModelPlan };

/** State of one worker process executing one job attempt. */
export interface JobExecution extends JobContext, StopSignals {
  dispatcher: Dispatcher;
  job: ModelJob;
  getJudge(taxonomyId: string): ModelJudge;
  /** Undefined unless the job is a cascade. */
  readTrustedRules(chunk: Chunk): Promise<TrustedRules | undefined>;
  createLeaseOwner(): LeaseOwner;
  /** Starts no more calls, and pauses the job. `parameter` names a request parameter that the endpoint rejected. */
  pause(reason: PauseReason & { parameter?: string }): void;
}

export interface JudgeRequestExecutor {
  /** Resolves once the response is stored, so a crash loses only calls in flight. */
  sendRequest(judge: ModelJudge, key: string, judgeRequest: JudgeRequest): Promise<JudgeCallResult>;
  hasPassedPreflight(): boolean;
  /** Call when the preflight request of another process has passed. */
  skipPreflight(): void;
  /** Resolves once the usage of every completed call is stored. */
  flushUsage(): Promise<void>;
}

/** The client has already retried each of these requests. */
const maxConsecutiveFailures = 3;
const maxConsecutiveInvalidResponses = 40;

export function toPauseReason({ kind, message, parameter }: ModelFailure): PauseReason & { parameter?: string } {
  let cause: PauseCause = 'endpoint';
  if (kind === 'auth' || kind === 'quota' || kind === 'budget') cause = kind;
  else if (kind === 'parameter') cause = parameter === 'model' ? 'model' : 'parameter';
  return { cause, message, parameter };
}

/** Distinguishes a failure of one request, which fails its units, from one that would fail the whole job. */
function createCircuitBreaker() {
  let failureCount = 0;
  let invalidResponseCount = 0;

  return async (judge: ModelJudge, result: JudgeCallResult, isPreflight: boolean): Promise<PauseReason | undefined> => {
    const { failure } = result;
    if (failure?.kind === 'aborted') return undefined;
    if (failure && isFatalFailure(failure)) return toPauseReason(failure);
    if (failure?.kind === 'overflow') {
      return judge.assertPromptFits().then(
        () => undefined,
        (error: Error) => ({ cause: 'window', message: `${failure.message}. ${error.message}` }),
      );
    }
    if (failure && !failure.filtered) {
      if (isPreflight && failure.kind === 'rejected') return toPauseReason(failure);
      if (++failureCount < maxConsecutiveFailures) return undefined;
      return { cause: 'endpoint', message: `${failureCount} consecutive requests failed. ${failure.message}` };
    }

    failureCount = 0;
    const hasResponse = result.call !== undefined;
    invalidResponseCount = hasResponse && result.answers.length > 0 ? 0 : invalidResponseCount + 1;
    if (invalidResponseCount < maxConsecutiveInvalidResponses) return undefined;
    const detail = hasResponse ? result.problem : failure?.message;
    const message = `${invalidResponseCount} consecutive responses had no valid label. ${detail}`;
    return { cause: 'invalid-responses', message };
  };
}

/** Records in the job's status that calls are failing or hanging, until the next response arrives. */
function createCallMonitor({ db, job, intervals }: JobExecution): ClientMiddleware {
  let problem: Job['call_problem'] = null;
  let responseCount = 0;
  const storeProblem = coalesceCalls(() => setCallProblem(db, job, problem));

  function reportProblem(next: Job['call_problem']): void {
    if (isEqual(problem, next)) return;
    problem = next;
    storeProblem().catch(() => {});
  }

  return (next) => ({
    async complete(request, signal) {
      const responseCountAtStart = responseCount;
      const message = `No call has had a response for over ${intervals.hangingMs / 1000} s`;
      const timer = setTimeout(() => {
        if (responseCount === responseCountAtStart) reportProblem({ kind: 'hanging', message });
      }, intervals.hangingMs);
      const result = await next.complete(request, signal).finally(() => clearTimeout(timer));
      if (result.ok) {
        responseCount++;
        reportProblem(null);
      } else if (result.failure.kind === 'unavailable' || result.failure.kind === 'timeout') {
        reportProblem({ kind: 'failing', message: result.failure.message });
      }
      return result;
    },
  });
}

/** Sends a preflight request alone and then concurrent ones, within the job's budget and the model's rate limit. */
export function createJudgeRequestExecutor(execution: JobExecution): JudgeRequestExecutor {
  const { db, job, stopSignal, forceStopSignal } = execution;
  const { plan } = job;
  const budget = createBudget(createDatabaseBudgetStore(db, execution.createLeaseOwner(), forceStopSignal), plan.price);
  const storeCall = coalesceCalls<NewModelCall>((calls) =>
    retryDatabaseWrite(() => insertModelCalls(db, calls), forceStopSignal),
  );
  const getPauseReason = createCircuitBreaker();
  const limit = pLimit(1);
  let hasPassedPreflight = false;

  function skipPreflight(): void {
    hasPassedPreflight = true;
    limit.concurrency = plan.concurrency;
  }

  /** A call in flight is paid for, so only `forceStopSignal` aborts it. */
  const completeCallsInFlight: ClientMiddleware = (next) => ({
    async complete(request) {
      if (stopSignal.aborted) return abortedResult;
      const result = await next.complete(request, forceStopSignal);
      // A wrong base URL is reported without a round of retries.
      if (!hasPassedPreflight && !result.ok && result.failure.unreachable) {
        execution.pause(toPauseReason(result.failure));
      }
      return result;
    },
  });
  const client = createModelClient(requireProvider(execution.providers, plan.model), {
    timeoutMs: plan.timeoutMs,
    attempts: 6,
    backoffMs: execution.intervals.backoffMs,
    middlewares: [
      createRateLimitMiddleware(plan.concurrency, createDatabaseRateLimitStore(db, plan.model, plan.rpm)),
      budget.middleware,
      completeCallsInFlight,
      createCallMonitor(execution),
    ],
  });

  async function sendRequest(judge: ModelJudge, key: string, judgeRequest: JudgeRequest): Promise<JudgeCallResult> {
    if (stopSignal.aborted) return abortedResult;
    if (judgeRequest.limitsVersion !== judge.limits.getVersion()) return staleRequestResult;
    const modelResult = await client.complete(judgeRequest.request, stopSignal);
    const result = await processJudgeResponse(judge, judgeRequest, modelResult);
    if (result.call !== undefined) {
      const { call: id, answers, problem } = result;
      const request = compressBytes(modelResult.exchange?.request ?? 'null');
      const response = packJson(modelResult.exchange?.response);
      await storeCall({ id, jobId: job.id, key, units: judgeRequest.units, answers, problem, request, response });
    }
    const pauseReason = await getPauseReason(judge, result, !hasPassedPreflight);
    if (pauseReason) {
      execution.pause(pauseReason);
      // The failure is not specific to this request, so the units stay pending.
      if (result.call === undefined) return abortedResult;
    } else if (!hasPassedPreflight && result.call !== undefined && result.finish !== 'length') {
      skipPreflight();
      await retryDatabaseWrite(() => markPreflightPassed(db, job), forceStopSignal);
      void execution.dispatcher.reconcile();
    }
    return result;
  }

  return {
    sendRequest: (judge, key, judgeRequest) => limit(sendRequest, judge, key, judgeRequest),
    hasPassedPreflight: () => hasPassedPreflight,
    skipPreflight,
    flushUsage: budget.flushUsage,
  };
}
