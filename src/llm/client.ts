import { setTimeout as sleep } from 'node:timers/promises';
import { isRetryableFailure } from './failures.ts';
import type { ProviderConfig } from './provider.ts';
import type { ModelClient } from './types.ts';

/** Wraps every attempt, including retries. Budgets and rate limits are middlewares. */
export type ClientMiddleware = (next: ModelClient) => ModelClient;

export interface RetryPolicy {
  /** Maximum attempts, excluding rate-limited ones. */
  attempts?: number;
  /** Initial backoff, doubled after each attempt. */
  backoffMs?: number;
}

export interface ClientOptions extends RetryPolicy {
  /** Timeout of one attempt, including the response body. */
  timeoutMs?: number;
  /** Outermost first. */
  middlewares?: ClientMiddleware[];
}

const defaultTimeoutMs = 600_000;
const maxBackoffMs = 30_000;
const maxRateLimitedAttempts = 30;

export function createModelClient(provider: ProviderConfig, options: ClientOptions = {}): ModelClient {
  const { timeoutMs = defaultTimeoutMs, middlewares = [] } = options;
  // The SDK is slow to load, and many commands never make a call.
  let connection: Promise<ModelClient> | undefined;
  const singleAttemptClient: ModelClient = {
    async complete(request, signal) {
      connection ??= import('./connection.ts').then(({ createModelConnection }) =>
        createModelConnection(provider, timeoutMs),
      );
      return (await connection).complete(request, signal);
    },
  };
  return addRetries(
    middlewares.reduceRight((next, middleware) => middleware(next), singleAttemptClient),
    options,
  );
}

function addRetries(client: ModelClient, { attempts = 5, backoffMs = 500 }: RetryPolicy): ModelClient {
  return {
    async complete(request, signal) {
      let errorCount = 0;
      let rateLimitCount = 0;
      for (;;) {
        const result = await client.complete(request, signal);
        if (result.ok || !isRetryableFailure(result.failure)) return result;
        const attempt = result.failure.kind === 'rate-limit' ? ++rateLimitCount : ++errorCount;
        if (errorCount >= attempts || rateLimitCount >= maxRateLimitedAttempts) return result;
        const backoff = Math.min(maxBackoffMs, backoffMs * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
        // If `signal` aborts the sleep, the next attempt returns the abort.
        await sleep(result.failure.retryAfterMs ?? backoff, undefined, { signal }).catch(() => {});
      }
    },
  };
}
