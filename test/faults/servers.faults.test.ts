import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { startPostgres, startRedis } from '../support/servers.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { createAcknowledgementLog } from './acknowledgement-log.ts';
import { createPaidJobFixture } from './paid-job.ts';

async function startCluster(withRedis: boolean) {
  const directory = createTemporaryDirectory();
  const [postgres, redis] = await Promise.all([startPostgres(), withRedis ? startRedis() : undefined]);
  const env = {
    TURNMARK_DATA: directory.path,
    TURNMARK_DATABASE_URL: postgres.url,
    TURNMARK_REDIS_URL: redis?.url ?? '',
  };
  const started: ReturnType<typeof spawnCli>[] = [];
  const trackProcess = <Child extends ReturnType<typeof spawnCli>>(child: Child) => {
    started.push(child);
    return child;
  };
  onTestFinished(async () => {
    await Promise.all(started.map((child) => child.stop('SIGKILL')));
    await Promise.all([postgres.close(), redis?.close()]);
    directory.remove();
  });
  return {
    postgres,
    redis,
    startServer: async (settings = {}) => trackProcess({ ...(await spawnServer({ ...env, ...settings })), settings }),
    async startWorker(settings = {}) {
      const worker = trackProcess({ ...spawnCli(['worker'], { env: { ...env, ...settings } }), settings });
      await waitUntil(() => worker.output.stderr.includes('working'));
      return worker;
    },
  };
}

describe.each([
  { queue: 'Redis', withRedis: true },
  { queue: 'PostgreSQL', withRedis: false },
])('with the queue on $queue', ({ withRedis }) => {
  test('25 kills of the server and its workers lose nothing', { timeout: 900_000 }, async () => {
    const cluster = await startCluster(withRedis);
    const random = createSeededRandom(withRedis ? 1 : 2);
    const sent = createAcknowledgementLog('killed');
    const paid = await createPaidJobFixture();
    let server = await cluster.startServer(paid.nextEnv());
    const workers = [await cluster.startWorker(paid.nextEnv()), await cluster.startWorker(paid.nextEnv())];
    await paid.start(server);
    for (let kill = 0; kill < 25; kill++) {
      let killed = false;
      const load = sent.generateLoad(server, {}, () => killed);
      await sleep(50 + random() * 500);
      const targetIndex = Math.floor(random() * 3);
      await (workers[targetIndex] ?? server).stop('SIGKILL');
      killed = true;
      await load;
      if (workers[targetIndex]) workers[targetIndex] = await cluster.startWorker(paid.nextEnv());
      else server = await cluster.startServer(paid.nextEnv());
    }
    await sent.assertNothingLost(server);
    const survivors = [server, ...workers].map(({ settings }) => settings);
    await paid.assertPaidOnce(server, survivors);
  });

  test('server and worker survive a crash of PostgreSQL', async () => {
    const cluster = await startCluster(withRedis);
    const [server, worker] = [await cluster.startServer(), await cluster.startWorker()];
    const sent = createAcknowledgementLog('restarted');
    const load = sent.generateLoad(server, {}, () => sent.jobs.length > 500);
    await waitUntil(() => sent.jobs.length > 20);
    await cluster.postgres.restart();
    await load;
    await waitUntil(async () => (await fetch(`${server.url}/readyz`)).ok);
    await sent.sendOne(server);
    await sent.assertNothingLost(server);
    expect(worker.child.exitCode).toBeNull();
  });
});

test('work is queued again after Redis restarts empty', async () => {
  const cluster = await startCluster(true);
  const [server] = [await cluster.startServer(), await cluster.startWorker()];
  const sent = createAcknowledgementLog('emptied');
  let restarts = 0;
  const load = sent.generateLoad(server, {}, () => restarts === 3);
  for (; restarts < 3; restarts++) {
    const before = sent.jobs.length;
    await waitUntil(() => sent.jobs.length > before + 10);
    await cluster.redis?.restartEmpty();
  }
  await load;
  await sent.assertNothingLost(server);
});
