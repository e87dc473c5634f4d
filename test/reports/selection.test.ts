import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';
import { createStudy } from './study.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
let study: Awaited<ReturnType<typeof createStudy>>;

beforeAll(async () => {
  service = await startTestService();
  const runs = [
    ['django-1', 'LFV', 'resolved', { model: 'org/big (v2)', window: '32k' }],
    ['django-2', 'LF', 'unresolved', { model: 'org/big (v2)', window: '128k' }, 'exit_cost'],
    ['sympy-1', 'LL', 'unresolved', { model: 'a,b', window: '32k' }],
    ['sympy-2', 'F.', 'unresolved', { model: 'a', window: '64k' }, null],
    ['flask-1', 'LFV', null, { model: 'b' }],
  ].map(([task, labels, outcome, setting, stopReason = 'completed']) => ({
    task,
    labels,
    outcome,
    setting,
    stopReason,
  }));
  study = await createStudy(service, 'selection', runs);
  const stages = { run1: 'verification', run2: 'file_localization' };
  await study.addJudgeLabels('judge', (name) => [stages[name] ?? null], 'failure-stage');
});
afterAll(() => service.close());

const toQuery = (name, values) => new URLSearchParams(values.map((value) => [name, value])).toString();

test.each([
  [['task=django*'], '01'],
  [['task!=django*'], '234'],
  [['task=DJANGO-?,flask*'], '014'],
  [['task=*-[12]', 'task!=sympy-1'], '0134'],
  [['model=*big (v*'], '01'],
  [['model=a,b'], '2'],
  [['model=b,a'], '34'],
  [['model=a', 'model=b'], '34'],
  [['window=32k,64k'], '023'],
  [['window!=32k'], '134'],
  [['window=(unset)'], '4'],
  [['window!=(unset)', 'Outcome=Unresolved'], '123'],
  [['outcome!=resolved,unknown'], '123'],
  [['stop-reason!=completed'], '13'],
  [['failure-stage=*localization'], '2'],
  [['failure-stage[judge]=File localization'], '2'],
  // Runs without a label are not known to lack a stage or a pattern.
  [['failure-stage!=verification'], '2'],
  [['failure-stage=(unset)', 'outcome=unresolved'], '3'],
  [['turn-phase~F[^V]*$'], '1'],
  [['turn-phase!~V'], '12'],
  [['turn-phase~^L', 'turn-phase~F{1,2}', 'turn-phase!~V'], '1'],
])('where %j selects the same runs in every call', async (where, expected) => {
  const query = toQuery('where', where);
  const { trajectories } = await service.get(`${study.path}/trajectories?${query}`);
  const { runs } = await service.get(`${study.path}/runs?${query}`);
  for (const selected of [trajectories, runs])
    expect(selected.map(({ name }) => name.slice(3)).join('')).toBe(expected);
  expect((await study.report(query)).runs).toBe(expected.length);
});

test.each([
  ['where', 'colour=red', /no run has "colour".*model.*stop_reason.*turn_phase~PATTERN.*failure_stage/],
  ['by', 'colour', /no run has "colour".*model.*outcome/],
  ['where', 'turn-phase=F', /turn_phase~PATTERN/],
  ['where', 'outcome!=resovled', /"resovled" is not a value of outcome.*resolved, unresolved/],
  ['where', 'failure-stage=late', /not a value of failure_stage/],
  ['where', 'failure-stage[nobody]=verification', /failure_stage\[judge\]/],
  ['where', 'turn-phase~Q', /not a label/],
  ['where', 'task=', /key=value/],
])('%s=%s is an error that lists the alternatives', async (name, value, message) => {
  for (const call of ['report', 'agreement'])
    expect(await study.getError(`${call}?${toQuery(name, [value])}`)).toMatch(message);
});

test('a mistyped negation does not delete every run', async () => {
  const { status, json } = await service.request('DELETE', `${study.path}/trajectories?where=model!=bb`);
  expect([status, json.detail]).toEqual([400, expect.stringContaining('no run has model=bb')]);
});

test('agreement groups by a key that is not a setting', async () => {
  await study.importLabels('other', { run0: 'LFV', run1: 'LL', run2: 'LL' }, { kind: 'model' });
  const results = await study.getPairResults('judge', 'other', 'by=outcome');
  expect(results.filter(({ n }) => n > 0).map(({ setting, n, raw }) => [setting, n, raw])).toEqual([
    [null, 7, 6 / 7],
    [{ outcome: 'resolved' }, 3, 1],
    [{ outcome: 'unresolved' }, 4, 3 / 4],
  ]);
});
