import sql from 'sql-template-tag';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch, getLabelStrings, waitForStoredRateLimit } from '../support/model-jobs.ts';
import { buildAtifRun } from '../support/runs.ts';
import { buildLabelsResponse, errors } from '../support/scripted-endpoint.ts';
import { setUpModelFixture } from './model-fixture.ts';

const fixture = setUpModelFixture();
const { seed, stopped, control } = fixture;

describe('labels', () => {
  test.each(['chat', 'responses'])(
    'a run takes one request over %s, and each label can be traced to it',
    async (api) => {
      const { service, endpoint } = fixture;
      const runs = await seed(api, 3);
      const job = await stopped(runs.start({ api, temperature: 0.2, rationales: true }));
      expect(job).toMatchObject({ state: 'done', judge: 'llm', total: 18, done: 18, failed: 0, spend: { calls: 3 } });
      await runs.assertLabels();

      const [trace] = (await service.get(`/v1/datasets/${api}/trace?trajectory=run-1&unit=4`)).traces;
      expect(trace.verdict).toMatchObject({
        label: runs.expectedLabels['run-1'][3],
        by: 'llm',
        reason: 'Scripted reason 4',
      });
      expect(trace.config).toMatchObject({ model: `model-${api}`, api, parameters: { temperature: 0.2 } });
      const sent = endpoint.requests.find(({ units }) => units[0].text.includes(`${api} 1 `));
      expect(trace.call).toMatchObject({ job: job.id, request: sent.body, reply: { id: `reply_${sent.index}` } });
      expect(sent.body).not.toHaveProperty('top_p');
    },
  );

  test('a server that returns minimal schema instances eventually labels every unit', async () => {
    const buildSchemaInstance = ({ properties, items, enum: values }) =>
      properties
        ? Object.fromEntries(Object.entries(properties).map(([key, schema]) => [key, buildSchemaInstance(schema)]))
        : items
          ? [buildSchemaInstance(items)]
          : (values?.[0] ?? 1);
    fixture.endpoint.script.handler = ({ body }) => ({
      content: JSON.stringify(buildSchemaInstance(body.response_format.json_schema.schema)),
    });
    const runs = await seed('schema', 5, 40);
    expect(await stopped(runs.start())).toMatchObject({ state: 'done', done: 200, failed: 0 });
    expect(Object.values(await getLabelStrings(fixture.service, 'schema'))).toEqual(Array(5).fill('L'.repeat(40)));
  });

  test('an option that is null counts as not given', async () => {
    const runs = await seed('nulls', 1);
    const job = await stopped(runs.start({ judge: null, model: null, budget: null }));
    expect(job).toMatchObject({ state: 'done', judge: 'rules', done: 6 });
  });

  test('with 30% of calls failing in mixed ways, every unit ends with the expected label', async () => {
    const errorResponses = [
      () => errors.rateLimit(),
      () => errors.server(),
      () => ({ fault: 'hang' }),
      () => ({ content: 'I would say F, or maybe V.' }),
      (request) => ({ content: buildLabelsResponse(request).content.slice(0, 60), finish: 'length' }),
      (request) => buildLabelsResponse({ ...request, units: request.units.slice(2) }),
    ];
    // Generated per run in advance, so that request order and late responses do not affect them.
    const scripts = Array.from({ length: 100 }, (_, index) => {
      const [random, drawn] = [createSeededRandom(index + 1), []];
      while (random() < 0.3) drawn.push(errorResponses[Math.floor(random() * errorResponses.length)]);
      return drawn;
    });
    expect(new Set(scripts.flat()).size).toBe(errorResponses.length);
    fixture.endpoint.script.handler = (request) =>
      scripts[/mixed (\d+)/.exec(request.units[0].text)[1]].shift()?.(request);
    const runs = await seed('mixed', 100);
    expect(await stopped(runs.start({ timeout: 2 }))).toMatchObject({ state: 'done', done: 600, failed: 0 });
    await runs.assertLabels();
    expect(scripts.flat()).toEqual([]);
  });

  test('an invalid response is recorded as a failure, and a retry requests only the missing units', async () => {
    const { service, endpoint } = fixture;
    const runs = await seed('garbage', 3);
    endpoint.script.handler = ({ units }) =>
      units[0].text.includes('garbage 1') ? { content: 'O \0 \ud800' } : undefined;
    const job = await stopped(runs.start());
    expect(job).toMatchObject({ state: 'done', done: 12, failed: 6, reason: expect.stringContaining('asked 5 times') });
    expect(Object.keys(await getLabelStrings(service, 'garbage'))).toEqual(['run-0', 'run-2']);
    const [trace] = (await service.get('/v1/datasets/garbage/trace?trajectory=run-1&unit=1')).traces;
    expect([trace.verdict.status, trace.call.reply.choices[0].message.content]).toEqual(['failed', 'O \0 \ud800']);

    endpoint.script.handler = undefined;
    await control(job.id, 'retry');
    expect(await stopped(job.id)).toMatchObject({
      state: 'done',
      done: 18,
      failed: 0,
      reason: null,
      spend: { calls: 8 },
    });
    await runs.assertLabels();
  });

  test('another prompt is another rater', async () => {
    const runs = await seed('prompts', 1);
    const first = await stopped(runs.start());
    const second = await stopped(runs.start({ prompt: 'Prefer R when in doubt.' }));
    expect(second.raters[0].name).not.toBe(first.raters[0].name);
    const [own, replaced] = fixture.endpoint.requests.map(({ messages }) => messages[0].content);
    expect([own.includes('F beats V'), replaced.includes('F beats V')]).toEqual([true, false]);
    expect(replaced).toContain('Prefer R when in doubt.');
  });

  test('only unresolved runs get a failure stage, and no request shows a setting', async () => {
    const { service, endpoint } = fixture;
    for (const outcome of ['resolved', 'unresolved']) {
      await service.importRun(
        'stages',
        buildAtifRun(outcome, [`ls ${outcome.length}`], { outcome, kind: 'repair' }),
        'tier=secret-tier',
      );
    }
    const job = await service.runJob({ dataset: 'stages', model: 'm' });
    expect([job.total, job.raters.map(({ taxonomy }) => taxonomy)]).toEqual([3, ['turn-phase', 'failure-stage']]);
    expect(JSON.stringify(endpoint.requests)).not.toMatch(/secret-tier|resolved/);
    const query = 'trajectory=unresolved&unit=1&taxonomy=failure-stage';
    expect((await service.get(`/v1/datasets/stages/trace?${query}`)).traces[0].verdict.without_gold_patch).toBe(true);
  });
});

