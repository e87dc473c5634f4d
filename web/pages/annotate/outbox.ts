import { memoize } from 'es-toolkit';
import { useEffect, useSyncExternalStore } from 'react';
import { getItem, saveAnswer } from '../../../src/api/annotation.ts';
import { ApiError } from '../../../src/api/client.ts';
import { getCaller } from '../../../src/api/tokens.ts';
import { type Answer, computeAnswerVersion } from '../../../src/util/answer-version.ts';
import { isRetryableApiError, useSuspenseEndpoint } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';

const responseTimeoutMs = 15_000;
const retryDelayMs = 2_000;

/** An unsent answer whose item was changed in another tab, browser or sheet. */
export interface AnswerConflict {
  position: number;
  unsent: Answer;
  stored: Answer;
}

export interface OutboxState {
  /** Number of items with an unsent answer. */
  unsentCount: number;
  conflicts: AnswerConflict[];
  /** The error from the last flush, if it left answers unsent. */
  error: Error | null;
}

/**
 * A log of answers in `localStorage`, each removed once the service commits it. An entry's key is `prefix`, the
 * item's position and a timestamp, so tabs never overwrite each other's entries.
 */
function createOutbox(audit: string, prefix: string) {
  const listeners = new Set<() => void>();
  const conflicts = new Map<number, AnswerConflict>();
  let lastTimestamp = 0;
  let sending = false;
  let retryTimer = 0;

  function listEntries() {
    return Object.keys(localStorage)
      .filter((key) => key.startsWith(prefix))
      .map((key) => {
        const [position = 0, timestamp = 0] = key.slice(prefix.length).split(':').map(Number);
        return {
          key,
          position,
          timestamp,
          body: JSON.parse(localStorage.getItem(key) ?? '') as Answer & { version: string },
        };
      })
      .sort((a, b) => a.timestamp - b.timestamp);
  }
  type Entry = ReturnType<typeof listEntries>[number];

  const readUnsent = () => new Map<number, Answer>(listEntries().map(({ position, body }) => [position, body]));
  let state: OutboxState = { unsentCount: readUnsent().size, conflicts: [], error: null };

  function notifyListeners(error: Error | null): void {
    const unsent = readUnsent();
    state = {
      unsentCount: unsent.size,
      conflicts: [...conflicts.values()].filter(({ position }) => unsent.has(position)),
      error,
    };
    for (const listener of listeners) listener();
  }

  function removeEntries(position: number, maxTimestamp = Infinity): void {
    conflicts.delete(position);
    for (const entry of listEntries()) {
      if (entry.position === position && entry.timestamp <= maxTimestamp) localStorage.removeItem(entry.key);
    }
  }

  async function sendEntry({ position, timestamp, body }: Entry): Promise<void> {
    const client = createSessionClient();
    const request = { params: { audit, position }, signal: AbortSignal.timeout(responseTimeoutMs) };
    try {
      await client.call(saveAnswer, { ...request, body });
      removeEntries(position, timestamp);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      const stored = await client.call(getItem, { ...request, query: { turns: 1 } });
      conflicts.set(position, { position, unsent: body, stored });
    }
  }

  /** Sends sequentially, because each entry names the version of the answer before it. */
  async function flush(): Promise<void> {
    if (sending) return;
    sending = true;
    clearTimeout(retryTimer);
    const attemptedKeys = new Set<string>();
    const findNextEntry = () => listEntries().find(({ key }) => !attemptedKeys.has(key));
    let failure: Error | null = null;
    for (let entry = findNextEntry(); entry; entry = findNextEntry()) {
      attemptedKeys.add(entry.key);
      try {
        await sendEntry(entry);
        notifyListeners(failure);
      } catch (error) {
        failure = error as Error;
        if (isRetryableApiError(error)) break;
      }
    }
    if (failure && isRetryableApiError(failure)) retryTimer = window.setTimeout(() => void flush(), retryDelayMs);
    sending = false;
    notifyListeners(failure);
  }

  addEventListener('beforeunload', (event) => listEntries().length > 0 && event.preventDefault());
  addEventListener('storage', ({ key }) => key?.startsWith(prefix) && notifyListeners(state.error));
  return {
    flush,
    readUnsent,
    getState: () => state,
    /** Queues `answer` to replace `previous`, which is what this tab last displayed for the item. */
    put(position: number, { label, skipped, note }: Answer, previous: Answer): void {
      lastTimestamp = Math.max(Date.now(), lastTimestamp + 1);
      const body = { label, skipped, note, version: computeAnswerVersion(previous) };
      localStorage.setItem(`${prefix}${position}:${lastTimestamp}`, JSON.stringify(body));
      notifyListeners(state.error);
      void flush();
    },
    discard(position: number): void {
      removeEntries(position);
      notifyListeners(state.error);
    },
    subscribe: (listener: () => void) => {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}
export type Outbox = ReturnType<typeof createOutbox>;

const getOutbox = memoize(
  (owner: [audit: string, person: string]) => createOutbox(owner[0], `turnmark.unsent${JSON.stringify(owner)}`),
  {
    getCacheKey: (owner) => JSON.stringify(owner),
  },
);

/** Keyed by annotator name, not token: answers survive token revocation and are never sent as another annotator. */
export function useOutbox(audit: string): Outbox {
  const outbox = getOutbox([audit, useSuspenseEndpoint(getCaller, {}).name]);
  useEffect(() => void outbox.flush(), [outbox]);
  return outbox;
}

export const useOutboxState = (outbox: Outbox): OutboxState => useSyncExternalStore(outbox.subscribe, outbox.getState);
