import { parse } from 'node:path';
import { pick } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import type { JobRequest } from '../../api/job-request.ts';
import { createJob, estimateJob, type JobEstimate } from '../../api/jobs.ts';
import { decodeText } from '../../formats/records.ts';
import { parsePrice } from '../../llm/prices.ts';
import { readNamedFile } from '../files/file-io.ts';
import { assertJobCanStart, describeEstimate } from '../terminal/job-text.ts';
import { logMessage, printText } from '../terminal/output.ts';
import { logCredentialCount } from './credentials.ts';
import { importPaths } from './import.ts';
import { followJob, type LimitOptions, reportJobResult, toJobLimits } from './jobs.ts';
import { type LabelFormat, printLabels } from './labels.ts';
import { uploadTaxonomy } from './taxonomy.ts';

/** At a terminal, more rows than this are summarized unless `--format` is given. */
const maxTerminalRows = 40;

/** The options of `addModelOptions`. */
export interface ModelOptions extends Pick<JobRequest, 'api' | 'temperature'> {
  price?: string;
  topP?: number;
  reasoningEffort?: string;
}

export const toModelFields = (options: ModelOptions) => ({
  ...pick(options, ['api', 'temperature']),
  price: options.price === undefined ? undefined : parsePrice(options.price),
  top_p: options.topP,
  reasoning_effort: options.reasoningEffort,
});

/** The options that `label` and `ask` share. */
export interface JobOptions
  extends ModelOptions,
    LimitOptions,
    Pick<JobRequest, 'dataset' | 'where' | 'model' | 'rater' | 'batch' | 'sample' | 'seed'> {
  format?: LabelFormat;
  dryRun?: true;
  /** Path of a guidance file. */
  prompt?: string;
  promptMode?: JobRequest['prompt_mode'];
}

export async function toJobFields(options: JobOptions, judge = 'llm', model = options.model) {
  const { prompt } = options;
  return {
    ...pick(options, ['where', 'batch', 'sample', 'seed']),
    ...toModelFields(options),
    ...toJobLimits(options),
    prompt: prompt === undefined ? undefined : decodeText(await readNamedFile(prompt)),
    prompt_mode: options.promptMode,
    rater: options.rater ?? (prompt && model && `${judge}:${model}:${parse(prompt).name}`.slice(0, 79)),
  };
}

export function printEstimate(estimate: JobEstimate, format: LabelFormat | undefined): void {
  printText(format === 'jsonl' ? JSON.stringify(estimate) : describeEstimate(estimate).join('\n'));
  assertJobCanStart(estimate);
}

interface LabelOptions extends JobOptions, Pick<JobRequest, 'taxonomy' | 'judge' | 'preset' | 'rationales'> {
  set?: string[];
  checkShare?: number;
  minAgreement?: number;
}

async function buildJobRequest(client: ApiClient, options: LabelOptions): Promise<JobRequest> {
  const { taxonomy } = options;
  const isFile = taxonomy !== undefined && /[./\\]/.test(taxonomy);
  return {
    ...pick(options, ['dataset', 'judge', 'model', 'preset', 'rationales']),
    ...(await toJobFields(options, options.judge, options.model ?? options.preset)),
    taxonomy: isFile ? (await uploadTaxonomy(client, taxonomy)).id : taxonomy,
    min_agreement: options.minAgreement,
    check_share: options.checkShare,
  };
}

export async function runLabelCommand(client: ApiClient, paths: string[], options: LabelOptions): Promise<void> {
  const { dataset, format = 'table' } = options;
  const body = await buildJobRequest(client, options);
  if (paths.length > 0) {
    const result = await importPaths(client, paths, options);
    body.trajectories = [...result.imported.map((run) => run.id), ...result.duplicate_ids];
    if (body.trajectories.length === 0) throw new Error('These paths hold no run to label');
  }

  if (options.dryRun) return printEstimate(await client.call(estimateJob, { body }), format);
  const { id } = await client.call(createJob, { body });
  if (body.model ?? body.preset)
    logMessage(`Started job ${id}. If it is interrupted, resume it with: turnmark jobs resume ${id}`);
  if (paths.length === 0) await logCredentialCount(client, options);
  const job = await followJob(client, id);
  const maxRows = process.stdout.isTTY && options.format === undefined ? maxTerminalRows : undefined;
  await printLabels(client, dataset, {
    job: id,
    format,
    maxRows,
    reasons: options.rationales || options.judge === 'cascade',
  });
  reportJobResult(job);
}
