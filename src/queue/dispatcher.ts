import { setMaxListeners } from 'node:events';
import { once } from 'es-toolkit';
import type { Database } from '../store/database.ts';
import {
  deleteExpiredWorkers,
  deleteWorker,
  generateId,
  getStoreId,
  recordHeartbeat,
  sharedQueueScope,
} from '../store/jobs/workers.ts';
import { pingDatabase } from '../store/metrics.ts';
import { coalesceCalls, memoizeUntilRejected } from '../util/async.ts';
import { startPeriodicTask } from '../util/periodic-task.ts';
import type { Consumer, WorkQueue } from './queue.ts';

export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

export interface Intervals {
  /** Between reconciliations, and before work that was blocked is tried again. */
  pollMs: number;
  /** The first delay before a failed call or queue entry is retried. It doubles with each attempt. */
  backoffMs: number;
  /** A job's calls are reported as hanging after this long without a response. */
  hangingMs: number;
}

export const defaultIntervals: Intervals = { pollMs: 500, backoffMs: 500, hangingMs: 60_000 };

export interface QueueContext {
  db: Database;
  log: Logger;
  intervals: Intervals;
}

export interface StopSignals {
  /** Start no more work: the process is shutting down, or the workload no longer lists the queue. */
  stopSignal: AbortSignal;
  /** Abandon calls in flight: the shutdown's grace period has elapsed. */
  forceStopSignal: AbortSignal;
}

export interface QueueDefinition {
  /** Identifies a temporary queue, which is deleted once unlisted. Without it, the workload's queue in this scope. */
  id?: string;
  createConsumer(signals: StopSignals): Consumer<unknown> | Promise<Consumer<unknown>>;
}

/** One kind of work: rules chunks, model chunks or sweep runs. */
export interface Workload {
  name: string;
  /** The queues that this process should consume now. */
  listQueues(): Promise<QueueDefinition[]>;
  /** Called when a command exits before its work has ended. */
  pauseWork(): Promise<void>;
}

export interface Dispatcher {
  /** Services share one scope. A command has its own, so that it executes only its own work. */
  queueScope: string;
  workerId: string;
  register(workload: Workload): void;
  /** Probes the queue's server and starts the heartbeat. Await it before storing work under `queueScope`. */
  start(): Promise<void>;
  /** Applies a committed change without waiting for the next poll. Resolves once unlisted queues are told to stop. */
  reconcile(): Promise<void>;
  close(): Promise<void>;
}

export interface DispatcherOptions {
  redisUrl: string | undefined;
  isCommandScoped: boolean;
  hasExclusiveDatabase: boolean;
}

const heartbeatIntervalMs = 2_000;
const shutdownGraceMs = 10_000;

