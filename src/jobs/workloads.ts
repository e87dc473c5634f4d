import { sumBy } from 'es-toolkit';
import { judgeKinds, type LocalJudgeKind, localJudgeKinds, modelJudgeKinds } from '../judge/judge-kinds.ts';
import { rulesVersion } from '../judge/rules/index.ts';
import type { Workload } from '../queue/dispatcher.ts';
import type { Consumer } from '../queue/queue.ts';
import { computeShortHash } from '../store/blob.ts';
import { type ChunkKey, commitChunk, listNextChunks, startChunk } from '../store/jobs/job-chunks.ts';
import { failAttempt, listActiveAttempts, pauseJobsInScope } from '../store/jobs/jobs.ts';
import { hasOtherRulesVersion } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { type BodyRow, readBodyRows } from '../store/runs/bodies.ts';
import { cpuThreadCount, type ThreadPool } from '../util/thread-pool.ts';
import { judgeChunk } from './judge-chunk.ts';
import type { LabelJobHost } from './model-consumer.ts';

const pauseInterruptedJobs = ({ db, dispatcher }: LabelJobHost): Promise<void> =>
  pauseJobsInScope(db, dispatcher.queueScope, {
    cause: 'interrupted',
    message: 'The command that started it was interrupted',
  });

export type RulesThreads = ThreadPool<{ judgeChunk: typeof judgeChunk }>;

/** A chunk within these limits takes less time on the main thread than a worker thread takes to start. */
const mainThreadLimits = { steps: 1_000, packedBytes: 256 * 1024 };

const isSmallChunk = (rows: BodyRow[]): boolean =>
  sumBy(rows, (row) => row.stepCount) <= mainThreadLimits.steps &&
  sumBy(rows, ({ steps, outputs, evidence }) => steps.length + (outputs?.length ?? 0) + (evidence?.length ?? 0)) <=
    mainThreadLimits.packedBytes;

/** All jobs whose judge calls no model share one queue, in which each chunk is an entry. */
export function createRulesWorkload(host: LabelJobHost, threads: RulesThreads): Workload {
  const { db, dispatcher } = host;
  const consumer: Consumer<ChunkKey> = {
    // Each thread judges a chunk while two others are read or written.
    concurrency: cpuThreadCount + 2,
    maxAttempts: 5,

    async listEntries() {
      const jobIds = (await listActiveAttempts(db, dispatcher.queueScope, localJudgeKinds)).map(({ id }) => id);
      const chunks = jobIds.length > 0 ? await listNextChunks(db, jobIds) : [];
      return chunks.map(({ jobId, attempt, number }) => ({
        id: `${jobId}-${attempt}-${number}`,
        priority: number,
        item: { jobId, attempt, number },
      }));
    },

    async process(key) {
      const chunk = await startChunk(db, key);
      if (!chunk) return;
      if (await hasOtherRulesVersion(db, [chunk.raterId], rulesVersion)) {
        const reason = 'The rules changed after this job was created. Retry the job to label with the current rules';
        await failAttempt(db, { id: key.jobId, attempt: key.attempt }, reason);
        return;
      }
      const taxonomy = await findTaxonomy(db, chunk.taxonomy);
      const kind = chunk.judge as LocalJudgeKind;
      const judge = judgeKinds[kind].create(taxonomy);
      // After an upgrade, the rules can differ from those of the rater that the job was planned for.
      if (chunk.configHash !== computeShortHash(judge.config)) {
        await host.replanJob({ id: key.jobId, attempt: key.attempt });
        return undefined;
      }
      await db.requestPriority.yieldToInteractiveRequests();
      const task = { kind, taxonomy, raterId: chunk.raterId, rows: await readBodyRows(db, chunk.seqs) };
      const result = await (isSmallChunk(task.rows) ? judgeChunk(task) : threads.run('judgeChunk', task));
      await db.requestPriority.yieldToInteractiveRequests();
      await commitChunk(db, chunk, result);
    },

    recordFailure: ({ jobId, attempt }, message) => failAttempt(db, { id: jobId, attempt }, message),
  };
  return {
    name: 'rules',
    listQueues: async () => [{ createConsumer: () => consumer }],
    pauseWork: () => pauseInterruptedJobs(host),
  };
}

/** Each attempt of a model job has its own queue and concurrency, so a throttled job cannot starve another. */
export function createModelWorkload(host: LabelJobHost): Workload {
  return {
    name: 'model',
    async listQueues() {
      const attempts = await listActiveAttempts(host.db, host.dispatcher.queueScope, modelJudgeKinds);
      return attempts.map((attempt) => ({
        id: `${attempt.id}-${attempt.attempt}`,
        createConsumer: async (signals) =>
          (await import('./model-consumer.ts')).createModelConsumer(host, attempt, signals),
      }));
    },
    pauseWork: () => pauseInterruptedJobs(host),
  };
}
