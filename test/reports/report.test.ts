import { mapValues, meanBy } from 'es-toolkit';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { generateArray } from '../audits/study.ts';
import { startTestService } from '../support/service.ts';
import { createStudy, expectCloseTo, smallStudy } from './study.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const getMeasureValues = (row) => mapValues(row.measures, ({ value }) => value);

// Counts were worked out from the table in study.ts, and intervals with SciPy.
describe('a small study', () => {
  let study: Awaited<ReturnType<typeof createStudy>>;
  beforeAll(async () => {
    study = await createStudy(service, 'small', smallStudy);
  });

  test('gives every measure', async () => {
    const [unmanaged, managed] = (await study.report()).rows;
    expect(getMeasureValues(unmanaged)).toEqual({
      mean_cost: expectCloseTo(0.4),
      median_turns: 2.5,
      mean_tool_calls: 22 / 8,
      mean_input_tokens: expectCloseTo(4400 / 22),
      overflow_rate: 2 / 8,
      mean_peak_context: expectCloseTo(0.275),
      mean_elisions: null,
      mean_summaries: null,
      mean_recalls: null,
      bash_share: 5 / 20,
      mean_repatches: 1 / 8,
      median_largest_edit: 2,
      whole_file_share: 2 / 7,
      unknown_tool_share: 0,
      without_edit: 3 / 7,
      at_localization: 2 / 7,
      edited_unresolved: 2 / 7,
      without_code: null,
      only_exploring: null,
      coded_unresolved: null,
    });
    expect(unmanaged.measures.mean_cost).toMatchObject({ n: 7, ci95: expectCloseTo([0.20021, 0.59979]) });
    expect(getMeasureValues(managed)).toMatchObject({
      mean_peak_context: expectCloseTo(0.6),
      mean_elisions: 3,
      mean_summaries: 1,
      mean_recalls: 0,
    });
  });

  test('bounds what an unknown outcome and a missing label leave open', async () => {
    const [{ success, measures }] = (await study.report()).rows;
    const ci95 = expectCloseTo([0.082219, 0.641066]);
    expect(success).toEqual({ resolved: 2, unresolved: 5, unknown: 1, rate: 2 / 7, ci95, bounds: [2 / 8, 3 / 8] });
    expect(measures.without_edit).toEqual({
      value: 3 / 7,
      n: 7,
      ci95: expectCloseTo([0.15822, 0.749542]),
      bounds: [3 / 8, 4 / 8],
    });
  });

  test("leaves a subagent's run out", async () => {
    const report = await study.report();
    expect(report).toMatchObject({ runs: 15, child_runs: 1, by: ['tier'], shared: { model: 'm', window: 1000 } });
    expect(report.rows[1]).toMatchObject({ runs: 7, success: { rate: 1, unresolved: 0 } });
    expect(report.sources).toMatchObject([{ rater: { name: 'judge' }, units: 50, labelled: 48 }]);
  });

  test('counts shares among labelled turns, and the profile among all runs', async () => {
    const [labels] = (await study.report()).rows[0].labels;
    expect(labels).toMatchObject({
      units: 22,
      missing: 2,
      agreement: null,
      uncorrected: 'no labels from a random audit',
    });
    expect(labels.shares.map(({ raw }) => raw)).toEqual([8, 2, 5, 3, 2].map((count) => count / 20));
    expect(labels.profile.median).toBe(2.5);
    expect(labels.profile.bands).toEqual([
      { name: 'L', counts: [7, 1, 0, 0] },
      { name: 'R', counts: [0, 2, 0, 0] },
      { name: 'F', counts: [0, 3, 2, 0] },
      { name: 'V', counts: [0, 0, 1, 2] },
      { name: 'O', counts: [0, 1, 1, 0] },
      { name: null, counts: [1, 1, 0, 0] },
    ]);
  });

  test('says when a row pools different settings', async () => {
    const { rows, cautions } = await study.report('by=model');
    expect(rows).toMatchObject([{ runs: 15, tasks: 8, mixed: ['tier'] }]);
    expect(cautions.join()).toContain('Rows pool runs that differ in tier');
  });

  test('prices tokens, and gives no cost where they are unknown', async () => {
    const { rows } = await study.report('price=m=2,10&where=tier=T4');
    expect(rows[0].measures.mean_cost.value).toEqual(expectCloseTo((1000 * 2 + 40 * 10) / 1e6));
  });

  test.each([
    ['report?by=teir', /^400 .*"teir".*tier/],
    ['report?where=tier=T9', /^400 .*no run with tier=T9/],
    ['report?rater=nobody', /^400 .*"nobody".*judge/],
    ['report?price=other=1,2', /^400 .*"other".*: m$/],
    ['report?price=m', /^400 .*MODEL=INPUT,OUTPUT/],
    ['report?compare=tier', /^400 .*key=value/],
    ['report/none.csv', /^404 .*success\.csv/],
  ])('refuses %s with the reason', async (call, reason) => {
    expect(await study.getError(call)).toMatch(reason);
  });
});