/** Keeps the queues consistent with the database, which repairs a crash between commit and add, or an emptied Redis. */
export function createDispatcher({ db, log, intervals }: QueueContext, options: DispatcherOptions): Dispatcher {
  const { redisUrl, isCommandScoped, hasExclusiveDatabase } = options;
  const workerId = generateId();
  const queueScope = isCommandScoped ? `command-${workerId}` : sharedQueueScope;
  const workloads: Workload[] = [];
  const subscriptions = new Map<string, ReturnType<typeof subscribe>>();
  const closingQueues = new Set<Promise<void>>();
  const stopPeriodicTasks: (() => Promise<void>)[] = [];
  const forceStop = new AbortController();
  setMaxListeners(0, forceStop.signal);
  let isClosed = false;
  const warn = (err: unknown): void => log.warn({ err }, 'queue operation failed and will be retried');

  // BullMQ is slow to load, and most commands queue nothing.
  const connect = memoizeUntilRejected(async () => {
    const [backends, queues, storeId] = await Promise.all([
      import('./backend.ts'),
      import('./queue.ts'),
      getStoreId(db),
    ]);
    const backend = await (redisUrl
      ? backends.connectRedisBackend(redisUrl)
      : backends.connectPostgresBackend(db.connection, warn));
    return {
      openQueue: (name: string, consumer: Consumer<unknown>, onError: (error: Error) => void) =>
        queues.openQueue(backend, `${storeId}-${name}`, consumer, { backoffMs: 2 * intervals.backoffMs, onError }),
      deleteQueue: (name: string) => queues.deleteQueue(backend, `${storeId}-${name}`),
      close: () => backend.close(),
    };
  });

  /** A database outage is not the entry's error, so it does not count against `maxAttempts`. */
  const tolerateOutages = (consumer: Consumer<unknown>): Consumer<unknown> => ({
    ...consumer,
    process: (item, releaseWeight) =>
      consumer.process(item, releaseWeight).catch(async (error: unknown) => {
        if (await pingDatabase(db)) throw error;
        return { delayMs: intervals.pollMs };
      }),
  });

  function subscribe(name: string, definition: QueueDefinition) {
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const signals = { stopSignal: stop.signal, forceStopSignal: forceStop.signal };
    const getConsumer = memoizeUntilRejected(async () => tolerateOutages(await definition.createConsumer(signals)));
    // Once stopped, errors are expected: another process may have deleted the queue.
    const onError = (error: unknown): void => {
      if (!stop.signal.aborted) warn(error);
    };
    let queue: WorkQueue | undefined;

    const fill = coalesceCalls(async () => {
      if (stop.signal.aborted) return;
      const [consumer, { openQueue, deleteQueue }] = await Promise.all([getConsumer(), connect()]);
      const entries = await consumer.listEntries();
      if (entries.length === 0) return;
      // The entries of a killed process would otherwise stay locked until their locks expire.
      if (!queue && hasExclusiveDatabase) await deleteQueue(name);
      queue ??= openQueue(name, consumer, onError);
      await queue.addMissing(entries);
    });

    return {
      fill: (): void => void fill().catch(onError),
      async close({ shouldDelete }: { shouldDelete: boolean }): Promise<void> {
        stop.abort();
        await fill();
        await queue?.close();
        if (queue && shouldDelete) await (await connect()).deleteQueue(name);
      },
    };
  }

  function unsubscribe(name: string, shouldDelete: boolean): void {
    const closed = Promise.resolve(subscriptions.get(name)?.close({ shouldDelete }))
      .catch(warn)
      .finally(() => closingQueues.delete(closed));
    closingQueues.add(closed);
    subscriptions.delete(name);
  }

  const reconcileQueues = coalesceCalls(async () => {
    if (isClosed || stopPeriodicTasks.length === 0) return;
    const definitions = new Map<string, QueueDefinition>();
    for (const workload of workloads) {
      for (const definition of await workload.listQueues()) {
        definitions.set(`${definition.id ?? queueScope}-${workload.name}`, definition);
      }
    }
    if (isClosed) return;
    for (const name of subscriptions.keys()) if (!definitions.has(name)) unsubscribe(name, true);
    for (const [name, definition] of definitions) {
      subscriptions.getOrInsertComputed(name, () => subscribe(name, definition)).fill();
    }
  });
  const reconcile = (): Promise<void> => reconcileQueues().catch(warn);

  async function deleteOrphanedQueues(): Promise<void> {
    for (const expiredScope of await deleteExpiredWorkers(db, workerId)) {
      for (const { name } of workloads) await (await connect()).deleteQueue(`${expiredScope}-${name}`);
    }
  }

  return {
    queueScope,
    workerId,
    reconcile,
    register: (workload) => void workloads.push(workload),

    start: memoizeUntilRejected(async () => {
      await connect();
      const sendHeartbeat = (): Promise<void> => recordHeartbeat(db, workerId, queueScope);
      await sendHeartbeat();
      stopPeriodicTasks.push(
        startPeriodicTask(heartbeatIntervalMs, sendHeartbeat, warn),
        startPeriodicTask(intervals.pollMs, reconcileQueues, warn),
      );
      if (!isCommandScoped) stopPeriodicTasks.push(startPeriodicTask(heartbeatIntervalMs, deleteOrphanedQueues, warn));
      await reconcile();
    }),

    close: once(async () => {
      isClosed = true;
      if (stopPeriodicTasks.length === 0) return;
      const graceTimer = setTimeout(() => forceStop.abort(), shutdownGraceMs);
      for (const name of subscriptions.keys()) unsubscribe(name, isCommandScoped);
      await using cleanup = new AsyncDisposableStack();
      cleanup.defer(async () => (await connect()).close());
      await Promise.all([...closingQueues, reconcile()]);
      clearTimeout(graceTimer);
      await Promise.all(stopPeriodicTasks.map((stop) => stop()));
      if (isCommandScoped) for (const workload of workloads) await workload.pauseWork();
      await deleteWorker(db, workerId);
    }),
  };
}
