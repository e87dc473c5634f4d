import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { waitUntil } from '../support/http.ts';
import { createLatch, seedRuns, waitForJobStop } from '../support/model-jobs.ts';
import { buildAtifRun } from '../support/runs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { defineBackupSuite } from './backup-suite.ts';

defineBackupSuite(startTestService);

test('the embedded database gives no backup while a model job makes its calls, and one once it is paused', async () => {
  const responseLatch = createLatch();
  const endpoint = await startScriptedEndpoint({ handler: () => responseLatch.opened });
  const service = await startTestService(endpoint.env);
  onTestFinished(async () => {
    await service.close();
    await endpoint.close();
  });
  const id = await (await seedRuns(service, 'busy', 3)).start();
  await waitUntil(() => endpoint.counts.calls > 0);
  expect(await service.request('GET', '/v1/backup')).toMatchObject({
    status: 409,
    text: expect.stringContaining('Pause running jobs'),
  });
  await service.post(`/v1/jobs/${id}/pause`);
  responseLatch.open();
  await waitForJobStop(service, id);
  expect((await service.request('GET', '/v1/backup')).status).toBe(200);
});

test('a client that does not read its backup blocks no other request', async () => {
  const service = await startTestService();
  onTestFinished(() => service.close());
  // Incompressible, and larger than the socket buffers.
  await service.importRun(
    'large',
    buildAtifRun('one', ['ls'], { patch: randomBytes(12 * 1024 ** 2).toString('base64url') }),
  );
  const unread = await fetch(`${service.url}/v1/backup`, { headers: { authorization: `Bearer ${service.token}` } });
  await service.importRun('large', buildAtifRun('two', ['ls']));
  expect((await unread.bytes()).length).toBeGreaterThan(12 * 1024 ** 2);
  expect(readdirSync(service.env.TURNMARK_DATA).filter((name) => name.startsWith('backup'))).toEqual([]);
});
