import { createTwoFilesPatch } from 'diff';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { filterSourcePatch, parsePatch } from '../../src/trajectory/patch.ts';
import { buildDiff, buildNewFileDiff } from '../support/steps.ts';

const source = buildDiff('pkg/a.py', 7, 'new', 'def f():') + buildNewFileDiff('pkg/b.py');

test('parses the line numbers and text of each change, with LF or CRLF', () => {
  const [change] = parsePatch(source.replaceAll('\n', '\r\n'));
  expect(change).toMatchObject({ path: 'pkg/a.py', isNew: false });
  expect(change.hunks).toEqual([
    { locations: [7, 8].map((line) => ({ line, functionName: 'f' })), added: ['new'], removed: ['old'] },
  ]);
});

test('the source-only part drops tests, scratch files and backups, and is still a diff', () => {
  const rest =
    buildDiff('tests/test_a.py', 1, 'x') + ['check.py', 'pkg/a.py.bak', 'patch.txt'].map(buildNewFileDiff).join('');
  expect(parsePatch(filterSourcePatch(rest + source))).toEqual(parsePatch(source));
});

test('text that is not a diff has no file changes', () => {
  expect(parsePatch('I could not fix it.')).toEqual([]);
});

test('the added and removed lines of a generated diff account for the difference between its two files', async () => {
  const line = fc.constantFrom('a', 'b', '', '-- a/x', '++ b/x', '@@ -1 +1 @@', 'diff --git a/x b/x', '\\', 'def f():');
  const lines = fc.array(line, { minLength: 1, maxLength: 30 });
  const property = fc.property(lines, lines, (before, after) => {
    const patch = createTwoFilesPatch('a/pkg/a.py', 'b/pkg/a.py', `${before.join('\n')}\n`, `${after.join('\n')}\n`);
    const changes = parsePatch(patch);
    expect(changes.map(({ path }) => path)).toEqual(['pkg/a.py']);
    const [added, removed] = ['added', 'removed'].map((side) => changes[0].hunks.flatMap((hunk) => hunk[side]));
    expect([...before, ...added].toSorted((a, b) => a.localeCompare(b))).toEqual(
      [...after, ...removed].toSorted((a, b) => a.localeCompare(b)),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('any sequence of diff fragments parses, and keeps only lines of the input', async () => {
  const fileHeaders = [
    'diff --git a/x b/x',
    '--- a/x',
    '+++ b/x',
    '--- /dev/null',
    'new file mode 100644',
    'index 1..2',
  ];
  const hunkHeaders = ['@@', '@@ -1 +1 @@', '@@ -0,0 +0,0 @@', '@@ -1,2 +1,2 @@ def f():'];
  const fragment = fc.constantFrom(
    ...fileHeaders,
    ...hunkHeaders,
    '',
    '+a',
    '-a',
    ' a',
    '\r',
    '\\ No newline at end of file',
  );
  const property = fc.property(fc.array(fragment, { maxLength: 25, size: 'max' }), (lines) => {
    for (const { added, removed } of parsePatch(lines.join('\n')).flatMap(({ hunks }) => hunks)) {
      expect(lines).toEqual(
        expect.arrayContaining([...added.map((text) => `+${text}`), ...removed.map((text) => `-${text}`)]),
      );
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});

// Quadratic time on these inputs would exceed the test timeout.
test.each(['diff --git ', '--- ', '+++ ', 'index ', '@@ -1 +1 @@ ', '@@ '])(
  'a 500 kB line after %j parses',
  (prefix) => {
    for (const fragment of ['a/x ', ' ', '1', '"', '-', '@@']) {
      expect(parsePatch(`${source}${prefix}${fragment.repeat(500_000 / fragment.length)}`)[0].path).toBe('pkg/a.py');
    }
  },
);
