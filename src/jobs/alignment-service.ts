import { setTimeout as sleep } from 'node:timers/promises';
import { pick } from 'es-toolkit';
import { markRatingsSeen } from '../agreement/agreement.ts';
import { scoreAlignment } from '../agreement/alignment-split.ts';
import { type Alignment, type AlignmentRequest, isAlignmentActive } from '../api/alignments.ts';
import type { JobRequest } from '../api/job-request.ts';
import { isJobActive } from '../api/jobs.ts';
import { getCapUnit } from '../api/spend.ts';
import { formatPromptLines } from '../judge/llm/alignment-prompt.ts';
import { requireProvider } from '../llm/provider.ts';
import { loadTokenCounter } from '../llm/tokens.ts';
import type { Dispatcher } from '../queue/dispatcher.ts';
import { computeShortHash } from '../store/blob.ts';
import { readJob } from '../store/jobs/job-status.ts';
import { generateId } from '../store/jobs/workers.ts';
import { countTunedRaters, listAlignments, saveAlignment, saveTuningData } from '../store/labels/alignments.ts';
import { findDataset } from '../store/runs/datasets.ts';
import { InputError } from '../util/input-error.ts';
import {
  type AlignmentPlan,
  type AlignmentRecord,
  headingTokens,
  loadReferenceRatings,
  planAlignment,
} from './alignment-plan.ts';
import { writeAlignmentLines } from './alignment-rules.ts';
import type { JobContext } from './context.ts';
import type { LabelJobService } from './job-service.ts';
import { createSingleRequester } from './single-request.ts';

interface AlignmentContext extends JobContext {
  dispatcher: Dispatcher;
  labelling: LabelJobService;
}

interface AlignmentTask {
  id: string;
  dataset: string;
  request: AlignmentRequest;
  plan: AlignmentPlan;
  record: AlignmentRecord;
}

const jobPollMs = 100;
const interruptedReason = 'The process stopped before the alignment ended';

/** Labels with the current prompt, writes the added rules, labels the held-out runs with them, and scores both. */
async function runAlignment(context: AlignmentContext, task: AlignmentTask, signal: AbortSignal): Promise<void> {
  const { db, labelling } = context;
  const { id, dataset, request, plan, record } = task;
  const { spend } = record;
  const getRemainingBudget = () => Math.max(0, spend.cap - spend.spent);

  function updateRecord(changes: Partial<AlignmentRecord>): Promise<void> {
    const identity = {
      id,
      datasetId: plan.datasetId,
      taxonomy: request.taxonomy,
      workerId: context.dispatcher.workerId,
    };
    return saveAlignment(db, { ...identity, record: Object.assign(record, changes) });
  }

  /** Returns the name of the job's rater. */
  async function runJob(state: Alignment['state'], jobRequest: JobRequest): Promise<string> {
    const limit =
      spend.unit === 'usd' ? { budget: getRemainingBudget() } : { budget_tokens: Math.floor(getRemainingBudget()) };
    const jobId = await labelling.start({ ...jobRequest, ...limit });
    await updateRecord({ state, job: jobId });
    let job = await readJob(db, jobId);
    while (isJobActive(job) || job.waiting_for) {
      await sleep(jobPollMs, undefined, { signal });
      job = await readJob(db, jobId);
    }
    spend.spent += (job.spend?.spent ?? 0) + (job.spend?.unconfirmed ?? 0);
    if (job.state === 'paused') await labelling.cancel(jobId);
    // Scoring only the units that succeeded could hide a prompt that makes the model fail.
    if (job.state !== 'done' || job.failed > 0) throw new InputError(job.reason ?? `Job ${jobId} was ${job.state}`);
    return job.raters[0]?.name ?? '';
  }

  async function loadPart(seqs: ReadonlySet<number>) {
    const { raters, ratings, reference } = await loadReferenceRatings(db, dataset, {
      ...request,
      reference: plan.reference,
    });
    await markRatingsSeen(db, ratings);
    function findJudge(name: string) {
      const rater = raters.find((other) => other.name === name && other.taxonomy === request.taxonomy);
      const labels = ratings.automatedRaters.find((other) => other.name === name);
      if (!rater || !labels) throw new InputError(`The rater "${name}" was removed during the alignment`);
      return { rater, labels };
    }
    return {
      ratings,
      findJudge,
      reference: { ...reference, byRun: new Map([...reference.byRun].filter(([seq]) => seqs.has(seq))) },
    };
  }

  async function writePrompt(baselineName: string): Promise<JobRequest> {
    await updateRecord({ state: 'writing', job: null });
    const { ratings, reference, findJudge } = await loadPart(plan.training.seqs);
    const { rater, labels: baseline } = findJudge(baselineName);
    const requester = createSingleRequester(context.providers, plan.modelPlan, getRemainingBudget(), signal);
    const options = { plan: plan.modelPlan, seed: request.seed, maxTokens: plan.maxTokens };
    const lines = await writeAlignmentLines(db, requester, { ratings, rater, baseline, reference }, options).finally(
      async () => {
        spend.spent += await requester.readSpent();
      },
    );
    const addedText = formatPromptLines(lines);
    const jobRequest = {
      ...plan.buildCandidateJob(addedText),
      trajectories: undefined,
      rater: request.rater ?? `llm:${request.model.slice(0, 60)}:aligned-${record.attempt}`,
    };
    await saveTuningData(db, id, plan.training.ids, lines);
    await updateRecord({
      prompt: jobRequest.prompt,
      job_request: jobRequest,
      added_input_share:
        ((await loadTokenCounter())(addedText) + headingTokens) / (plan.meanInputTokens - headingTokens),
    });
    return jobRequest;
  }

  try {
    const baselineName = await runJob('baseline', plan.baselineJob);
    const { prompt, prompt_mode, rater } = record.job_request ?? (await writePrompt(baselineName));
    const candidateName = await runJob('scoring', {
      ...plan.baselineJob,
      prompt,
      prompt_mode,
      rater,
      trajectories: plan.heldOut.ids,
    });
    const { ratings, reference, findJudge } = await loadPart(plan.heldOut.seqs);
    const judges = { baseline: findJudge(baselineName).labels, candidate: findJudge(candidateName).labels };
    await updateRecord({
      state: 'done',
      job: null,
      result: scoreAlignment(ratings, { ...judges, reference }, record.attempt),
    });
  } catch (error) {
    if (!(error instanceof InputError) && !signal.aborted) context.log.error({ err: error, id }, 'alignment failed');
    await updateRecord({ state: 'failed', reason: signal.aborted ? interruptedReason : (error as Error).message });
  }
}

