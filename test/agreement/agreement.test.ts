import { afterAll, beforeAll, expect, test } from 'vitest';
import { createStudy, generateArray } from '../audits/study.ts';
import { buildAtifRun } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';

let service;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const closeTo = (value) => expect.closeTo(value, 9);

test('κ, the confusion matrix and the scores are those computed by hand, pooled and by setting', async () => {
  const study = createStudy(service, 'worked');
  await study.addRun('small', 'LLLL', 'window=32k');
  await study.addRun('large', 'LLLLLL', 'window=128k');
  await study.addRun('bare', 'LL');
  await study.addJudgeLabels('judge', (run) => ({ small: 'LLFF', large: 'LLLFFV', bare: 'LF' })[run]);
  await study.importLabels('person', { small: 'LFFF', large: 'LLLFLV' });

  const [pooled, ...bySetting] = await study.getPairResults('judge', 'person', 'by=window');
  // 8 of 10 agree. Both have 5 L, 4 F and 1 V, so chance is 0.42.
  expect(pooled).toMatchObject({ setting: null, n: 10, runs: 2, missing: 0, raw: 0.8, kappa: closeTo(0.38 / 0.58) });
  expect(pooled).toMatchObject({ a_kind: 'judge', b_kind: 'human', blind: false, random: false, ci95: null });
  expect(pooled.reason).toContain('5 runs');
  expect(pooled.confusion.counts[0]).toEqual([4, 0, 1, 0, 0]);
  expect(bySetting).toMatchObject([
    { setting: { window: 32768 }, n: 4, kappa: closeTo(0.5) },
    { setting: { window: 131072 }, n: 6, kappa: closeTo(5 / 7) },
  ]);
  expect(bySetting[0].per_label.slice(0, 3)).toEqual([
    { label: 'L', support: 1, precision: 0.5, recall: 1, f1: closeTo(2 / 3) },
    { label: 'R', support: 0, precision: null, recall: null, f1: null },
    { label: 'F', support: 3, precision: 1, recall: closeTo(2 / 3), f1: 0.8 },
  ]);
  expect((await study.getPairResults('judge', 'person', 'where=window=32k'))[0].n).toBe(4);
  expect((await study.getAgreement()).raters).toMatchObject([{ labelled: 12 }, { labelled: 10, units: 12 }]);
});

test('a unit that the judge failed on makes no pair, and is counted as missing', async () => {
  const study = createStudy(service, 'failed');
  await study.addRun('run', 'LFVO');
  await study.addJudgeLabels('judge', () => 'L.V.');
  await study.addJudgeLabels('second', () => 'LFV.');
  await study.importLabels('person', { run: 'LFV.' });
  expect(await study.getPairResults('judge', 'person')).toMatchObject([{ n: 2, missing: 1, raw: 1 }]);
  expect(await study.getPairResults('judge', 'second')).toMatchObject([{ n: 2, missing: 2, blind: null }]);
});

test('one label throughout gives no κ, but a reason, the size and raw agreement', async () => {
  const study = createStudy(service, 'constant');
  await study.addRun('run', 'LLL');
  await study.addJudgeLabels('judge', () => 'LLL');
  await study.importLabels('model', { run: 'LLL' }, { kind: 'model' });
  expect(await study.getPairResults('judge', 'model')).toMatchObject([
    { b_kind: 'model', n: 3, raw: 1, kappa: null, ci95: null, reason: expect.stringContaining('same one label') },
  ]);
});

