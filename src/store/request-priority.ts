/** A request that lasts longer, such as a large upload, is treated as a bulk operation. */
const maxPriorityMs = 150;

/**
 * Delays bulk operations by up to `maxPriorityMs` while an interactive request is in flight. Such a request makes
 * about a dozen database round trips, each of which would otherwise queue behind a batch of an import or a job.
 */
export function createRequestPriority() {
  const activeRequests = new Set<Promise<void>>();
  return {
    /** Returns the function to call when the request completes. */
    beginInteractiveRequest(): () => void {
      let endRequest = (): void => {};
      const completion = new Promise<void>((resolve) => {
        const timer = setTimeout(() => endRequest(), maxPriorityMs);
        endRequest = () => {
          clearTimeout(timer);
          activeRequests.delete(completion);
          resolve();
        };
      });
      activeRequests.add(completion);
      return endRequest;
    },
    /** Bulk operations await this between batches. Requests that start later are not awaited, which prevents starvation. */
    yieldToInteractiveRequests: (): Promise<unknown> => Promise.all(activeRequests),
  };
}

export type RequestPriority = ReturnType<typeof createRequestPriority>;
