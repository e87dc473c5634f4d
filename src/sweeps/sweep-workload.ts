import { type JobContext, retryDatabaseWrite, runWithLeases } from '../jobs/context.ts';
import type { LabelJobService } from '../jobs/job-service.ts';
import type { Dispatcher, StopSignals, Workload } from '../queue/dispatcher.ts';
import type { Consumer } from '../queue/queue.ts';
import { failSweepRun, findPendingRun, listSweepEntries, type SweepEntry } from '../store/jobs/sweep-runs.ts';
import { endSweep, loadDrainedSweep, type PlannedRun, pauseSweeps, readSweepProgress } from '../store/jobs/sweeps.ts';
import { createLeaseOwnerId, type LeaseOwner } from '../store/jobs/workers.ts';
import type { SweepPlan } from './sweep-plan.ts';

export interface SweepHost extends JobContext {
  dispatcher: Dispatcher;
  labelling: LabelJobService;
  /** Contains the admin token, so it is hidden from agents. */
  dataDirectory: string;
  /** Concurrent runs in this process. At 0, it never executes an agent's command. */
  agents: number;
  isCommandScoped: boolean;
  hasExclusiveDatabase: boolean;
}

/** By task directory: the container images that this process may have built, which later runs of the task reuse. */
export type BuiltImages = Map<string, { task: string; remove: () => Promise<void> }>;

/** Each run is a queue entry, and so is the finalization of a drained sweep. Services execute commands' sweeps too. */
export function createSweepWorkload(host: SweepHost): Workload {
  const { db, log, dispatcher } = host;
  const images: BuiltImages = new Map();
  const activeRuns = new Set<PlannedRun>();

  async function removeUnusedImages(queuedTasks: (string | null)[]): Promise<void> {
    for (const [directory, { task, remove }] of images) {
      if (queuedTasks.includes(task) || activeRuns.values().some((run) => run.task === task)) continue;
      images.delete(directory);
      await remove().catch((err: unknown) => log.warn({ err, task }, 'removing the image of a task failed'));
    }
  }

  /** Returns whether the run was still pending. */
  async function executeRun(entry: SweepEntry, owner: LeaseOwner, stopSignal: AbortSignal): Promise<boolean> {
    const run = await findPendingRun(db, entry);
    if (!run) return false;
    activeRuns.add(run);
    try {
      const { executeSweepRun } = await import('./execute-run.ts');
      await executeSweepRun({ ...host, images }, { ...entry, ...run }, owner, stopSignal);
      return true;
    } finally {
      activeRuns.delete(run);
      if (stopSignal.aborted) await removeUnusedImages([]);
    }
  }

  /** Starts the job that labels the stored runs, and marks the sweep as done or paused. */
  async function finalizeSweep(id: string, stopSignal: AbortSignal): Promise<void> {
    const sweep = await loadDrainedSweep<SweepPlan>(db, id);
    if (!sweep) return;
    const { dataset, plan } = sweep;
    const { done, unscored } = await readSweepProgress(db, id);
    const request = { ...plan.study.label, dataset, where: plan.where };
    const labelJob = done + unscored > 0 ? await host.labelling.start(request) : null;
    await retryDatabaseWrite(() => endSweep(db, id, labelJob), stopSignal);
  }

  const createConsumer = ({ stopSignal }: StopSignals): Consumer<SweepEntry> => ({
    concurrency: host.agents,
    maxAttempts: 3,

    async listEntries() {
      const entries = await listSweepEntries(db, host.isCommandScoped ? dispatcher.queueScope : null);
      await removeUnusedImages(entries.map(({ task }) => task));
      return entries.map(({ id, sweepId, key, priority }) => ({ id, priority, item: { id, sweepId, key } }));
    },

    async process(entry) {
      if (stopSignal.aborted) return;
      const owner = { ownerId: createLeaseOwnerId(dispatcher.workerId), workId: entry.sweepId };
      const wasExecuted = await runWithLeases(db, { ...owner, keys: [entry.id], stopSignal }, async (leasedKeys) => {
        if (leasedKeys.size === 0) return false;
        return entry.key === null ? finalizeSweep(entry.sweepId, stopSignal) : executeRun(entry, owner, stopSignal);
      });
      if (wasExecuted) void dispatcher.reconcile();
    },

    recordFailure: (entry, message) =>
      entry.key === null
        ? pauseSweeps(db, { id: entry.sweepId }, `Its runs could not be labelled. ${message}`)
        : failSweepRun(db, entry, message),
  });

  return {
    name: 'sweep',
    listQueues: async () => (host.agents > 0 ? [{ createConsumer }] : []),
    pauseWork: () =>
      pauseSweeps(db, { queueScope: dispatcher.queueScope }, 'The command that started it was interrupted'),
  };
}
