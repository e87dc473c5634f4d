import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { zstdCompressSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { planBundles } from '../../src/formats/files/bundles.ts';
import { convertTable } from '../../src/formats/files/convert-table.ts';
import { ImportStaging } from '../../src/formats/files/import-staging.ts';
import { readBundle } from '../../src/formats/files/read-bundle.ts';
import { createFileLoader } from '../../src/formats/files/spool.ts';
import { type Files, toBytes } from '../ingest/support.ts';
import * as logs from './logs.ts';
import { toJsonLines } from './logs.ts';

/** Reads `files` as an import of their directory does, without a store. */
async function readFiles(files: Files) {
  const staging = new ImportStaging(tmpdir());
  const { spool } = staging;
  try {
    for (const [path, content] of Object.entries(files)) {
      await staging.addStream(path, Readable.from([Buffer.from(toBytes(content))]), false);
    }
    for (const [index, file] of staging.files.entries()) {
      if (!file.tableFormat) continue;
      staging.files[index] = await convertTable({ spool: spool.descriptor, spoolSize: spool.size, file });
      spool.size += staging.files[index].size;
    }
    const load = createFileLoader(spool.descriptor);
    const results = planBundles(staging.files).flatMap((bundle) => readBundle(bundle, load));
    const formatMessages = (messages) => messages.map(({ file, message }) => `${file.slice(2)}: ${message}`);
    return {
      runs: results.flatMap(({ runs }) => runs.map(({ run }) => run)),
      sideFiles: results.flatMap(({ sideFile }) => sideFile ?? []),
      errors: formatMessages([...staging.errors, ...results.flatMap(({ errors }) => errors)]),
      notes: formatMessages(results.flatMap(({ notes }) => notes)),
    };
  } finally {
    spool.close();
  }
}

const describeTree = ({ sessionId, children }) =>
  children.length > 0 ? `${sessionId}(${children.map(describeTree).join()})` : sessionId;

async function readTrees(files: Files) {
  const { runs, errors, notes } = await readFiles(files);
  return [...errors, ...notes, ...runs.map(describeTree)];
}

describe('subagents in their own files', () => {
  const createRollout = (id: string, parent_thread_id?: string) => {
    const source = parent_thread_id ? { subagent: { thread_spawn: { parent_thread_id } } } : 'exec';
    return toJsonLines([{ type: 'session_meta', payload: { id, source } }, ...logs.createCodexTurn(`${id}-turn`)]);
  };
  const rollouts = {
    '01/rollout-1.jsonl': createRollout('a'),
    '02/rollout-2.jsonl': createRollout('b', 'a'),
    '02/rollout-3.jsonl.zst': zstdCompressSync(createRollout('c', 'b')),
  };
  const prefixPaths = (prefix: string, files: Files) =>
    Object.fromEntries(Object.entries(files).map(([path, content]) => [prefix + path, content]));

  test('Codex subagents nest under the nearest copy of their parent', async () => {
    expect(await readTrees({ ...prefixPaths('x/', rollouts), ...prefixPaths('y/', rollouts) })).toEqual([
      'a(b(c))',
      'a(b(c))',
    ]);
  });

  test('a Codex subagent in a Harbor trial is a child, not another round', async () => {
    const result = { 't/result.json': logs.createHarborResult('t', 1) };
    const { runs } = await readFiles({ ...result, ...prefixPaths('t/agent/sessions/', rollouts) });
    expect(runs.map((run) => [describeTree(run), run.turns.length])).toEqual([['a(b(c))', 2]]);
    const stream = { 't/agent/codex.txt': toJsonLines(logs.createCodexExec('a')) };
    expect(await readTrees({ ...result, ...stream, 't/agent/sessions/b.jsonl': createRollout('b', 'a') })).toEqual([
      'a(b)',
    ]);
  });

  test('a subagent without its parent is reported', async () => {
    expect(await readTrees({ 'b.jsonl': createRollout('b', 'a') })).toEqual([
      expect.stringMatching(/^b\.jsonl: .*parent session a is not in the import/),
      'b',
    ]);
  });

  test('a Cursor subagent is a child of the transcript above it', async () => {
    const id = '0b9e7f0c-1111-4222-8333-444455556666';
    const transcript = toJsonLines(logs.cursorTranscript);
    expect(await readTrees({ [`${id}/${id}.jsonl`]: transcript, [`${id}/subagents/x.jsonl`]: transcript })).toEqual([
      `${id}()`,
    ]);
  });

  test("OpenCode's storage directory gives one run per session", async () => {
    const records = ['ses_1', 'ses_2', 'ses_3'].flatMap(logs.createOpenCodeRecords);
    const getPath = ({ id, sessionID, messageID }) =>
      `storage/${messageID ? `part/${messageID}` : `message/${sessionID}`}/${id}.json`;
    const files = {
      ...Object.fromEntries(records.map((record) => [getPath(record), JSON.stringify(record, null, 2)])),
      'storage/session/project/ses_1.json': { id: 'ses_1' },
      'storage/session/project/ses_2.json': { id: 'ses_2', parentID: 'ses_1' },
    };
    expect(await readTrees(files)).toEqual(['ses_1(ses_2)', 'ses_3']);
    expect((await readFiles(files)).runs[0]).toMatchObject({ taskText: logs.task, turns: { length: 2 } });
    const withoutParts = Object.entries(files).filter(([path]) => path.includes('/message/ses_3'));
    expect(await readTrees(Object.fromEntries(withoutParts))).toEqual([
      expect.stringContaining('whole "storage" directory'),
    ]);
  });
});

describe("a Claude Code fork without a marker is compared with its parent's file", () => {
  const createLines = (prefix: string, timestamp: string) =>
    logs.claudeSession.slice(1).map((line, index) => ({
      parentUuid: null,
      ...line,
      message: { ...line.message, id: `${prefix}-${line.message.id}` },
      uuid: `${prefix}-${index}`,
      timestamp,
    }));
  const createFile = (sessionId: string, ...lines: object[]) =>
    toJsonLines(lines.map((line) => ({ ...line, sessionId })));
  const history = createLines('history', '01');
  const fork = createFile(
    'a-fork',
    { type: 'queue-operation', timestamp: '02' },
    ...history,
    ...createLines('fork', '02'),
  );
  const countTurns = async (files: Files) => (await readFiles(files)).runs.map((run) => run.turns.length);

  test('whether or not the parent continued', async () => {
    expect(await countTurns({ 'a.jsonl': fork, 'b.jsonl': createFile('parent', ...history) })).toEqual([2, 2]);
    const continued = createFile('parent', ...history, ...createLines('later', '03'));
    expect(await countTurns({ 'a.jsonl': fork, 'b.jsonl': continued })).toEqual([2, 4]);
  });

  test('but not with an earlier snapshot of itself', async () => {
    expect(await countTurns({ 'a.jsonl': fork, 'b.jsonl': createFile('a-fork', ...history) })).toEqual([4, 2]);
  });
});

test("a Harbor trial keeps its verifier's test results and the end of their output", async () => {
  const tests = ['passed', 'failed', 'skipped'].map((status) => ({ name: `test_${status}`, status }));
  const trial = { 't/result.json': logs.createHarborResult('t', 0), 't/agent/trajectory.json': logs.createAtif() };
  const { runs } = await readFiles({
    ...trial,
    't/verifier/ctrf.json': { results: { tests } },
    't/verifier/test-stdout.txt': `${'installing\n'.repeat(1_000)}1 failed`,
  });
  expect(runs[0].testResults).toEqual({
    groups: { verifier: { passed: ['test_passed'], failed: ['test_failed'] } },
    output: expect.stringMatching(/^[^]{3992}1 failed$/),
  });
  expect(await readTrees({ ...trial, 't/verifier/ctrf.json': '{"results' })).toEqual([
    expect.stringContaining('the run has no test results'),
    'main-1',
  ]);
});

test('a message of an unknown role or record type is counted in a note', async () => {
  const narration = { role: 'narrator', content: 'Meanwhile.' };
  const files = {
    'chat.json': [...logs.chat, narration, narration],
    'pi.jsonl': toJsonLines([...logs.piSession, { type: 'aside', message: narration }]),
  };
  expect((await readFiles(files)).notes).toEqual([
    'chat.json: skipped 2 records of unknown type "narrator"',
    'pi.jsonl: skipped 1 record of unknown type "aside"',
  ]);
});

describe('binary tables', () => {
  const parquet = readFileSync('test/formats/fixtures/trajectory-rows.parquet');

  function createWorkbook(rows: string[][]) {
    const formatCell = (row: number) => (text: string, column: number) =>
      `<c r="${'AB'[column]}${row + 1}" t="inlineStr"><is><t>${text}</t></is></c>`;
    const sheet = rows.map((cells, row) => `<row r="${row + 1}">${cells.map(formatCell(row)).join('')}</row>`).join('');
    const namespace = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
    const parts = {
      'xl/workbook.xml': `<workbook xmlns:r="${namespace}"><sheets><sheet name="A" sheetId="1" r:id="r1"/></sheets></workbook>`,
      'xl/_rels/workbook.xml.rels': `<Relationships><Relationship Id="r1" Type="${namespace}/worksheet" Target="worksheets/sheet1.xml"/></Relationships>`,
      'xl/worksheets/sheet1.xml': `<worksheet><sheetData>${sheet}</sheetData></worksheet>`,
    };
    return zipSync(Object.fromEntries(Object.entries(parts).map(([path, xml]) => [path, toBytes(xml)])));
  }

  test('Parquet rows are runs, and a workbook gives outcomes', async () => {
    const outcomes = createWorkbook([
      ['Task', 'Outcome'],
      ['acme__app-3', 'resolved'],
    ]);
    const { runs, sideFiles, errors } = await readFiles({ 'a.parquet': parquet, 'b.xlsx': outcomes });
    expect(errors).toEqual([]);
    expect(sideFiles).toMatchObject([{ entries: [{ task: 'acme__app-3', outcome: 'resolved' }] }]);
    const turns = [{ actions: [{ args: { command: 'pytest -q' }, observation: '1 failed' }] }, { actions: [] }];
    expect(runs).toMatchObject([
      { task: 'acme__app-1', outcome: 'resolved', setting: { model: 'small' }, turns },
      { task: 'acme__app-2', outcome: 'unresolved', patch: expect.stringContaining('app.py'), turns },
    ]);
  });

  test('a truncated Parquet file is an error, and a workbook without a known header is named', async () => {
    const files = {
      'a.parquet': parquet.subarray(0, -100),
      'b.xlsx': createWorkbook([['Month', 'Cost']]),
      'c.parquet': parquet,
    };
    expect(await readFiles(files)).toMatchObject({
      runs: { length: 2 },
      errors: [expect.stringMatching(/^a\.parquet: not a readable Parquet file/)],
      notes: [expect.stringMatching(/^b\.xlsx: skipped: no worksheet/)],
    });
  });
});

describe('files that no reader accepts', () => {
  test.each([
    ['events.jsonl', toJsonLines([{ kind: 'start' }, { kind: 'step', body: { toolName: 'sh', input: 'ls' } }])],
    ['events.jsonl', toJsonLines([{ type: 'assistant.text', words: 'Hello' }])],
    ['agent.log', `starting\n${toJsonLines([{ event: 'tool_call', cmd: 'ls' }])}`],
    ['agent.txt', toJsonLines([{ event: 'function_call', cmd: 'ls' }])],
    ['rows.csv', 'instance_id,messages\na,"[]"\n'],
  ])('%s is an error if its content resembles a run: %#', async (name, content) => {
    expect((await readFiles({ [name]: content })).errors).toEqual([
      expect.stringMatching(`^${name}: .*not in a known trajectory format`),
    ]);
  });

  test.each([
    ['scores.csv', 'Results\r\nProblem ID;Passed\r\na;1\r\n', 'resembles an outcome table'],
    ['scores.json', { results: [{ task_id: 'a', is_resolved: true }] }, 'resembles an outcome table'],
    ['scores.json', { a: { success: true }, b: { success: false } }, 'resembles an outcome table'],
    ['aider.chat.history.md', '#### Fix it', 'its name suggests a run'],
    ['sessions.db', Buffer.from('SQLite format 3\0'), 'a database may contain runs'],
    ['outcomes.xls', Buffer.alloc(8), 'save it as .xlsx'],
  ])('%s is named: %#', async (name, content, message) => {
    expect(await readTrees({ [name]: content })).toEqual([expect.stringMatching(`^${name}: .*${message}`)]);
  });

  test('unrelated files are skipped without a message', async () => {
    const files = {
      'run.log': Buffer.from('café started', 'latin1'),
      'costs.csv': 'task,cost\na,1\n',
      'jobs.json': [{ id: 1, status: 'done' }],
      'servers.json': { servers: [{ name: 'files', args: ['--root', '/'] }] },
    };
    expect(await readTrees(files)).toEqual([]);
  });
});
