import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { spawnCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch } from '../support/model-jobs.ts';
import { buildTaskFiles, createTestDirectory, startTestEndpoint } from './support.ts';

test("the next run removes a killed run's temporary directory, but not a live run's or a user's", async () => {
  const responseLatch = createLatch();
  const endpoint = await startTestEndpoint(() => responseLatch.opened);
  const env = { ...endpoint.env, TMPDIR: createTestDirectory({ 'turnmark-run-notes/mine.txt': '' }) };
  const listTempDirectories = () => readdirSync(env.TMPDIR).filter((name) => name.startsWith('turnmark-run-'));
  async function startRun() {
    const [before, calls] = [listTempDirectories(), endpoint.requests.length];
    const args = [
      'run',
      createTestDirectory(buildTaskFiles()),
      '--model',
      'm',
      '--sandbox',
      'none',
      '--out',
      join(createTestDirectory(), 'run.json'),
    ];
    const run = spawnCli(args, { env });
    await waitUntil(() => endpoint.requests.length > calls);
    return { ...run, directory: listTempDirectories().find((name) => !before.includes(name)) };
  }

  const [live, killed] = [await startRun(), await startRun()];
  await killed.stop('SIGKILL');
  expect(listTempDirectories()).toContain(killed.directory);
  const next = await startRun();
  expect(new Set(listTempDirectories())).toEqual(new Set([live.directory, next.directory, 'turnmark-run-notes']));
  responseLatch.open();
  expect(await Promise.all([live.exited, next.exited])).toMatchObject([{ code: 0 }, { code: 0 }]);
  expect(listTempDirectories()).toEqual(['turnmark-run-notes']);
});
