import { crc32, gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createTar } from '../formats/archives.ts';
import * as logs from '../formats/logs.ts';
import { atifSteps, createAtif, createHarborResult, toJsonLines } from '../formats/logs.ts';
import { buildAtifRun } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createTestDataset, type Files, type TestService, toBytes } from './support.ts';

let service: TestService;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const createZip = (files: Files) =>
  zipSync(Object.fromEntries(Object.entries(files).map(([name, file]) => [name, toBytes(file)])));

describe('a Harbor job', () => {
  const job = {
    'job/config.json': { job_name: 'job', agents: [{ name: 'claude-code' }] },
    'job/result.json': { n_total_trials: 5 },
    'job/three-logs__a1/result.json': createHarborResult('three-logs', 1, { agent_result: { cost_usd: 0.4 } }),
    'job/three-logs__a1/agent/trajectory.json': createAtif(atifSteps.slice(1)),
    'job/three-logs__a1/agent/claude-code.txt': `warning: old version\n${toJsonLines(logs.claudeStream)}`,
    'job/three-logs__a1/agent/sessions/main-1.jsonl': toJsonLines(logs.claudeSession),
    'job/timed-out__a1/result.json': createHarborResult('timed-out', 1, {
      exception_info: { exception_type: 'AgentTimeoutError' },
    }),
    'job/timed-out__a1/agent/claude-code.txt': toJsonLines(logs.claudeStream).slice(0, -20),
    'job/never-began__a1/result.json': createHarborResult('never-began', null, {
      exception_info: { exception_type: 'BuildError' },
    }),
    'job/rounds__a1/result.json': createHarborResult('rounds', null),
    'job/rounds__a1/verifier/reward.txt': '0\n',
    'job/rounds__a1/agent/codex.txt': toJsonLines(logs.createCodexExec('two')),
    'job/rounds__a1/agent/round-1.txt': toJsonLines(logs.createCodexExec('one')),
    'job/rounds__a1/agent/round-2.txt': toJsonLines(logs.createCodexExec('two')),
  };
  const setting = { benchmark: 'terminal-bench', harness: 'claude-code', model: 'small', reasoning_effort: 'high' };
  const expected = [
    { task: 'never-began', turns: 0, outcome: null, stop_reason: 'BuildError' },
    { task: 'rounds', turns: 4, outcome: 'unresolved' },
    { task: 'three-logs', trial: 'three-logs__a1', turns: 2, actions: 2, outcome: 'resolved', cost_usd: 0.4 },
    { task: 'timed-out', turns: 2, outcome: 'resolved', stop_reason: 'AgentTimeoutError' },
  ].map((run) => ({ ...run, kind: 'terminal' }));

  test('gives one run for each trial, from its fullest log, with no secret in its setting', async () => {
    const dataset = createTestDataset(service);
    expect(await dataset.upload(job)).toMatchObject({ errors: [], skipped: 2 });
    const runs = await dataset.listRuns();
    expect(runs).toMatchObject(expected);
    for (const run of runs) expect(run.setting).toEqual(setting);
    expect((await dataset.exportRuns('where=task=three-logs'))[0].steps[0].message).toBe(logs.task);
  });

  test('gives the same runs in any order, and from any archive', async () => {
    const dataset = createTestDataset(service);
    await dataset.upload(job);
    const same = { imported: [], duplicates: 4, errors: [] };
    expect(await dataset.upload(Object.fromEntries(Object.entries(job).reverse()))).toMatchObject(same);
    for (const archive of [
      createZip(job),
      createTar(job),
      gzipSync(createTar(job)),
      createZip({ 'inner.zip': createZip(job) }),
    ]) {
      expect(await service.post(`${dataset.path}/trajectories`, archive)).toMatchObject(same);
    }
  });

  test.each([
    [
      { 't/result.json': createHarborResult('t', 1), 't/agent/aider.txt': 'I edited app.py' },
      /aider.txt is not in a known/,
    ],
    [{ 't/result.json': createHarborResult('t', 1, { agent_result: { n_output_tokens: 9 } }) }, /the agent answered/],
    [
      { 't/result.json': createHarborResult('t', 1), 't/agent/trajectory.json': '{"steps": [' },
      /trajectory.json: .*cut off/,
    ],
    [{ 't/config.json': { trial_name: 't' }, 't/agent/trajectory.json': createAtif() }, /has not finished/],
  ])('a trial whose log is missing or unreadable is an error, and no run without turns: %#', async (files, cause) => {
    expect(await createTestDataset(service).upload(files)).toMatchObject({
      status: 400,
      detail: expect.stringMatching(cause),
    });
  });
});

