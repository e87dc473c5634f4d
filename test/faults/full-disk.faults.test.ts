import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { runCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun } from '../support/runs.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { createAcknowledgementLog } from './acknowledgement-log.ts';

/** A small file system, which exists only in a child's mount namespace and ends with it. */
async function mountSmallDisk(megabytes: number) {
  const directory = createTemporaryDirectory();
  const mount = ['--dev-bind', '/', '/', '--size', String(megabytes * 1024 ** 2), '--tmpfs', directory.path];
  const namespaceProcess = spawn('bwrap', [...mount, '--die-with-parent', 'sh', '-c', 'echo $$; exec cat']);
  const [pid] = await once(namespaceProcess.stdout, 'data');
  onTestFinished(() => {
    namespaceProcess.stdin.end();
    directory.remove();
  });
  return `/proc/${String(pid).trim()}/root${directory.path}`;
}

function fillDisk(file: string) {
  expect(() => writeFileSync(file, Buffer.alloc(200 * 1024 ** 2))).toThrow('ENOSPC');
}

test('on a full disk a write fails with the reason, and the service recovers once space is freed', async () => {
  const disk = await mountSmallDisk(160);
  const server = await spawnServer({ TURNMARK_DATA: `${disk}/data` });
  onTestFinished(async () => {
    await server.stop('SIGKILL');
  });
  const sent = createAcknowledgementLog('disk');
  await sent.generateLoad(server, {}, () => sent.jobs.length >= 5);

  fillDisk(`${disk}/ballast`);
  const large = buildAtifRun('large', [`echo ${randomBytes(2_000_000).toString('hex')}`]);
  const refused = await server.request('POST', '/v1/datasets/other/trajectories', large);
  expect([refused.status >= 500, refused.json.detail]).toEqual([true, expect.stringMatching(/no space left/i)]);
  await sent.generateLoad(server, {}, () => sent.jobs.length >= 200);

  rmSync(`${disk}/ballast`);
  await waitUntil(async () => (await fetch(`${server.url}/readyz`)).ok);
  await sent.sendOne(server);
  await sent.assertNothingLost(server);
});

test('a first start on a full disk reports the cause, and the next start works', async () => {
  const disk = await mountSmallDisk(100);
  const env = { TURNMARK_DATA: `${disk}/data` };
  writeFileSync(`${disk}/ballast`, Buffer.alloc(90 * 1024 ** 2));
  expect(await runCli(['token', 'list'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no space left/i),
  });
  rmSync(`${disk}/ballast`);
  expect((await runCli(['token', 'list'], { env })).code).toBe(0);
});
