import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { resolvePackagePath } from '../../src/util/package-path.ts';
import { setUpModelFixture } from '../jobs/model-fixture.ts';
import { runCli } from '../support/cli.ts';
import { buildLabelsResponse } from '../support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const fixture = setUpModelFixture();
const directory = createTemporaryDirectory();
afterAll(() => directory.remove());

const runCommand = (line: string) => runCli(line.split(' '), { env: fixture.service.env });
function writeFixtureFile(name: string, text: string) {
  writeFileSync(join(directory.path, name), text);
  return join(directory.path, name);
}

test('a dry run, a pause at the budget, and a resume', async () => {
  const runs = await fixture.seed('study', 6);
  fixture.endpoint.script.handler = (request) => ({ ...buildLabelsResponse(request), usage: { output: 100 } });
  const label = 'label -d study --taxonomy turn-phase --model m --price 0,1000 --max-output-tokens 200 --budget 0.45';
  const dry = await runCommand(`${label} --dry-run`);
  expect(dry.stdout).toMatch(
    /Requests: +6\n[^]*Price: +\$0\.32 to \$1\.20\nBudget: +\$0\.45, so the job may pause; \$1\.40 covers/,
  );
  expect(fixture.endpoint.counts.calls).toBe(0);

  const paused = await runCommand(label);
  expect([paused.code, paused.stderr]).toEqual([
    1,
    expect.stringContaining('Labelled 18 of 36 units\nSpent $0.30 of $0.45 on 3 calls'),
  ]);
  const [, resume, id] = /turnmark (jobs resume (\w+) --budget) NEW_TOTAL/.exec(paused.stderr);
  expect((await runCommand('jobs')).stdout).toMatch(new RegExp(`${id} +study +llm +m +paused +18/36`));
  expect((await runCommand(`${resume} 2`)).code).toBe(0);
  await runs.assertLabels();
  expect((await runCommand('trace run-0 2 -d study')).stdout).toMatch(
    new RegExp(`llm:m +${runs.expectedLabels['run-0'][1]} +llm +${id}`),
  );
  expect((await runCommand(`jobs pause ${id}`)).stderr).toContain('nothing to pause');
});

test('a prompt file names its rater', async () => {
  await fixture.seed('prompted', 1);
  const { stdout } = await runCommand(
    `label -d prompted --taxonomy turn-phase --model m --prompt ${writeFixtureFile('terse.md', '\ufeffBe terse.\r\n')}`,
  );
  expect(stdout).toContain('llm:m:terse');
  expect(fixture.endpoint.requests[0].messages[0].content).toContain('Rules:\nBe terse.\n\n');
});

test('rationales are printed with the labels', async () => {
  await fixture.seed('reasoned', 1);
  const { stdout } = await runCommand('label -d reasoned --taxonomy turn-phase --model m --rationales --format jsonl');
  expect(JSON.parse(stdout.split('\n')[1])).toMatchObject({ unit: 2, by: 'llm', reason: 'Scripted reason 2' });
});

test('an own taxonomy is versioned, and new wording makes a new judge but keeps what people gave', async () => {
  const { service } = fixture;
  const text = readFileSync('examples/risk.yaml', 'utf8');
  const first = await runCommand(
    'label examples/runs/bash/page-count.json -d own --model m --taxonomy examples/risk.yaml',
  );
  expect(first.stdout).toContain('safe local system destructive');
  const [{ trajectory }] = await service.getLabelRows('own');
  await service.post('/v1/datasets/own/labels', `trajectory,taxonomy,unit,label,rater\n${trajectory},risk,1,system,p1`);

  const shown = writeFixtureFile('shown.yaml', (await runCommand('taxonomy show risk')).stdout);
  expect((await runCommand(`taxonomy add ${shown}`)).stdout).toContain('version 1');
  const reworded = text.replace(/( {2}safe:.*\n)( {2}local:.*\n)/, '$2$1').replace('Only reads', 'Merely reads');
  expect((await service.post('/v1/taxonomies', reworded)).version).toBe(2);
  expect((await service.get('/v1/taxonomies/risk?version=1')).labels[0].meaning).toContain('Only reads');
  await service.runJob({ dataset: 'own', taxonomy: 'risk', model: 'm' });
  const firstUnits = (await service.getLabelRows('own')).filter(({ unit }) => unit === 1);
  expect(firstUnits.map(({ rater, label }) => [rater.slice(0, 6), label])).toEqual([
    ['llm:m', 'safe'],
    ['p1', 'system'],
    ['llm:m~', 'safe'],
  ]);

  const changed = await service.request('POST', '/v1/taxonomies', text.replaceAll('destructive', 'fatal'));
  expect([changed.status, changed.json.detail]).toEqual([409, expect.stringContaining('new id')]);
  expect((await runCommand('label -d own --taxonomy risk')).stderr).toContain('Name a model');
});

test('at a terminal, the labels of many runs are summarized unless a format is given', async () => {
  await fixture.seed('many', 41, 1);
  const runAtTerminal = async (options: string) => {
    const command = `"${process.execPath}" "${resolvePackagePath('dist', 'turnmark.js')}" label -d many ${options}`;
    const env = { PATH: process.env.PATH, ...fixture.service.env };
    return (await promisify(execFile)('script', ['-qec', command, '/dev/null'], { env })).stdout;
  };
  const summary = await runAtTerminal('--taxonomy turn-phase');
  expect(summary).toMatch(/turn-phase +rules +\w +41 +100[^]*Summary of 41 runs/);
  expect(summary).not.toContain('run-40');
  expect(await runAtTerminal('--taxonomy turn-phase --format table')).toContain('run-40');
});

test('a dry run without a provider prints the estimate and fails', async () => {
  const args = ['label', 'examples/runs/bash', '--model', 'm', '--dry-run'];
  expect(await runCli(args, { env: { TURNMARK_DATA: join(directory.path, 'data') } })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('Requests:'),
    stderr: expect.stringMatching(/could not start.*OPENAI_API_KEY/),
  });
});