describe('a run in several files', () => {
  const summarizeImport = async (files: Files) => {
    const { imported, errors } = await createTestDataset(service).upload(files);
    return [...errors, ...imported.map((run) => `${run.parent ? 'subagent' : 'run'} ${run.turns}`)];
  };

  test('a continuation is the same run, and its copied history counts once', async () => {
    const copied = atifSteps.map((step) => ({ ...step, is_copied_context: true }));
    const handOver = {
      source: 'system',
      observation: { results: [{ subagent_trajectory_ref: [{ trajectory_path: 'help.json' }] }] },
    };
    const files = {
      'a.trajectory.cont-1.json': createAtif([...copied, atifSteps[0]], {
        continued_trajectory_ref: 'trajectory.json',
      }),
      'a.trajectory.json': createAtif([...atifSteps, handOver], { continued_trajectory_ref: 'trajectory.cont-1.json' }),
      'help.json': createAtif([...copied, atifSteps[1]]),
    };
    expect(await summarizeImport(files)).toEqual(['run 3', 'subagent 1']);
    const alone = await createTestDataset(service).upload({ 'a.json': files['a.trajectory.json'] });
    expect(alone.notes).toEqual([
      { file: 'a.json', message: expect.stringContaining('continues in trajectory.cont-1.json') },
    ]);
  });

  test("subagents' files join their session", async () => {
    const claude = {
      'p/main-1.jsonl': toJsonLines(logs.claudeSession),
      'p/main-1/subagents/agent-7.jsonl': toJsonLines(logs.createClaudeLines({ isSidechain: true, agentId: '7' })),
    };
    const gemini = {
      'chats/session-2026-01-01-abcdef12.json': { ...logs.geminiHeader, messages: logs.gemini },
      'chats/abcdef12-main/x.json': { sessionId: 'x', projectHash: 'p', kind: 'subagent', messages: logs.gemini },
    };
    for (const files of [claude, gemini]) expect(await summarizeImport(files)).toEqual(['run 2', 'subagent 2']);
  });

  test("OpenHands' event files are one run, and its copies of a run are none", async () => {
    const events = logs.openHandsSdk.map((event, n) => [`c/events/event-0000${n}-id.json`, event]);
    expect(await summarizeImport({ ...Object.fromEntries(events), 'c/base_state.json': { id: 'c' } })).toEqual([
      'run 2',
    ]);
    const calls = {
      'o/llm_completions/t/1.json': { messages: logs.chat.slice(0, 4) },
      'o/llm_completions/t/2.json': { messages: logs.chat },
    };
    expect(await summarizeImport(calls)).toEqual(['run 2']);
    expect(await summarizeImport({ ...calls, 'o/output.jsonl': logs.logs['OpenHands output'] })).toEqual(['run 2']);
  });

  test("an Inspect sample takes its model from the log's header", async () => {
    const dataset = createTestDataset(service);
    const log = createZip({
      'header.json': logs.inspectHeader,
      'summaries.json': [{}],
      'samples/1_epoch_1.json': logs.inspectSample,
    });
    await dataset.upload({ 'log.eval': log });
    expect(await dataset.listRuns()).toMatchObject([
      { task: 'empty-input', outcome: 'resolved', setting: { model: 'small' } },
    ]);
  });
});

test('a zip entry may be in Zstandard, as newer Inspect logs are, and its checksum is checked', async () => {
  const content = toBytes(logs.inspectSample);
  // A frame of one last block that is stored as it is.
  const frame = Buffer.concat([Buffer.from('28b52ffd0050000000', 'hex'), content]);
  frame.writeUIntLE((content.length << 3) | 1, 6, 3);
  const archive = Buffer.from(zipSync({ 'samples/1_epoch_1.json': frame }, { level: 0 }));
  const directory = archive.lastIndexOf('PK\x01\x02');
  archive.writeUInt16LE(93, directory + 10);
  expect((await createTestDataset(service).upload({ 'log.eval': archive })).detail).toContain('fails its checksum');
  archive.writeUInt32LE(crc32(content), directory + 16);
  expect((await createTestDataset(service).upload({ 'log.eval': archive })).imported).toMatchObject([{ turns: 2 }]);
});

