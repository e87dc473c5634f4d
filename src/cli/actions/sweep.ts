import { setTimeout as sleep } from 'node:timers/promises';
import { isUndefined, omitBy } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import { formatAmount } from '../../api/spend.ts';
import {
  estimateSweep,
  getSweep,
  type RefusedTask,
  type Sweep,
  type SweepEstimate,
  startSweep,
} from '../../api/sweeps.ts';
import { formatCount } from '../../charts/format.ts';
import { InputError } from '../../util/input-error.ts';
import { connectToService } from '../connect.ts';
import { readStudyFile } from '../files/study-file.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { showProgress } from '../terminal/progress.ts';
import { followJob } from './jobs.ts';
import { printReport } from './report.ts';

interface SweepOptions {
  dataset: string;
  dryRun?: boolean;
  budget?: number;
  budgetTokens?: number;
  concurrency?: number;
  price?: string;
  sandbox?: string;
  out?: string;
  json?: boolean;
}

const idleTimeoutMs = 10_000;

function printEstimate({ cap, ...estimate }: SweepEstimate): void {
  const { models, settings, tasks, trials, runs, stored, projected } = estimate;
  const size = [
    formatCount(models, 'model'),
    formatCount(settings, 'setting'),
    formatCount(tasks, 'task'),
    formatCount(trials, 'trial'),
  ];
  const projectedText = projected === null ? '' : `about ${formatAmount(cap.unit, projected)} at the mean so far; `;
  printText(`Study     ${size.join(' x ')} = ${formatCount(runs, 'run')}
To run    ${runs - stored} (${stored} already stored)
Sandbox   ${estimate.sandbox ?? '-'}
Cost      ${projectedText}${formatAmount(cap.unit, estimate.at_most)} if every run took every step with a full window
Cap       ${formatAmount(cap.unit, cap.amount)}, of which ${formatAmount(cap.unit, cap.used)} is used`);
}

function logRefusedTasks(refusedTasks: RefusedTask[]): void {
  for (const { directory, error } of refusedTasks) logMessage(`Skipping ${directory}: ${error}`);
}

function reportEstimate(estimate: SweepEstimate, { json }: SweepOptions): void {
  (json ? printJson : printEstimate)(estimate);
  logRefusedTasks(estimate.refused_tasks);
  if (estimate.obstacles.length > 0) throw new Error(`The sweep could not start: ${estimate.obstacles.join('\n')}`);
}

async function followSweep(client: ApiClient, started: Sweep): Promise<Sweep> {
  const progress = showProgress('runs');
  let [sweep, doneBefore, lastActiveAt] = [started, started.done, performance.now()];
  try {
    for (
      let pollIntervalMs = 50;
      sweep.state === 'running';
      pollIntervalMs = Math.min(pollIntervalMs * 1.1, Math.max(200, sweep.total / 25))
    ) {
      const { done, unscored, failed, in_flight: inFlight, spend } = sweep;
      if (inFlight > 0 || done > doneBefore) lastActiveAt = performance.now();
      doneBefore = done;
      const notes = [
        `${inFlight} running`,
        formatAmount(spend.unit, spend.spent),
        ...(failed > 0 ? [`${failed} failed`] : []),
      ];
      if (performance.now() - lastActiveAt > idleTimeoutMs)
        notes.push('waiting for a process started with --run-agents');
      progress.update(done + unscored + failed, sweep.total, `| ${notes.join(', ')}`);
      await sleep(pollIntervalMs);
      sweep = await client.call(getSweep, { params: { dataset: sweep.dataset } });
    }
    return sweep;
  } finally {
    progress.stop();
  }
}

/** Waits for the label job of a stopped sweep, prints the report, and throws if anything is incomplete. */
async function reportSweepResult(client: ApiClient, sweep: Sweep, { out, json }: SweepOptions): Promise<void> {
  const { dataset, where, done, unscored, failed, spend } = sweep;
  logMessage(
    `Stored ${done + unscored} of ${formatCount(sweep.total, 'run')}, for ${formatAmount(spend.unit, spend.spent)}`,
  );
  const job = sweep.label_job === null ? undefined : await followJob(client, sweep.label_job);
  if (json) printJson(sweep);
  else if (job && sweep.state === 'done') {
    const isSummary = process.stdout.isTTY;
    const rater = job.raters.map(({ name }) => name);
    await printReport(client, { dataset, where, out, tables: isSummary ? 'summary' : 'all', rater });
    if (isSummary) logMessage(`For all tables: turnmark report --dataset ${dataset}`);
  }
  for (const [value, path] of Object.entries(sweep.system_prompts)) logMessage(`system_prompt=${value} is ${path}`);

  for (const { error, runs, task } of sweep.errors)
    logMessage(`${formatCount(runs, 'run')}, such as on ${task}: ${error}`);
  const budgetHint = /budget/i.test(sweep.reason ?? '') ? ' with a higher cap' : '';
  const refusedCount = sweep.refused_tasks.length;
  const failures = [
    sweep.state === 'paused' && `The sweep is paused. ${sweep.reason}. To resume, run the command again${budgetHint}`,
    failed > 0 && `${formatCount(failed, 'run')} failed. Run the command again to retry`,
    unscored > 0 &&
      `The verifier gave no reward in ${formatCount(unscored, 'run')}, stored with no outcome. Harbor would count each as unresolved`,
    refusedCount > 0 && `${formatCount(refusedCount, 'task')} could not be loaded or run, and had no runs`,
    job && (job.state !== 'done' || job.failed > 0) && `Labelling (job ${job.id}) is incomplete: ${job.reason}`,
  ].filter(Boolean);
  if (failures.length > 0) throw new Error(failures.join('.\n'));
}

export async function runSweepCommand(path: string, options: SweepOptions): Promise<void> {
  const { dataset, budget, budgetTokens, sandbox } = options;
  const { concurrency = 4, ...study } = readStudyFile(path);
  const agents = options.concurrency ?? concurrency;
  if (agents < 1) throw new InputError('--concurrency must be at least 1');
  const overrides = omitBy({ budget, budget_tokens: budgetTokens, sandbox }, isUndefined);
  const models = study.models.map((model) => ({ price: options.price, ...model }));
  const call = { params: { dataset }, body: { ...study, ...overrides, models } };

  const connection = await connectToService(agents);
  const { client } = connection;
  try {
    if (options.dryRun) return reportEstimate(await client.call(estimateSweep, call), options);
    const started = await client.call(startSweep, call);
    const storedCount = started.done + started.unscored;
    logMessage(
      `Sweeping ${formatCount(started.total, 'run')}${storedCount > 0 ? `, with ${storedCount} already stored` : ''}`,
    );
    logRefusedTasks(started.refused_tasks);
    if (connection.url)
      logMessage(
        `The service at ${connection.url} executes the sweep at its own concurrency, and continues if this command exits`,
      );
    await reportSweepResult(client, await followSweep(client, started), options);
  } finally {
    await connection.close();
  }
}