test('without labels, the other measures are still given', async () => {
  const report = await (await createStudy(service, 'unlabelled', smallStudy, { judged: false })).report();
  expect(report.sources).toEqual([]);
  expect(getMeasureValues(report.rows[0])).toMatchObject({ median_turns: 2.5, bash_share: 0.25, without_edit: null });
});

test('terminal runs: set-up is not writing code, and profiles go by group', async () => {
  const runs = [
    { labels: 'ISNG', outcome: 'unresolved' },
    { labels: 'SEX', outcome: 'unresolved' },
    { labels: 'CX', outcome: 'unresolved' },
    { labels: 'MV', outcome: 'resolved' },
  ].map((run) => ({ ...run, kind: 'terminal' }));
  const study = await createStudy(service, 'terminal', runs, { taxonomy: 'terminal-action' });
  const [row] = (await study.report()).rows;
  expect(getMeasureValues(row)).toMatchObject({ without_code: 2 / 4, only_exploring: 1 / 4, coded_unresolved: 1 / 4 });
  expect(row.labels[0].groups.map(({ label, count }) => `${label} ${count}`)).toEqual([
    'Understand 3',
    'Write code 3',
    'Verify 3',
    'Other 2',
  ]);
  expect(row.labels[0].profile.bands[1]).toEqual({ name: 'Write code', counts: [2, 1, 0, 0] });
});

test("a profile's corner is about the runs in the profile", async () => {
  const study = await createStudy(
    service,
    'kinds',
    [{ outcome: 'resolved' }, { outcome: 'unresolved', kind: 'terminal' }],
    { judged: false },
  );
  await study.importLabels('outside', { run0: 'LF' }, { kind: 'model' });
  const [{ success, labels }] = (await study.report()).rows;
  expect(success.rate).toBe(0.5);
  expect(labels).toMatchObject([{ runs: 1, missing: 0, profile: { success: { value: 1, n: 1 } } }]);
});

test('failure stages are shares of the unresolved runs that were judged', async () => {
  const outcomes = ['unresolved', 'unresolved', 'unresolved', 'unresolved', 'resolved', null];
  const study = await createStudy(
    service,
    'stages',
    outcomes.map((outcome) => ({ outcome })),
    { judged: false },
  );
  const stages = { run0: 'file_localization', run1: 'verification', run2: 'verification', run4: 'verification' };
  await study.addJudgeLabels('judge', (name) => [stages[name] ?? null], 'failure-stage');
  const [labels] = (await study.report()).rows[0].labels;
  expect(labels).toMatchObject({ units: 4, missing: 1, profile: null });
  expect(labels.shares.map(({ raw }) => raw)).toEqual([1 / 3, 0, 0, 2 / 3]);
});

test('repeating every task does not narrow the interval of success', async () => {
  const runs = generateArray(18, (index) => ({
    task: `t${index % 6}`,
    trial: `${index}`,
    outcome: index % 2 ? 'resolved' : 'unresolved',
  }));
  const { rows } = await (await createStudy(service, 'repeats', runs)).report();
  expect(rows[0].success.ci95).toEqual(expectCloseTo([0.187616, 0.812384]));
});

