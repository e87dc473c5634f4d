import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { groupBy, sumBy } from 'es-toolkit';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createTestDataset, type TestService } from '../ingest/support.ts';
import { startTestService } from '../support/service.ts';

const corpus = '../shared/data/corpus';
const manifest = JSON.parse(readFileSync(`${corpus}/manifest.json`, 'utf8'));
const filterByPrefix = (...prefixes: string[]) =>
  manifest.filter(({ local }) => prefixes.some((prefix) => local.startsWith(prefix)));
const loadFiles = (entries) =>
  Object.fromEntries(entries.map(({ local }) => [local, readFileSync(`${corpus}/${local}`)]));
const countUnits = (runs) => ({
  trajectories: runs.length,
  turns: sumBy(runs, (run) => run.turns),
  actions: sumBy(runs, (run) => run.actions),
});
const toOutcome = (verdict) => (Number(verdict) === 1 ? 'resolved' : 'unresolved');

let service: TestService;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

/** Counts that differ from the manifest, with the reason for each. */
function getCountOverrides({ local, responses_in_native_log }) {
  // These contain one additional blank response, which the agent's stream omits.
  const hasBlankResponse = /(polyglot-c-py|cobol-modernization|headless-terminal|multi-source-data-merger)__/.test(
    local,
  );
  // The converter splits a response into several steps. Rejoined, they match the responses of the native log.
  if (responses_in_native_log) return { turns: responses_in_native_log + Number(hasBlankResponse) };
  // The manifest counts `tool_calls`; these files have their commands and two submissions in the response text.
  if (local.endsWith('linear-history.trajectory.json')) return { actions: 3 };
  if (local.endsWith('linear-history.trajectory.cont-1.json')) return { actions: 4 };
  return {};
}

describe('each log imported alone', () => {
  const logs = manifest.filter((entry) => entry.turns !== undefined);

  test.each(logs.filter(({ format }) => format !== 'atif-v2'))('$local', async (entry) => {
    const dataset = createTestDataset(service);
    const files = entry.local.endsWith('base_state.json') ? filterByPrefix(dirname(entry.local)) : [entry];
    const { imported, errors } = await dataset.upload(loadFiles(files));
    const { trajectories, turns, actions } = entry;
    expect(errors).toEqual([]);
    expect(countUnits(imported)).toEqual({ trajectories, turns, actions, ...getCountOverrides(entry) });
    const [run] = await dataset.listRuns();
    if (entry.instance_id) expect(run).toMatchObject({ task: entry.instance_id, kind: 'repair' });
    if (entry.format === 'atif-wrapped')
      expect(run).toMatchObject({ task: entry.task, outcome: toOutcome(entry.reward) });
  });

  test.each(filterByPrefix('atif-v2'))('$local is refused as a draft', async (entry) => {
    expect((await createTestDataset(service).upload(loadFiles([entry]))).detail).toContain('ATIF v2 is a draft');
  });
});

test('a Harbor job gives each trial once, from the logs of the agent itself, with its reward', async () => {
  const dataset = createTestDataset(service);
  expect((await dataset.upload(loadFiles(filterByPrefix('harbor-job')))).errors).toEqual([]);
  const native = filterByPrefix('harbor-job').filter(
    ({ local, turns }) => turns !== undefined && local.endsWith('.txt'),
  );
  // A trial with several rounds has a log for each, and is their sum.
  const trials = Object.entries(groupBy(native, ({ local }) => local.split('/')[2])).map(([trial, logs]) => {
    const { turns, actions } = countUnits(logs);
    return { trial, task: logs[0].task, outcome: toOutcome(logs[0].reward), kind: 'terminal', turns, actions };
  });
  const compareTrials = (a, b) => a.trial.localeCompare(b.trial);
  expect((await dataset.listRuns()).sort(compareTrials)).toMatchObject(trials.sort(compareTrials));
});

test.each([
  ['swe-agent/claude3.5sonnet', 'swebench-results/sweagent'],
  ['swe-agent/swe-smith', 'swebench-report/swe-smith'],
  ['mini-swe-agent-v1/gemini-3-pro', 'swebench-report/gemini-3-pro'],
  ['mini-swe-agent-v1/gemini-3-pro', 'swebench-results/mini-gemini'],
  ['mini-swe-agent-v2', 'swebench-report/deepseek'],
  ['mini-swe-agent-v2', 'swebench-results/deepseek'],
])('%s gets its outcomes from %s, and its gold patches', async (runs, results) => {
  const dataset = createTestDataset(service);
  await dataset.upload(loadFiles(filterByPrefix(runs, 'swebench-dataset')));
  expect(
    (await dataset.upload(loadFiles(filterByPrefix(results)), 'where=kind=repair&absent=unresolved')).errors,
  ).toEqual([]);
  const stored = (await dataset.exportRuns()).map(({ extra }) => [
    extra.task,
    [extra.outcome, extra.gold_patch !== null],
  ]);
  const expected = filterByPrefix(runs).map((entry) => [
    entry.instance_id,
    [toOutcome(entry.resolved), Boolean(entry.gold_patch_in)],
  ]);
  expect(Object.fromEntries(stored)).toEqual(Object.fromEntries(expected));
});

// The outcomes of the completion logs were read from evaluation logs that the corpus does not hold.
test.each(filterByPrefix('swebench-'))('$local is imported as task metadata', async (entry) => {
  const result = await createTestDataset(service).upload(loadFiles([entry]), 'absent=unknown');
  expect(result).toMatchObject({ status: 200, imported: [], errors: [], skipped: 0 });
});

test('all the runs survive export and import', async () => {
  const [source, copy] = [createTestDataset(service), createTestDataset(service)];
  await source.upload(loadFiles(manifest));
  await service.post(`${copy.path}/trajectories`, await service.get(`${source.path}/export`));
  const exported = await source.exportRuns();
  expect(exported.length).toBeGreaterThan(100);
  expect(await copy.exportRuns()).toEqual(exported);
});

// The counts are those of the assistant messages and their calls in each file, without Copilot's subagent.
test.each([
  ['cursor/session-simple.jsonl', 'cursor', 10, 10],
  ['copilot-cli/convo.jsonl', 'copilot-cli', 11, 10],
  ['pi/convo.jsonl', 'pi', 11, 10],
  ['qwen-code/session.jsonl', 'qwen-code', 5, 3],
])('the native log %s imports whole', async (path, harness, turns, actions) => {
  const dataset = createTestDataset(service);
  const result = await dataset.upload({ [path]: readFileSync(`../shared/data/native/${path}`) });
  expect(result).toMatchObject({ errors: [], notes: [] });
  const topLevelRuns = (await dataset.listRuns()).filter((run) => run.parent === null);
  expect(topLevelRuns).toMatchObject([{ setting: { harness }, turns, actions }]);
});