test("pooled humans count each unit once, beside the mean of each one's κ", async () => {
  const study = createStudy(service, 'together');
  await study.addRun('run', 'LLLLLL');
  await study.addJudgeLabels('judge', () => 'LFLFLF');
  await study.importLabels('first', { run: 'LFLF..' });
  await study.importLabels('second', { run: '..LLLF' });
  const [all] = await study.getPairResults('judge', '(people)');
  expect(all).toMatchObject({ n: 6, raw: closeTo(5.5 / 6), kappa: closeTo(5 / 6), weighted_mean_kappa: closeTo(0.75) });
  expect(await study.getPairResults('first', 'second')).toMatchObject([{ n: 2, raw: 0.5 }]);
  // 14 labels, 8 of them L. Only unit 4 is in dispute: of its 3 labels' worth of pairs, 2 differ.
  expect((await study.getAgreement()).alphas).toMatchObject([{ n: 6, alpha: closeTo(1 - (13 * 2) / (2 * 8 * 6)) }]);
  expect((await study.getAgreement('rater=second')).results.map(({ a }) => a)).toEqual(['judge', 'first']);
  expect((await study.getAgreement('rater=first&rater=second')).results).toHaveLength(1);
});

test("a rater's name in another case or Unicode form is the same rater", async () => {
  const study = createStudy(service, 'spelling');
  await study.addRun('run', 'LLL');
  await study.importLabels('Zo\u00eb', { run: 'L..' });
  await study.importLabels('ZOE\u0308', { run: '.FV' });
  expect((await study.getAgreement()).raters).toMatchObject([{ name: 'Zo\u00eb', labelled: 3 }]);
});

test('terminal actions are also compared by group', async () => {
  const study = createStudy(service, 'groups');
  await service.importRun('groups', buildAtifRun('run', [['a', 'b', 'c'], 'd']));
  await study.addJudgeLabels('judge', () => 'ISCX', 'terminal-action');
  await study.importLabels('person', { run: 'SIMX' }, { taxonomy: 'terminal-action' });
  const [result] = await study.getPairResults('judge', 'person');
  expect(result).toMatchObject({ raw: 0.25, groups: { raw: 1, kappa: 1 } });
  const cell = 'taxonomy=terminal-action&a=judge&b=person&a_label=Understand&b_label=Understand';
  expect((await service.get(`${study.path}/agreement/units?${cell}`)).units).toMatchObject([{ unit: 1 }, { unit: 2 }]);
});

test('the one setting where the judge errs far more is flagged', async () => {
  const study = createStudy(service, 'worse');
  const names = generateArray(24, (index) => `T${index % 3}-${index}`);
  for (const name of names) await study.addRun(name, 'LRFVOLRFVO', `tier=${name.slice(0, 2)}`);
  await study.addJudgeLabels('judge', (run) => (run.startsWith('T1') ? 'LLLLLLRFVO' : 'LRFVOLRFVL'));
  await study.importLabels('person', Object.fromEntries(names.map((name) => [name, 'LRFVOLRFVO'])));
  const results = await study.getPairResults('judge', 'person', 'by=setting');
  expect(results.map((result) => result.worse_than_elsewhere)).toEqual([null, false, true, false]);
  for (const { kappa, ci95 } of results) expect(ci95[0] < kappa && kappa < ci95[1]).toBe(true);
});

test("an adjudication resolves a disagreement, and leaves the raters' own κ alone", async () => {
  const study = createStudy(service, 'disputes');
  const { id } = await study.addRun('run', 'LFVO');
  await study.addJudgeLabels('judge', () => 'LFVO');
  await study.importLabels('person', { run: 'LVFO' });
  const listDisagreements = (extraQuery = '') =>
    service.get(`${study.path}/agreement/units?taxonomy=turn-phase&a=judge&b=person${extraQuery}`);
  const adjudicateUnit = (user, label) =>
    user.request('PUT', `${study.path}/adjudications`, { trajectory: id, taxonomy: 'turn-phase', unit: 2, label });
  expect(await listDisagreements('&limit=1&offset=1')).toMatchObject({
    total: 2,
    units: [{ trajectory: id, unit: 3, labels: [{ rater: 'judge', label: 'V' }, { label: 'F' }], adjudicated: null }],
  });

  await adjudicateUnit(await service.createUser('other-admin', 'admin'), 'R');
  await adjudicateUnit(service, 'fix');
  expect((await listDisagreements()).units[0].adjudicated).toMatchObject({ by: 'owner', label: 'F' });
  expect((await listDisagreements('&open=true')).total).toBe(1);
  expect((await study.getAgreement()).results).toMatchObject([
    { b: 'person', raw: 0.5 },
    { b: '(adjudicated)', raw: 0.75, blind: false },
  ]);

  await adjudicateUnit(service, null);
  expect((await study.getAgreement()).results).toHaveLength(1);
  const { labels } = await service.get(`${study.path}/labels/history?trajectory=${id}&unit=2`);
  expect(labels.map(({ label, replaced_at }) => [label, replaced_at !== null])).toEqual([
    ['V', false],
    ['R', true],
    ['F', true],
  ]);
});

