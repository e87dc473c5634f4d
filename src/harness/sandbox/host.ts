import { execFile } from 'node:child_process';
import { cp, lstat, mkdir, mkdtemp, open, readdir, realpath, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { once } from 'es-toolkit';
import { tryLock } from 'fs-native-extensions';
import { SandboxError } from './sandbox.ts';

/** Symlinks are not dereferenced: that would copy files from outside `from` into the sandbox. */
export async function copyDirectory(
  from: string,
  to: string,
  filter?: (path: string) => Promise<boolean>,
): Promise<void> {
  await cp(from, to, { recursive: true, verbatimSymlinks: true, filter });
}

export async function runOnHost(
  program: string,
  args: string[],
  options: { timeout?: number; signal?: AbortSignal } = {},
): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(program, args, { timeout: 120_000, maxBuffer: 2 ** 28, ...options });
    return stdout.trim();
  } catch (error) {
    const { code, killed, stderr, message } = error as NodeJS.ErrnoException & { killed?: boolean; stderr?: string };
    if (code === 'ENOENT') throw new SandboxError(`${program} is not installed`);
    throw new SandboxError(`${program} ${killed ? 'timed out' : 'failed'}: ${(stderr || message).trim().slice(-1000)}`);
  }
}

/** Runs `setUp`, and calls `close` if it throws. */
export async function closeOnError<Value>(close: () => Promise<void>, setUp: () => Promise<Value>): Promise<Value> {
  try {
    return await setUp();
  } catch (error) {
    await close();
    throw error;
  }
}

const tempDirectoryPrefix = 'turnmark-run-';

/** Creates an empty temporary directory, with a file lock held until `remove` is called or the process exits. */
export async function createTempDirectory(): Promise<{ path: string; remove: () => Promise<void> }> {
  await removeOrphanedDirectories();
  const directory = await realpath(await mkdtemp(join(tmpdir(), tempDirectoryPrefix)));
  // Renamed only after locking, so that no other process sees a live run's lock file unlocked.
  const lock = await open(join(directory, 'lock.new'), 'w');
  if (tryLock(lock.fd)) await rename(join(directory, 'lock.new'), join(directory, 'lock'));
  await mkdir(join(directory, 'files'));
  return { path: join(directory, 'files'), remove: () => removeTempDirectory(directory).finally(() => lock.close()) };
}

export async function withTempDirectory<Value>(use: (directory: string) => Promise<Value>): Promise<Value> {
  const scratch = await createTempDirectory();
  try {
    return await use(scratch.path);
  } finally {
    await scratch.remove();
  }
}

/** Removes directories left by killed processes. Errors are ignored: they do not affect this run. */
const removeOrphanedDirectories = once(async () => {
  const names = (await readdir(tmpdir()).catch(() => [])).filter((name) => name.startsWith(tempDirectoryPrefix));
  for (const name of names) await removeIfOrphaned(join(tmpdir(), name)).catch(() => {});
});

async function removeIfOrphaned(directory: string): Promise<void> {
  const stats = await lstat(directory);
  if (!stats.isDirectory() || stats.uid !== process.getuid?.()) return;
  const lock = await open(join(directory, 'lock'), 'r+');
  try {
    if (tryLock(lock.fd)) await removeTempDirectory(directory);
  } finally {
    await lock.close();
  }
}

/** The lock file is removed last, so an interrupted removal is retried later. */
async function removeTempDirectory(directory: string): Promise<void> {
  await removeDirectory(join(directory, 'files'));
  await removeDirectory(directory);
}

export async function removeDirectory(directory: string): Promise<void> {
  const remove = () => rm(directory, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async () => {
    // A run can leave directories without owner write permission.
    await runOnHost('chmod', ['-R', 'u+rwX', directory]).catch(() => {});
    await remove();
  });
}