describe('bad input', () => {
  test('broken files are named, other files are counted, and the rest import', async () => {
    const result = await createTestDataset(service).upload({
      'a/good.json.gz': gzipSync(JSON.stringify(createAtif())),
      'a/cut.json': JSON.stringify(createAtif()).slice(0, 200),
      'a/cut.tar.gz': gzipSync(
        createTar({ 'x.json': logs.createMiniLog(), 'y.json': logs.createSweAgentLog() }),
      ).subarray(0, -60),
      'a/cut.zip': createZip({ 'x.json': logs.createMiniLog() }).subarray(0, -30),
      'a/new-layout.json': { episode: [{ role: 'bot', says: 'ls' }] },
      'a/run.log': 'INFO started\n{"role": "user", "content": "quoted in a log"}\n',
      'a/config.json': { temperature: 0 },
      'a/tsconfig.json': '{ "strict": true, /* comment */ }',
      'a/plot.png': Buffer.from([0x89, 0x50, 0, 0]),
    });
    expect(result).toMatchObject({ status: 200, imported: [{ name: 'main-1' }], skipped: 4 });
    expect(Object.fromEntries(result.errors.map(({ file, message }) => [file, message]))).toEqual({
      'a/cut.json': expect.stringContaining('cut off'),
      'a/cut.tar.gz': expect.stringContaining('damaged or cut off'),
      'a/cut.zip': expect.stringContaining('damaged or cut off'),
      'a/new-layout.json': expect.stringContaining('not in a known trajectory format'),
    });
  });

  test.each(['{"steps": [', '{"hello": 1}', 'plain words', ''])(
    'the body %j is refused and makes no dataset',
    async (body) => {
      const { path } = createTestDataset(service);
      const { status, json } = await service.request('POST', `${path}/trajectories?filename=sent.json`, body);
      expect([status, json.detail]).toEqual([400, expect.stringMatching(/^sent\.json: /)]);
      expect((await service.request('GET', `${path}/trajectories`)).status).toBe(404);
    },
  );

  test('a multipart body that ends early stores nothing', async () => {
    const { path } = createTestDataset(service);
    const part = `--b\r\nContent-Disposition: form-data; name="file"; filename="a.json"\r\n\r\n${JSON.stringify(createAtif())}`;
    for (const body of [part, `${part}\r\n${part}`, 'no parts']) {
      const headers = { authorization: `Bearer ${service.token}`, 'content-type': 'multipart/form-data; boundary=b' };
      expect((await fetch(`${service.url}${path}/trajectories`, { method: 'POST', headers, body })).status).toBe(400);
    }
  });

  test('an archive that unpacks without end is refused', async () => {
    const bomb = Buffer.concat(Array(60).fill(gzipSync(Buffer.alloc(16 * 1024 ** 2))));
    const { status, json } = await service.request('POST', `${createTestDataset(service).path}/trajectories`, bomb);
    expect([status, json.detail]).toEqual([413, expect.stringContaining('200 times its size')]);
    const nested = [1, 2, 3, 4, 5].reduce((inner) => gzipSync(inner), toBytes(createAtif()));
    expect(await createTestDataset(service).upload({ nested })).toMatchObject({ status: 413 });
  });

  test('no directory name hides the runs in it', async () => {
    const directories = ['node_modules/x', 'nightly.eval', 'agent', 'agent/verifier', 'events', 'samples'];
    const files = Object.fromEntries(
      directories.map((directory) => [`${directory}/run.json`, buildAtifRun(directory, ['ls'])]),
    );
    expect((await createTestDataset(service).upload({ ...files, 'config.json': {} })).imported).toHaveLength(
      directories.length,
    );
  });

  test('NUL and lone surrogates are stored, and steps come back unchanged', async () => {
    const dataset = createTestDataset(service);
    const unusualText = 'a\0b\uD800';
    await dataset.upload({
      'odd.json': buildAtifRun(unusualText, [unusualText], {
        task: unusualText,
        trial: unusualText,
        stop_reason: unusualText,
        patch: unusualText,
        setting: { note: unusualText },
      }),
    });
    await dataset.upload({ 'report.json': { [unusualText]: { resolved: true } } });
    expect(await dataset.listRuns()).toMatchObject([{ name: 'a\uFFFDb\uFFFD', outcome: 'resolved' }]);
    expect(await dataset.exportRuns()).toMatchObject([
      { steps: [{}, { tool_calls: [{ arguments: { command: unusualText } }] }], extra: { patch: unusualText } },
    ]);
  });
});

