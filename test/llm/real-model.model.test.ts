import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { findFreePort, superviseProcess } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

// The model is far too small to be right, so these tests assert only what holds for any response.
const prefix = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'turnmark/llama');
const directory = createTemporaryDirectory();
let server;
let service;

/** Needs `.ci/install-model`. Output is capped through `extra_body`, because the model often never stops. */
async function startLlamaServer(...flags: string[]) {
  const port = await findFreePort();
  const args = ['--model', join(prefix, 'model.gguf'), '--port', String(port), ...flags];
  const { stop } = await superviseProcess(join(prefix, 'bin/llama-server'), args, /server is listening/);
  const provider = {
    base_url: `http://127.0.0.1:${port}/v1`,
    models: ['*'],
    extra_body: { max_completion_tokens: 160, seed: 1 },
  };
  return {
    env: { TURNMARK_PROVIDERS: directory.write(`providers-${port}.json`, { llama: provider }) },
    close: () => stop('SIGKILL'),
  };
}

const runCommand = (...args: string[]) => runCli(args, { env: { ...service.env, ...server.env } });

beforeAll(async () => {
  server = await startLlamaServer();
  service = await startTestService(server.env, { agents: 2 });
  for (let index = 0; index < 4; index++) {
    const run = buildAtifRun(`run-${index}`, [...phaseCommands, `cat part-${index}.py`]);
    await service.importRun('study', run, 'kind=repair');
  }
});
afterAll(async () => {
  await service?.close();
  await server?.close();
  directory.remove();
});

test.each(['llm', 'cascade'])('the %s judge labels every unit or counts it as failed', async (judge) => {
  await runCommand('label', '--dataset', 'study', '--judge', judge, '--model', 'local');
  const [job] = (await service.get('/v1/jobs?dataset=study')).jobs.filter((entry) => entry.judge === judge);
  const rows = await service.getLabelRows('study', `rater=${judge}:local`);
  expect(job.done + job.failed).toBe(24);
  expect(rows).toHaveLength(job.done);
  expect(job.done).toBeGreaterThan(0);
});

test('a question is answered with checked quotations or counted as failed, and its answers give categories', async () => {
  const options = ['--dataset', 'study', '--model', 'local'];
  await runCommand('ask', 'What did the agent do?', '--answer', 'text', '--id', 'summary', '--sample', '2', ...options);
  const { answers } = await service.get('/v1/datasets/study/answers?question=summary');
  expect(answers).toHaveLength(2);
  for (const { label, citations } of answers) expect(citations === undefined).toBe(label === null);

  const { code, stdout, stderr } = await runCommand('categories', 'summary', ...options);
  if (code === 0) expect((await service.post('/v1/taxonomies', stdout)).labels.length).toBeGreaterThan(2);
  else expect(stderr).toMatch(/categories need at least 2|no valid categories/);
});

const runArguments = ['run', 'examples/tasks/slug-dashes', '--model', 'local', '--window', '8k', '--max-steps', '2'];
const readRunSummary = (path: string) => JSON.parse(readFileSync(path, 'utf8')).extra;

test('a run is recorded with its outcome', async () => {
  const path = join(directory.path, 'run.json');
  await runCommand(...runArguments, '--out', path);
  expect(readRunSummary(path)).toMatchObject({ outcome: 'unresolved', setting: { model: 'local', window: 8192 } });
});

test('a server whose context is below the window gives no outcome', async () => {
  const smallServer = await startLlamaServer('--ctx-size', '2048');
  onTestFinished(smallServer.close);
  const path = join(directory.path, 'small.json');
  const { code, stderr } = await runCli([...runArguments, '--out', path], { env: smallServer.env });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/2,?048/)]);
  expect(readRunSummary(path).outcome ?? null).toBeNull();
});

test('a sweep stores a run for each setting', async () => {
  const study = {
    models: ['local'],
    settings: { tier: ['T0', 'T4'], window: '8k' },
    limits: { max_steps: 2 },
    tasks: resolve('examples/tasks/slug-dashes'),
  };
  const result = await runCommand('sweep', directory.write('study.yaml', study), '--dataset', 'swept');
  expect(result).toMatchObject({ code: 0 });
  expect(await service.get('/v1/datasets/swept/sweep')).toMatchObject({ state: 'done', done: 2 });
});