test('agreement, reports, the run page and exports read the same effective label of an annotator', async () => {
  const study = createStudy(service, 'effective');
  const { id } = await study.addRun('run', 'LF');
  await study.addJudgeLabels('judge', () => 'LF');
  await (await study.audit({ people: ['first'], design: 'runs' })).people[0].labelItems();
  await study.importLabels('first', { run: 'OO' });

  expect(await study.getPairResults('judge', 'first')).toMatchObject([{ n: 2, raw: 1 }]);
  expect((await service.get(`${study.path}/runs/${id}`)).ratings[1].labels).toEqual(['L', 'F']);
  const strip = await service.request('GET', `${study.path}/labels?format=strips&rater=first`);
  expect(JSON.parse(strip.text).labels).toEqual(['L', 'F']);
  expect((await service.get(`${study.path}/runs?disputed=true`)).runs).toEqual([]);
  const { rows } = await service.get(`${study.path}/report?rater=first`);
  expect(rows[0].labels[0].shares.map(({ raw }) => raw)).toEqual([0.5, 0, 0.5, 0, 0]);
});

test('two judges are compared on the units that both labelled, without the runs that one was tuned on', async () => {
  const study = createStudy(service, 'paired');
  const names = generateArray(8, (index) => `run-${index}`);
  for (const name of names) await study.addRun(name, 'LFLF');
  await study.addJudgeLabels('old', () => 'LFLL');
  await study.importLabels('person', Object.fromEntries(names.map((name) => [name, 'LFLF'])));
  const rows = names
    .slice(1)
    .flatMap((name) =>
      generateArray(4, (offset) => [name, 'turn-phase', offset + 1, 'LFLF'[offset], 'new', 'judge', name === 'run-1']),
    );
  await service.post(
    `${study.path}/labels`,
    ['trajectory,taxonomy,unit,label,rater,rater_kind,used_for_tuning', ...rows].join('\n'),
  );

  const { differences } = await study.getAgreement();
  expect(differences).toMatchObject([
    { a: 'old', b: 'new', reference: 'person', n: 24, kappa_a: 0.5, kappa_b: 1, difference: 0.5 },
  ]);
  expect(differences[0].ci95[0]).toBeGreaterThan(0);
  expect(await study.getPairResults('new', 'person')).toMatchObject([{ runs: 6, tuning_runs: 1 }]);
  expect(await study.getPairResults('old', 'new')).toMatchObject([{ runs: 7, tuning_runs: 0 }]);
  expect((await service.getLabelRows('paired')).filter((row) => row.used_for_tuning)).toHaveLength(4);
});

test.each([
  ['agreement?by=teir', 400, 'teir'],
  ['agreement?rater=nobody', 400, 'nobody'],
  ['agreement?taxonomy=moods', 400, 'moods'],
  ['agreement?audit=none', 404, 'none'],
  ['agreement/units?taxonomy=turn-phase&a=judge&b=nobody', 400, 'nobody'],
  ['agreement/units?taxonomy=turn-phase&a=judge&b=judge&a_label=Q', 400, '"Q"'],
])('%s is rejected with its cause', async (call, status, cause) => {
  const study = createStudy(service, 'refusals');
  await study.addRun('run', 'LF', 'tier=T0');
  await study.addJudgeLabels('judge', () => 'LF');
  const response = await service.request('GET', `${study.path}/${call}`);
  expect([response.status, response.json.detail]).toEqual([status, expect.stringContaining(cause)]);
});
