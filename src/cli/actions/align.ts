import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { kebabCase, pick } from 'es-toolkit';
import {
  type Alignment,
  type AlignmentRequest,
  createAlignment,
  estimateAlignment,
  getAlignment,
  isAlignmentActive,
} from '../../api/alignments.ts';
import type { ApiClient } from '../../api/client.ts';
import { formatAmount } from '../../api/spend.ts';
import { formatCount, formatValue } from '../../charts/format.ts';
import { decodeText } from '../../formats/records.ts';
import { readNamedFile } from '../files/file-io.ts';
import { formatCoefficient } from '../terminal/agreement-text.ts';
import { assertJobCanStart, describeEstimate } from '../terminal/job-text.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { followJob, type LimitOptions, toJobLimits } from './jobs.ts';
import { type ModelOptions, toModelFields } from './label.ts';

const passThroughOptions = ['taxonomy', 'model', 'reference', 'audit', 'where', 'seed', 'rater', 'rationales'] as const;

interface AlignOptions extends LimitOptions, ModelOptions, Pick<AlignmentRequest, (typeof passThroughOptions)[number]> {
  dataset: string;
  out?: string;
  /** Path of the starting prompt file. */
  prompt?: string;
  promptMode?: AlignmentRequest['prompt_mode'];
  dryRun?: true;
  json?: true;
}

const pollIntervalMs = 100;
const stateMessages: Partial<Record<Alignment['state'], string>> = {
  baseline: 'Labelling the reference runs with the current prompt',
  writing: 'Writing rules from the training tasks',
  scoring: 'Labelling the held-out runs with the new prompt',
};

async function followAlignment(client: ApiClient, params: { dataset: string; id: string }): Promise<Alignment> {
  for (let previousState: Alignment['state'] | undefined; ; await sleep(pollIntervalMs)) {
    const alignment = await client.call(getAlignment, { params });
    if (!isAlignmentActive(alignment)) return alignment;
    if (alignment.state !== previousState) logMessage(stateMessages[alignment.state] ?? '');
    previousState = alignment.state;
    if (alignment.job) await followJob(client, alignment.job);
  }
}

const quoteArgument = (text: string): string =>
  /^[\w./:,=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** The command that labels every run as the aligned rater. */
function formatLabelCommand(options: AlignOptions, { job_request }: Alignment, path: string): string {
  const values = {
    ...pick(options, [
      'dataset',
      'taxonomy',
      'model',
      'api',
      'temperature',
      'topP',
      'reasoningEffort',
      'rationales',
      'price',
    ]),
    prompt: path,
    promptMode: job_request?.prompt_mode,
  };
  const flags = Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : [`--${kebabCase(name)}`, ...(value === true ? [] : [quoteArgument(String(value))])],
  );
  return ['turnmark label', ...flags].join(' ');
}

function printAlignment({ result, reference, training, held_out, attempt, added_input_share, spend }: Alignment): void {
  if (!result) return;
  const describePart = ({ units, tasks }: typeof training) =>
    `${formatCount(units, 'label')} in ${formatCount(tasks, 'task')}`;
  printText(`Reference: ${reference}. Trained on ${describePart(training)}; held out ${describePart(held_out)}.`);
  printTable(
    ['judge', 'held-out units', 'disagreements', result.weighted ? 'weighted κ' : 'κ'],
    [
      [result.baseline_rater, result.n, result.disagreements_before, formatCoefficient(result.kappa_before)],
      [result.rater, result.n, result.disagreements_after, formatCoefficient(result.kappa_after)],
    ],
  );
  printText(result.summary);
  if (attempt > 1) printText(`This is attempt ${attempt} on these held-out tasks, so the interval is wider.`);
  printText(
    `The added rules increase input tokens by ${formatValue(added_input_share, 'percent')}. Spent ${formatAmount(spend.unit, spend.spent)}.`,
  );
}

export async function runAlignCommand(client: ApiClient, options: AlignOptions): Promise<void> {
  const { dataset, out, json } = options;
  if (out !== undefined && existsSync(out)) throw new Error(`--out: ${out} exists; choose another path or remove it`);
  const body = {
    ...pick(options, passThroughOptions),
    ...toJobLimits(options),
    prompt: options.prompt === undefined ? undefined : decodeText(await readNamedFile(options.prompt)),
    prompt_mode: options.promptMode,
    ...toModelFields(options),
  };
  if (options.dryRun) {
    const estimate = await client.call(estimateAlignment, { params: { dataset }, body });
    if (json) printJson(estimate);
    else printText(describeEstimate(estimate).join('\n'));
    return assertJobCanStart(estimate);
  }

  const { id } = await client.call(createAlignment, { params: { dataset }, body });
  const alignment = await followAlignment(client, { dataset, id });
  if (json) printJson(alignment);
  if (alignment.state === 'failed') {
    throw new Error(`${alignment.reason}\nRun the command again to continue; stored labels are not paid for twice`);
  }
  if (!json) printAlignment(alignment);
  const path = out ?? `${alignment.taxonomy}-aligned-${id}.md`;
  await writeFile(path, `${alignment.prompt}\n`, { flag: 'wx' });
  logMessage(`Wrote ${path}. To label all runs with it: ${formatLabelCommand(options, alignment, path)}`);
}
