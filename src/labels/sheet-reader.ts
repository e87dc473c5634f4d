import { readLabelSheet, type SheetRow } from '../formats/label-sheet.ts';
import { detectBinaryTable } from '../formats/table.ts';
import { InputError } from '../util/input-error.ts';
import { createThreadPool } from '../util/thread-pool.ts';
import type * as thread from './sheet-reader.thread.ts';

/** Uncompressed text below this size parses faster than a thread starts. */
const minThreadBytes = 64 * 1024;

/** Like `readLabelSheet`, without blocking the event loop. Dispose of the generator to end its thread. */
export async function* readSheetInThread(bytes: Uint8Array): AsyncGenerator<SheetRow[]> {
  if (bytes.length < minThreadBytes && !detectBinaryTable(bytes)) {
    yield* readLabelSheet(bytes);
    return;
  }
  const pool = createThreadPool<typeof thread>('sheet-reader', { maxThreads: 1, idleTimeout: 3_600_000 });
  try {
    for (let input: Uint8Array | undefined = bytes; ; input = undefined) {
      const result = await pool.run('readNextBatch', input);
      if ('message' in result) throw new InputError(result.message, result.kind);
      if (!result.rows) return;
      yield result.rows;
    }
  } finally {
    await pool.close();
  }
}
