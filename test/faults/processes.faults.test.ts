import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { runCli, spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { createAcknowledgementLog } from './acknowledgement-log.ts';
import { createPaidJobFixture } from './paid-job.ts';

let directory;
let env;
beforeEach(() => {
  directory = createTemporaryDirectory();
  env = { TURNMARK_DATA: `${directory.path}/data` };
});
afterEach(() => directory.remove());

async function startServer(settings = {}) {
  const server = await spawnServer({ ...env, ...settings });
  onTestFinished(async () => {
    await server.stop('SIGKILL');
  });
  return server;
}

test('50 kills at random moments, some during start-up, lose nothing', { timeout: 900_000 }, async () => {
  const random = createSeededRandom(9);
  const sent = createAcknowledgementLog('killed');
  const paid = await createPaidJobFixture();
  for (let kill = 0; kill < 50; kill++) {
    if (kill < 4 || kill % 5 === 0) {
      const starting = spawnCli(['serve', '--port', '0'], { env: { ...env, ...paid.nextEnv() } });
      await sleep(100 + random() * 1_200);
      await starting.stop('SIGKILL');
      continue;
    }
    const server = await startServer(paid.nextEnv());
    await paid.start(server);
    await sent.sendOne(server);
    const load = Promise.all([sent.generateLoad(server), sent.generateLoad(server)]);
    await sleep(random() * 700);
    await server.stop('SIGKILL');
    await load;
  }
  const survivor = paid.nextEnv();
  const server = await startServer(survivor);
  await sent.assertNothingLost(server);
  await paid.assertPaidOnce(server, [survivor]);
});

test('SIGTERM under load ends cleanly, and a restart finishes the work', async () => {
  const sent = createAcknowledgementLog('terminated');
  const server = await startServer();
  const load = Promise.all([sent.generateLoad(server), sent.generateLoad(server), sent.generateLoad(server)]);
  await waitUntil(() => sent.jobs.length > 30);
  expect((await server.stop('SIGTERM')).code).toBe(0);
  await load;
  await sent.assertNothingLost(await startServer());
});

test('a suspended service keeps its data directory locked', async () => {
  const sent = createAcknowledgementLog('stalled');
  const server = await startServer();
  await sent.sendOne(server);
  server.child.kill('SIGSTOP');
  expect(await runCli(['serve', '--port', '0'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has locked'),
  });
  server.child.kill('SIGCONT');
  await sent.assertNothingLost(server);
});

test('four concurrent commands on a new data directory all succeed', async () => {
  const files = ['a', 'b', 'c', 'd'].map((name) => directory.write(`${name}.json`, buildAtifRun(name, phaseCommands)));
  const results = await Promise.all(files.map((file) => runCli(['label', file, '--taxonomy', 'turn-phase'], { env })));
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(await (await startServer()).getLabelRows('default')).toHaveLength(20);
});

test("the service survives crashes of the embedded database's thread", async () => {
  const service = await startTestService({ TURNMARK_LOG: 'silent' });
  onTestFinished(() => service.close());
  const sent = createAcknowledgementLog('thread');
  for (let crash = 1; crash <= 3; crash++) {
    await waitUntil(async () => (await fetch(`${service.url}/readyz`)).ok);
    const load = sent.generateLoad(service, {}, () => sent.jobs.length >= crash * 20);
    await waitUntil(() => sent.jobs.length >= crash * 20 - 10);
    await service.running.embedded?.kill();
    await load;
  }
  await sent.assertNothingLost(service);
});
