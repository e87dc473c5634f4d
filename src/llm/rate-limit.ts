import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { ClientMiddleware } from './client.ts';
import { abortedResult } from './failures.ts';

/** Rate-limit state shared by all callers of one model. A database implementation spans processes. */
export interface RateLimitStore {
  /** Milliseconds until calls may start again, or 0. */
  getCooldownMs(): Promise<number>;
  startCooldown(ms: number): Promise<void>;
  /** Reserves the next start time under a requests-per-minute limit, and returns the delay in milliseconds. */
  reserveStartTime?(): Promise<number>;
}

export function createMemoryRateLimitStore(): RateLimitStore {
  let cooldownEndsAt = 0;
  return {
    getCooldownMs: async () => Math.max(0, cooldownEndsAt - Date.now()),
    async startCooldown(ms) {
      cooldownEndsAt = Math.max(cooldownEndsAt, Date.now() + ms);
    },
  };
}

const defaultCooldownMs = 250;
const decreaseFactor = 0.7;

/**
 * Limits calls in flight to `maxConcurrency`. A rate-limit error starts a cooldown for all callers; each then
 * decreases its concurrency multiplicatively, and increases it additively as calls succeed.
 */
export function createRateLimitMiddleware(
  maxConcurrency: number,
  store: RateLimitStore = createMemoryRateLimitStore(),
): ClientMiddleware {
  const limit = pLimit(maxConcurrency);
  let target = maxConcurrency;
  let lastOverloadLevel = 0;
  let decreaseCount = 0;

  function setConcurrency(next: number): void {
    target = Math.min(maxConcurrency, Math.max(1, next));
    limit.concurrency = Math.floor(target);
  }

  /** Calls in flight during the same overload cause only one decrease. */
  function decreaseConcurrency(decreaseCountAtStart: number): void {
    if (decreaseCountAtStart !== decreaseCount) return;
    decreaseCount++;
    lastOverloadLevel = target;
    setConcurrency(target * decreaseFactor);
  }

  /** Increases quickly up to 90% of `lastOverloadLevel`, and slowly above it. */
  const increaseConcurrency = (): void =>
    setConcurrency(target + (target < lastOverloadLevel * 0.9 ? 0.5 : 1 / Math.sqrt(target) / 2));

  async function waitForPermit(signal: AbortSignal | undefined, decreaseCountAtStart: number): Promise<void> {
    const wait = (ms: number) => sleep(ms, undefined, { signal }).catch(() => {});
    while (!signal?.aborted) {
      const cooldownMs = await store.getCooldownMs();
      if (cooldownMs > 0) {
        decreaseConcurrency(decreaseCountAtStart);
        await wait(cooldownMs);
        continue;
      }
      const startDelayMs = (await store.reserveStartTime?.()) ?? 0;
      if (startDelayMs <= 0) return;
      await wait(startDelayMs);
      if ((await store.getCooldownMs()) === 0) return;
    }
  }

  return (next) => ({
    complete: (request, signal) =>
      limit(async () => {
        const decreaseCountAtStart = decreaseCount;
        await waitForPermit(signal, decreaseCountAtStart);
        if (signal?.aborted) return abortedResult;
        const decreaseCountAtSend = decreaseCount;
        const result = await next.complete(request, signal);
        if (result.ok) {
          increaseConcurrency();
          if (result.rateLimitResetMs) await store.startCooldown(result.rateLimitResetMs);
          return result;
        }
        const { kind, retryAfterMs } = result.failure;
        const waitMs = retryAfterMs ?? (kind === 'rate-limit' ? defaultCooldownMs : 0);
        const cooldownWrite = waitMs > 0 && store.startCooldown(waitMs);
        // A server that queues requests shows overload by timing out.
        if (kind === 'rate-limit' || kind === 'timeout') decreaseConcurrency(decreaseCountAtSend);
        await cooldownWrite;
        return result;
      }),
  });
}
