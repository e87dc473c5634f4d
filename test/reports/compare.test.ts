import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';
import { createStudy, expectCloseTo, gridStudy, smallStudy } from './study.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

/** `outcomes` has one word per task and one digit per trial; 1 means resolved. */
const buildRuns = (setting, outcomes) =>
  outcomes.split(' ').flatMap((trials, task) =>
    trials.split('').map((digit, trial) => ({
      setting,
      task: `t${task}`,
      trial: `${trial}`,
      outcome: digit === '1' ? 'resolved' : 'unresolved',
    })),
  );

// Counts were worked out from the table in study.ts, and intervals with SciPy.
test('pairs by task and counts unpaired tasks', async () => {
  const study = await createStudy(service, 'small', smallStudy);
  const { families } = await study.compare('by=Tier&baseline=t0');
  expect(families).toMatchObject([{ key: 'tier', baseline: 'T0', unmatched: [] }]);
  const [comparison] = families[0].comparisons;
  expect(comparison).toMatchObject({
    value: 'T4',
    paired: 7,
    unpaired: { baseline: 1, value: 0 },
    repeated: 0,
    success: { n: 6, unknown: 1, better: 5, worse: 0, test: 'mcnemar', p: expectCloseTo(2 / 32), significant: false },
    cost: {
      n: 6,
      baseline: expectCloseTo(0.35),
      difference: expectCloseTo(0.15),
      ci95: expectCloseTo([-0.046331, 0.346331]),
      change: expectCloseTo(3 / 7),
    },
    turns: { n: 7, difference: expectCloseTo(10 / 7) },
    median_turns: { baseline: 2, value: 4, change: 1 },
  });
  expect(comparison.success).toMatchObject({ difference: expectCloseTo(5 / 6), ci95: expectCloseTo([0.142726, 1]) });
  expect(comparison.shares[2]).toMatchObject({
    label: 'F',
    difference: expectCloseTo(1 / 4 - 11 / 42),
    ci95: expectCloseTo([-0.366285, 0.342476]),
  });
});

test('pairs runs without task ids by name, unless a name repeats within a setting', async () => {
  const run = (sessionId, tier, outcome, labels = 'LF') => ({ sessionId, setting: { tier }, outcome, labels });
  const runs = ['a', 'b'].flatMap((name) => [run(name, 'T0', 'unresolved'), run(name, 'T4', 'resolved')]);
  const formatComparison = await createStudy(service, 'named', [...runs, run('c', 'T4', 'resolved')], {
    judged: false,
  });
  expect(await formatComparison.compare('by=tier&baseline=T0')).toMatchObject({
    paired_by: 'name',
    families: [{ comparisons: [{ paired: 2, unpaired: { baseline: 0, value: 1 }, success: { better: 2 } }] }],
  });
  const duplicateNames = await createStudy(service, 'alike', [...runs, run('a', 'T4', 'resolved', 'LL')], {
    judged: false,
  });
  expect(await duplicateNames.getError('compare?by=tier&baseline=T0')).toMatch(/^400 .*5 runs have no task id/);
});

test('adjusts p within each benchmark', async () => {
  const [none, all, half] = ['0 0 0 0 0 0', '1 1 1 1 1 1', '1 1 1 0 0 0'];
  const study = await createStudy(service, 'families', [
    ...buildRuns({ benchmark: 'x', tier: 'T0' }, none),
    ...buildRuns({ benchmark: 'x', tier: 'T1' }, all),
    ...buildRuns({ benchmark: 'x', tier: 'T2' }, half),
    ...buildRuns({ benchmark: 'y', tier: 'T0' }, none),
    ...buildRuns({ benchmark: 'y', tier: 'T1' }, all),
  ]);
  const { families } = await study.compare('by=tier&baseline=T0');
  expect(families.map(({ comparisons }) => comparisons.map(({ success }) => success))).toMatchObject([
    [
      { p: expectCloseTo(1 / 32), p_adjusted: expectCloseTo(1 / 16), significant: false },
      { p: expectCloseTo(1 / 4), p_adjusted: expectCloseTo(1 / 4), significant: false },
    ],
    [{ p: expectCloseTo(1 / 32), p_adjusted: expectCloseTo(1 / 32), significant: true }],
  ]);
});

test('a repeated task counts once', async () => {
  const study = await createStudy(service, 'trials', [
    ...buildRuns({ tier: 'T0' }, '000 000 100 000 011 100'),
    ...buildRuns({ tier: 'T4' }, '111 011 111 010 111 000'),
  ]);
  const getComparison = async (trials) =>
    (await study.compare(`by=tier&baseline=T0&trials=${trials}`)).families[0].comparisons[0];
  expect(await getComparison('mean')).toMatchObject({
    repeated: 6,
    success: { n: 6, test: 'sign-flip', difference: expectCloseTo(8 / 18), p: expectCloseTo(0.125) },
  });
  expect(await getComparison('first')).toMatchObject({
    repeated: 0,
    success: { n: 6, test: 'mcnemar', better: 2, worse: 1, p: 1 },
  });
});

