import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { parseHarnessLimits } from '../../src/harness/config.ts';
import { createPermissions } from '../../src/harness/tools/permissions.ts';
import { Toolbox } from '../../src/harness/tools/toolbox.ts';
import {
  buildBashCall,
  buildReadCall,
  buildToolCall,
  buildWorkspaceFiles,
  createTestDirectory,
  runScriptedTask,
} from './support.ts';

const runToolCalls = async (files, ...steps) =>
  (await runScriptedTask(steps, { files: buildWorkspaceFiles(files) })).results;
const buildEditCall = (path, old_text, new_text, more = {}) =>
  buildToolCall('edit_file', { path, old_text, new_text, ...more });
const buildWriteCall = (path, content, more = {}) => buildToolCall('write_file', { path, content, ...more });

async function getBytesAfter(content, ...steps) {
  const results = await runToolCalls({ f: content }, buildReadCall('f'), ...steps, buildBashCall('od -An -v -tx1 f'));
  return Buffer.from(results.at(-1).replace(/\[Exit.*|\s/g, ''), 'hex');
}

describe('reading and writing', () => {
  test('read_file numbers lines, pages, and explains what it cannot show', async () => {
    const files = { a: 'one\ntwo\nthree\n', empty: '', 'sub/blob': Buffer.from([1, 0, 2]) };
    const reads = [
      buildReadCall('a'),
      buildReadCall('/app/a', { offset: '2', limit: 1 }),
      buildReadCall('empty'),
      buildReadCall('a', { offset: 9 }),
    ];
    expect(
      await runToolCalls(files, reads, [
        buildReadCall('sub/blob'),
        buildReadCall('sub'),
        buildReadCall('nope'),
        buildReadCall(5),
      ]),
    ).toEqual([
      '1\tone\n2\ttwo\n3\tthree',
      '2\ttwo\n[Lines 2-2 of 3. Go on with offset 3.]',
      '[The file is empty.]',
      'Error: a has only 3 lines.',
      expect.stringMatching(/binary/),
      expect.stringMatching(/not a regular file/),
      'Error: nope does not exist.',
      expect.stringMatching(/Invalid arguments[^]*path/),
    ]);
  });

  test('a change needs a complete read of the current content', async () => {
    const change = buildEditCall('a', 'one', '1');
    const results = await runToolCalls(
      { a: 'one\ntwo\n' },
      [
        change,
        buildWriteCall('a', 'x', { overwrite: true }),
        buildReadCall('a', { limit: 1 }),
        change,
        buildReadCall('a', { offset: 2 }),
      ],
      [
        buildWriteCall('a', 'x'),
        change,
        buildEditCall('a', 'two', '2'),
        buildBashCall('echo three >> a'),
        buildEditCall('a', '2', 'II'),
        buildBashCall('cat a'),
      ],
    );
    expect(results.map((result) => result.split('\n')[0])).toEqual([
      'Error: Read a with read_file before you change it.',
      'Error: Read a with read_file before you change it.',
      '1\tone',
      'Error: Read all of a before you change it. You have not read lines 2-2.',
      '2\ttwo',
      'Error: a exists. Set overwrite to replace it.',
      'Edited a in 1 place.',
      'Edited a in 1 place.',
      '[Exit code 0]',
      'Error: a has changed since you read it. Read it again.',
      '1',
    ]);
    expect(results.at(-1)).toBe('1\n2\nthree\n[Exit code 0]');
  });

  test('a long file comes in pages that fit the result limit and lose no line', async () => {
    const lines = Array.from({ length: 1000 }, (_, line) => `line ${line} ${'.'.repeat(25)}`);
    const next = ({ messages }) => buildReadCall('a', { offset: /offset (\d+)/.exec(messages.at(-1).content)[1] });
    const [first, second, edited] = await runToolCalls(
      { a: lines.join('\n') },
      buildReadCall('a'),
      next,
      buildEditCall('a', 'line 7 ', 'x'),
    );
    expect(first.length).toBeLessThanOrEqual(24_000);
    expect(`${first}\n${second}`.match(/(?<=\t).*/g)).toEqual(lines);
    expect(edited).toMatch(/^Edited/);
  });

  test('edit_file needs one match, or replace_all', async () => {
    const steps = [
      buildEditCall('a', 'x', 'y'),
      buildEditCall('a', 'z', 'y'),
      buildEditCall('a', 'x', 'y', { replace_all: 'true' }),
      buildBashCall('cat a'),
    ];
    const [, twice, absent, , shown] = await runToolCalls({ a: 'x-x\n' }, buildReadCall('a'), ...steps);
    expect([twice, absent]).toEqual([expect.stringMatching(/occurs 2 times/), expect.stringMatching(/is not in a/)]);
    expect(shown).toMatch(/^y-y\n/);
  });

  test('write_file creates directories, accepts any name, and a replaced file keeps its mode', async () => {
    const name = `-new dir/it's $(touch done) "é".txt`;
    const steps = [
      buildWriteCall(name, 'hi'),
      buildReadCall(name),
      buildWriteCall('s', ''),
      buildBashCall('chmod +x s'),
      buildWriteCall('s', 'echo ran', { overwrite: true }),
    ];
    const results = await runToolCalls({}, steps, buildBashCall('./s; ls'));
    expect(results[1]).toBe('1\thi');
    expect(results.at(-1)).toBe('ran\n-new dir\ns\n[Exit code 0]');
  });

  test('an edit matches across CRLF, and keeps line endings and the byte order mark', async () => {
    const windows = '\uFEFFa\r\nb\r\nc\r\n';
    expect(String(await getBytesAfter(windows, buildEditCall('f', 'a\nb', 'x\ny\nz')))).toBe(
      '\uFEFFx\r\ny\r\nz\r\nc\r\n',
    );
    expect(String(await getBytesAfter(windows, buildWriteCall('f', 'new\n', { overwrite: true })))).toBe(
      '\uFEFFnew\r\n',
    );
    expect(String(await getBytesAfter('a\r\nb\nc\nd\r\ne\n', buildEditCall('f', 'c\nd', 'X')))).toBe(
      'a\r\nb\nX\r\ne\n',
    );
  });

  test('"$&" in a replacement is literal', async () => {
    expect(String(await getBytesAfter('a b', buildEditCall('f', 'a', "$& $' $1 $$")))).toBe("$& $' $1 $$ b");
  });

  test('an edit leaves bytes that are not UTF-8 as they were', async () => {
    const edited = await getBytesAfter(Buffer.from('caf\xe9 old', 'latin1'), buildEditCall('f', 'old', 'new'));
    expect(edited.toString('latin1')).toBe('caf\xe9 new');
  });

  test('Python files get diagnostics after a write or an edit, and none after bash', async () => {
    const steps = [
      buildWriteCall('a.py', 'import os\nprint(missing)\n'),
      buildEditCall('a.py', 'missing)', 'os'),
      buildEditCall('a.py', '(os', '(os)'),
    ];
    const [lint, syntax, clean, ...others] = await runToolCalls(
      {},
      steps,
      buildBashCall('echo "def (" > b.py'),
      buildWriteCall('c.txt', 'def ('),
    );
    expect(lint).toMatch(/a\.py:1:8: F401 .*\na\.py:2:7: F821 /);
    expect(syntax).toMatch(/invalid-syntax/);
    expect(clean).toMatch(/no problems found/);
    expect(others.join()).not.toMatch(/Diagnostics/);
  });
});

test('the path guard stops every tool at the root, through "..", an absolute path or a link', async () => {
  const outside = createTestDirectory({ 'private.txt': 'private words' });
  const links = buildBashCall(
    `ln -s ${outside} out; ln -s ${outside}/private.txt file; ln -s ${outside}/new gone; mkdir ../app2`,
  );
  const attempts = ['../app2', outside, 'out', 'out/private.txt', 'out/a/b', 'file', 'gone'].flatMap((path) => [
    buildReadCall(path),
    buildWriteCall(path, 'x', { overwrite: true }),
    buildEditCall(path, 'private', 'x'),
    buildToolCall('list_files', { path }),
    buildToolCall('glob_files', { pattern: '*', path }),
    buildToolCall('grep_text', { query: 'private', path }),
    buildBashCall('touch made', { cwd: path }),
  ]);
  const results = await runToolCalls({ 'in/a': 'inside' }, links, attempts, [
    buildToolCall('grep_text', { query: 'private' }),
    buildBashCall(`ls ${outside}; ln -s in near`),
    buildReadCall('near/../near/a'),
  ]);
  expect(results.slice(1, -3).filter((result) => !/is outside the workspace/.test(result))).toEqual([]);
  expect(results.slice(-3)).toEqual(['No line matches.', 'private.txt\n[Exit code 0]', '1\tinside']);
});

test('the three search tools agree on order and on what they ignore', async () => {
  const files = { 'b.py': 'x = 12\n', 'src/a.py': 'y\nx = 3\n', 'src/a.txt': 'x = 4', 'node_modules/m.py': 'x = 5' };
  const results = await runToolCalls(files, [
    buildToolCall('list_files', {}),
    buildToolCall('list_files', { recursive: true, path: null }),
    buildToolCall('glob_files', { pattern: '*.py' }),
    buildToolCall('glob_files', { pattern: '/app/src/**/*.{txt,md}' }),
    buildToolCall('grep_text', { query: 'x = \\d+' }),
    buildToolCall('grep_text', { query: 'x', include: '*.py', path: 'src' }),
    buildToolCall('grep_text', { query: 'x', path: 'node_modules/m.py' }),
    buildToolCall('grep_text', { query: 'x', include: '*.rs' }),
    buildToolCall('grep_text', { query: '(' }),
  ]);
  expect(results).toEqual([
    'b.py\nsrc/',
    'b.py\nsrc/\nsrc/a.py\nsrc/a.txt',
    'b.py\nsrc/a.py',
    'src/a.txt',
    'b.py:1:x = 12\nsrc/a.py:2:x = 3\nsrc/a.txt:1:x = 4',
    'src/a.py:2:x = 3',
    'node_modules/m.py:1:x = 5',
    'No line matches.',
    expect.stringMatching(/^Error: grep/),
  ]);
});

describe('results', () => {
  test('long output keeps both ends and the exit code within 24,000 characters', async () => {
    const [result] = await runToolCalls({}, buildBashCall('seq 1000000; exit 3'));
    expect(result.length).toBeLessThanOrEqual(24_000);
    expect(result).toMatch(/^1\n2\n[^]*\[\.\.\. 686\d{4} characters cut \.\.\.\][^]*\n1000000\n\[Exit code 3\]$/);
  });

  test('undecodable output is replaced, not fatal', async () => {
    expect(await runToolCalls({}, buildBashCall("printf 'a\\377\\000b'"))).toEqual(['a\uFFFD\uFFFDb\n[Exit code 0]']);
  });

  test('truncation never splits a surrogate pair', async () => {
    const emoji = '😀'.repeat(20_000);
    const results = await runToolCalls({ even: emoji, odd: `x${emoji}x` }, [
      buildBashCall('cat even'),
      buildBashCall('cat odd'),
      buildReadCall('even'),
      buildReadCall('odd'),
    ]);
    expect(results.map((result) => result.includes('characters cut') && result.isWellFormed())).toEqual(
      Array(4).fill(true),
    );
  });

  test('a secret in a tool result is redacted', async () => {
    const files = buildWorkspaceFiles({ notes: 'key sk-0123456789abcdef none' });
    const { results } = await runScriptedTask([buildReadCall('notes')], {
      files,
      access: { secrets: ['sk-0123456789abcdef', 'none'] },
    });
    expect(results).toEqual(['1\tkey [secret] none']);
  });
});

describe('permissions', () => {
  const rules = { deny: ['bash:rm *', '*_file:secret/*'], ask: ['bash:touch *'] };
  const steps = [
    buildBashCall('true && rm -r x'),
    buildWriteCall('/app/./secret/a', ''),
    buildBashCall('touch done'),
    buildBashCall('echo rm it'),
  ];

  test('"ask" is denied without an approval callback', async () => {
    const run = await runScriptedTask(steps, { access: { permissions: createPermissions(rules) } });
    expect(run.results.map((result) => result.startsWith('Permission denied'))).toEqual([true, true, true, false]);
    expect(run.trajectory.outcome).toBe('unresolved');
  });

  test('only "ask" calls require approval', async () => {
    const asked = [];
    const permissions = createPermissions(rules, async (_, args) => asked.push(args.command) > 0);
    expect((await runScriptedTask(steps, { access: { permissions } })).trajectory.outcome).toBe('resolved');
    expect(asked).toEqual(['touch done']);
  });

  test('a rule for no tool is refused', () => {
    expect(() => createPermissions({ deny: ['shell:rm *'], ask: [] })).toThrow(/names no tool/);
  });
});

test('up to eight read-only calls run concurrently, and other calls run sequentially in order', async () => {
  let running = 0;
  const concurrencyLevels = [];
  const createProbeTool = (name, readOnly) => ({
    name,
    readOnly,
    parameters: z.object({}),
    async run() {
      concurrencyLevels.push(++running);
      await sleep(1);
      running--;
      return { content: name, status: 'ok' };
    },
  });
  const toolbox = new Toolbox([createProbeTool('r', true), createProbeTool('w', false)], {
    limits: parseHarnessLimits(),
  });
  const order = 'rrrrrrrrrrwwrr';
  let resultOrder = '';
  const calls = order.split('').map((name) => ({ id: name, name, arguments: '' }));
  for await (const { result } of toolbox.runCalls(calls, () => false)) resultOrder += result.content;
  expect(resultOrder).toBe(order);
  expect(concurrencyLevels).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 1, 1, 1, 2]);
});
