import { DelayedError, type Job } from 'bullmq';
import { chunk, sum } from 'es-toolkit';
import { sanitizeText } from '../util/text.ts';
import type { QueueBackend } from './backend.ts';

/** A BullMQ job that refers to work in the database. */
export interface QueueEntry<Item> {
  /** Deterministic, so that adding an entry twice has no effect. BullMQ rejects ":". */
  id: string;
  /** Lower is first. Numbering each job's entries from 1 lets a small job overtake a large one. */
  priority: number;
  item: Item;
  /** How much of `Consumer.concurrency` the entry takes, if not a constant 1. */
  weight?: number;
}

/** Requests another call of `process` for the same entry, without counting an attempt. */
export interface Reschedule {
  delayMs: number;
}

export interface Consumer<Item> {
  /** Per process: no entry is fetched while the active entries' total weight is at least this. */
  concurrency: number;
  maxAttempts: number;
  /** The next entries that the database has pending. */
  listEntries(): Promise<QueueEntry<Item>[]>;
  /** Must be idempotent. BullMQ retries it with backoff if it throws. `releaseWeight` frees a weight of 1 early. */
  process(item: Item, releaseWeight: () => void): Promise<Reschedule | undefined>;
  /** Called when `process` has thrown `maxAttempts` times. */
  recordFailure(item: Item, message: string): Promise<void>;
}

export interface WorkQueue {
  /** Adds the entries that are not already queued. */
  addMissing(entries: readonly QueueEntry<unknown>[]): Promise<void>;
  /** Waits for the active entries. */
  close(): Promise<void>;
}

export interface WorkQueueOptions {
  backoffMs: number;
  onError: (error: Error) => void;
}

type EntryData = Pick<QueueEntry<unknown>, 'item' | 'weight'>;

const lowestPriority = 2 ** 21 - 1;
const workerOptions = { lockDuration: 15_000, stalledInterval: 5_000, maxStalledCount: 1_000, runRetryDelay: 1_000 };

export async function deleteQueue({ Queue, connection }: QueueBackend, name: string): Promise<void> {
  const queue = new Queue(name, { connection, skipMetasUpdate: true }).on('error', () => {});
  await queue.obliterate({ force: true }).finally(() => queue.close());
}

/** Opens the BullMQ queue `name`, with a worker that runs `consumer`. */
export function openQueue(
  { Queue, Worker, connection, events }: QueueBackend,
  name: string,
  consumer: Consumer<unknown>,
  { backoffMs, onError }: WorkQueueOptions,
): WorkQueue {
  const { concurrency, maxAttempts } = consumer;
  const queue = new Queue<EntryData>(name, { connection, streams: { events: { maxLen: 100 } } }).on('error', onError);
  const worker = new Worker<EntryData>(name, processJob, { connection, concurrency, ...workerOptions });
  const activeWeights = new Map<Job, number>();
  let isClosing = false;

  // BullMQ counts entries, and a chunk with one slow call would hold a whole slot. Backpressure counts weight instead.
  function setWeight(job: Job, weight: number | undefined): void {
    if (weight) activeWeights.set(job, weight);
    else if (!activeWeights.delete(job)) return;
    const isFull = sum([...activeWeights.values()]) >= concurrency;
    if (!isClosing && isFull !== worker.isPaused()) void (isFull ? worker.pause(true) : worker.resume());
  }

  async function processJob(job: Job<EntryData>, token?: string): Promise<void> {
    const { item } = job.data;
    let reschedule: Reschedule | undefined;
    try {
      reschedule = await consumer.process(item, () => setWeight(job, (activeWeights.get(job) ?? 1) - 1));
    } catch (error) {
      onError(error as Error);
      // On PostgreSQL, a NUL in the message would leave the job active.
      const message = sanitizeText(error instanceof Error ? error.message : String(error));
      if (job.attemptsMade + 1 >= maxAttempts) await consumer.recordFailure(item, message).catch(onError);
      throw new Error(message);
    } finally {
      setWeight(job, 0);
    }
    if (!reschedule) return;
    await job.moveToDelayed(Date.now() + reschedule.delayMs, token);
    throw new DelayedError();
  }

  const listenAgain = (): void => void worker.getBackend().reconnectBlocking();
  events?.on('listenerinvalidated', listenAgain);
  worker.on('error', onError).on('active', (job) => setWeight(job, job.data.weight));

  return {
    async addMissing(entries) {
      const queuedIds = new Set(await queue.getRanges(['prioritized', 'waiting', 'delayed', 'active'], 0, -1));
      const retryOptions = { attempts: maxAttempts, backoff: { type: 'exponential', delay: backoffMs } };
      const options = { ...retryOptions, removeOnComplete: true, removeOnFail: true };
      const jobs = entries
        .filter(({ id }) => !queuedIds.has(id))
        .map(({ id, priority, ...data }) => ({
          name: 'work',
          data,
          opts: { ...options, jobId: id, priority: Math.min(priority, lowestPriority) },
        }));
      for (const page of chunk(jobs, 100)) await queue.addBulk(page);
    },
    async close() {
      isClosing = true;
      events?.off('listenerinvalidated', listenAgain);
      await worker.close();
      await queue.close();
    },
  };
}
