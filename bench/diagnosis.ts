// Scores the LLM judge's diagnoses against model-labelled references, through the real service.
//   npm run bench diagnosis                     counts tokens; no answers are needed
//   npm run bench diagnosis -- --record=DIR     writes each run's request to DIR/requests/RUN.txt
//   npm run bench diagnosis -- --replay=DIR     answers each request with DIR/answers/RUN.json, and prints the scores
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { meanBy, uniq } from 'es-toolkit';
import { countRequestTokens, loadTokenCounter } from '../src/llm/tokens.ts';
import type { LabelDetails } from '../src/taxonomies/verdict.ts';
import { runCli } from '../test/support/cli.ts';
import { computeLabelKappa } from '../test/support/kappa.ts';
import { buildEntryResponse, startScriptedEndpoint } from '../test/support/scripted-endpoint.ts';
import { startTestService } from '../test/support/service.ts';
import { sharedDataDirectory } from './support/reference.ts';

interface Reference {
  file: string;
  task: string;
  stage: string;
  turn: number | null;
  task_defect: boolean;
}

interface ScoredRun extends LabelDetails {
  reference: Reference;
  stage: string;
  firstEditTurn: number | null;
  tokens: number;
  /** Whether the request differs from the one that was recorded and answered. */
  isChanged: boolean;
}

const { record, replay } = parseArgs({
  options: { record: { type: 'string' }, replay: { type: 'string' }, small: { type: 'boolean' } },
}).values;
const failuresDirectory = join(sharedDataDirectory, 'failures');
const references = readFileSync(join(failuresDirectory, 'labels.jsonl'), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line) as Reference);

const countTokens = await loadTokenCounter();
const endpoint = await startScriptedEndpoint();
const service = await startTestService(endpoint.env);

async function importRuns(dataset: string): Promise<void> {
  const paths = [
    join(failuresDirectory, 'runs', dataset),
    join(sharedDataDirectory, 'swebench', 'test-00000-of-00001.parquet'),
  ];
  const { code, stderr } = await runCli(
    ['import', ...paths, '--dataset', dataset, '--set', 'outcome=unresolved'],
    service,
  );
  if (code !== 0) throw new Error(stderr);
  await service.runJob({ dataset, taxonomy: 'turn-phase' });
}

async function judgeRun(reference: Reference): Promise<ScoredRun> {
  const dataset = dirname(reference.file);
  const name = `${dataset}.${reference.task}`;
  const where = [`task=${reference.task}`];
  endpoint.script.handler = () =>
    replay
      ? { content: readFileSync(join(replay, 'answers', `${name}.json`), 'utf8') }
      : buildEntryResponse({ label: 'verification' });
  endpoint.requests.length = 0;
  await service.runJob({ dataset, where, taxonomy: 'failure-stage', model: 'recorded' });

  const [request] = endpoint.requests;
  if (!request) throw new Error(`${name}: the job sent no request`);
  const text = request.messages.map(({ role, content }) => `===== ${role} =====\n${content}\n`).join('\n');
  if (record) writeFileSync(join(record, 'requests', `${name}.txt`), text);
  const recordedPath = join(replay ?? '', 'requests', `${name}.txt`);
  const phases = await service.getLabelRows(dataset, `taxonomy=turn-phase&where=${where[0]}`);
  const query = `taxonomy=failure-stage&unit=1&trajectory=${phases[0].trajectory}`;
  const { verdict } = (await service.get(`/v1/datasets/${dataset}/trace?${query}`)).traces[0];
  const schemaTokens = countTokens(JSON.stringify(request.body.response_format));
  return {
    ...verdict.details,
    reference,
    stage: verdict.label ?? 'missing',
    firstEditTurn: phases.find(({ label }: { label: string }) => label === 'F')?.unit ?? null,
    tokens: (countRequestTokens(request as never, countTokens) + schemaTokens) * endpoint.requests.length,
    isChanged: existsSync(recordedPath) && readFileSync(recordedPath, 'utf8') !== text,
  };
}

function printScores(runs: ScoredRun[]): void {
  const formatShare = (matches: (run: ScoredRun) => boolean): string => {
    const count = runs.filter(matches).length;
    return `${count} of ${runs.length} (${((100 * count) / runs.length).toFixed(1)}%)`;
  };
  const formatKappa = (getPair: (run: ScoredRun) => [unknown, unknown]) =>
    computeLabelKappa(
      runs.map((run) => String(getPair(run)[0])),
      runs.map((run) => String(getPair(run)[1])),
    ).kappa?.toFixed(3);
  console.table({
    'stage κ': formatKappa(({ stage, reference }) => [stage, reference.stage]),
    'stage, raw': formatShare(({ stage, reference }) => stage === reference.stage),
    'decisive turn, exact': formatShare(({ decisive_turn, reference }) => decisive_turn === reference.turn),
    'first source edit, exact': formatShare(({ firstEditTurn, reference }) => firstEditTurn === reference.turn),
    'task defect κ': formatKappa(({ task_defect, reference }) => [task_defect, reference.task_defect]),
    'task defect, raw': formatShare(({ task_defect, reference }) => task_defect === reference.task_defect),
    'requests changed since recording': formatShare(({ isChanged }) => isChanged),
  });
}

try {
  if (record) mkdirSync(join(record, 'requests'), { recursive: true });
  for (const dataset of uniq(references.map(({ file }) => dirname(file)))) await importRuns(dataset);
  const runs: ScoredRun[] = [];
  for (const reference of references) runs.push(await judgeRun(reference));
  if (replay) printScores(runs);
  const [mean, max] = [meanBy(runs, ({ tokens }) => tokens), Math.max(...runs.map(({ tokens }) => tokens))];
  console.log(`${runs.length} runs; input tokens a run: mean ${Math.round(mean)}, maximum ${max}`);
} finally {
  await service.close();
  await endpoint.close();
}
