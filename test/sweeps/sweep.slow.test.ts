import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toAtif } from '../../src/formats/to-atif.ts';
import { createTrajectory } from '../../src/trajectory/model.ts';
import { buildBashCall, createTestDirectory } from '../harness/support.ts';
import { runCli, spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch } from '../support/model-jobs.ts';
import { errors } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import {
  buildSmallStudy,
  createSweepStopCheck,
  createTasksDirectory,
  getTaskName,
  isFirstTurn,
  startSolvingEndpoint,
  writeStudyFile,
} from './support.ts';

/** On its own, each command takes seconds to open the database and load the harness. A service does that once. */
async function setUpFixture(interfere, { withService = false } = {}) {
  const endpoint = await startSolvingEndpoint(interfere);
  const service = withService ? await startTestService(endpoint.env, { agents: 4 }) : undefined;
  onTestFinished(() => service?.close());
  const env = service?.env ?? { ...endpoint.env, TURNMARK_DATA: createTestDirectory(), TMPDIR: createTestDirectory() };
  const args = (study, ...more) => ['sweep', writeStudyFile(study), '--dataset', 'd', ...more];
  const cli = (...words) => runCli(words, { env });
  const runs = async () => {
    const lines = (await cli('export', '--dataset', 'd')).stdout.trim().split('\n');
    return lines.flatMap((line) => (line ? JSON.parse(line).extra : []));
  };
  const outcomes = async () => (await runs()).map(({ task, outcome }) => `${task} ${outcome}`).sort();
  return { endpoint, env, args, cli, runs, outcomes, sweep: (study, ...more) => cli(...args(study, ...more)) };
}

const hang = { fault: 'hang' };

test('a dry run calls nothing; a sweep stores, labels and compares; a longer study adds only what is new', async () => {
  const { endpoint, sweep, cli, runs } = await setUpFixture(undefined, { withService: true });
  const tasks = createTasksDirectory(2);
  const study = buildSmallStudy(tasks, {
    models: [{ name: 'm', price: '1/2' }],
    settings: { tier: ['T0', 'T4'], planning: false },
  });
  expect((await sweep(study, '--dry-run')).stdout).toMatch(/1 model x 2 settings x 2 tasks x 1 trial = 4 runs/);
  expect([endpoint.requests, (await cli('datasets', '--json')).stdout]).toEqual([
    [],
    expect.not.stringContaining('"d"'),
  ]);

  const first = await sweep(study);
  expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/against T0: success[^]*McNemar/) });
  expect((await runs())[0]).toMatchObject({
    trial: '1',
    outcome: 'resolved',
    setting: { benchmark: 'tasks', model: 'm' },
  });
  const labels = await cli('export', '--dataset', 'd', '--labels', 'jsonl');
  expect(labels.stdout.match(/"label":"C"/g)).toHaveLength(4);

  const longer = { ...study, trials: 2 };
  const estimate = JSON.parse((await sweep(longer, '--dry-run', '--json')).stdout);
  expect(estimate).toMatchObject({ runs: 8, stored: 4, projected: expect.closeTo(estimate.cap.used, 9) });
  expect(JSON.parse((await sweep(longer, '--json')).stdout)).toMatchObject({ state: 'done', done: 8 });
  expect(endpoint.started()).toHaveLength(8);
});

test('runs of a task whose files changed are not mixed with its stored runs', async () => {
  const { endpoint, sweep } = await setUpFixture(undefined, { withService: true });
  const study = buildSmallStudy(createTasksDirectory(2));
  const editTask = (text) => writeFileSync(join(study.tasks, 't2/instruction.md'), text);
  expect((await sweep(study)).code).toBe(0);
  // The hash outlives a study that omits the task.
  expect((await sweep({ ...study, tasks: join(study.tasks, 't1') })).code).toBe(0);

  editTask('t2, made easier');
  const longer = { ...study, trials: 2 };
  const refusal = { code: 1, stderr: expect.stringMatching(/files of 1 task changed.*tasks\/t2/) };
  expect([await sweep(longer, '--dry-run'), await sweep(longer)]).toMatchObject([refusal, refusal]);
  expect(endpoint.started()).toHaveLength(2);

  // A run during which the files change is not stored.
  endpoint.script.interfere = (request) => {
    if (getTaskName(request) !== 't1') editTask('t2, third version');
  };
  const marked = { ...study, set: { task_version: 2 } };
  const result = JSON.parse((await sweep(marked, '--json')).stdout);
  expect(result).toMatchObject({
    done: 1,
    failed: 1,
    errors: [{ task: 't2', error: expect.stringMatching(/differ/) }],
  });
  // That version has no stored run, so the changed files are accepted.
  expect(JSON.parse((await sweep(marked, '--json')).stdout)).toMatchObject({ done: 2, failed: 0 });
});