describe('endpoint errors', () => {
  test.each([
    ['auth', errors.badKey('sk-scripted-key'), 'Incorrect API key provided: [key]'],
    ['parameter', errors.parameter('temperature'), 'temperature'],
    ['model', { status: 404, body: { error: { message: 'The model does not exist' } } }, 'does not exist'],
    ['quota', errors.quota(), 'quota'],
    ['endpoint', { status: 400, body: { message: 'No system role' } }, 'No system role'],
  ])(
    'an error with cause %s pauses the job after one preflight request, and the job resumes',
    async (name, response, reason) => {
      const runs = await seed(`preflight-${name}`, 10);
      fixture.endpoint.script.handler = () => response;
      const job = await stopped(runs.start({ temperature: 0.5 }));
      expect(job).toMatchObject({
        state: 'paused',
        pause_cause: name,
        done: 0,
        failed: 0,
        reason: expect.stringContaining(reason),
      });
      expect(fixture.endpoint.counts.calls).toBe(1);

      fixture.endpoint.script.handler = undefined;
      await control(job.id, 'resume');
      expect((await stopped(job.id)).state).toBe('done');
      await runs.assertLabels();
    },
  );

  test('quota exhaustion pauses the job, and no request is repeated', async () => {
    const { script, requests } = fixture.endpoint;
    const runs = await seed('halfway', 30);
    script.handler = ({ index }) => (index >= 11 ? errors.quota() : undefined);
    const job = await stopped(runs.start({ concurrency: 4 }));
    expect(job).toMatchObject({ state: 'paused', done: 66, failed: 0 });
    expect(requests.length).toBeLessThanOrEqual(11 + 4);
    script.handler = undefined;
    await control(job.id, 'resume');
    expect(await stopped(job.id)).toMatchObject({ state: 'done', done: 180, spend: { calls: 30 } });
  });

  test('consecutive invalid responses pause the job', async () => {
    const runs = await seed('useless', 40);
    fixture.endpoint.script.handler = () => ({ content: 'Hello!' });
    const job = await stopped(runs.start({ concurrency: 2 }));
    expect(job).toMatchObject({ state: 'paused', done: 0, reason: expect.stringContaining('no valid label') });
    expect(job.spend.calls).toBeLessThanOrEqual(42);
  });

  /** Of the two calls after the preflight request, one is rate-limited; the other completes once the cooldown is stored. */
  async function startRateLimitedJob(dataset: string, waitMs: number) {
    const { service, endpoint } = fixture;
    const runs = await seed(dataset, 8);
    const [refused, concurrentCall] = [createLatch(), createLatch()];
    endpoint.script.handler = ({ index }) =>
      ({ 1: refused.opened.then(() => errors.rateLimit(waitMs)), 2: concurrentCall.opened })[index];
    const id = await runs.start({ concurrency: 2 });
    await waitUntil(() => endpoint.requests.length === 3);
    const limitedAt = Date.now();
    refused.open();
    await waitForStoredRateLimit(service, runs.request.model);
    concurrentCall.open();
    return { id, limitedAt };
  }

  test('a throttled job reports it, stores the call in flight, and can be paused', async () => {
    const { id } = await startRateLimitedJob('throttled', 590_000);
    const job = () => fixture.service.get(`/v1/jobs/${id}`);
    await waitUntil(async () => (await job()).done === 12);
    expect(await job()).toMatchObject({ state: 'running', waiting_for: 'rate-limit' });
    await control(id, 'pause');
    expect([(await stopped(id)).state, fixture.endpoint.requests.length]).toEqual(['paused', 3]);
  });

  test('a throttled job continues only after Retry-After has elapsed', async () => {
    const { id, limitedAt } = await startRateLimitedJob('waited', 1500);
    expect((await stopped(id)).state).toBe('done');
    expect(fixture.endpoint.requests[3].at - limitedAt).toBeGreaterThanOrEqual(1490);
  });

  test('with 30% of calls rate-limited, everything finishes', async () => {
    const runs = await seed('limited', 40);
    const random = createSeededRandom(3);
    fixture.endpoint.script.handler = () => (random() < 0.3 ? errors.rateLimit(50) : undefined);
    expect(await stopped(runs.start())).toMatchObject({ state: 'done', spend: { calls: 40, unconfirmed: 0 } });
    await runs.assertLabels();
  });

  test('requests respect rpm', async () => {
    const runs = await seed('paced', 6);
    const before = Date.now();
    await stopped(runs.start({ rpm: 300 }));
    expect(fixture.endpoint.requests[5].at - before).toBeGreaterThanOrEqual(1000);
  });

  test('the paper preset drops a parameter that the endpoint rejects, and adds a note', async () => {
    const { script, requests } = fixture.endpoint;
    const runs = await seed('paper', 2);
    script.handler = ({ body }) => ('temperature' in body ? errors.parameter('temperature') : undefined);
    const job = await stopped(runs.start({ model: undefined, preset: 'paper' }));
    expect(job).toMatchObject({ state: 'done', raters: [{ name: 'llm:gpt-5.5' }] });
    expect(job.notes.join()).toContain('temperature was dropped');
    expect(requests.map(({ body }) => [body.model, body.reasoning_effort, body.temperature])).toEqual([
      ['gpt-5.5', 'high', 0.6],
      ['gpt-5.5', 'high', undefined],
      ['gpt-5.5', 'high', undefined],
    ]);
    const [trace] = (await fixture.service.get('/v1/datasets/paper/trace?trajectory=run-0&unit=1')).traces;
    expect(trace.config.parameters).toEqual({ reasoningEffort: 'high' });
  });
});

