import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import {
  buildBashCall,
  buildTaskFiles,
  createScriptHandler,
  createTestDirectory,
  startTestEndpoint,
} from '../harness/support.ts';
import { runCli, spawnCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { errors } from '../support/scripted-endpoint.ts';

async function setUpRunFixture(steps, files = {}) {
  const [endpoint, cwd, temporary] = [
    await startTestEndpoint(createScriptHandler(steps)),
    createTestDirectory(),
    createTestDirectory(),
  ];
  const options = { cwd, env: { ...endpoint.env, TMPDIR: temporary } };
  const task = createTestDirectory(buildTaskFiles(files));
  const common = ['--model', 'm', '--sandbox', 'none', '--out', 'out/run.json'];
  const readOutputFile = (name) => readFileSync(join(cwd, name), 'utf8');
  const readSavedRun = () => existsSync(join(cwd, 'out/run.json')) && JSON.parse(readOutputFile('out/run.json'));
  const run = (...more) => runCli(['run', task, ...common, ...more], options);
  return { endpoint, options, task, common, readOutputFile, readSavedRun, run, temporary };
}

test('it writes ATIF with the setting, stop reason, outcome and measures, and needs no store', async () => {
  const { run, readSavedRun, options, readOutputFile, temporary } = await setUpRunFixture([
    buildBashCall('touch done'),
  ]);
  const components = ['--tier', 't2', '--window', '32k', '--no-planning', '--action-space', 'bash'];
  const result = await run(...components, '--price', '1,2', '--set', 'benchmark=mine', '--events', 'out/events.jsonl');
  expect(result).toMatchObject({ code: 0, stderr: '', stdout: expect.stringMatching(/Outcome +resolved/) });
  expect(readSavedRun().extra).toMatchObject({
    setting: {
      harness: 'turnmark',
      model: 'm',
      benchmark: 'mine',
      tier: 'T2',
      window: 32_768,
      planning: false,
      action_space: 'bash',
    },
    stop_reason: 'completed',
    outcome: 'resolved',
    context: { peak_tokens: expect.any(Number), elisions: 0, recalls: 0, summaries: 0 },
  });
  expect(readSavedRun().final_metrics.total_cost_usd).toBeGreaterThan(0);
  expect(readOutputFile('out/events.jsonl').match(/(?<="type":")\w+/g)).toEqual([
    'start',
    'reply',
    'result',
    'reply',
    'stop',
  ]);
  expect([readdirSync(options.cwd), readdirSync(temporary)]).toEqual([['out'], []]);
});

test('the run is saved as it goes, and an interrupt ends it cleanly with no outcome', async () => {
  const { task, common, options, readSavedRun, temporary } = await setUpRunFixture([
    buildBashCall('echo first'),
    buildBashCall('sleep 600'),
  ]);
  const running = spawnCli(['run', task, ...common], options);
  await waitUntil(() => readSavedRun().steps?.length === 3);
  expect(readSavedRun().steps[1].observation.results[0].content).toMatch(/^first/);
  expect(readSavedRun().extra.stop_reason).toBe(null);
  expect((await running.stop('SIGINT')).code).not.toBe(0);
  expect(readSavedRun().extra).toMatchObject({ stop_reason: 'cancelled', outcome: null });
  expect(readdirSync(temporary)).toEqual([]);
});

test('an unresolved run exits with 0, and an infrastructure error with 1', async () => {
  expect((await (await setUpRunFixture([])).run()).code).toBe(0);
  const noReward = await (await setUpRunFixture([], { 'tests/test.sh': 'echo no pytest' })).run();
  expect(noReward).toMatchObject({ code: 1, stderr: expect.stringMatching(/wrote no reward.*no pytest/) });
  expect(noReward.stdout).toMatch(/Outcome +unknown \(Harbor counts a missing reward as 0/);

  const { run, readSavedRun, endpoint } = await setUpRunFixture([errors.badKey('sk-scripted-key')]);
  const refused = await run();
  expect([refused.code, readSavedRun().extra.stop_reason, readSavedRun().extra.outcome]).toEqual([
    1,
    'model_error',
    null,
  ]);
  expect(refused.stderr + JSON.stringify(readSavedRun())).not.toContain(endpoint.apiKey);
});

test('a run stops before it exceeds the budget', async () => {
  const buildExpensiveResponse = (step) => ({ toolCalls: [buildBashCall(`echo ${step}`)], usage: { output: 10_000 } });
  const { run, readSavedRun } = await setUpRunFixture([1, 2, 3, 4, 5].map(buildExpensiveResponse));
  expect((await run('--price', '0,100', '--budget', '3')).stderr).toMatch(/budget is reached/);
  expect(readSavedRun()).toMatchObject({
    final_metrics: { total_cost_usd: 2 },
    extra: { stop_reason: 'budget', outcome: null },
  });
});

test('--repo works on a copy, and gives a patch and a prediction', async () => {
  const { common, options, readOutputFile } = await setUpRunFixture([buildBashCall('echo new > a.txt')]);
  const repo = createTestDirectory({ 'a.txt': 'old\n' });
  const outputs = ['--patch', 'fix.diff', '--predictions', 'preds.jsonl'];
  expect((await runCli(['run', '--repo', repo, '--prompt', 'Renew', ...common, ...outputs], options)).code).toBe(0);
  expect(readFileSync(join(repo, 'a.txt'), 'utf8')).toBe('old\n');
  expect(readOutputFile('fix.diff')).toMatch(/-old\n\+new\n$/);
  const prediction = {
    instance_id: repo.split('/').at(-1),
    model_name_or_path: 'm',
    model_patch: readOutputFile('fix.diff'),
  };
  expect(JSON.parse(readOutputFile('preds.jsonl'))).toEqual(prediction);
});

test('--predictions writes an array to a .json file, and refuses one that has JSON Lines', async () => {
  const { common, options, readOutputFile } = await setUpRunFixture([]);
  const repos = [createTestDirectory({ a: '' }), createTestDirectory({ a: '' })];
  const runRepo = (repo, path) =>
    runCli(['run', '--repo', repo, '--prompt', 'x', ...common, '--predictions', path], options);
  for (const repo of repos) await runRepo(repo, 'preds.json');
  expect(JSON.parse(readOutputFile('preds.json'))).toMatchObject(
    repos.map((repo) => ({ instance_id: basename(repo) })),
  );
  const linesPath = join(createTestDirectory({ 'old.json': '{"instance_id": "a"}\n' }), 'old.json');
  expect(await runRepo(repos[0], linesPath)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/not a JSON array/),
  });
});

test('with no sandbox it refuses, says how to get one, and calls no model', async () => {
  const { task, options, endpoint } = await setUpRunFixture([], { 'environment/Dockerfile': 'FROM any' });
  const result = await runCli(['run', task, '--model', 'm', '--out', 'run.json'], {
    ...options,
    env: { ...options.env, PATH: createTestDirectory() },
  });
  expect(result.code).toBe(1);
  expect(result.stderr).toMatch(/Install Docker[^]*apt install bubblewrap[^]*"none"/);
  expect(endpoint.requests).toEqual([]);
});

test('bad options are named before any call', async () => {
  const { run, endpoint } = await setUpRunFixture([]);
  for (const [options, cause] of [
    [['--tier', 'T9'], /Unknown tier "T9"; expected one of T0/],
    [['--window', '32'], /window \("32"\) must be/],
    [['--limit', 'max_step=3'], /max_step"[^]*max_steps/],
    [['--set', 'tier=T0'], /"tier" is recorded by the harness/],
    [['--budget', '1'], /--price/],
    [['--prompt', 'x'], /either a task directory/],
    [['--out', '.'], /is not a file/],
  ]) {
    expect(await run(...options)).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
  }
  expect(endpoint.requests).toEqual([]);
});

test('without a TTY, "ask" is denied', async () => {
  const { task, common, options, readSavedRun } = await setUpRunFixture([buildBashCall('touch done')]);
  await runCli(['run', task, ...common, '--ask', 'bash'], { ...options, stdin: 'y\n' });
  expect(readSavedRun().extra.outcome).toBe('unresolved');
});
