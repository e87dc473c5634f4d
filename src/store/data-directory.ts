import { hash } from 'node:crypto';
import { appendFileSync, closeSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from 'fs-native-extensions';

export interface DirectoryLock {
  /** Records the URL at which commands reach the service that has locked the directory. */
  publishAddress(url: string, databaseUrl: string | undefined): void;
  release(): void;
}

export const getTokenPath = (directory: string): string => join(directory, 'token');
export const getDatabasePath = (directory: string): string => join(directory, 'database');
const getAddressPath = (directory: string): string => join(directory, 'address');
// Hashed because `databaseUrl` may contain a password.
const hashDatabaseUrl = (databaseUrl = ''): string => hash('sha256', databaseUrl).slice(0, 8);

/** Everything that Turnmark writes there, including temporary files. */
const ignoredPaths = ['/token', '/token.[0-9]*', '/database/', '/database.new/', '/address', '/lock', '/backup-*.tmp'];

/** Creates the directory if needed, and hides its contents from git: it is often inside the user's project. */
export function createDataDirectory(directory: string): void {
  const isNew = mkdirSync(directory, { recursive: true, mode: 0o700 }) !== undefined;
  const path = join(directory, '.gitignore');
  const patterns = readLine(path)?.split(/\r?\n/) ?? [];
  if (patterns.includes('*')) return;
  // An existing directory may also contain the user's own files, which must stay visible.
  const missingPatterns = isNew ? ['*'] : ignoredPaths.filter((pattern) => !patterns.includes(pattern));
  if (missingPatterns.length > 0)
    appendFileSync(path, `${patterns.length > 0 ? '\n' : ''}${missingPatterns.join('\n')}\n`);
}

/** Returns null if another process owns the lock. A kernel lock never expires, and is released on process exit. */
export function tryLockDirectory(directory: string): DirectoryLock | null {
  createDataDirectory(directory);
  const descriptor = openSync(join(directory, 'lock'), 'a');
  if (!tryLock(descriptor)) {
    closeSync(descriptor);
    return null;
  }
  const removeAddress = (): void => rmSync(getAddressPath(directory), { force: true });
  removeAddress();
  return {
    publishAddress: (url, databaseUrl) =>
      writeFileSync(getAddressPath(directory), `${url} ${hashDatabaseUrl(databaseUrl)}\n`),
    release() {
      removeAddress();
      closeSync(descriptor);
    },
  };
}

function readLine(path: string): string | null {
  try {
    return readFileSync(path, 'utf8').trim() || null;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return null;
    throw error;
  }
}

/** Valid only while another process owns the lock. With `databaseUrl`, ignores a service on another database. */
export function readServiceAddress(directory: string, databaseUrl?: string): string | null {
  const [url = null, database] = readLine(getAddressPath(directory))?.split(' ') ?? [];
  return databaseUrl === undefined || database === hashDatabaseUrl(databaseUrl) ? url : null;
}

export const readOwnerToken = (directory: string): string | null => readLine(getTokenPath(directory));