test("the preset gives the paper's three families, with all other keys equal", async () => {
  const study = await createStudy(service, 'grid', gridStudy);
  const { families } = await study.compare('preset=paper');
  const formatComparison = ({ setting, value }) => `${setting.model} ${setting.window / 1024} ${value}`;
  expect(families.map(({ key, comparisons }) => [key, comparisons.map(formatComparison)])).toEqual([
    ['tier', ['large 32 T4', 'large 128 T4', 'small 32 T4', 'small 128 T4']],
    ['planning', ['large 128 false', 'small 128 false']],
    ['action_space', ['large 128 bash', 'small 128 bash']],
  ]);
  expect(families[0].unmatched).toHaveLength(4);
  expect(families).toMatchObject((await study.report()).comparisons.families);
  expect((await study.report('compare=model=small')).comparisons.families).toMatchObject([{ key: 'model' }]);
});

test('agents that differ in several keys are compared, and the other keys are named', async () => {
  const study = await createStudy(service, 'agents', [
    ...buildRuns({ harness: 'a', model: 'x' }, '1 0'),
    ...buildRuns({ harness: 'b', model: 'y' }, '1 1'),
  ]);
  const { families } = await study.compare('by=harness&baseline=a');
  expect(families[0].comparisons).toMatchObject([{ paired: 2, also_differs: ['model'], won_tasks: [{ task: 't1' }] }]);
  expect(await service.get(`${study.path}/report/compare-harness-success.md?compare=harness=a`)).toContain(
    'also differ in model',
  );
  const [byOutcome] = (await study.compare('by=outcome&baseline=unresolved')).families[0].comparisons;
  expect(byOutcome).toMatchObject({ value: 'resolved', paired: 1, also_differs: ['harness', 'model'] });
  expect(await study.getError('compare?by=task&baseline=t0')).toMatch(/^400 .*property of the task/);
});

test('a setting without a baseline is named, also when it is a whole benchmark', async () => {
  const study = await createStudy(service, 'unmatched', [
    ...buildRuns({ benchmark: 'x', tier: 'T0' }, '1 0'),
    ...buildRuns({ benchmark: 'x', tier: 'T4' }, '1 1'),
    ...buildRuns({ benchmark: 'y', tier: 'T4' }, '1 1'),
  ]);
  const table = await service.get(`${study.path}/report/compare-tier-success.md`);
  expect(table).toContain('no baseline has the same other keys: 1 setting (y, T4)');
  expect(table).not.toContain('No task was unpaired');
});

test('the error for unpaired settings names the remedy', async () => {
  // Ignoring the version pools two settings, which only the user may decide.
  const study = await createStudy(service, 'apart', [
    ...buildRuns({ harness: 'a', version: 1 }, '1 0'),
    ...buildRuns({ harness: 'b', version: 2 }, '1 1'),
    ...buildRuns({ harness: 'b', version: 3 }, '1 1'),
  ]);
  for (const call of ['compare?by=harness&baseline=a', 'report?compare=harness=a']) {
    expect(await study.getError(call)).toMatch(/^400 .*also differ in version/);
    const response = await service.get(`${study.path}/${call}&ignore=version`);
    expect((response.comparisons ?? response).families[0].comparisons).toMatchObject([{ paired: 2 }]);
  }
  expect(await study.getError('compare?by=harness&baseline=c')).toMatch(/^400 .*Use one of: a, b$/);
  expect(await study.getError('compare?by=harness')).toMatch(/^400 Give either/);
  expect(await study.getError('compare?preset=paper')).toMatch(/^400 No task pairs/);

  const nameless = await createStudy(service, 'nameless', [{ setting: { tier: 'T0' } }, { setting: { tier: 'T4' } }]);
  expect(await nameless.getError('compare?by=tier&baseline=T0')).toMatch(/2 runs have no task id/);
});

test('without outcomes there is no test, and turns are still compared', async () => {
  const runs = ['T0', 'T4'].map((tier) => ({ task: 'a', setting: { tier }, labels: tier === 'T0' ? 'L' : 'LFV' }));
  const { families } = await (await createStudy(service, 'unknown', runs)).compare('by=tier&baseline=T0');
  expect(families[0].comparisons).toMatchObject([
    { success: { n: 0, difference: null, p: null, significant: null }, turns: { difference: 2, ci95: null } },
  ]);
});