test('several judges: it asks for one, and never mixes them', async () => {
  const study = await createStudy(service, 'judges', [{ labels: 'LF' }, { labels: 'LL' }]);
  await study.addJudgeLabels('other', (name) => (name === 'run0' ? 'VV' : '..'));
  expect(await study.getError('report')).toMatch(/^400 .*--rater: judge, other/);
  const { sources, rows } = await study.report('rater=other');
  expect(sources).toMatchObject([{ labelled: 2, units: 4 }]);
  expect(rows[0].labels[0].shares.map(({ count }) => count)).toEqual([0, 0, 0, 2, 0]);
  expect(rows[0].measures.without_edit).toMatchObject({ value: 1, n: 1, bounds: [0.5, 1] });
  expect((await study.report('where=name=run1')).sources).toMatchObject([{ rater: { name: 'judge' } }]);
});

test("a person's labels can be reported by name", async () => {
  const study = await createStudy(service, 'person', [{ labels: 'LFV' }]);
  await study.importLabels('ada', { run0: 'R.V' });
  const { sources, rows } = await study.report('rater=ada');
  expect(sources).toMatchObject([{ rater: { kind: 'human' }, labelled: 2 }]);
  expect(rows[0].labels[0].shares.map(({ count }) => count)).toEqual([0, 1, 0, 1, 0]);
});

test('tabulates stop reasons, and groups by any selection key', async () => {
  const study = await createStudy(service, 'stops', smallStudy);
  expect((await study.report()).rows[0].stop_reasons).toEqual([
    { stop_reason: 'completed', runs: 6, resolved: 2, unresolved: 3 },
    { stop_reason: 'context_overflow', runs: 2, resolved: 0, unresolved: 2 },
  ]);
  const { rows } = await study.report('where=tier=T0&by=turn-phase~F');
  expect(rows.map(({ setting, runs }) => [setting['turn_phase~F'], runs])).toEqual([
    [true, 3],
    [false, 3],
    [null, 2],
  ]);
});

test('pass@k and pass^k equal a count over all subsets of trials, and can reverse the ranking', async () => {
  const outcomes = { steady: ['11111', '11111', '11111', '00000'], varied: ['11110', '11010', '10110', '0100'] };
  const runs = Object.entries(outcomes).flatMap(([model, tasks]) =>
    tasks.flatMap((trials, task) =>
      trials.split('').map((digit, trial) => ({
        setting: { model },
        task: `t${task}`,
        trial: `${trial}`,
        outcome: digit === '1' ? 'resolved' : 'unresolved',
      })),
    ),
  );
  const study = await createStudy(service, 'pass', runs, { judged: false });
  const { rows } = await study.report();
  const listSubsets = (trials, k) =>
    generateArray(2 ** trials.length, (mask) => trials.split('').filter((_, trial) => mask & (1 << trial))).filter(
      ({ length }) => length === k,
    );
  for (const { setting, pass_at_k } of rows) {
    expect(pass_at_k.map(({ k }) => k)).toEqual([1, 2, 3, 4, 5]);
    for (const { k, tasks, ...rates } of pass_at_k) {
      const eligible = outcomes[setting.model].filter(({ length }) => length >= k);
      const getRate = (isPass) =>
        meanBy(eligible, (trials) => meanBy(listSubsets(trials, k), (subset) => Number(isPass(subset))));
      expect(tasks).toBe(eligible.length);
      expect(rates.pass_at_k.value).toBeCloseTo(
        getRate((subset) => subset.includes('1')),
        12,
      );
      expect(rates.pass_hat_k.value).toBeCloseTo(
        getRate((subset) => !subset.includes('0')),
        12,
      );
    }
  }
  // Wilson's interval for 3 of 4 tasks: identical trials add no information.
  expect(rows[0].pass_at_k[0].pass_at_k.ci95).toEqual(expectCloseTo([0.300642, 0.954413]));
  expect(rows.map(({ pass_at_k }) => [0, 3].map((index) => pass_at_k[index].pass_at_k.value))).toEqual([
    [0.75, 0.75],
    expectCloseTo([0.5625, 1]),
  ]);
  expect(await service.get(`${study.path}/report/per-task.md`)).toContain('| t3 | 0/5 | 1/4 |');
  // Runs of a task under two settings are not trials of one experiment.
  expect((await study.report('where=trial=0&by=kind')).rows[0].pass_at_k).toEqual([]);
});