describe('control', () => {
  test.each([
    ['pause', 'paused', 'resume'],
    ['cancel', 'cancelled', 'retry'],
  ])('%s keeps the calls in flight and starts no more', async (verb, state, restartVerb) => {
    const { script, requests } = fixture.endpoint;
    const runs = await seed(verb, 12);
    const held = createLatch();
    script.handler = ({ index }) => (index > 0 ? held.opened : undefined);
    const id = await runs.start({ concurrency: 3 });
    await waitUntil(() => requests.length === 4);
    expect(await control(id, verb)).toMatchObject({ state, waiting_for: 'calls-in-flight' });
    held.open();
    expect(await stopped(id)).toMatchObject({ state, done: 24, spend: { calls: 4 } });

    await control(id, restartVerb, { concurrency: 8 });
    expect(await stopped(id)).toMatchObject({ state: 'done', done: 72, spend: { calls: 12 } });
    await runs.assertLabels();
  });

  test.each([
    ['cancel', 'retry'],
    ['pause', 'resume'],
  ])('%s followed at once by %s does not repeat the calls in flight', async (stopVerb, restartVerb) => {
    const { script, requests } = fixture.endpoint;
    const runs = await seed(`${stopVerb}-${restartVerb}`, 80);
    const held = createLatch();
    script.handler = ({ index }) => (index > 0 && index <= 16 ? held.opened : undefined);
    const id = await runs.start();
    await waitUntil(() => requests.length === 17);
    await control(id, stopVerb);
    await control(id, restartVerb);
    // The new attempt labels other runs while the old calls are still in flight.
    await waitUntil(() => requests.length > 17);
    held.open();
    expect(await stopped(id)).toMatchObject({ state: 'done', done: 480, spend: { calls: 80 } });
    expect(requests).toHaveLength(80);
    await runs.assertLabels();
  });

  test('a slow call in every chunk does not leave call slots idle', async () => {
    const runs = await seed('stragglers', 56);
    const held = createLatch();
    // With 8 runs per chunk, runs 1, 9, 17, ... are in 7 different chunks.
    fixture.endpoint.script.handler = ({ units }) =>
      Number(/stragglers (\d+)/.exec(units[0].text)[1]) % 8 === 1 ? held.opened : undefined;
    const id = await runs.start();
    await waitUntil(() => fixture.endpoint.requests.length === 56);
    held.open();
    expect((await stopped(id)).done).toBe(336);
  });

  test('a job reports its selection, and calls that fail or hang', async () => {
    const { endpoint, service } = fixture;
    const { intervals } = service.running.service;
    const readProblem = async () => (await service.get(`/v1/jobs/${id}`)).call_problem;
    const runs = await seed('monitored', 2);
    const [failed, hanging] = [createLatch(), createLatch()];
    const responses = [errors.server(), failed.opened, hanging.opened];
    endpoint.script.handler = ({ index }) => responses[index];
    const id = await runs.start({ concurrency: 1 });
    expect(await waitUntil(readProblem)).toEqual({ kind: 'failing', message: expect.stringContaining('HTTP 500') });
    await waitUntil(() => endpoint.requests.length === 2);
    const { hangingMs } = intervals;
    onTestFinished(() => void Object.assign(intervals, { hangingMs }));
    intervals.hangingMs = 50;
    failed.open();
    await waitUntil(async () => (await readProblem())?.kind === 'hanging');
    hanging.open();
    expect(await stopped(id)).toMatchObject({
      state: 'done',
      call_problem: null,
      selection: { taxonomy: 'turn-phase', where: [], trajectories: null, sample: null },
    });
  });

  test('a job with hanging calls does not block another job', async () => {
    const [huge, small] = [await seed('huge', 40), await seed('small', 2)];
    const held = createLatch();
    fixture.endpoint.script.handler = ({ body, index }) =>
      body.model === 'model-huge' && index > 0 ? held.opened : undefined;
    const stuck = await huge.start({ concurrency: 2 });
    await waitUntil(() => fixture.endpoint.requests.length === 3);
    expect((await stopped(small.start())).state).toBe('done');
    const { jobs } = await fixture.service.get('/v1/jobs?dataset=huge');
    expect(jobs).toMatchObject([{ id: stuck, state: 'running' }]);
    held.open();
    expect((await stopped(stuck)).state).toBe('done');
  });

  test.each([
    [{ judge: 'llm', model: undefined }, 'needs a model'],
    [{ judge: 'rules' }, 'calls no model'],
    [{ budget: 3 }, 'no price is known'],
    [{ taxonomy: undefined, prompt: 'Be brief' }, 'one taxonomy'],
    [{ window: 1024 }, 'no tokens'],
    [{ concurrency: 0 }, 'concurrency'],
  ])('the request %j is refused before any call', async (overrides, cause) => {
    await fixture.service.importRun('refused', buildAtifRun('one', ['ls']));
    const body = { dataset: 'refused', taxonomy: 'turn-phase', model: 'm', ...overrides };
    const { status, json } = await fixture.service.request('POST', '/v1/jobs', body);
    expect([status, json.detail, fixture.endpoint.counts.calls]).toEqual([400, expect.stringContaining(cause), 0]);
  });
});

test('a paused rules job of an earlier rules version resumes under a new rater', async () => {
  const { service } = fixture;
  await seed('outdated', 1);
  const { id } = await service.runJob({ dataset: 'outdated', taxonomy: 'turn-phase' });
  await service.db.query(sql`
    WITH job AS (UPDATE label_job SET state = 'paused' WHERE id = ${id} RETURNING rater_ids)
    UPDATE rater r SET config = '{"judge":"rules","rulesVersion":1}', config_hash = 'abcdef0' FROM job
    WHERE r.id = ANY (job.rater_ids)`);
  await control(id, 'resume');
  expect(await stopped(id)).toMatchObject({ state: 'done', done: 6, reused: 0 });
  const raters = (await service.getLabelRows('outdated')).map(({ rater }) => rater);
  expect(new Set(raters)).toEqual(new Set(['rules', 'rules~abcdef']));
});
