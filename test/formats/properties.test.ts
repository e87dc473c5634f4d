import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { detectUnpacker } from '../../src/formats/files/archives.ts';
import { listBundleFiles, planBundles } from '../../src/formats/files/bundles.ts';
import { readTrajectories } from '../../src/formats/files/read-trajectories.ts';
import { parseRecords } from '../../src/formats/records.ts';
import { toAtif } from '../../src/formats/to-atif.ts';
import { createTrajectory } from '../../src/trajectory/model.ts';
import { createTar } from './archives.ts';
import { logs } from './logs.ts';

const seed = 7;
const edgeCaseStrings = [
  '\0',
  '\uD800',
  '```bash\nls\n```',
  'Exit code 1',
  'Executed bash call_1_1',
  '<function=a>',
  ' ',
];
const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom(...edgeCaseStrings));
const createPartialRecord = (fields, ...requiredKeys) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const usage = createPartialRecord({
  inputTokens: fc.nat(),
  outputTokens: fc.nat(),
  cachedTokens: fc.nat(),
  costUsd: fc.nat(),
});
const args = fc
  .dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }))
  .map((value) => JSON.parse(JSON.stringify(value)));
const action = createPartialRecord(
  { tool: text, args, observation: fc.option(text), exitCode: fc.integer() },
  'tool',
  'args',
  'observation',
);
const turn = createPartialRecord(
  { thought: text, actions: fc.array(action, { maxLength: 3 }), observation: text, usage },
  'thought',
  'actions',
);
const createRunArbitrary = (children) =>
  createPartialRecord({
    id: fc.stringMatching(/^[0-9a-f]{20}$/),
    sessionId: fc.string({ minLength: 1 }),
    task: text,
    trial: text,
    kind: fc.constantFrom('repair', 'terminal', 'unknown'),
    setting: createPartialRecord({ harness: fc.constant('mine'), window: fc.nat(), planning: fc.boolean() }),
    outcome: fc.constantFrom('resolved', 'unresolved'),
    stopReason: text,
    usage,
    context: createPartialRecord({ peakTokens: fc.nat(), elisions: fc.nat(), recalls: fc.nat(), summaries: fc.nat() }),
    taskText: text,
    turns: fc.array(turn, { maxLength: 4 }),
    issueText: text,
    patch: text,
    goldPatch: text,
    children,
  }).map(createTrajectory);
const run = createRunArbitrary(fc.array(createRunArbitrary(fc.constant([])), { maxLength: 2 }));

const serializeRun = (trajectory) => JSON.stringify(toAtif(trajectory));

test('a run that is written as ATIF reads back as the same run', async () => {
  const property = fc.property(run, (trajectory) => {
    expect(readTrajectories(Buffer.from(serializeRun(trajectory)), 'run.json')).toEqual([trajectory]);
  });
  await fc.assert(property, { seed, numRuns: 300 });
});

test('exported documents satisfy the ATIF invariants', async () => {
  const property = fc.property(run, (trajectory) => {
    const { steps, subagent_trajectories = [] } = JSON.parse(serializeRun(trajectory));
    expect(steps.map((step) => step.step_id)).toEqual(steps.map((_, index) => index + 1));
    for (const { tool_calls = [], observation } of steps) {
      const ids = [undefined, ...tool_calls.map((call) => call.tool_call_id)];
      for (const result of observation?.results ?? []) expect(ids).toContain(result.source_call_id);
    }
    expect(new Set(subagent_trajectories.map((child) => child.trajectory_id)).size).toBe(trajectory.children.length);
  });
  await fc.assert(property, { seed, numRuns: 100 });
});

test('an exported run that was edited into another loses its id', () => {
  const exported = serializeRun(createTrajectory({ id: 'a'.repeat(20), sessionId: 'first' }));
  expect(readTrajectories(Buffer.from(exported.replace('first', 'second')), 'run.json')[0].id).toBeUndefined();
});

test('JSON records parse the same with and without line breaks between them', async () => {
  const record = fc.dictionary(text, fc.oneof(text, fc.constantFrom('}{', '\\"', '\\', ']'), args), { minKeys: 1 });
  const property = fc.property(
    fc.array(fc.tuple(record, fc.constantFrom('', ' ', '\n', '\r\n')), { minLength: 1 }),
    (pairs) => {
      const records = parseRecords(pairs.map(([value, separator]) => JSON.stringify(value) + separator).join(''));
      expect(records.lineErrors).toEqual([]);
      expect(JSON.stringify(records.values)).toBe(JSON.stringify(pairs.map(([value]) => value)));
    },
  );
  await fc.assert(property, { seed, numRuns: 200 });
});

