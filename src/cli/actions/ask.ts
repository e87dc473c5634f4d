import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { pick } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import {
  type AnswerList,
  type AskRequest,
  askQuestion,
  estimateQuestion,
  listAnswers,
  listQuestions,
  proposeCategories,
  type RunAnswer,
} from '../../api/questions.ts';
import { formatCount } from '../../charts/format.ts';
import type { AnswerType } from '../../taxonomies/taxonomy.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';
import { logCredentialCount } from './credentials.ts';
import { followJob, reportJobResult } from './jobs.ts';
import { type JobOptions, type ModelOptions, printEstimate, toJobFields, toModelFields } from './label.ts';
import { printLabels } from './labels.ts';
import { uploadTaxonomy } from './taxonomy.ts';

interface AskOptions extends JobOptions {
  model: string;
  answer?: AnswerType;
  choices?: string[];
  id?: string;
  withGoldPatch?: true;
  withOutcome?: true;
  unresolvedOnly?: true;
}

const isQuestionFile = (question: string): boolean => /^\S+\.(?:ya?ml|json)$/i.test(question);

export async function runAskCommand(client: ApiClient, question: string, options: AskOptions): Promise<void> {
  const { dataset, format = 'table', withGoldPatch, withOutcome } = options;
  const include = [...(withGoldPatch ? ['gold_patch' as const] : []), ...(withOutcome ? ['outcome' as const] : [])];
  const body: AskRequest = {
    ...(await toJobFields(options)),
    ...pick(options, ['model', 'answer', 'id']),
    question: isQuestionFile(question) ? (await uploadTaxonomy(client, question)).id : question,
    choices: options.choices?.flatMap((list) => list.split(',')),
    include: include.length > 0 ? include : undefined,
    unresolved_only: options.unresolvedOnly,
  };
  const params = { dataset };
  if (options.dryRun) return printEstimate(await client.call(estimateQuestion, { params, body }), format);

  const { id, question: saved } = await client.call(askQuestion, { params, body });
  logMessage(`The question is saved as ${saved.id}, version ${saved.version}.`);
  logMessage(`Started job ${id}. If it is interrupted, resume it with: turnmark jobs resume ${id}`);
  await logCredentialCount(client, options);
  const job = await followJob(client, id);
  if (format !== 'table') await printLabels(client, dataset, { job: id, format, reasons: true });
  else if (job.total > 0) {
    const list = await client.call(listAnswers, { params, query: { question: saved.id, job: id } });
    printAnswers(list, `turnmark answers ${saved.id} --dataset ${dataset} --rater ${list.rater}`);
  }
  reportJobResult(job);
}

function formatAnswer({ name, trajectory, label, reason, citations, ...details }: RunAnswer): string {
  const { decisive_turn, task_defect, cause } = details;
  const remarks = [decisive_turn && `decisive turn ${decisive_turn}`, task_defect && 'task defect'].filter(Boolean);
  const lines = [
    `${name} (${trajectory}): ${[label ?? '(missing)', ...remarks].join(', ')}`,
    cause ?? reason,
    ...(citations ?? []).map(({ turn, quote, verified }) => {
      const source = turn === 0 ? 'task or patch' : `turn ${turn}`;
      return `${verified ? '' : 'UNVERIFIED '}${source}: "${quote.replace(/\s+/g, ' ')}"`;
    }),
    citations?.length === 0 && 'UNVERIFIED: no quotation',
  ];
  return lines.filter(Boolean).join('\n    ');
}

function printAnswers(list: AnswerList, listCommand: string): void {
  const { answers, counts, total, unverified } = list;
  for (const answer of answers) printText(formatAnswer(answer));
  const summary = counts.map(({ label, count }) => `${label} ${count}`).join(', ');
  const unverifiedText = unverified > 0 ? `; ${unverified} unverified` : '';
  printText(
    `\n${list.rater} answered for ${list.answered} of ${formatCount(list.runs, 'run')}: ${summary}${unverifiedText}`,
  );
  if (answers.length < total)
    logMessage(`${answers.length} of ${total} are shown. For others: ${listCommand} --offset N`);
}

interface SourceOptions {
  dataset: string;
  where?: string[];
  rater?: string;
}

export async function printAnswerList(
  client: ApiClient,
  question: string,
  { dataset, json, ...query }: SourceOptions & { label?: string; limit?: number; offset?: number; json?: true },
): Promise<void> {
  const list = await client.call(listAnswers, { params: { dataset }, query: { ...query, question } });
  if (json) printJson(list);
  else printAnswers(list, 'repeat the command with');
}

export async function printQuestionList(client: ApiClient, options: { json?: true }): Promise<void> {
  const response = await client.call(listQuestions, {});
  if (options.json) return printJson(response);
  printTable(
    ['id', 'version', 'answer', 'question'],
    response.questions.map(({ id, version, answer, title }) => [id, version || 'ready', answer, title]),
  );
}

interface CategoryOptions extends SourceOptions, ModelOptions {
  model: string;
  count?: number;
  id?: string;
  out?: string;
  seed?: number;
  budget?: number;
  budgetTokens?: number;
  window?: number;
}

export async function writeCategoryFile(client: ApiClient, question: string, options: CategoryOptions): Promise<void> {
  const { dataset, model, out } = options;
  // The file is meant to be edited, so it is never replaced.
  if (out !== undefined && existsSync(out)) throw new Error(`--out: ${out} already exists; name a new file`);
  const body = {
    ...toModelFields(options),
    ...pick(options, ['where', 'rater', 'count', 'id', 'seed', 'budget', 'window']),
    budget_tokens: options.budgetTokens,
    model,
    question,
  };
  const { file, texts, texts_read, spent } = await client.call(proposeCategories, { params: { dataset }, body });
  logMessage(`The model read ${texts_read} of ${formatCount(texts, 'answer')}, for ${spent}.`);
  if (out === undefined) printText(file.trimEnd());
  else {
    await writeFile(out, file, { flag: 'wx' }).catch((error: unknown) => {
      printText(file.trimEnd());
      throw error;
    });
  }
  logMessage(`Edit the file, then: turnmark label --dataset ${dataset} --taxonomy ${out ?? 'FILE'} --model ${model}`);
}
