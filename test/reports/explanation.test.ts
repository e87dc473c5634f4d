import { parse } from 'csv-parse/sync';
import { sumBy } from 'es-toolkit';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createExplainer } from '../../src/reports/explanation.ts';
import { comparePairs } from '../../src/reports/paired.ts';
import { saveTaxonomy } from '../../src/store/labels/taxonomies.ts';
import { startTestService } from '../support/service.ts';
import { createStudy, expectCloseTo, plantedStudy } from './study.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
let study: Awaited<ReturnType<typeof createStudy>>;
let comparison;

beforeAll(async () => {
  service = await startTestService();
  study = await createStudy(service, 'planted', plantedStudy);
  await study.addJudgeLabels('judge', (name) => [plantedStudy[name.slice(3)].stage ?? null], 'failure-stage');
  [comparison] = (await study.compare('by=harness&baseline=strong')).families[0].comparisons;
});
afterAll(() => service.close());

const listSignificant = (results, field) =>
  results.filter(({ significant }) => significant).map((result) => result[field]);

test('the planted causes, and only those, explain the gap', () => {
  expect(comparison.success.difference).toBeCloseTo(-21 / 50);
  const [ending] = comparison.gap;
  expect(ending.parts).toMatchObject([
    { value: 'cost_limit', won: 0, lost: 12, difference: expectCloseTo(-12 / 50) },
    { value: 'file_localization', won: 0, lost: 9, difference: expectCloseTo(-9 / 50) },
    { value: 'patch_implementation', won: 3, lost: 3, difference: 0, p: 1 },
  ]);
  expect(listSignificant(ending.parts, 'value')).toEqual(['cost_limit', 'file_localization']);
  expect(comparison.gap.map(({ key }) => key)).toEqual(['ending', 'stop_reason', 'failure_stage']);
  for (const { parts } of comparison.gap)
    expect(sumBy(parts, ({ difference }) => difference)).toBeCloseTo(-21 / 50, 12);
});

test('won and lost tasks link to both runs', async () => {
  expect([comparison.won_tasks.length, comparison.lost_tasks.length]).toEqual([3, 24]);
  const [{ task, baseline_run, value_run, ending }] = comparison.lost_tasks;
  expect(ending).toBe('cost_limit');
  expect(await service.get(`${study.path}/runs/${baseline_run}`)).toMatchObject({
    task,
    outcome: 'resolved',
    setting: { harness: 'strong' },
  });
  expect(await service.get(`${study.path}/runs/${value_run}`)).toMatchObject({
    task,
    outcome: 'unresolved',
    setting: { harness: 'weak' },
  });
});

test('behaviours differ where they were planted', () => {
  const findBehaviour = (results, id) => results.find((result) => result.id === `turn-phase:${id}`);
  // Runs that hit the cost limit stop before they verify; the first edit is always the second turn.
  expect(listSignificant(comparison.behaviours, 'id')).toEqual([
    'turn-phase:F',
    'turn-phase:V',
    'turn-phase:verified_last_edit',
  ]);
  expect(findBehaviour(comparison.behaviours, 'verified_last_edit')).toMatchObject({
    n: 50,
    baseline: 1,
    value: 38 / 50,
    p: expectCloseTo(2 ** -11),
  });
  expect(findBehaviour(comparison.behaviours, 'first_edit')).toMatchObject({ baseline: 2, difference: 0, p: 1 });
  expect(findBehaviour(comparison.behaviours_by_outcome, 'verified_last_edit')).toMatchObject({
    n: 27,
    baseline: 15 / 27,
    value: 1,
  });
  expect(comparison.behaviours.at(-1)).toMatchObject({ id: 'loop', n: 50, difference: 0 });
});

test('the parts of every split add up to the gap, with any trials and unknown outcomes', async () => {
  const run = fc.record({
    outcome: fc.constantFrom('resolved', 'unresolved', null),
    stopReason: fc.constantFrom('completed', 'timeout', 'cost_limit', null),
    summary: fc.constant({ longestRepeat: 1 }),
  });
  const trials = fc.array(run, { minLength: 1, maxLength: 4 });
  const property = fc.property(fc.array(fc.record({ baseline: trials, value: trials }), { maxLength: 12 }), (pairs) => {
    const { success } = comparePairs(pairs, []);
    const { gap, won_tasks, lost_tasks } = createExplainer([])(pairs);
    expect([won_tasks.length, lost_tasks.length]).toEqual([success.better, success.worse]);
    for (const { parts } of gap) {
      expect(sumBy(parts, ({ difference }) => difference)).toBeCloseTo(success.difference, 12);
      expect(sumBy(parts, ({ won }) => won)).toBeCloseTo(success.better, 12);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('task defects, cause categories and answers are keys, splits, behaviours and columns', async () => {
  const runs = ['a', 'b'].flatMap((model) =>
    [0, 1, 2].map((task) => ({
      task: `t${task}`,
      setting: { model },
      outcome: model === 'a' ? 'resolved' : 'unresolved',
    })),
  );
  const diagnosed = await createStudy(service, 'diagnosed', runs);
  const defineTaxonomy = (id, symbols, fields) =>
    saveTaxonomy(service.db, {
      id,
      title: id,
      unit: 'run',
      guidance: [],
      labels: symbols.map((symbol) => ({ symbol, name: symbol, meaning: symbol })),
      ...fields,
    });
  await defineTaxonomy('cause', ['misread', 'gave_up'], { unresolvedOnly: true });
  await defineTaxonomy('test-runs', ['answered', 'none'], { answer: 'number' });
  const rows = [
    ['run3', 'failure-stage', 'verification', true],
    ['run4', 'failure-stage', 'verification', false],
    ['run3', 'cause', 'misread'],
    ['run4', 'cause', 'misread'],
    ['run5', 'cause', 'gave_up'],
    ...[4, 5, 6, 1, 1, 'none'].map((answer, run) => [`run${run}`, 'test-runs', answer]),
  ].map(([trajectory, taxonomy, label, task_defect]) =>
    JSON.stringify({
      trajectory,
      taxonomy,
      unit: 1,
      label: String(label),
      rater: 'llm',
      rater_kind: 'model',
      task_defect,
    }),
  );
  await service.post(`${diagnosed.path}/labels`, rows.join('\n'));

  const [{ gap, behaviours }] = (await diagnosed.compare('by=model&baseline=a')).families[0].comparisons;
  const listParts = (key) => gap.find((split) => split.key === key).parts.map(({ value, lost }) => `${value} ${lost}`);
  expect(listParts('ending')).toEqual(['null 1', 'task_defect 1', 'verification 1']);
  expect(listParts('task_defect')).toEqual(['null 1', 'false 1', 'true 1']);
  expect(listParts('cause')).toEqual(['misread 2', 'gave_up 1']);
  expect(behaviours.find(({ id }) => id === 'test-runs:value')).toMatchObject({ n: 2, baseline: 4.5, value: 1 });

  const countRuns = async (where) => (await diagnosed.report(`where=${where}`)).runs;
  expect(
    await Promise.all(['task_defect=true', 'cause=misread', 'test-runs=1,4', 'test-runs=none'].map(countRuns)),
  ).toEqual([1, 2, 3, 1]);
  const [row] = parse(await service.get(`${diagnosed.path}/tables/runs?where=name=run3`), { columns: true });
  expect(row).toMatchObject({ 'failure-stage:llm:task_defect': 'true', 'cause:llm': 'misread', 'test-runs:llm': '1' });
});