test.each([
  ['function tags', (command) => `<function=bash>\n<parameter=command>${command}</parameter>\n</function>`],
  ['tool_call tags', (command) => `<tool_call>${JSON.stringify({ name: 'bash', arguments: { command } })}</tool_call>`],
  ['invoke tags', (command) => `<invoke name="bash"><parameter name="command">${command}</parameter></invoke>`],
  ['Cline tags', (command) => `<execute_command><command>${command}</command></execute_command>`],
  ['CodeAct tags', (command) => `<execute_bash>${command}</execute_bash>`],
  ['Terminus JSON', (keystrokes) => JSON.stringify({ analysis: '', commands: [{ keystrokes }] })],
  ['Terminus XML', (command) => `<keystrokes>${command}</keystrokes>`],
  ['a bash fence', (command) => `\`\`\`bash\n${command}\n\`\`\``],
  ['a plain fence', (command) => `\`\`\`\n${command}\n\`\`\``],
])('any shell commands written as %s are read back verbatim', async (_syntax, formatCall) => {
  const token = fc.constantFrom(
    'a',
    'é',
    ' ',
    '\n',
    '<',
    '>',
    '<<EOF',
    '</p>',
    '<b>',
    '"',
    '\\',
    '{',
    '}',
    '$(',
    '&amp;',
  );
  const command = fc.array(token).map((tokens) => `x${tokens.join('')}x`);
  const property = fc.property(fc.array(command, { minLength: 1, maxLength: 4 }), (commands) => {
    const messages = commands.flatMap((one) => [
      { role: 'assistant', content: `Next:\n${formatCall(one)}` },
      { role: 'user', content: 'ok' },
    ]);
    const [{ turns }] = readTrajectories(Buffer.from(JSON.stringify(messages)), 'run.json');
    expect(turns.map(({ actions }) => actions.map((action) => action.args.command))).toEqual(
      commands.map((one) => [one]),
    );
  });
  await fc.assert(property, { seed, numRuns: 50 });
});

test.each(Object.entries(logs))('%s with an additional record that has a tool call is refused', (_name, log) => {
  const call = { tool_name: 'probe', parameters: { command: 'ls' } };
  const record = { layout: 'future', steps: [call] };
  const modified = Array.isArray(log)
    ? [...log, record]
    : 'samples' in log
      ? { ...log, samples: [{ events: [call] }] }
      : { ...log, future: record };
  expect(() => readTrajectories(Buffer.from(JSON.stringify(modified)), 'run.json')).toThrow(/tool call \("probe"\)/);
});

test('every file is in exactly one bundle, whatever the relations between files and their order', async () => {
  const id = fc.constantFrom('a', 'b', 'c', 'd');
  const file = createPartialRecord(
    {
      path: fc
        .tuple(fc.constantFrom('./x', './y', './x/z'), id)
        .map(([directory, name]) => `${directory}/${name}.json`),
      session: id,
      parentSession: id,
      firstMessageId: id,
    },
    'path',
  );
  const property = fc.property(fc.uniqueArray(file, { selector: ({ path }) => path }), (files) => {
    const bundles = planBundles(files);
    const paths = bundles.flatMap(listBundleFiles).map(({ path }) => path);
    expect(paths).toHaveLength(files.length);
    expect(new Set(paths)).toEqual(new Set(files.map(({ path }) => path)));
    expect(planBundles(files.toReversed())).toEqual(bundles);
  });
  await fc.assert(property, { seed, numRuns: 300 });
});

test('a tar archive extracts whole from chunks of any size, and throws if it is truncated', async () => {
  const files = { 'a.json': 'a'.repeat(700), empty: '', 'b/c.json': 'c'.repeat(512) };
  const archive = createTar(files);
  async function extract(bytes: Buffer, chunkSize: number) {
    async function* readChunks() {
      for (let start = 0; start < bytes.length; start += chunkSize) yield bytes.subarray(start, start + chunkSize);
    }
    const extracted = {};
    for await (const { name, chunks } of detectUnpacker(archive)(readChunks(), '')) {
      extracted[name] = Buffer.concat(await Array.fromAsync(chunks)).toString();
    }
    return extracted;
  }
  const length = fc.oneof(
    fc.nat(archive.length - 1024),
    fc.nat(6).map((blocks) => blocks * 512),
  );
  const property = fc.asyncProperty(fc.integer({ min: 50, max: 5_000 }), length, async (chunkSize, truncatedLength) => {
    expect(await extract(archive, chunkSize)).toEqual(files);
    await expect(extract(archive.subarray(0, truncatedLength), chunkSize)).rejects.toThrow(/./);
  });
  await fc.assert(property, { seed, numRuns: 60 });
});
