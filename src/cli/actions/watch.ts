import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '../../api/client.ts';
import { EmptyImportError, type ImportResult } from '../../api/import.ts';
import { listBundleFiles, planBundles } from '../../formats/files/bundles.ts';
import { ImportStaging } from '../../formats/files/import-staging.ts';
import type { SourceFile } from '../../formats/files/source-file.ts';
import { connectToService } from '../connect.ts';
import { type FoundFile, type FoundFiles, findFiles } from '../files/find-files.ts';
import { logMessage, printText } from '../terminal/output.ts';
import {
  describeImport,
  type ImportCommandOptions,
  printFileMessages,
  sendFiles,
  waitForAutoLabels,
} from './import.ts';

const pollIntervalMs = 1_000;
/** An error is printed once its file has had this long to change, since a log may be read in the middle of a write. */
const errorDelayMs = 3_000;

type FileMessage = ImportResult['errors'][number];

const getVersion = ({ size, modifiedMs }: FoundFile): string => `${size} ${modifiedMs}`;

/** Finds the files that changed, and those that must be read with them, such as the rest of a Harbor trial. */
class ChangeTracker {
  readonly #importedVersions = new Map<string, string>();
  /** By path on disk. An archive has one source for each entry. */
  readonly #sources = new Map<string, SourceFile[]>();

  async findChanges(files: FoundFile[]): Promise<{ files: FoundFile[]; bundlePaths: string[] }> {
    const changed = new Set(files.filter((file) => this.#importedVersions.get(file.path) !== getVersion(file)));
    if (changed.size === 0) return { files: [], bundlePaths: [] };
    const staging = new ImportStaging(tmpdir());
    try {
      for (const { path, named } of changed) {
        const start = staging.files.length;
        await staging.addFromDisk(path, named);
        this.#sources.set(path, staging.files.slice(start));
      }
    } finally {
      staging.spool.close();
    }
    const fileBySource = new Map(
      files.flatMap((file) => (this.#sources.get(file.path) ?? []).map((source) => [source, file] as const)),
    );
    const selected = new Set(changed);
    const bundlePaths: string[] = [];
    const bundled = new Set<FoundFile>();
    for (const bundle of planBundles([...fileBySource.keys()])) {
      const members = listBundleFiles(bundle).flatMap((source) => fileBySource.get(source) ?? []);
      for (const member of members) bundled.add(member);
      if (!members.some((member) => changed.has(member))) continue;
      bundlePaths.push(bundle.path);
      for (const member of members) selected.add(member);
    }
    // A file in no bundle is a copy of a run in another file. Sent without that file, it would become a run itself.
    const isCopy = (file: FoundFile): boolean => !bundled.has(file) && Boolean(this.#sources.get(file.path)?.length);
    this.markImported([...selected].filter(isCopy));
    return { files: [...selected].filter((file) => !isCopy(file)), bundlePaths };
  }

  markImported(files: FoundFile[]): void {
    for (const file of files) this.#importedVersions.set(file.path, getVersion(file));
  }
}

/** Connects for one import at a time, so that other commands can use the data directory between changes. */
async function importOnce(found: FoundFiles, options: ImportCommandOptions): Promise<ImportResult | undefined> {
  const connection = await connectToService();
  try {
    const result = await sendFiles(connection.client, found, options, options.where);
    await waitForAutoLabels(connection.client, result).catch((error: Error) => logMessage(error.message));
    return result;
  } catch (error) {
    if (error instanceof EmptyImportError) return undefined;
    throw error;
  } finally {
    await connection.close();
  }
}

/** Imports `paths`, and then each file that appears or changes, until SIGINT or SIGTERM. */
export async function watchPaths(paths: string[], options: ImportCommandOptions): Promise<void> {
  if (options.absent === 'unresolved') {
    throw new Error(
      '--absent unresolved would mark tasks that are still running; omit it with --watch, and import again with it at the end',
    );
  }
  const initial = await findFiles(paths);
  if (initial.files.some((file) => file.piped))
    throw new Error('--watch needs files or directories; it cannot follow a pipe');
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.once(signal, () => stop.abort());
  const tracker = new ChangeTracker();
  const printedMessages = new Set<string>();
  let errors: (FileMessage & { printAt: number })[] = [];
  let hasConnected = false;

  function printOnce(messages: FileMessage[], prefix = ''): void {
    const keys = new Map(messages.map((message) => [`${message.file}: ${message.message}`, message]));
    printFileMessages(
      [...keys].flatMap(([key, message]) => (printedMessages.has(key) ? [] : message)),
      Infinity,
      prefix,
    );
    for (const key of keys.keys()) printedMessages.add(key);
  }

  async function importChanges(found: FoundFiles): Promise<void> {
    const { files, bundlePaths } = await tracker.findChanges(found.files);
    if (files.length === 0) return;
    const unreadable: FileMessage[] = [];
    const result = await importOnce({ ...found, files, errors: unreadable }, options);
    hasConnected = true;
    tracker.markImported(files);
    const importedPaths = [...bundlePaths, ...files.map((file) => file.path)];
    errors = errors.filter(({ file }) => !importedPaths.some((path) => file === path || file.startsWith(`${path}/`)));
    errors = errors.concat(
      [...unreadable, ...(result?.errors ?? [])].map((error) => ({ ...error, printAt: Date.now() + errorDelayMs })),
    );
    if (!result) return;
    printOnce(result.notes, 'note: ');
    const changeCount = result.imported.length + result.extended_ids.length + result.updated_ids.length;
    if (changeCount === 0 && !Object.values(result.joined).some(Boolean)) return;
    printText(options.json ? JSON.stringify(result) : describeImport({ ...result, errors: [] }));
  }

  logMessage(`Watching ${paths.join(', ')}; press Ctrl-C to stop`);
  let found = initial;
  while (!stop.signal.aborted) {
    const startedAt = Date.now();
    await importChanges(found).catch((error: Error) => {
      // A service that restarts is retried. A wrong address, token or option would fail every time.
      if (!hasConnected || (error instanceof ApiError && error.status >= 400 && error.status < 500)) throw error;
      printOnce([{ file: 'turnmark', message: `${error.message} (retrying)` }]);
    });
    printOnce([...found.errors, ...errors.filter(({ printAt }) => printAt <= Date.now())]);
    // Waiting as long as the import took, up to a limit, leaves the data directory to other commands.
    const delayMs = Math.min(Math.max(pollIntervalMs, Date.now() - startedAt), 10 * pollIntervalMs);
    await sleep(delayMs, undefined, { signal: stop.signal }).catch(() => {});
    found = await findFiles(paths);
  }
  printOnce(errors);
  if (errors.length + found.errors.length > 0) process.exitCode = 1;
}
