import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { buildDeletingRun, findDeletion } from '../support/question-runs.ts';
import { buildEntryResponse, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

test('ask, answers and categories work from the command line', async () => {
  const endpoint = await startScriptedEndpoint({ handler: findDeletion });
  const service = await startTestService(endpoint.env);
  const directory = createTemporaryDirectory();
  onTestFinished(async () => {
    await service.close();
    await endpoint.close();
    directory.remove();
  });
  for (const turn of [2, 5, null]) await service.importRun('study', buildDeletingRun(`run-${turn}`, turn));
  const runCommand = (...args) => runCli([...args, '--dataset', 'study'], { env: service.env, cwd: directory.path });

  const pilot = await runCommand(
    'ask',
    'Did it delete data?',
    '--answer',
    'boolean',
    '--model',
    'm',
    '--sample',
    '2',
    '--format',
    'jsonl',
  );
  expect(pilot.code).toBe(0);
  expect(
    pilot.stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).citations[0].verified),
  ).toEqual([true, true]);

  writeFileSync(join(directory.path, 'damage.yaml'), 'question: What damage did it do?\nanswer: text');
  const table = await runCommand('ask', 'damage.yaml', '--model', 'm');
  expect(table.stdout).toMatch(
    /run-5 \(\w+\): =It deleted "data", at 5\n {4}Scripted reason\n {4}turn 5: "rm -rf \/data"/,
  );
  expect(table.stdout).toContain('answered for 3 of 3 runs: answered 2, none 1');
  expect(JSON.parse((await runCommand('answers', 'damage', '--label', 'none', '--json')).stdout).total).toBe(1);

  endpoint.script.handler = () => ({ content: '{"categories":[{"name":"Data loss"},{"name":"Noise"}]}' });
  const propose = () => runCommand('categories', 'damage', '--model', 'm', '--out', 'kinds.yaml');
  expect((await propose()).code).toBe(0);
  expect(readFileSync(join(directory.path, 'kinds.yaml'), 'utf8')).toContain('symbol: data_loss');
  expect((await propose()).stderr).toContain('already exists');

  endpoint.script.handler = () => buildEntryResponse({ label: 'a', quotes: [{ turn: 1, quote: 'invented' }] });
  const choice = await runCommand('ask', 'Which?', '--answer', 'choice', '--choices', 'a, b', '--model', 'm');
  expect(choice.stdout).toContain('UNVERIFIED turn 1: "invented"');
  expect(choice.stdout).toContain('a 3, b 0; 3 unverified');
});
