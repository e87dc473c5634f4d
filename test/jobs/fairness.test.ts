import { range } from 'es-toolkit';
import { expect, test, vi } from 'vitest';
import { createLatch } from '../support/model-jobs.ts';
import { buildAtifRun } from '../support/runs.ts';
import { setUpSuiteService } from '../support/service.ts';

const getService = setUpSuiteService();

test('a small rules job ends before a large one that began earlier', async () => {
  const service = getService();
  // Each of these runs fills a chunk.
  const long = range(40).map((n) =>
    JSON.stringify(buildAtifRun(`long-${n}`, Array(2_000).fill('grep -rn x src | head'))),
  );
  await service.post('/v1/datasets/large/trajectories?filename=runs.jsonl', long.join('\n'));
  await service.importRun('small', buildAtifRun('short', ['ls']));
  // No chunk is judged until both jobs are created, regardless of CPU speed.
  const held = createLatch();
  const { requestPriority } = service.db;
  const yieldSpy = vi.spyOn(requestPriority, 'yieldToInteractiveRequests').mockReturnValue(held.opened);
  const jobs = [
    await service.post('/v1/jobs', { dataset: 'large' }),
    await service.post('/v1/jobs', { dataset: 'small' }),
  ];
  yieldSpy.mockRestore();
  held.open();
  const [large, small] = await Promise.all(jobs.map(({ id }) => service.waitForJobEnd(id)));
  expect([small.state, large.state]).toEqual(['done', 'done']);
  expect(Date.parse(small.finished_at)).toBeLessThan(Date.parse(large.finished_at));
});