test('a refused task is reported and skipped, and a setting can replace the system prompt', async () => {
  const { endpoint, sweep, runs } = await setUpFixture(undefined, { withService: true });
  const tasks = createTasksDirectory(3, {
    t2: { 'task.toml': '[agent' },
    t3: { 'environment/docker-compose.yaml': '' },
  });
  const promptPath = join(createTestDirectory({ 'terse.md': '\uFEFFBe terse.\r\n' }), 'terse.md');
  const study = buildSmallStudy(tasks, { settings: { planning: false, system_prompt: ['default', promptPath] } });
  const { code, stdout, stderr } = await sweep(study, '--json');
  const result = JSON.parse(stdout);
  expect([code, result.done, result.total, result.refused_tasks.length]).toEqual([1, 2, 2, 2]);
  expect(stderr).toMatch(/Skipping .*t2: [^]*Skipping .*t3: .*compose/);

  const prompts = endpoint.requests.filter(isFirstTurn).map(({ messages }) => messages[0].content);
  expect(prompts.filter((prompt) => prompt.startsWith('Be terse.'))).toHaveLength(1);
  const values = (await runs()).flatMap(({ setting }) => setting.system_prompt ?? []);
  expect(result.system_prompts).toEqual({ [values.join()]: promptPath });

  const onlyRefused = await sweep({ ...study, tasks: join(study.tasks, 't3') });
  expect(onlyRefused).toMatchObject({ code: 1, stderr: expect.stringMatching(/no task that can run[^]*compose/) });
});

test.each(['SIGKILL', 'SIGINT'])('after %s it resumes, and repeats only the run that was in flight', async (signal) => {
  const { endpoint, env, args, sweep, outcomes } = await setUpFixture((request) =>
    getTaskName(request) === 't3' ? hang : undefined,
  );
  const study = buildSmallStudy(createTasksDirectory(4), { concurrency: 1 });
  const first = spawnCli(args(study), { env });
  await waitUntil(() => endpoint.started().includes('t3'));
  await first.stop(signal);

  endpoint.script.interfere = () => undefined;
  expect(await sweep(study)).toMatchObject({ code: 0, stderr: expect.stringMatching(/2 already stored/) });
  expect(endpoint.started()).toEqual(['t1', 't2', 't3', 't3', 't4']);
  expect(await outcomes()).toEqual(['t1 resolved', 't2 resolved', 't3 resolved', 't4 resolved']);
});

test('the cap holds over runs in parallel, no run that it interrupted is scored, and a higher one resumes', async () => {
  const respondWithHighUsage = (request) => ({
    ...(isFirstTurn(request) && { toolCalls: [buildBashCall('touch done')] }),
    content: 'Go.',
    usage: { output: 1000 },
  });
  const { endpoint, sweep, outcomes } = await setUpFixture(respondWithHighUsage, { withService: true });
  // A dollar a call, and two calls a run.
  const study = buildSmallStudy(createTasksDirectory(6), {
    models: [{ name: 'm', price: '0,1000' }],
    limits: { max_output_tokens: 1000 },
  });
  const capped = await sweep(study, '--budget', '7.5');
  expect(capped).toMatchObject({ code: 1, stderr: expect.stringMatching(/paused\. The budget is reached/) });
  expect(endpoint.requests).toHaveLength(7);
  expect((await outcomes()).filter((line) => !line.endsWith(' resolved'))).toEqual([]);

  const resumed = JSON.parse((await sweep(study, '--budget', '20', '--json')).stdout);
  expect(resumed).toMatchObject({ state: 'done', done: 6, spend: { spent: endpoint.requests.length } });
});

describe("infrastructure errors are never scored as the model's failure", () => {
  const rejection = { status: 400, body: { error: { message: 'The template broke' } } };

  test('a run is retried, reported if it keeps failing, and tried again on resume', async () => {
    let transientErrorCount = 1;
    const { endpoint, sweep, outcomes } = await setUpFixture(
      (request) =>
        getTaskName(request) === 't2' ||
        (getTaskName(request) === 't1' && !isFirstTurn(request) && transientErrorCount-- > 0)
          ? rejection
          : undefined,
      { withService: true },
    );
    const files = {
      t3: { 'environment/Dockerfile': 'FROM any\nRUN echo no space; false' },
      t4: { 'tests/test.sh': 'true' },
    };
    const study = buildSmallStudy(createTasksDirectory(4, files));
    const first = await sweep(study);
    expect(first.code).toBe(1);
    for (const cause of [/t2: .*template broke/, /t3: .*no space/, /t4: .*wrote no reward/, /2 runs failed/]) {
      expect(first.stderr).toMatch(cause);
    }
    expect(endpoint.started().sort()).toEqual(['t1', 't1', 't2', 't2', 't2', 't4']);
    expect(await outcomes()).toEqual(['t1 resolved', 't4 null']);

    endpoint.script.interfere = () => undefined;
    await sweep({ ...study, tasks: join(study.tasks, 't[124]') });
    expect(await outcomes()).toEqual(['t1 resolved', 't2 resolved', 't4 null']);
  });

  const down = { ...errors.server(), headers: { 'retry-after-ms': '1' } };
  test.each([
    ['a spent quota', errors.quota(), /quota is used up/, false],
    ['an endpoint that stays down', down, /endpoint keeps failing/, true],
  ])('%s pauses the sweep early', async (_, response, cause, withService) => {
    const { endpoint, sweep, outcomes } = await setUpFixture(() => response, { withService });
    const result = await sweep(buildSmallStudy(createTasksDirectory(30)));
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
    expect(new Set(endpoint.started()).size).toBeLessThan(15);
    expect(await outcomes()).toEqual([]);
  });
});

