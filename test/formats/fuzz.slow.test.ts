import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readTrajectories } from '../../src/formats/files/read-trajectories.ts';
import { prepareRuns } from '../../src/store/runs/prepare-run.ts';
import { InputError } from '../../src/util/input-error.ts';
import { logs, toJsonLines } from './logs.ts';

const seed = 7;

/** Every run that is read must be storable. */
function readOrRefuse(bytes: Uint8Array) {
  try {
    for (const trajectory of readTrajectories(bytes, 'run.json'))
      prepareRuns(trajectory, { stem: 'run', origin: null });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
  }
}

const listProperties = (value): [holder: object, key: string][] =>
  typeof value === 'object' && value
    ? Object.keys(value).flatMap((key) => [[value, key], ...listProperties(value[key])])
    : [];
const unexpectedValues = [
  undefined,
  null,
  '',
  'x',
  '__proto__',
  0,
  -1,
  1e308,
  true,
  [],
  [null],
  [[]],
  {},
  [{}],
  { toString: 1 },
];

test.each(Object.entries(logs))('%s with any one value changed is read or refused, never a crash', (_name, log) => {
  const copy = JSON.parse(JSON.stringify(log));
  for (const [parent, key] of listProperties(copy)) {
    const original = parent[key];
    for (const replacement of unexpectedValues) {
      parent[key] = replacement;
      expect(
        () => readOrRefuse(Buffer.from(JSON.stringify(copy))),
        `${key} = ${JSON.stringify(replacement)}`,
      ).not.toThrow();
    }
    parent[key] = original;
  }
});

test('a log with deleted or inserted bytes is read or refused, never a crash', async () => {
  const texts = Object.values(logs).map((log) =>
    Buffer.from(Array.isArray(log) ? toJsonLines(log) : JSON.stringify(log, null, 1)),
  );
  const property = fc.property(
    fc.constantFrom(...texts),
    fc.nat(),
    fc.nat(60),
    fc.uint8Array(),
    (bytes, offset, deleteCount, inserted) => {
      const start = offset % bytes.length;
      readOrRefuse(Buffer.concat([bytes.subarray(0, start), inserted, bytes.subarray(start + deleteCount)]));
    },
  );
  await fc.assert(property, { seed, numRuns: 2_000 });
});

// Any of these would exceed the test timeout if a reader took quadratic time on it.
test.each([
  '```bash\n',
  '<function=a>',
  '<function=a><parameter=b>',
  '<keystrokes ',
  '<tool_call>',
  '<read_file><path>',
  '<invoke name="a">',
  '```\n',
  '<a_a',
  '\nTask Description:\n',
  '{ ',
  ' ',
  '\n',
  '\\"',
])('a million times %j does not hang a reader', (fragment) => {
  const long = fragment.repeat(1_000_000);
  const messages = [
    { role: 'user', content: long },
    { role: 'assistant', content: long },
    { role: 'user', content: long },
  ];
  for (const content of [JSON.stringify(messages), long, `{${long}x`, `{"a": NaN, "b": "${long}`]) {
    expect(() => readOrRefuse(Buffer.from(content))).not.toThrow();
  }
});
