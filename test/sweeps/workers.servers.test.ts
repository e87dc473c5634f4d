import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createTestDirectory } from '../harness/support.ts';
import { runCli, spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { startPostgres, startRedis } from '../support/servers.ts';
import {
  buildSmallStudy,
  createSweepStopCheck,
  createTasksDirectory,
  startSolvingEndpoint,
  writeStudyFile,
} from './support.ts';

let postgres;
let redis;
beforeAll(async () => {
  [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
});
afterAll(() => Promise.all([postgres?.close(), redis?.close()]));

/** Each process gets a key of its own, which shows who made each call. */
async function setUpFixture() {
  const keyOf = ({ headers }) => headers.authorization.replace('Bearer ', '');
  const endpoint = await startSolvingEndpoint();
  const shared = {
    TURNMARK_DATABASE_URL: postgres.url,
    TURNMARK_REDIS_URL: redis.url,
    TURNMARK_DATA: createTestDirectory(),
    TMPDIR: createTestDirectory(),
  };
  const envOf = (name) => ({ ...endpoint.env, ...shared, OPENAI_API_KEY: name });
  async function worker(name, ...args) {
    const process = spawnCli(['worker', ...args], { env: envOf(name) });
    onTestFinished(() => process.stop());
    await waitUntil(() => process.output.stderr.includes('working'));
    return process;
  }
  return { endpoint, envOf, worker, keyOf, callers: () => [...new Set<string>(endpoint.requests.map(keyOf))].sort() };
}

test('runs are distributed over the workers that run agents, and survive a killed worker', async () => {
  const { endpoint, envOf, worker, keyOf, callers } = await setUpFixture();
  const server = await spawnServer(envOf('server'));
  onTestFinished(() => server.stop());
  const [killedWorker] = await Promise.all([
    worker('doomed', '--run-agents', '1'),
    worker('steady', '--run-agents', '2'),
    worker('plain'),
  ]);
  endpoint.script.interfere = async (request) => {
    if (keyOf(request) === 'doomed') return { fault: 'hang' };
    await waitUntil(() => callers().includes('doomed'));
  };

  await server.post('/v1/datasets/spread/sweep', buildSmallStudy(createTasksDirectory(10)));
  await waitUntil(() => callers().includes('doomed'));
  await killedWorker.stop('SIGKILL');
  const sweep = await waitUntil(createSweepStopCheck(server, 'spread'));
  expect(sweep).toMatchObject({ state: 'done', done: 10, failed: 0 });
  expect(await server.waitForJobEnd(sweep.label_job)).toMatchObject({ state: 'done', total: 10 });
  expect(callers()).toEqual(['doomed', 'steady']);
  expect(endpoint.started()).toHaveLength(11);
});

test("workers help with a command's sweep, and no run is made twice", async () => {
  const { endpoint, envOf, worker, callers } = await setUpFixture();
  await worker('helper', '--run-agents');
  endpoint.script.interfere = async () => {
    await waitUntil(() => callers().length === 2);
  };
  const args = [
    'sweep',
    writeStudyFile(buildSmallStudy(createTasksDirectory(12))),
    '-d',
    'helped',
    '--concurrency',
    '2',
    '--json',
  ];
  const { code, stdout } = await runCli(args, { env: envOf('command') });
  expect([code, JSON.parse(stdout).done, callers()]).toEqual([0, 12, ['command', 'helper']]);
  expect(endpoint.started()).toHaveLength(12);
});
