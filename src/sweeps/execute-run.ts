import { createAgentClient } from '../harness/model.ts';
import { type RunRecord, recordToTrajectory } from '../harness/record.ts';
import { getRunError, runTask } from '../harness/run-task.ts';
import { getSandboxBackend } from '../harness/sandbox/backends.ts';
import { hashTaskDirectory, readHarborTask } from '../harness/task/harbor.ts';
import { createPermissions } from '../harness/tools/permissions.ts';
import { createDatabaseBudgetStore, createDatabaseRateLimitStore, retryDatabaseWrite } from '../jobs/context.ts';
import { createBudget } from '../llm/budget.ts';
import { isFatalFailure, isRetryableFailure } from '../llm/failures.ts';
import { requireProvider } from '../llm/provider.ts';
import { createRateLimitMiddleware } from '../llm/rate-limit.ts';
import { commitSweepRun, failSweepRun, incrementEndpointFailures, type SweepEntry } from '../store/jobs/sweep-runs.ts';
import { loadSweep, type PlannedRun, requestSweepPause } from '../store/jobs/sweeps.ts';
import type { LeaseOwner } from '../store/jobs/workers.ts';
import { prepareRuns } from '../store/runs/prepare-run.ts';
import { applyStudyOptions, computeTaskKey, type SweepPlan } from './sweep-plan.ts';
import type { BuiltImages, SweepHost } from './sweep-workload.ts';

type RunHost = SweepHost & { images: BuiltImages };
type SweepRun = SweepEntry & PlannedRun;

/** This many endpoint failures with no stored run in between count as an outage. */
const maxConsecutiveEndpointFailures = 6;

class TaskChangedError extends Error {}

async function runPlannedTask(
  host: RunHost,
  run: SweepRun,
  owner: LeaseOwner,
  signal: AbortSignal,
): Promise<RunRecord> {
  const { db } = host;
  const plan = (await loadSweep<SweepPlan>(db, run.sweepId))?.plan;
  const arm = plan?.arms[run.settingHash];
  const directory = plan?.tasks.find(({ benchmark, id }) => benchmark === arm?.benchmark && id === run.task)?.directory;
  if (!plan || !arm || !directory) throw new Error('The study no longer has this run');

  const expectedHash = plan.taskHashes?.[computeTaskKey(arm, run.task)];
  const assertTaskUnchanged = (): void => {
    if (expectedHash === undefined || expectedHash === hashTaskDirectory(directory)) return;
    throw new TaskChangedError(`The files in ${directory} differ from those that the sweep started with`);
  };
  assertTaskUnchanged();
  const task = applyStudyOptions(readHarborTask(directory), plan.study, [host.dataDirectory]);
  host.images.set(directory, {
    task: run.task,
    remove: async () => getSandboxBackend(plan.sandbox).removeImage?.(task.environment),
  });

  const { config, extraKeys, price, rpm } = arm;
  const budgetStore = createDatabaseBudgetStore(db, owner, signal);
  const budget = createBudget(budgetStore, plan.unit === 'usd' ? price : null);
  const middleware = [
    createRateLimitMiddleware(1, createDatabaseRateLimitStore(db, config.model.name, rpm)),
    budget.middleware,
  ];
  const { permissions, allow_hosts: privateHosts } = plan.study;
  const record = await runTask({
    task,
    keepImage: true,
    trial: run.trial,
    config,
    extraKeys,
    price,
    sandbox: plan.sandbox,
    client: createAgentClient(requireProvider(host.providers, config.model.name), middleware),
    access: {
      permissions: createPermissions(permissions),
      privateHosts,
      secrets: host.providers.map(({ apiKey }) => apiKey ?? ''),
    },
    signal,
  }).finally(() => budget.flushUsage());
  assertTaskUnchanged();
  return record;
}

/** The error of a failed run if it would fail every other run too, and otherwise null. */
async function getSweepPauseReason(
  { db }: RunHost,
  run: SweepRun,
  { stop, sandbox }: RunRecord,
): Promise<string | null> {
  if (stop?.reason === 'sandbox_error') return getSandboxBackend(sandbox).probe();
  if (!stop?.failure) return null;
  if (isFatalFailure(stop.failure)) return stop.detail ?? null;
  const isOutage =
    isRetryableFailure(stop.failure) &&
    (await incrementEndpointFailures(db, run.sweepId)) >= maxConsecutiveEndpointFailures;
  return isOutage ? `The model endpoint keeps failing. ${stop.detail}` : null;
}

/**
 * Executes and stores one run, or throws so that the queue retries it. Only a run that the model itself ended is
 * stored, so an outage never counts as its failure. A run with a verifier error is stored without an outcome, because
 * a retry would favour runs that break the tests.
 */
export async function executeSweepRun(
  host: RunHost,
  run: SweepRun,
  owner: LeaseOwner,
  signal: AbortSignal,
): Promise<void> {
  const { db } = host;
  try {
    const record = await runPlannedTask(host, run, owner, signal);
    const runError = getRunError(record);
    if (record.verdict) {
      const prepared = prepareRuns(recordToTrajectory(record), { stem: run.task, origin: null });
      return await retryDatabaseWrite(() => commitSweepRun(db, run, prepared, runError), signal);
    }
    const pauseReason = signal.aborted ? null : await getSweepPauseReason(host, run, record);
    if (!pauseReason) throw new Error(runError ?? 'The run ended without a verdict');
    await requestSweepPause(db, run.sweepId, pauseReason);
  } catch (error) {
    if (error instanceof TaskChangedError) await failSweepRun(db, run, error.message);
    // A shutdown is not a failed attempt.
    else if (!signal.aborted) throw error;
  }
}
