import { range } from 'es-toolkit';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch, seedRuns, waitForJobStop } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { findFreePort, startPgBouncer, startPostgres, startRedis } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
let postgres;
let admin;
beforeAll(async () => {
  postgres = await startPostgres();
  admin = new pg.Pool({ connectionString: postgres.url, max: 1 });
});
afterAll(async () => {
  await admin.end();
  await postgres.close();
  directory.remove();
});

/** Closes `resource` when the test ends. */
async function track(starting) {
  const resource = await starting;
  onTestFinished(() => resource.close());
  return resource;
}

const runWorker = (env) => runCli(['worker'], { env: { TURNMARK_DATA: directory.path, ...env } });

async function assertJobCompletes(env) {
  const service = await track(startTestService(env));
  const runs = await seedRuns(service, `dataset-${crypto.randomUUID()}`, 2);
  expect(await waitForJobStop(service, await runs.start({ model: undefined }))).toMatchObject({ done: 12 });
}

test.each([
  ['rejects', []],
  ['ignores', ['ignore_startup_parameters = options']],
])('without Redis, a PgBouncer that %s startup options is refused at start', async (_, settings) => {
  const pgBouncer = await track(startPgBouncer(postgres.url, settings));
  expect(await runWorker({ TURNMARK_DATABASE_URL: pgBouncer.url })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/cannot hold the queue.*PgBouncer.*TURNMARK_REDIS_URL/),
  });
});

test('with Redis, the store works behind PgBouncer', async () => {
  const [pgBouncer, redis] = [await track(startPgBouncer(postgres.url)), await track(startRedis())];
  await assertJobCompletes({ TURNMARK_DATABASE_URL: pgBouncer.url, TURNMARK_REDIS_URL: redis.url });
});

test('Redis in cluster mode is refused at start', async () => {
  const redis = await track(
    startRedis('--cluster-enabled', 'yes', '--dir', directory.path, '--cluster-port', String(await findFreePort())),
  );
  expect(await runWorker({ TURNMARK_DATABASE_URL: postgres.url, TURNMARK_REDIS_URL: redis.url })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/TURNMARK_REDIS_URL.*cluster mode/),
  });
});

test('a role needs only CREATE on the schema and on the database', async () => {
  await admin.query('CREATE ROLE limited LOGIN');
  await admin.query('CREATE DATABASE restricted');
  const url = postgres.url.replace(/postgres$/, 'restricted');
  const owner = new pg.Pool({ connectionString: url, max: 1 });
  await owner.query('GRANT CREATE ON SCHEMA public TO limited').finally(() => owner.end());
  const env = { TURNMARK_DATABASE_URL: url.replace('turnmark@', 'limited@') };
  expect(await runWorker(env)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/permission denied for database/),
  });

  await admin.query('GRANT CREATE ON DATABASE restricted TO limited');
  await assertJobCompletes(env);
});

test('active model jobs share their connections, and leave no queue behind', async () => {
  await admin.query('CREATE DATABASE many');
  const held = createLatch();
  const endpoint = await track(startScriptedEndpoint({ handler: () => held.opened }));
  const url = postgres.url.replace(/postgres$/, 'many');
  const service = await track(startTestService({ TURNMARK_DATABASE_URL: url, ...endpoint.env }));
  const runs = await seedRuns(service, 'many', 1);
  const ids = await Promise.all(range(30).map((index) => runs.start({ model: `model-${index}` })));
  await waitUntil(() => endpoint.requests.length === 30);
  expect((await admin.query("SELECT FROM pg_stat_activity WHERE datname = 'many'")).rowCount).toBeLessThan(25);
  held.open();
  for (const id of ids) expect((await waitForJobStop(service, id)).state).toBe('done');
  const listQueues = { text: "SELECT FROM bullmq.meta WHERE queue LIKE '%-model'", values: [] };
  await waitUntil(async () => (await service.db.query(listQueues)).length === 0);
});
