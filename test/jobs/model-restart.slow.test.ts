import { expect, onTestFinished, test } from 'vitest';
import { reserveRefusingPort } from '../cli/refusing-port.ts';
import { runCli, spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { seedRuns, waitForJobStop } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

async function setUpFixture() {
  const endpoint = await startScriptedEndpoint();
  const directory = createTemporaryDirectory();
  const env = { TURNMARK_DATA: directory.path, ...endpoint.env };
  onTestFinished(async () => {
    await endpoint.close();
    directory.remove();
  });
  async function startServer() {
    const server = await spawnServer(env);
    onTestFinished(async () => {
      await server.stop('SIGKILL');
    });
    return server;
  }
  return { endpoint, env, serve: startServer };
}

test('after kill -9 only calls in flight are paid for twice, and an open batch is collected', async () => {
  const { endpoint, serve: startServer } = await setUpFixture();
  const first = await startServer();
  const [batched, live] = [await seedRuns(first, 'batched', 5), await seedRuns(first, 'live', 40)];
  endpoint.script.batch = () => ({ status: 'in_progress' });
  const batchJob = await batched.start({ batch: true });
  await waitUntil(() => endpoint.batches.length > 0);
  endpoint.script.handler = ({ index }) => (index > 21 ? { fault: 'hang' } : undefined);
  const liveJob = await live.start({ concurrency: 4 });
  await waitUntil(() => endpoint.counts.calls === 26);
  await first.stop('SIGKILL');

  Object.assign(endpoint.script, { handler: undefined, batch: undefined });
  const second = await startServer();
  const job = await waitForJobStop(second, liveJob);
  expect(job).toMatchObject({ state: 'done', done: 240, spend: { calls: 40 } });
  expect(job.spend.unconfirmed).toBeGreaterThan(0);
  expect((await waitForJobStop(second, batchJob)).state).toBe('done');
  await live.assertLabels(second);
  await batched.assertLabels(second);
  expect(endpoint.requests.filter(({ body }) => body.model === 'model-live')).toHaveLength(44);
  expect(endpoint.batches).toHaveLength(1);
});

test('an unreachable endpoint pauses the job at its preflight request, and costs nothing', async () => {
  const env = { ...(await setUpFixture()).env, OPENAI_BASE_URL: `http://127.0.0.1:${await reserveRefusingPort()}/v1` };
  const { code, stderr } = await runCli(['label', 'examples/runs/bash', '--model', 'm'], { env });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Spent 0 tokens.*\n.*is paused: .*ECONNREFUSED/)]);
});

test('the job of a killed command shows that it has no worker, and can be resumed', async () => {
  const { endpoint, env } = await setUpFixture();
  endpoint.script.handler = ({ index }) => (index > 2 ? { fault: 'hang' } : undefined);
  const args = ['label', 'examples/runs/bash', '--taxonomy', 'turn-phase', '--model', 'm', '--concurrency', '1'];
  const command = spawnCli(args, { env });
  await waitUntil(() => endpoint.counts.calls === 4);
  await command.stop('SIGKILL');

  const { stdout } = await runCli(['jobs'], { env });
  expect(stdout).toContain('running (no worker)');
  endpoint.script.handler = undefined;
  const resumed = await runCli(['jobs', 'resume', /^\w{12}/m.exec(stdout)[0], '--json'], { env });
  expect([resumed.code, JSON.parse(resumed.stdout).state, endpoint.counts.calls]).toEqual([0, 'done', 9]);
});
