import { expect, test } from 'vitest';
import { setUpModelFixture } from '../jobs/model-fixture.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch } from '../support/model-jobs.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';

const fixture = setUpModelFixture();

const configure = (dataset: string, body: object) =>
  fixture.service.request('PUT', `/v1/datasets/${dataset}/auto-label`, body);
const getStatus = (dataset: string) => fixture.service.get(`/v1/datasets/${dataset}/auto-label`);
const importLog = (dataset: string, name: string, commands: (string | string[])[]) =>
  fixture.service.post(`/v1/datasets/${dataset}/trajectories`, buildAtifRun(name, commands, { kind: 'repair' }));
const listLabelledRuns = async (dataset: string) =>
  (await fixture.service.getLabelRows(dataset)).map((row) => row.name);

test('rules label new and extended runs, and a duplicate or an earlier run starts no job', async () => {
  await importLog('live', 'earlier', ['ls']);
  await configure('live', {});
  for (const length of [2, 5])
    await fixture.stopped((await importLog('live', 'new', phaseCommands.slice(0, length))).job);
  expect(await listLabelledRuns('live')).toEqual(Array(5).fill('new'));
  expect((await importLog('live', 'new', phaseCommands)).job).toBeUndefined();
  await fixture.service.request('DELETE', '/v1/datasets/live/auto-label');
  expect((await importLog('live', 'later', ['ls'])).job).toBeUndefined();
  expect(fixture.endpoint.requests).toEqual([]);
});

test('a job stores no labels for steps that grew while it was judging them', async () => {
  await importLog('racing', 'run', ['cat racing']);
  const latch = createLatch();
  fixture.endpoint.script.handler = () => latch.opened;
  const { id } = await fixture.service.post('/v1/jobs', { dataset: 'racing', model: 'm' });
  await waitUntil(() => fixture.endpoint.requests.length === 1);
  await importLog('racing', 'run', [['cat racing', 'rm racing']]);
  latch.open();
  await fixture.stopped(id);
  expect(await listLabelledRuns('racing')).toEqual([]);
});

test('a model needs a stated budget', async () => {
  expect(await configure('unbounded', { model: 'm' })).toMatchObject({
    status: 400,
    json: { detail: expect.stringContaining('--budget') },
  });
});

test("a model's jobs run one at a time, and share one budget", async () => {
  await configure('paid', { model: 'm', budget_tokens: 1_000_000 });
  const latch = createLatch();
  fixture.endpoint.script.handler = () => latch.opened;
  const first = await importLog('paid', 'first', ['ls']);
  expect((await importLog('paid', 'second', ['pwd'])).notes).toMatchObject([
    { message: expect.stringContaining(first.job) },
  ]);
  expect(await getStatus('paid')).toMatchObject({ waiting_runs: 1 });
  latch.open();
  await waitUntil(async () => (await listLabelledRuns('paid')).length === 2);

  const [second, earlier] = (await fixture.service.get('/v1/jobs?dataset=paid')).jobs;
  expect(earlier.spend.spent).toBeGreaterThan(0);
  expect(second.spend.cap).toBe(1_000_000 - earlier.spend.spent);
  await fixture.stopped(second.id);

  await configure('paid', { model: 'm', budget_tokens: 1 });
  expect(await fixture.stopped((await importLog('paid', 'third', ['date'])).job)).toMatchObject({ state: 'paused' });
  expect((await importLog('paid', 'fourth', ['id'])).notes).toMatchObject([
    { message: expect.stringContaining('is paused') },
  ]);
  expect(fixture.endpoint.requests).toHaveLength(2);
});
