import { setTimeout as sleep } from 'node:timers/promises';
import type { ApiClient } from '../../api/client.ts';
import type { JobLimits } from '../../api/job-request.ts';
import { cancelJob, getJob, isJobActive, type Job, listJobs, pauseJob, resumeJob, retryJob } from '../../api/jobs.ts';
import { formatDuration } from '../../charts/format.ts';
import { describeJob, describeJobFailure, formatJobState, formatJobWait, formatSpend } from '../terminal/job-text.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { showProgress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';

export interface LimitOptions extends Omit<JobLimits, 'budget_tokens' | 'max_output_tokens'> {
  budgetTokens?: number;
  maxOutputTokens?: number;
}

interface JsonOption {
  json?: true;
}

export function toJobLimits(options: LimitOptions): JobLimits {
  const { budget, budgetTokens, concurrency, rpm, timeout, window, maxOutputTokens } = options;
  return { budget, budget_tokens: budgetTokens, concurrency, rpm, timeout, window, max_output_tokens: maxOutputTokens };
}

/** Maximum wait for a stopped job to store the responses to its calls in flight. */
const inFlightCallsTimeoutMs = 30_000;

export async function followJob(client: ApiClient, id: string): Promise<Job> {
  const progress = showProgress('units');
  let activeAt = Date.now();
  let hasPrintedBatchNotice = false;
  try {
    // The interval starts short so that small jobs return promptly.
    for (let pollIntervalMs = 10; ; pollIntervalMs = Math.min(pollIntervalMs * 1.3, 200)) {
      const job = await client.call(getJob, { params: { id } });
      if (isJobActive(job)) activeAt = Date.now();
      else if (!job.waiting_for || Date.now() > activeAt + inFlightCallsTimeoutMs) return job;
      if (job.waiting_for === 'batch' && !hasPrintedBatchNotice) {
        logMessage(
          `Job ${id} waits for the provider, up to a day. You can exit, and collect the results with: turnmark jobs resume ${id}`,
        );
        hasPrintedBatchNotice = true;
      }
      const notes = [job.spend && formatSpend(job.spend), formatJobWait(job)].filter(Boolean);
      progress.update(job.done + job.failed, job.total, notes.map((note) => `| ${note}`).join(' '));
      await sleep(job.seconds_left === 0 ? 20 : pollIntervalMs);
    }
  } finally {
    progress.stop();
  }
}

/** Prints the job's result, and throws unless it is done with no failed units. */
export function reportJobResult(job: Job): void {
  for (const line of describeJob(job)) logMessage(line);
  const failure = describeJobFailure(job);
  if (failure) throw new Error(failure);
}

export async function printJobList(
  client: ApiClient,
  { json, ...query }: JsonOption & { dataset?: string; limit?: number },
) {
  const response = await client.call(listJobs, { query });
  if (json) return printJson(response);
  printTable(
    ['id', 'dataset', 'judge', 'model', 'state', 'done', 'failed', 'spent', 'left', 'created'],
    response.jobs.map((job) => [
      job.id,
      job.dataset,
      job.judge,
      job.model,
      formatJobState(job),
      `${job.done}/${job.total}`,
      job.failed,
      job.spend && formatSpend(job.spend),
      job.seconds_left === null ? null : formatDuration(job.seconds_left),
      job.created_at,
    ]),
  );
}

function printJob(job: Job, { json }: JsonOption): void {
  if (json) return printJson(job);
  const raters = job.raters.map(({ name, taxonomy }) => `${name} (${taxonomy})`).join(', ');
  const left = job.seconds_left === null ? '' : `, about ${formatDuration(job.seconds_left)} left`;
  const lines = [
    `Job ${job.id} on ${job.dataset}, by ${raters || job.judge}: ${formatJobState(job)}${left}`,
    ...describeJob(job),
  ];
  if (job.waiting_for === 'worker') lines.push(`To resume: turnmark serve, or turnmark jobs resume ${job.id}`);
  printText([...lines, (!isJobActive(job) && describeJobFailure(job)) || []].flat().join('\n'));
}

const createSingleCallAction =
  (endpoint: typeof getJob | typeof pauseJob) => async (client: ApiClient, id: string, options: JsonOption) =>
    printJob(await client.call(endpoint, { params: { id } }), options);

const createFollowingAction =
  (endpoint: typeof resumeJob) => async (client: ApiClient, id: string, options: JsonOption & LimitOptions) => {
    await client.call(endpoint, { params: { id }, body: toJobLimits(options) });
    const job = await followJob(client, id);
    if (options.json) printJson(job);
    reportJobResult(job);
  };

export const showJobAction = createSingleCallAction(getJob);
export const pauseJobAction = createSingleCallAction(pauseJob);
export const cancelJobAction = createSingleCallAction(cancelJob);
export const resumeJobAction = createFollowingAction(resumeJob);
export const retryJobAction = createFollowingAction(retryJob);
