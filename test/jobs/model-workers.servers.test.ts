import { setTimeout as sleep } from 'node:timers/promises';
import { range } from 'es-toolkit';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { cooldownCacheTtlMs } from '../../src/jobs/context.ts';
import { defaultIntervals } from '../../src/queue/dispatcher.ts';
import { acquireLeases, createLeaseOwnerId, releaseLeases } from '../../src/store/jobs/workers.ts';
import { spawnCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch, seedRuns, waitForJobStop, waitForStoredRateLimit } from '../support/model-jobs.ts';
import { buildLabelsResponse, errors, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startPostgres, startRedis } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';

let endpoint, postgres, redis, service, workers;

beforeAll(async () => {
  [endpoint, postgres, redis] = await Promise.all([startScriptedEndpoint(), startPostgres(), startRedis()]);
  service = await startTestService({
    TURNMARK_DATABASE_URL: postgres.url,
    TURNMARK_REDIS_URL: redis.url,
    ...endpoint.env,
  });
  // Each worker has a key of its own, which shows who made a call.
  workers = [1, 2].map((number) =>
    spawnCli(['worker'], { env: { ...service.env, OPENAI_API_KEY: `worker-${number}` } }),
  );
  await waitUntil(async () => (await service.db.query(sql`SELECT FROM worker`)).length === 3);
});

afterAll(async () => {
  await Promise.all(workers.map((worker) => worker.stop('SIGKILL')));
  await endpoint.close();
  await service.close();
  await Promise.all([postgres.close(), redis.close()]);
});

const getModelCalls = (runs) => endpoint.requests.filter(({ body }) => body.model === runs.request.model);

/** Starts a job, and blocks every call after the preflight request until all three processes have filled their two slots. */
async function startJobOnAllWorkers(runs, options, respond: (request) => object | undefined = () => undefined) {
  const held = createLatch();
  endpoint.script.handler = async (request) => {
    const position = getModelCalls(runs).length;
    if (position > 1) await held.opened;
    return respond({ ...request, position });
  };
  const id = await runs.start({ concurrency: 2, ...options });
  await waitUntil(() => getModelCalls(runs).length === 7);
  expect(new Set(getModelCalls(runs).map(({ headers }) => headers.authorization)).size).toBe(3);
  return { id, open: held.open };
}

test('all workers share one preflight request', async () => {
  const runs = await seedRuns(service, 'preflight', 20);
  const held = createLatch();
  endpoint.script.handler = () => held.opened.then(() => errors.badKey());
  const id = await runs.start({ concurrency: 2 });
  await waitUntil(() => getModelCalls(runs).length > 0);
  // Every worker reconciles several times meanwhile.
  await sleep(4 * defaultIntervals.pollMs);
  held.open();
  expect((await waitForJobStop(service, id)).state).toBe('paused');
  expect(getModelCalls(runs)).toHaveLength(1);
});

test('of concurrent requests for the same leases, one acquires each', async () => {
  const { workerId } = service.running.service.dispatcher;
  const owners = range(4).map(() => ({ ownerId: createLeaseOwnerId(workerId), workId: 'test' }));
  for (const _ of range(50)) {
    const acquired = await Promise.all(
      owners.map((owner, index) => acquireLeases(service.db, owner, index % 2 ? ['a', 'b'] : ['b', 'a', 'a'])),
    );
    expect(acquired.flatMap((keys) => [...keys]).sort()).toEqual(['a', 'b']);
    await Promise.all(owners.map((owner) => releaseLeases(service.db, owner)));
  }
});

test('a retry on other workers does not repeat the calls in flight of the cancelled attempt', async () => {
  const runs = await seedRuns(service, 'retried', 20);
  const { id, open } = await startJobOnAllWorkers(runs, {});
  await service.post(`/v1/jobs/${id}/cancel`);
  await service.post(`/v1/jobs/${id}/retry`);
  await waitUntil(() => getModelCalls(runs).length > 7);
  open();
  expect(await waitForJobStop(service, id)).toMatchObject({ state: 'done', done: 120 });
  expect(getModelCalls(runs)).toHaveLength(20);
});

test('three processes share one budget', async () => {
  const runs = await seedRuns(service, 'budget', 40);
  const options = { price: { input: 0, output: 1000 }, max_output_tokens: 200, budget: 2.05 };
  const { id, open } = await startJobOnAllWorkers(runs, options, (request) => ({
    ...buildLabelsResponse(request),
    usage: { output: 100 },
  }));
  open();
  const job = await waitForJobStop(service, id);
  expect(job).toMatchObject({ state: 'paused', done: 19 * 6, spend: { spent: expect.closeTo(1.9) } });
  expect(getModelCalls(runs)).toHaveLength(19);
});

test('a rate limit in one process delays all processes', async () => {
  const runs = await seedRuns(service, 'limit', 20);
  const rest = createLatch();
  const { id, open } = await startJobOnAllWorkers(runs, {}, ({ position }) =>
    position === 2 ? errors.rateLimit(4000) : position > 2 ? rest.opened : undefined,
  );
  const limitedAt = Date.now();
  open();
  await waitForStoredRateLimit(service, runs.request.model);
  // The other processes cache the cooldown for cooldownCacheTtlMs.
  await sleep(2 * cooldownCacheTtlMs);
  rest.open();
  expect((await waitForJobStop(service, id)).state).toBe('done');
  expect(getModelCalls(runs)[7].at - limitedAt).toBeGreaterThanOrEqual(3990);
});

test('with Redis emptied, PostgreSQL restarted and a worker killed, only its calls in flight are repeated', async () => {
  const runs = await seedRuns(service, 'faults', 30);
  const { id, open } = await startJobOnAllWorkers(runs, {});
  await Promise.all([workers[0].stop('SIGKILL'), redis.restartEmpty()]);
  const restarted = postgres.restart();
  open();
  await restarted;
  expect(await waitForJobStop(service, id)).toMatchObject({ state: 'done', done: 180 });
  await runs.assertLabels();
  expect(getModelCalls(runs)).toHaveLength(32);
});
