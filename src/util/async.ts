/** Calls `compute` once, and again only after it has rejected. */
export function memoizeUntilRejected<Value>(compute: () => Promise<Value>): () => Promise<Value> {
  let result: Promise<Value> | undefined;
  return () => {
    result ??= compute().catch((error: unknown) => {
      result = undefined;
      throw error;
    });
    return result;
  };
}

/** Runs one `flush` at a time. Items that arrive during a flush are passed together to the next. */
export function coalesceCalls<Item = void>(flush: (items: Item[]) => Promise<void>): (item: Item) => Promise<void> {
  let previous: Promise<unknown> = Promise.resolve();
  let next: { items: Item[]; flushed: Promise<void> } | undefined;
  return (item) => {
    if (!next) {
      const items: Item[] = [];
      const flushed = previous.then(() => {
        next = undefined;
        return flush(items);
      });
      previous = flushed.catch(() => {});
      next = { items, flushed };
    }
    next.items.push(item);
    return next.flushed;
  };
}
