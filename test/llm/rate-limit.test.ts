import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createMemoryRateLimitStore, createRateLimitMiddleware } from '../../src/llm/rate-limit.ts';

// On a simulated clock, calls end in the same order on any machine. It drives only the global timers.
vi.mock('node:timers/promises', () => ({ setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)) }));
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const runWithFakeTimers = async (work) => (await Promise.all([work, vi.runAllTimersAsync()]))[0];

const buildRateLimitResult = (retryAfterMs) => ({ ok: false, failure: { kind: 'rate-limit', retryAfterMs } });

test('a rate-limit error in one caller delays another', async () => {
  const store = createMemoryRateLimitStore();
  const started = Date.now();
  await createRateLimitMiddleware(4, store)({ complete: async () => buildRateLimitResult(200) }).complete({});
  const other = await runWithFakeTimers(
    createRateLimitMiddleware(4, store)({ complete: async () => ({ ok: true, at: Date.now() }) }).complete({}),
  );
  expect(other.at - started).toBe(200);
});

test('concurrency decreases to the server capacity, and increases when the capacity grows', async () => {
  const server = { takes: 6, busy: 0, peak: 0, refused: 0 };
  const client = createRateLimitMiddleware(32)({
    async complete() {
      if (server.busy >= server.takes) {
        server.refused++;
        return buildRateLimitResult(1);
      }
      server.peak = Math.max(server.peak, ++server.busy);
      await sleep(3);
      server.busy--;
      return { ok: true };
    },
  });
  const sendCalls = (times) => runWithFakeTimers(Promise.all(Array.from({ length: times }, () => client.complete({}))));
  await sendCalls(200);
  server.refused = 0;
  await sendCalls(200);
  expect(server.refused).toBeLessThan(50);
  server.takes = 100;
  await sendCalls(600);
  expect(server.peak).toBe(32);
});
