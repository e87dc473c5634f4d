import { expect, onTestFinished, test } from 'vitest';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { readFixture } from './upgrade-suite.ts';

test('a version 1 rater takes the first provider, and another server at its own address is another rater', async () => {
  const directory = createTemporaryDirectory();
  const servers = [await startScriptedEndpoint(), await startScriptedEndpoint()];
  onTestFinished(async () => {
    await Promise.all(servers.map((server) => server.close()));
    directory.remove();
  });
  for (const [index, server] of [...servers, ...servers].entries()) {
    const service = await startTestService({ ...server.env, TURNMARK_DATA: directory.path });
    try {
      if (index === 0) await service.post('/v1/restore', readFixture('embedded.backup'));
      const job = await service.runJob({ dataset: 'study', taxonomy: 'turn-phase', model: 'judge-model' });
      expect(job).toMatchObject({ state: 'done', done: 48 });
    } finally {
      await service.close();
    }
  }
  expect(servers.map(({ counts }) => counts.calls)).toEqual([5, 8]);
});
