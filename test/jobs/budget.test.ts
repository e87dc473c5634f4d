import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun } from '../support/runs.ts';
import { buildLabelsResponse } from '../support/scripted-endpoint.ts';
import { setUpModelFixture } from './model-fixture.ts';

const fixture = setUpModelFixture();
const { seed, stopped, control } = fixture;

// With free input, a call costs at most $0.20, and $0.10 when it uses 100 tokens.
const priced = { price: { input: 0, output: 1000 }, max_output_tokens: 200 };
const usage = { output: 100 };

test('a dry run has no side effects and bounds the cost of the job', async () => {
  const { service, endpoint } = fixture;
  const runs = await seed('dry', 5, 70);
  const request = { ...runs.request, model: 'gpt-5.4-mini' };
  const estimate = await service.post('/v1/jobs/estimate', request);
  expect(estimate).toMatchObject({ units: 350, model_units: 350, requests: 10, cap: { unit: 'usd', amount: 5 } });
  expect(Number(estimate.cap.enough.toFixed(2))).toBe(estimate.cap.enough);
  expect([endpoint.counts.calls, (await service.get('/v1/jobs?dataset=dry')).jobs]).toEqual([0, []]);

  const input = Math.round(estimate.input_tokens / 10);
  endpoint.script.handler = (request) => ({ ...buildLabelsResponse(request), usage: { input, output: 500 } });
  const { spend } = await stopped(runs.start({ ...request, budget: estimate.cap.enough }));
  expect(spend.calls).toBe(10);
  expect(spend.spent).toBeCloseTo((input * 0.75 + 500 * 4.5) / 1e5, 8);
  expect([estimate.cost_usd.low < spend.spent, spend.spent < estimate.cost_usd.high]).toEqual([true, true]);
  expect(await service.post('/v1/jobs/estimate', request)).toMatchObject({ requests: 0, cost_usd: { high: 0 } });
});

test('a model with no price has an unknown cost, and a cap in tokens', async () => {
  const runs = await seed('unpriced', 20);
  const estimate = await fixture.service.post('/v1/jobs/estimate', runs.request);
  expect(estimate).toMatchObject({ cost_usd: null, cap: { unit: 'tokens', amount: 5_000_000 } });
  const job = await stopped(runs.start({ budget_tokens: 8000 }));
  expect(job).toMatchObject({ state: 'paused', reason: expect.stringContaining('tokens') });
  expect([job.spend.spent > 0, job.spend.spent <= 8000]).toEqual([true, true]);
});

test('the cap holds across concurrent calls and retries, and the job resumes with a higher cap', async () => {
  const { script, counts } = fixture.endpoint;
  const runs = await seed('capped', 30);
  script.handler = (request) => ({
    ...(request.index % 4 === 3 ? { content: 'Hm' } : buildLabelsResponse(request)),
    usage,
  });
  const job = await stopped(runs.start({ ...priced, budget: 1.05, concurrency: 16 }));
  expect(job).toMatchObject({
    state: 'paused',
    pause_cause: 'budget',
    done: 7 * 6,
    failed: 0,
    spend: { calls: 9, unconfirmed: 0 },
  });
  expect([counts.calls, job.spend.spent]).toEqual([9, expect.closeTo(0.9)]);

  const refused = await fixture.service.request('POST', `/v1/jobs/${job.id}/resume`, { budget: 0.5 });
  expect([refused.status, refused.json.detail]).toEqual([400, expect.stringContaining('$0.90')]);
  script.handler = (request) => ({ ...buildLabelsResponse(request), usage });
  await control(job.id, 'resume', { budget: 10 });
  expect(await stopped(job.id)).toMatchObject({ state: 'done', done: 180, spend: { cap: 10, calls: 32 } });
  await runs.assertLabels();
});

test('a call that times out frees its slot and is charged its maximum cost', async () => {
  const runs = await seed('hung', 2);
  fixture.endpoint.script.handler = (request) =>
    request.index === 0 ? { fault: 'hang' } : { ...buildLabelsResponse(request), usage };
  // The test fires the deadline itself: a short real one could also cut off the calls that do answer.
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  const id = await runs.start({ ...priced, concurrency: 1, timeout: 777 });
  await waitUntil(() => fixture.endpoint.requests.length === 1);
  const [deadline] = timers.mock.calls.find(([, ms]) => ms === 777_000);
  deadline();
  const job = await stopped(id);
  expect(job).toMatchObject({ state: 'done', spend: { spent: expect.closeTo(0.2), unconfirmed: expect.closeTo(0.2) } });
  await runs.assertLabels();
});

test('a job that is done reports its full cost even if budget writes are slow', async () => {
  const { db } = fixture.service;
  const query = db.query.bind(db);
  const slow = vi.spyOn(db, 'query').mockImplementation(async (statement) => {
    if (statement.text.includes('UPDATE budget')) await sleep(500);
    return query(statement);
  });
  onTestFinished(() => slow.mockRestore());
  expect(await stopped((await seed('ledger', 1)).start())).toMatchObject({ state: 'done', spend: { calls: 1 } });
  expect(slow.mock.calls.some(([{ text }]) => text.includes('UPDATE budget'))).toBe(true);
});

test('the same steps are paid for once: in two settings, in a second job, and in another dataset', async () => {
  const { service, endpoint } = fixture;
  const run = buildAtifRun('same', ['ls expect:L', 'make expect:O']);
  for (const [dataset, tier] of [
    ['once', 'T0'],
    ['once', 'T4'],
    ['twice', 'T0'],
  ]) {
    await service.importRun(dataset, run, `tier=${tier}`);
  }
  for (const dataset of ['once', 'once', 'twice']) {
    const job = await service.runJob({ dataset, taxonomy: 'turn-phase', model: 'm' });
    expect([job.state, job.done]).toEqual(['done', job.total]);
  }
  expect(endpoint.counts.calls).toBe(1);
  expect((await service.getLabelRows('once')).map(({ label }) => label).join('')).toBe('LOLO');
});

test('a model with long reasoning is truncated only in the preflight request', async () => {
  const runs = await seed('thinker', 20);
  fixture.endpoint.script.handler = (request) => {
    const allowed = Number(request.body.max_completion_tokens);
    return allowed < 3000
      ? { finish: 'length', usage: { output: allowed } }
      : { ...buildLabelsResponse(request), usage: { output: 3000 } };
  };
  expect(await stopped(runs.start())).toMatchObject({ state: 'done', done: 120, spend: { calls: 21 } });
});

test('two jobs started together share the work', async () => {
  const runs = await seed('together', 24);
  fixture.endpoint.script.latencyMs = 50;
  const jobs = await Promise.all([stopped(runs.start()), stopped(runs.start())]);
  expect(jobs).toMatchObject([{ done: 144 }, { done: 144 }]);
  expect(fixture.endpoint.counts.calls).toBe(24);
});
