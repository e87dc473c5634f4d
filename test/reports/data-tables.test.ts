import { parse } from 'csv-parse/sync';
import { parquetReadObjects } from 'hyparquet';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';
import { createStudy } from './study.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
let study: Awaited<ReturnType<typeof createStudy>>;

const secret = `ghp_${'a1B2c3D4e'.repeat(4)}`;
const buildAction = (command) => ({ tool: 'bash', args: { command }, observation: 'ok' });
const turns = [
  {
    thought: '',
    actions: [
      { ...buildAction('=cat "a,b"\nls'), exitCode: 2 },
      { tool: 'read_file', args: { path: 'é.py' }, observation: 'ok' },
    ],
  },
  { thought: 'Thinking.', actions: [] },
  { thought: '', actions: [buildAction(`export GITHUB_TOKEN=${secret}`)] },
];

beforeAll(async () => {
  service = await startTestService();
  study = await createStudy(service, 'tables', [
    {
      turns,
      labels: 'L.V',
      task: 'a',
      outcome: 'unresolved',
      usage: { costUsd: 0.25 },
      taskColumns: { repo: 'x/y', tool: 'pytest' },
      setting: { window: '32k', planning: false, version: 2 },
    },
    { labels: 'F', task: 'b', setting: { version: 'beta', turns: 50 } },
  ]);
  await study.addJudgeLabels('judge', () => ['verification'], 'failure-stage');
  await study.importLabels('model', { run0: 'ISG' }, { kind: 'model', taxonomy: 'terminal-action' });
  await study.importLabels('ada', { run0: '.O' });
});
afterAll(() => service.close());

async function downloadTable(path) {
  const response = await fetch(`${service.url}${study.path}/tables/${path}`, {
    headers: { authorization: `Bearer ${service.token}` },
  });
  expect(response.status).toBe(200);
  return response;
}

async function readRows(path) {
  const text = await (await downloadTable(`${path}&format=jsonl`)).text();
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

test('the runs table has one row per run, with settings, task columns and labels', async () => {
  expect(await readRows('runs?')).toMatchObject([
    {
      task: 'a',
      outcome: 'unresolved',
      stop_reason: 'completed',
      cost_usd: 0.25,
      turns: 3,
      bash_calls: 2,
      window: 32768,
      planning: false,
      version: '2',
      'setting.turns': null,
      repo: 'x/y',
      'task.tool': 'pytest',
      'turn-phase:judge': 'L . V',
      'turn-phase:ada': '. O .',
      'failure-stage:judge': 'verification',
    },
    {
      task: 'b',
      outcome: null,
      cost_usd: null,
      turns: 1,
      'setting.turns': 50,
      repo: null,
      'failure-stage:judge': null,
    },
  ]);
});

test('the steps table aligns turn and action labels, and masks credentials', async () => {
  const rows = await readRows('steps?where=task=a');
  const columns = ['turn', 'action', 'first_in_turn', 'turn-phase:judge', 'turn-phase:ada', 'terminal-action:model'];
  expect(rows.map((row) => columns.map((column) => row[column]))).toEqual([
    [1, 1, true, 'L', null, 'I'],
    [1, 2, false, 'L', null, 'S'],
    [2, null, true, null, 'O', null],
    [3, 3, true, 'V', null, 'G'],
  ]);
  expect(rows[0]).toMatchObject({ command: '=cat "a,b"\nls', exit_code: 2, 'failure-stage:judge': 'verification' });
  expect(rows[1]).toMatchObject({ tool: 'read_file', command: null, arguments: '{"path":"é.py"}' });
  expect(rows[3].command).toContain('[REDACTED');
  expect((await readRows('steps?where=task=a&show_credentials=true'))[3].command).toContain(secret);
  expect(Object.keys((await readRows('steps?rater=ada'))[0]).join()).not.toContain(':judge');
});

test.each(['runs', 'steps'])('CSV and Parquet hold the same %s as JSON Lines', async (table) => {
  const expected = await readRows(`${table}?`);
  const parquet = await parquetReadObjects({
    file: await (await downloadTable(`${table}?format=parquet`)).arrayBuffer(),
  });
  expect(JSON.parse(JSON.stringify(parquet, (_, cell) => (typeof cell === 'bigint' ? Number(cell) : cell)))).toEqual(
    expected,
  );
  const toCsvCell = (cell) => String(cell ?? '').replace(/^=/, "'=");
  expect(parse(await (await downloadTable(`${table}?format=csv`)).text())).toEqual([
    Object.keys(expected[0]),
    ...expected.map((row) => Object.values(row).map(toCsvCell)),
  ]);
});

test.each([
  ['tables/runs?where=task=none', /^400 .*no run with task=none/],
  ['tables/runs?rater=nobody', /^400 .*"nobody"/],
  ['tables/turns', /^400 /],
])('%s is an error, not an empty table', async (call, message) => {
  expect(await study.getError(call)).toMatch(message);
});
