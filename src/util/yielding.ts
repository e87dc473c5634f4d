import { setImmediate } from 'node:timers/promises';

/** Yields to the event loop after each item, so that CPU-bound work does not block other requests. */
export async function* iterateWithYield<Item>(items: readonly Item[]): AsyncGenerator<Item> {
  for (const item of items) {
    yield item;
    await setImmediate();
  }
}

export async function mapWithYield<Item, Result>(
  items: readonly Item[],
  transform: (item: Item) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  for await (const item of iterateWithYield(items)) results.push(transform(item));
  return results;
}
