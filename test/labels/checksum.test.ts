import { expect, test } from 'vitest';
import { setUpModelFixture } from '../jobs/model-fixture.ts';
import { waitForJobStop } from '../support/model-jobs.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';

const fixture = setUpModelFixture();
let studyCount = 0;

const createPatch = (file: string) => `--- a/${file}\n+++ b/${file}\n@@ -1 +1 @@\n-a\n+b\n`;
const runLabelJob = async (dataset: string, jobOptions = {}) =>
  waitForJobStop(fixture.service, (await fixture.service.post('/v1/jobs', { dataset, ...jobOptions })).id);
const listRaterNames = async (dataset: string) => [
  ...new Set((await fixture.service.getLabelRows(dataset)).map(({ rater }) => rater.replace(/~\w+/, '~'))),
];

/** A labelled study, and a copy of its runs that has no labels yet. */
async function createCopiedStudy(jobOptions = {}) {
  const { service } = fixture;
  const [source, copy] = [`source-${++studyCount}`, `copy-${studyCount}`];
  for (const task of ['one', 'two']) {
    const metadata = {
      task,
      kind: 'repair',
      outcome: 'unresolved',
      patch: createPatch('a.py'),
      gold_patch: createPatch('b.py'),
    };
    await service.importRun(source, buildAtifRun(task, [...phaseCommands, `ls ${source} ${task}`], metadata));
  }
  await runLabelJob(source, jobOptions);
  await service.post(`/v1/datasets/${copy}/trajectories`, await service.get(`/v1/datasets/${source}/export`));
  const send = (rows: object[] | string) =>
    service.request(
      'POST',
      `/v1/datasets/${copy}/labels`,
      typeof rows === 'string' ? rows : rows.map((row) => JSON.stringify(row)).join('\n'),
    );
  const changeGoldPatch = () =>
    service.post(`/v1/datasets/${copy}/trajectories?filename=rows.json`, {
      instance_id: 'one',
      problem_statement: 'It crashes.',
      patch: createPatch('a.py'),
    });
  return { source, copy, send, changeGoldPatch, rows: await service.getLabelRows(source) };
}

test.each([
  ['csv', {}, 'rules'],
  ['jsonl&reasons=true', {}, 'rules'],
  ['csv', { model: 'm' }, 'llm:m'],
])('labels exported as %s are reused by their judge %j', async (format, judge, name) => {
  const { source, copy, send, rows } = await createCopiedStudy(judge);
  expect((await send(await fixture.service.get(`/v1/datasets/${source}/labels?format=${format}`))).status).toBe(200);
  expect(await runLabelJob(copy, judge)).toMatchObject({ state: 'done', total: 14, reused: 14 });
  expect(await listRaterNames(copy)).toEqual([name]);
  expect(await fixture.service.getLabelRows(copy)).toEqual(rows);
});

test('they may come in parts, in any order, and after the judge has labelled other runs', async () => {
  const { copy, send, rows } = await createCopiedStudy();
  await runLabelJob(copy, { where: ['task=one'] });
  expect((await send(rows.filter(({ taxonomy }) => taxonomy === 'turn-phase').toReversed())).status).toBe(200);
  expect((await send(rows)).status).toBe(200);
  expect(await fixture.service.getLabelRows(copy)).toEqual(rows);
});

test('another configuration of the same name stays another rater, whichever comes first', async () => {
  for (const importFirst of [true, false]) {
    const { copy, send, rows } = await createCopiedStudy({ model: 'm' });
    if (importFirst) await send(rows);
    expect(await runLabelJob(copy, { model: 'm', temperature: 0.5 })).toMatchObject({ done: 14, reused: 0 });
    if (!importFirst) await send(rows);
    expect(await listRaterNames(copy)).toEqual(['llm:m', 'llm:m~']);
    expect(await runLabelJob(copy, { model: 'm' })).toMatchObject({ reused: 14 });
  }
});

test.each([
  ['a label is edited', (rows) => rows.with(8, { ...rows[8], label: 'O' }), ['rules', 'rules~']],
  ['a row is dropped', (rows) => rows.toSpliced(8, 1), ['rules', 'rules~']],
  ['the seals are removed', (rows) => rows.map((row) => ({ ...row, seal: null })), ['rules', 'rules~']],
  ['the rater is renamed', (rows) => rows.map((row) => ({ ...row, rater: 'mine' })), ['mine', 'rules']],
  [
    'labels move to another run',
    (rows) => rows.slice(0, 6).map((row) => ({ ...row, trajectory: 'two', task: null })),
    ['rules~', 'rules'],
  ],
])("once %s, the labels are not the judge's", async (_, edit, names) => {
  const { copy, send, rows } = await createCopiedStudy();
  expect((await send(edit(rows.filter(({ taxonomy }) => taxonomy === 'turn-phase')))).status).toBe(200);
  expect(await runLabelJob(copy, { taxonomy: 'turn-phase' })).toMatchObject({ done: 12, reused: 0 });
  expect(await listRaterNames(copy)).toEqual(names);
});

test("no later sheet alters a judge's imported labels", async () => {
  const { copy, send, rows } = await createCopiedStudy();
  await send(rows);
  expect((await send([{ ...rows[0], label: 'O' }])).json.detail).toContain('did not give this label');
  expect(await fixture.service.getLabelRows(copy)).toEqual(rows);
});

test("a failure stage is the judge's only for the evidence that it saw", async () => {
  const [after, before] = [await createCopiedStudy(), await createCopiedStudy()];
  await after.send(after.rows);
  await after.changeGoldPatch();
  expect(await runLabelJob(after.copy, { taxonomy: 'failure-stage' })).toMatchObject({ total: 2, reused: 1 });

  await before.changeGoldPatch();
  await before.send(before.rows);
  expect(await runLabelJob(before.copy, { taxonomy: 'failure-stage' })).toMatchObject({ total: 2, reused: 0 });
});

test('the methods credit no configuration with labels that have no checksum', async () => {
  const { copy, send, rows } = await createCopiedStudy();
  await send(rows.map((row) => ({ ...row, seal: null })));
  const { methods } = await fixture.service.get(`/v1/datasets/${copy}/report`);
  expect(methods[1]).toContain('rules, a judge whose labels were imported');
});