test('labels for another kind of run give no measure once the kind is corrected', async () => {
  const study = await createStudy(service, 'corrected-kind', [{ labels: 'LL', kind: 'unknown' }]);
  expect((await study.report()).cautions.join()).toContain('The kind of 1 run is unknown');
  await service.request('PATCH', `${study.path}/trajectories`, { all: true, set: ['kind=terminal'] });
  const { rows, sources, cautions } = await study.report();
  expect([sources, rows[0].labels, rows[0].measures.without_edit.value]).toEqual([[], [], null]);
  expect(cautions.join()).toContain('The turn-phase labels of 1 run are left out');
  expect((await service.get(`${study.path}/runs`)).runs[0].strip).toBeNull();
});

test('best_rater takes the rater with the most labels, not the oldest', async () => {
  const study = await createStudy(service, 'coverage', [{}, {}, {}], { judged: false });
  await study.addJudgeLabels('trial', (name) => (name === 'run0' ? 'LF' : '..'));
  await study.addJudgeLabels('full', () => 'LL');
  await study.addJudgeLabels('later-trial', (name) => (name === 'run1' ? 'LF' : '..'));
  await study.addJudgeLabels('trial', () => ['X', 'X'], 'terminal-action');
  expect((await study.report('best_rater=true')).sources).toMatchObject([{ rater: { name: 'full' } }]);
  expect((await study.report('best_rater=true&rater=trial')).sources).toMatchObject([{ rater: { name: 'trial' } }]);
  expect((await service.get(`${study.path}/runs?taxonomy=turn-phase`)).rater).toBe('full');
});

test("gives each setting's unknown tools and unsure labels, with a caution when they differ", async () => {
  const buildTurns = (tools) =>
    tools.map((tool) => ({ thought: '', actions: [{ tool, args: { path: 'a.py' }, observation: 'ok' }] }));
  const study = await createStudy(
    service,
    'quality',
    [
      { task: 't', setting: { harness: 'known' }, turns: buildTurns(['read_file', 'read_file']) },
      { task: 't', setting: { harness: 'novel' }, turns: buildTurns(['read_file', 'zorp', 'zorp', 'zorp']) },
    ],
    { judged: false },
  );
  await service.runJob({ dataset: 'quality' });
  const report = await study.report();
  expect(
    report.rows.map(({ measures, labels }) => [measures.unknown_tool_share.value, labels[0].unsure_share]),
  ).toEqual([
    [0, 0],
    [0.75, 0.75],
  ]);
  for (const { cautions } of [report, await study.compare('by=harness&baseline=known')]) {
    expect(cautions.join()).toMatch(
      /unknown tools differs.* 0.0% for known to 75.0% for novel.*unsure turn-phase labels differs/,
    );
  }
  // Labels stored without a count are counted from their verdicts.
  await service.db.query(sql`UPDATE packed_labels SET unsure = NULL`);
  expect((await study.report()).rows).toEqual(report.rows);
});

test('selects and groups by task columns', async () => {
  const runs = ['easy', 'hard', 'hard'].map((difficulty, index) => ({
    task: `t${index}`,
    taskColumns: { difficulty, name: 'n' },
  }));
  const study = await createStudy(service, 'columns', runs);
  expect((await study.report('by=difficulty&where=task.name=n')).rows).toMatchObject([
    { setting: { difficulty: 'easy' }, runs: 1 },
    { setting: { difficulty: 'hard' }, runs: 2 },
  ]);
  expect((await study.report('where=difficulty!=hard')).runs).toBe(1);
});

test('states the tasks that a results file names and that have no log', async () => {
  const study = await createStudy(service, 'no-log', [{ task: 'a' }, { task: 'b' }], { judged: false });
  await service.post(
    `${study.path}/trajectories?filename=results.csv`,
    'task,outcome\na,resolved\nb,unresolved\nc,unresolved\nd,unresolved',
  );
  const { rows, cautions } = await study.report();
  expect(rows[0]).toMatchObject({ success: { rate: 0.5 }, without_log: { tasks: ['c', 'd'], success: 0.25 } });
  expect(cautions.join()).toContain('2 tasks for these runs (success over all 4: 25.0%)');
  expect((await study.report('where=task=a')).rows[0].without_log).toBeNull();
});