describe('with a service', () => {
  async function startServer(env, ...args) {
    const server = await spawnServer(env, ...args);
    onTestFinished(() => server.stop());
    return server;
  }

  test('one without --run-agents runs no command', async () => {
    const { endpoint, env, sweep } = await setUpFixture();
    await startServer(env);
    const marker = join(createTestDirectory(), 'ran');
    const study = buildSmallStudy(
      createTasksDirectory(1, { t1: { 'environment/Dockerfile': `FROM any\nRUN touch ${marker}` } }),
    );
    expect(await sweep(study)).toMatchObject({ code: 1, stderr: expect.stringMatching(/--run-agents/) });
    expect([existsSync(marker), endpoint.requests]).toEqual([false, []]);
  });

  test("only one with --run-agents takes over a killed command's sweep", async () => {
    const { endpoint, env, args } = await setUpFixture(() => hang);
    const command = spawnCli(args(buildSmallStudy(createTasksDirectory(1))), { env });
    await waitUntil(() => endpoint.requests.length > 0);
    await command.stop('SIGKILL');
    endpoint.script.interfere = () => undefined;

    const plain = await startServer(env);
    // Its first reconciliation has completed by the time it finishes a job.
    await plain.importRun('other', {
      messages: [
        { role: 'user', content: 'a' },
        { role: 'assistant', content: 'b' },
      ],
    });
    await plain.runJob({ dataset: 'other' });
    expect(await plain.get('/v1/datasets/d/sweep')).toMatchObject({ state: 'running', in_flight: 0, done: 0 });
    await plain.stop();
    expect(await waitUntil(createSweepStopCheck(await startServer(env, '--run-agents'), 'd'))).toMatchObject({
      state: 'done',
      done: 1,
    });
    expect(endpoint.started()).toHaveLength(2);
  });

  test('over HTTP an admin, and nobody else, starts, pauses and resumes one, and gets its predictions', async () => {
    const held = createLatch();
    const { endpoint, env, cli } = await setUpFixture(() => held.opened);
    const server = await startServer(env, '--run-agents', '1');
    const repair = { 'task.toml': '[metadata]\nkind = "repair"' };
    const study = buildSmallStudy(createTasksDirectory(2, { t1: repair, t2: repair }), {
      settings: { tier: ['T0', 'T1'], planning: false },
    });
    const path = '/v1/datasets/d/sweep';
    expect((await (await server.createUser('ann')).request('POST', path, study)).status).toBe(403);
    expect((await server.request('POST', path, { ...study, tasks: 'tasks' })).json.detail).toMatch(/absolute path/);

    await server.post(path, study);
    await waitUntil(() => endpoint.requests.length > 0);
    await server.post(`${path}/pause`);
    held.open();
    expect(await waitUntil(createSweepStopCheck(server, 'd'))).toMatchObject({ state: 'paused', done: 1, total: 4 });
    await server.post(path, study);
    const { label_job } = await waitUntil(createSweepStopCheck(server, 'd'));
    expect(await server.waitForJobEnd(label_job)).toMatchObject({ state: 'done', done: 8 });

    expect((await cli('predictions', '-d', 'd')).stderr).toMatch(/span 2 settings.*on tier/);
    const { stdout } = await cli('predictions', '-d', 'd', '--where', 'tier=t1');
    const patch = expect.stringContaining('diff --git a/done b/done');
    expect(
      stdout
        .trim()
        .split('\n')
        .sort()
        .map((line) => JSON.parse(line)),
    ).toEqual(['t1', 't2'].map((instance_id) => ({ instance_id, model_name_or_path: 'm', model_patch: patch })));

    const patchless = toAtif(createTrajectory({ task: 't1', kind: 'repair', taskText: 'Fix it' }));
    await server.importRun('imported', patchless);
    const leftOut = { code: 1, stdout: '', stderr: expect.stringMatching(/1 run with no recorded patch/) };
    expect(await cli('predictions', '-d', 'imported')).toMatchObject(leftOut);
  });
});