export function createAlignmentService(context: AlignmentContext) {
  const { db, dispatcher } = context;
  const shutdown = new AbortController();
  const running = new Set<Promise<void>>();

  async function createTask(dataset: string, request: AlignmentRequest): Promise<AlignmentTask> {
    const plan = await planAlignment(context, dataset, request);
    const { alignments, modelPlan, datasetId, reference } = plan;
    const active = alignments.find(({ record, isWorkerAlive }) => isAlignmentActive(record) && isWorkerAlive);
    if (active) throw new InputError(`Alignment ${active.id} of "${request.taxonomy}" is still running`, 'conflict');

    const judgeOptions = pick(request, [
      'model',
      'api',
      'temperature',
      'top_p',
      'reasoning_effort',
      'rationales',
      'prompt',
      'prompt_mode',
    ]);
    const key = computeShortHash([judgeOptions, reference, plan.training.ids, plan.heldOut.ids]);
    const unfinished = alignments.findLast(({ record }) => record.key === key && record.state !== 'done');
    // A prompt file that was edited and used in a job has also been compared with the held-out labels.
    const scoredCount = Math.max(
      alignments.filter(({ record }) => record.prompt !== null).length,
      await countTunedRaters(db, datasetId, request.taxonomy),
    );
    const record: AlignmentRecord = {
      ...(unfinished?.record.prompt
        ? unfinished.record
        : { attempt: scoredCount + 1, prompt: null, job_request: null, added_input_share: null }),
      key,
      reference,
      model: request.model,
      split: plan.split,
      training: plan.training.size,
      held_out: plan.heldOut.size,
      state: 'baseline',
      reason: null,
      job: null,
      result: null,
      spend: { unit: getCapUnit(modelPlan.price), cap: modelPlan.cap, spent: 0 },
    };
    const id = unfinished?.id ?? generateId();
    await saveAlignment(db, { id, datasetId, taxonomy: request.taxonomy, workerId: dispatcher.workerId, record });
    return { id, dataset, request, plan, record };
  }

  return {
    /** Starts an alignment, or continues an unfinished one with the same judge, reference and split. Returns its id. */
    async start(dataset: string, request: AlignmentRequest): Promise<string> {
      requireProvider(context.providers, request.model);
      await dispatcher.start();
      const task = await db.withLock(`alignment ${dataset}`, () => createTask(dataset, request));
      const completion: Promise<void> = runAlignment(context, task, shutdown.signal)
        .catch((error: unknown) => context.log.warn({ err: error, id: task.id }, 'alignment state was not saved'))
        .finally(() => running.delete(completion));
      running.add(completion);
      return task.id;
    },

    async list(dataset: string): Promise<Alignment[]> {
      const stored = await listAlignments<AlignmentRecord>(db, (await findDataset(db, dataset)).id);
      return stored.map(({ id, taxonomy, record, createdAt, isWorkerAlive }) => ({
        ...record,
        ...(isAlignmentActive(record) && !isWorkerAlive && { state: 'failed' as const, reason: interruptedReason }),
        id,
        taxonomy,
        created_at: createdAt.toISOString(),
      }));
    },

    async close(): Promise<void> {
      shutdown.abort();
      await Promise.all(running);
    },
  };
}
