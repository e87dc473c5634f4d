import { expect, test } from 'vitest';
import { waitUntil } from '../support/http.ts';
import { createLatch } from '../support/model-jobs.ts';
import { buildLabelsResponse, errors } from '../support/scripted-endpoint.ts';
import { setUpModelFixture } from './model-fixture.ts';

const fixture = setUpModelFixture();
const { seed, stopped, control } = fixture;
const getBatchSizes = () => fixture.endpoint.batches.map(({ lines }) => lines.length);

test.each(['chat', 'responses'])(
  'after one live preflight request, the remaining units are batched over %s',
  async (api) => {
    const runs = await seed(`batch-${api}`, 8);
    const job = await stopped(runs.start({ batch: true, api }));
    expect(job).toMatchObject({ state: 'done', done: 48, spend: { calls: 9, unconfirmed: 0 } });
    await runs.assertLabels();
    expect([getBatchSizes(), fixture.endpoint.files.size]).toEqual([[8], 0]);
    const [{ call }] = (await fixture.service.get(`/v1/datasets/batch-${api}/trace?trajectory=run-3&unit=2`)).traces;
    expect(call.request).toEqual(fixture.endpoint.batches[0].lines[3].body);
  },
);

test('after expiry, errors and partial responses, only what is missing is sent again', async () => {
  const { script } = fixture.endpoint;
  const runs = await seed('expired', 10);
  script.batch = ({ index }) => (index === 0 ? { status: 'expired', finished: 6 } : undefined);
  script.handler = (request) =>
    ({ 2: errors.server(), 3: buildLabelsResponse({ ...request, units: request.units.slice(1) }) })[request.index];
  expect(await stopped(runs.start({ batch: true }))).toMatchObject({ state: 'done', done: 60, failed: 0 });
  await runs.assertLabels();
  expect(getBatchSizes()).toEqual([10, 6]);
});

test('a request that never gets a valid response fails after a bounded number of batches', async () => {
  const runs = await seed('hopeless', 2);
  fixture.endpoint.script.handler = ({ units }) =>
    units[0].text.includes('hopeless 1') ? { content: '?' } : undefined;
  expect(await stopped(runs.start({ batch: true }))).toMatchObject({ state: 'done', done: 6, failed: 6 });
  expect(getBatchSizes()).toEqual([2, 1, 1, 1, 1]);
});

test.each([false, true])('live and batched calls have one retry policy (batch: %s)', async (batch) => {
  const dataset = `policy-${batch}`;
  const runs = await seed(dataset, 3);
  const filtered = { status: 400, body: { error: { code: 'content_filter', message: 'Flagged' } } };
  const rejected = { status: 400, body: { error: { message: 'The template broke' } } };
  fixture.endpoint.script.handler = ({ units }) => {
    if (units[0].text.includes(`${dataset} 2 `)) return rejected;
    return units[0].text.includes(`${dataset} 1 `) && units.some(({ unit }) => unit === 4) ? filtered : undefined;
  };
  // Bisection isolates the filtered unit, and a rejected request is not repeated.
  // With one run in each chunk, the first run is always the preflight request, whose rejection would pause the job.
  expect(await stopped(runs.start({ batch, concurrency: 1 }))).toMatchObject({ state: 'done', done: 11, failed: 7 });
  expect(fixture.endpoint.requests.filter(({ units }) => units[0].text.includes(`${dataset} 2 `))).toHaveLength(1);
});

test('a batch whose confirmation was lost is found, and not sent twice', async () => {
  const runs = await seed('lost', 4);
  fixture.endpoint.script.loseBatchReply = () => true;
  expect((await stopped(runs.start({ batch: true }))).done).toBe(24);
  expect(getBatchSizes()).toEqual([4]);
});

test("batches shrink until the provider's queue accepts them", async () => {
  const runs = await seed('queue', 8);
  const error = { code: 'token_limit_exceeded', message: 'Enqueued token limit reached' };
  fixture.endpoint.script.batch = ({ size }) => (size > 4 ? { status: 'failed', error } : undefined);
  expect((await stopped(runs.start({ batch: true }))).done).toBe(48);
  expect(getBatchSizes()).toEqual([8, 4, 4]);
});

