import { expect, test, vi } from 'vitest';
import { showProgress } from '../../src/cli/terminal/progress.ts';

test('long work shows its time left, once there is a rate to go by', () => {
  vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'Date'] });
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const progress = showProgress('units');
  for (const done of [0, 0, 0, 30, 40]) {
    progress.update(done, 200);
    vi.advanceTimersByTime(10_000);
  }
  progress.stop();
  const lines = write.mock.calls.map(([text]) => String(text).trim()).filter((line) => line.includes('units'));
  write.mockRestore();
  vi.useRealTimers();
  expect(lines[0]).toMatch(/0% \| 0\/200 units$/);
  expect(lines.at(-1)).toMatch(/20% \| 40\/200 units \| 3 min left$/);
});
