import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `task` with `intervalMs` between iterations. The returned function stops it and awaits the last iteration. */
export function startPeriodicTask(
  intervalMs: number,
  task: () => Promise<unknown>,
  onError: (error: unknown) => void,
): () => Promise<void> {
  const stopController = new AbortController();
  const loop = (async () => {
    while (await sleep(intervalMs, true, { signal: stopController.signal }).catch(() => false))
      await task().catch(onError);
  })();
  return () => {
    stopController.abort();
    return loop;
  };
}