test('a batch that is refused pauses the job with the reason, and costs nothing', async () => {
  const runs = await seed('invalid', 3);
  fixture.endpoint.script.batch = () => ({
    status: 'failed',
    error: { code: 'model_not_found', message: 'Not for batches' },
  });
  const job = await stopped(runs.start({ batch: true }));
  expect(job).toMatchObject({
    state: 'paused',
    reason: expect.stringContaining('Not for batches'),
    spend: { unconfirmed: 0 },
  });
});

test('a live job does not resend the requests of a paused batch', async () => {
  const { script, batches, counts } = fixture.endpoint;
  const runs = await seed('then-live', 4);
  script.batch = () => ({ status: 'in_progress' });
  const id = await runs.start({ batch: true });
  await waitUntil(() => batches.length > 0);
  await control(id, 'pause');
  script.batch = undefined;
  expect(await stopped(runs.start())).toMatchObject({ done: 24, spend: { calls: 0 } });
  expect(counts.calls).toBe(5);
});

test('a job continues when another job has collected its batch and deleted the output file', async () => {
  const { script, batches, files } = fixture.endpoint;
  const runs = await seed('both', 4);
  const [held, filesBefore] = [createLatch(), files.size];
  let downloads = 0;
  script.beforeBatchApi = (request) => (request.endsWith('/content') && ++downloads === 1 ? held.opened : undefined);
  const first = await runs.start({ batch: true });
  await waitUntil(() => downloads === 1);
  expect(await stopped(runs.start())).toMatchObject({ state: 'done', done: 24 });
  expect(files.size).toBe(filesBefore);
  held.open();
  expect(await stopped(first)).toMatchObject({ state: 'done', done: 24, spend: { calls: 5, unconfirmed: 0 } });
  expect(batches).toHaveLength(1);
});

test('a batch is polled through every state, and results completed before its cancellation are stored', async () => {
  const runs = await seed('states', 5);
  const states = ['validating', 'in_progress', 'finalizing', 'cancelling', 'cancelled'];
  fixture.endpoint.script.batch = ({ index }) => (index === 0 ? { status: states.shift(), finished: 3 } : undefined);
  expect(await stopped(runs.start({ batch: true }))).toMatchObject({ state: 'done', done: 30, spend: { calls: 6 } });
  expect([getBatchSizes(), states]).toEqual([[5, 2], []]);
});

test('a batch that hits the hourly batch limit is submitted later, and paid for once', async () => {
  const runs = await seed('hourly', 3);
  const refusals = [errors.rateLimit()];
  fixture.endpoint.script.beforeBatchApi = (request) => (request === 'POST /v1/batches' ? refusals.pop() : undefined);
  expect(await stopped(runs.start({ batch: true }))).toMatchObject({ done: 18, spend: { calls: 4, unconfirmed: 0 } });
  expect([getBatchSizes(), refusals]).toEqual([[3], []]);
});

test('batches are limited to the requests whose maximum cost fits the budget', async () => {
  const runs = await seed('thrifty', 20);
  fixture.endpoint.script.handler = (request) => ({ ...buildLabelsResponse(request), usage: { output: 100 } });
  const options = { batch: true, price: { input: 0, output: 1000 }, max_output_tokens: 200, budget: 1.05 };
  expect(await stopped(runs.start(options))).toMatchObject({ state: 'paused', spend: { spent: expect.closeTo(0.9) } });
  expect(getBatchSizes()).toEqual([4, 2, 1, 1]);
});

test.each([
  ['pause', 'in_progress', [6]],
  ['cancel', 'cancelled', [6, 4]],
])('after a %s, a new job collects the results of submitted batches', async (verb, status, sent) => {
  const { script, batches } = fixture.endpoint;
  const runs = await seed(`bought-${verb}`, 6);
  script.batch = () => ({ status: 'in_progress', finished: 2 });
  const id = await runs.start({ batch: true });
  await waitUntil(
    async () => batches.length > 0 && (await fixture.service.get(`/v1/jobs/${id}`)).waiting_for === 'batch',
  );
  await control(id, verb);
  expect(batches[0].status).toBe(status);

  script.batch = undefined;
  expect((await stopped(runs.start({ batch: true }))).done).toBe(36);
  await runs.assertLabels();
  expect([getBatchSizes(), fixture.endpoint.counts.calls]).toEqual([sent, sent.length + 6]);
});