describe('large input', () => {
  test('a log past the size limit is refused', async () => {
    const body = Buffer.alloc(257 * 1024 ** 2, 'x').fill('{"steps": "', 0, 11);
    const { status, json } = await service.request('POST', `${createTestDataset(service).path}/trajectories`, body);
    expect([status, json.detail]).toEqual([413, 'upload: the file is over the limit of 256 MB']);
  });

  test('a run of 2,000 turns and 50 MB imports, and exports whole', async () => {
    const dataset = createTestDataset(service);
    const run = buildAtifRun('long', Array(2_000).fill('cat build.log'));
    for (const step of run.steps.slice(1))
      step.observation.results[0].content = `${step.step_id} built\n`.padEnd(25_000, '.');
    expect((await dataset.upload({ 'long.json': run })).imported).toMatchObject([{ turns: 2_000 }]);
    expect((await dataset.exportRuns())[0].steps.at(-1).observation.results[0].content).toHaveLength(25_000);
  });

  test('a long JSON Lines body is read in parts, and a broken line is named by its number', async () => {
    const rows = Array.from({ length: 300 }, (_, n) =>
      JSON.stringify(buildAtifRun(`run-${n}`, [`echo ${'x'.repeat(40_000)}`])),
    );
    rows[249] = rows[249].slice(0, -5);
    const result = await service.post(
      `${createTestDataset(service).path}/trajectories?filename=all.jsonl`,
      rows.join('\n'),
    );
    expect(result.imported.map((run) => run.name)).toEqual(rows.map((_, n) => `run-${n}`).toSpliced(249, 1));
    expect(result.errors).toEqual([{ file: 'all.jsonl', message: expect.stringMatching(/^line 250: /) }]);
  });

  test.each(['a', '{}'])('a great many lines of %s among runs are counted, and not each named', async (invalidLine) => {
    const body = `${JSON.stringify(buildAtifRun('run', ['ls']))}\n${`${invalidLine}\n`.repeat(20_000)}`;
    const { imported, errors } = await service.post(
      `${createTestDataset(service).path}/trajectories?filename=a.jsonl`,
      body,
    );
    expect([imported.length, errors.length]).toEqual([1, 1_001]);
    expect(errors[0].message).toMatch(/^line 2: /);
    expect(errors.at(-1).message).toBe('19000 more lines or items cannot be read');
  });
});

test('a stop reason is known where the log shows how the run ended, and each word for an overflow is one', async () => {
  const dataset = createTestDataset(service);
  const overflow = { type: 'result', subtype: 'success', is_error: true, result: 'Prompt is too long' };
  await dataset.upload({
    '1.jsonl': toJsonLines([...logs.claudeStream, overflow]),
    '2.traj': logs.createSweAgentLog({ exit_status: 'submitted (exit_context)' }),
    '3/result.json': createHarborResult('a', 0, { exception_info: { exception_type: 'ContextLengthExceededError' } }),
    '4.jsonl': logs.logs['OpenHands output'],
    '5.json': logs.logs.Inspect,
    '6.json': createAtif(),
  });
  const reasons = [...Array(3).fill('context_overflow'), 'completed', 'completed', null];
  expect((await dataset.listRuns()).map((run) => run.stop_reason)).toEqual(reasons);
});

describe('identity and setting', () => {
  test('the same steps under two settings are two runs, however the file is spaced', async () => {
    const dataset = createTestDataset(service);
    await dataset.upload({ 'a.json': createAtif() }, 'set=window=32k');
    expect(
      (await dataset.upload({ 'b.json': `\uFEFF${JSON.stringify(createAtif(), null, 2)}` }, 'set=Window=32768'))
        .duplicates,
    ).toBe(1);
    expect((await dataset.upload({ 'a.json': createAtif() }, 'set=window=64k')).imported).toHaveLength(1);
  });

  test('a final ** never lets a key capture a file name', async () => {
    const dataset = createTestDataset(service);
    const files = { 'small/T0/a.json': buildAtifRun('a', ['ls']), 'small/b.json': buildAtifRun('b', ['ls']) };
    expect((await dataset.upload(files, 'pattern={model}/{tier}/**')).errors).toMatchObject([{ file: 'small/b.json' }]);
    await service.request('PATCH', `${dataset.path}/trajectories`, { all: true, pattern: '**/{arm}/**' });
    expect(await dataset.listRuns()).toMatchObject([{ setting: { model: 'small', tier: 'T0', arm: 'T0' } }]);
  });

  test('a pattern gives task, trial and setting, and a path that it does not match is an error', async () => {
    const dataset = createTestDataset(service);
    const query = 'pattern={model}/{tier}-{window}/{task}.{trial}.json&set=kind=Terminal';
    const { errors } = await dataset.upload(
      { 'big-2/t4-32k/sort.1.json': createAtif(), 'stray.json': createAtif() },
      query,
    );
    expect(errors).toEqual([{ file: 'stray.json', message: expect.stringContaining('does not match stray.json') }]);
    const setting = { model: 'big-2', tier: 'T4', window: 32_768 };
    expect(await dataset.listRuns()).toMatchObject([{ task: 'sort', trial: '1', kind: 'terminal', setting }]);
  });

  test.each(['set=tier', 'set=kind=other', 'set=a=1&set=a=2', 'pattern=**', 'where=tier'])(
    '%s is refused',
    async (query) => {
      expect((await createTestDataset(service).upload({ 'a.json': createAtif() }, query)).status).toBe(400);
    },
  );
});
