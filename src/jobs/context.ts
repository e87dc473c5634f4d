import { retry } from 'es-toolkit';
import type { BudgetStore } from '../llm/budget.ts';
import type { Providers } from '../llm/provider.ts';
import { createMemoryRateLimitStore, type RateLimitStore } from '../llm/rate-limit.ts';
import type { QueueContext } from '../queue/dispatcher.ts';
import type { Queryable } from '../store/database.ts';
import { applyBudgetUpdate } from '../store/jobs/budgets.ts';
import { extendModelCooldown, readModelCooldownMs, reserveModelStartTime } from '../store/jobs/rate-limits.ts';
import { acquireLeases, type LeaseOwner, releaseLeases } from '../store/jobs/workers.ts';

/** Dependencies of label jobs and sweeps. */
export interface JobContext extends QueueContext {
  /** From the service's own configuration, never from a request. */
  providers: Providers;
}

/** SQLSTATE classes for invalid data, constraint violations and invalid statements. */
const isPermanentDatabaseError = (error: unknown): boolean =>
  /^(22|23|42)/.test((error as { code?: string }).code ?? '');

/** Retries a write that records or guards spending until the database is back, or `stopSignal` aborts. */
export function retryDatabaseWrite<Value>(write: () => Promise<Value>, stopSignal: AbortSignal): Promise<Value> {
  return retry(write, { delay: 500, shouldRetry: (error) => !stopSignal.aborted && !isPermanentDatabaseError(error) });
}

/** Calls `callback` with those of `keys` that no live owner holds, and releases them afterwards. */
export async function runWithLeases<Result>(
  db: Queryable,
  { keys, stopSignal, ...owner }: LeaseOwner & { keys: readonly string[]; stopSignal: AbortSignal },
  callback: (leasedKeys: Set<string>) => Promise<Result>,
): Promise<Result> {
  try {
    return await callback(await acquireLeases(db, owner, keys));
  } finally {
    await retryDatabaseWrite(() => releaseLeases(db, owner), stopSignal);
  }
}

/** A budget shared by all processes. Each `createBudget` needs its own `ownerId`. */
export function createDatabaseBudgetStore(db: Queryable, owner: LeaseOwner, stopSignal: AbortSignal): BudgetStore {
  return (update) => retryDatabaseWrite(() => applyBudgetUpdate(db, owner, update), stopSignal);
}

/** Maximum age of this process's copy of a cooldown that another process started. */
export const cooldownCacheTtlMs = 50;

/** Rate-limit state shared by all callers of `model`, in any job or process. */
export function createDatabaseRateLimitStore(db: Queryable, model: string, requestsPerMinute?: number): RateLimitStore {
  const localStore = createMemoryRateLimitStore();
  let cacheEntry = { expiresAt: 0, loaded: Promise.resolve() };

  async function refreshCooldown(): Promise<void> {
    try {
      await localStore.startCooldown(await readModelCooldownMs(db, model));
    } finally {
      cacheEntry.expiresAt = Date.now() + cooldownCacheTtlMs;
    }
  }

  return {
    async getCooldownMs() {
      if (Date.now() > cacheEntry.expiresAt) {
        cacheEntry = { expiresAt: Number.POSITIVE_INFINITY, loaded: refreshCooldown() };
      }
      // During a database outage, the budget reservation blocks new calls.
      await cacheEntry.loaded.catch(() => {});
      return localStore.getCooldownMs();
    },
    async startCooldown(ms) {
      await localStore.startCooldown(ms);
      await extendModelCooldown(db, model, ms).catch(() => {});
    },
    ...(requestsPerMinute && { reserveStartTime: () => reserveModelStartTime(db, model, 60_000 / requestsPerMinute) }),
  };
}
