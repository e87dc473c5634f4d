import { accessSync, constants, createReadStream, createWriteStream, mkdirSync, statSync } from 'node:fs';
import { readFile, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { once } from 'es-toolkit/function';
import { describeReadError } from '../../formats/files/source-file.ts';
import { Spool } from '../../formats/files/spool.ts';
import { InputError } from '../../util/input-error.ts';

/** Throws an error that names `path`, which Node's own messages do not always do. */
export function requireReadable(path: string): void {
  try {
    accessSync(path, constants.R_OK);
  } catch (error) {
    throw new InputError(`${path}: ${describeReadError(error)}`);
  }
  if (statSync(path).isDirectory()) throw new InputError(`${path}: expected a file, found a directory`);
}

export function readNamedFile(path: string) {
  requireReadable(path);
  return readFile(path);
}

/** Creates the parent directory of `path` and checks that it is writable. Call it before any costly work. */
export function requireWritable(path: string): void {
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new InputError(`${path} is not a file`);
  mkdirSync(dirname(path), { recursive: true });
  accessSync(dirname(path), constants.W_OK);
}

/** Writes to a temporary file and renames it, so `path` never holds a truncated download. */
export async function saveResponseBody({ body }: Response, path: string, mode?: number): Promise<void> {
  const temporaryPath = `${path}.${process.pid}.part`;
  try {
    await pipeline(body ?? [], createWriteStream(temporaryPath, { mode, flush: true }));
    await rename(temporaryPath, path);
  } finally {
    await rm(temporaryPath, { force: true });
  }
}

/**
 * Spools all of stdin to disk. A command calls this before it locks the data directory: otherwise the two processes
 * of `turnmark export | turnmark import -` would deadlock.
 */
export const readStdin = once(async (): Promise<Readable> => {
  const spool = new Spool(tmpdir());
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) spool.append(chunk);
  return createReadStream('', { fd: spool.descriptor, start: 0, highWaterMark: 1024 ** 2 });
});
