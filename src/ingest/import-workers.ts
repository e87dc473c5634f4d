import { sumBy } from 'es-toolkit';
import type { ImportQuery } from '../api/import.ts';
import { type Bundle, createLogBundle, listBundleFiles, planBundles } from '../formats/files/bundles.ts';
import type { ImportStaging } from '../formats/files/import-staging.ts';
import { cpuThreadCount, createThreadPool, type ThreadPool } from '../util/thread-pool.ts';
import type * as work from './prepare-batch.ts';
import type { PreparedBatch } from './prepare-batch.ts';

export interface ImportWorkers extends Pick<ThreadPool<typeof work>, 'run'> {
  count: number;
}

/** A server must keep its event loop free for other requests; a command saves the thread startup time. */
const maxMainThreadBytes = { serve: 512 * 1024, worker: 0, command: 16 * 1024 ** 2 };

export const mainThreadWorkers: ImportWorkers = {
  count: 1,
  run: async (name, task) => (await import('./prepare-batch.ts'))[name](task as never) as never,
};

/** Creates threads for imports or exports. `select` returns them, or the main thread for a small number of bytes. */
export function createImportWorkerPool(mode: keyof typeof maxMainThreadBytes) {
  const threads = createThreadPool<typeof work>('import', {
    maxThreads: cpuThreadCount,
    // A command imports once, so it releases the threads' memory early.
    idleTimeout: mode === 'command' ? 500 : 30_000,
    workerData: { hasLowPriority: mode === 'serve' },
  });
  return {
    select: (bytes: number): ImportWorkers =>
      bytes <= maxMainThreadBytes[mode] ? mainThreadWorkers : { ...threads, count: cpuThreadCount },
    close: () => threads.close(),
  };
}

/** Size of one worker task and one commit. Larger batches are no faster, and block other database clients. */
const maxBatchBytes = 4 * 1024 ** 2;
export const maxRunsPerCommit = 200;

export interface ImportRequest {
  dataset: string;
  query: ImportQuery;
  staging: ImportStaging;
  workers: ImportWorkers;
  /** Ends the import after the batch that is being stored. */
  signal?: AbortSignal;
  onProgress?(completedBytes: number, total: number): void;
}

const getBundleSize = (bundle: Bundle): number => sumBy(listBundleFiles(bundle), (file) => file.size);

/** Yields batches in input order. At most two batches per worker are in flight, which bounds memory. */
export async function* prepareBatchesInOrder(request: ImportRequest): AsyncGenerator<PreparedBatch> {
  const { staging, query, workers } = request;
  await convertTables(request);
  const batches = groupIntoBatches(await splitLargeFiles(request));
  const total = sumBy(batches, (batch) => batch.bytes);
  const submitBatch = (bundles: Bundle[]): Promise<PreparedBatch> =>
    workers.run('prepareBatch', { spool: staging.spool.descriptor, bundles, query });
  const pendingBatches: Promise<PreparedBatch>[] = [];
  let completedBytes = 0;
  try {
    for (const [index, { bytes }] of batches.entries()) {
      request.signal?.throwIfAborted();
      for (const next of batches.slice(index + pendingBatches.length, index + workers.count * 2)) {
        const pendingBatch = submitBatch(next.bundles);
        // The rejection is handled when the batch is awaited below.
        pendingBatch.catch(() => {});
        pendingBatches.push(pendingBatch);
      }
      yield await (pendingBatches.shift() as Promise<PreparedBatch>);
      completedBytes += bytes;
      request.onProgress?.(completedBytes, total);
    }
  } finally {
    // Workers must stop reading the spool before the caller closes it.
    await Promise.allSettled(pendingBatches);
  }
}

/** Replaces each Parquet and .xlsx file with JSON Lines. Conversions append to the spool, so they run in sequence. */
async function convertTables({ staging: { files, spool }, workers, signal }: ImportRequest): Promise<void> {
  for (const [index, file] of files.entries()) {
    if (!file.tableFormat) continue;
    signal?.throwIfAborted();
    const converted = await workers.run('convertTable', { spool: spool.descriptor, spoolSize: spool.size, file });
    spool.size += converted.size;
    files[index] = converted;
  }
}

async function splitLargeFiles({ staging, workers }: ImportRequest): Promise<Bundle[]> {
  const bundles: Bundle[] = [];
  for (const bundle of planBundles(staging.files)) {
    const [file, second] = listBundleFiles(bundle);
    if (bundle.kind === 'log' && file?.path === bundle.path && !second && file.size > 2 * maxBatchBytes) {
      const parts = await workers.run('splitFile', { spool: staging.spool.descriptor, file, partSize: maxBatchBytes });
      bundles.push(...parts.map(createLogBundle));
    } else bundles.push(bundle);
  }
  return bundles;
}

function groupIntoBatches(bundles: Bundle[]): { bundles: Bundle[]; bytes: number }[] {
  const batches: { bundles: Bundle[]; bytes: number }[] = [];
  for (const bundle of bundles) {
    const last = batches.at(-1);
    const bytes = getBundleSize(bundle);
    if (last && last.bytes + bytes <= maxBatchBytes && last.bundles.length < maxRunsPerCommit) {
      last.bundles.push(bundle);
      last.bytes += bytes;
    } else batches.push({ bundles: [bundle], bytes });
  }
  return batches;
}
