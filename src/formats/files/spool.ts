import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { InputError } from '../../util/input-error.ts';
import { describeReadError, type LoadFile } from './source-file.ts';

/**
 * An unlinked temporary file that stores an import's files back to back. Bundles can be planned only after a whole
 * directory has arrived, and the spool keeps it out of memory until then. Uploaded paths are never used on disk, and
 * a crash leaves no file behind.
 */
export class Spool {
  /** Worker threads of this process may read from this descriptor. */
  readonly descriptor: number;
  size = 0;

  constructor(directory: string) {
    const path = join(directory, `import-${randomUUID()}`);
    this.descriptor = openSync(path, 'wx+', 0o600);
    unlinkSync(path);
  }

  append(bytes: Uint8Array): void {
    writeFileSync(this.descriptor, bytes);
    this.size += bytes.length;
  }

  close(): void {
    closeSync(this.descriptor);
  }
}

export function readRange(descriptor: number, offset: number, size: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  return bytes.subarray(0, size === 0 ? 0 : readSync(descriptor, bytes, 0, size, offset));
}

/** Reads into `bytes`, and returns the part that it filled. */
export function readFromDisk(path: string, offset: number, bytes: Buffer): Buffer {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, offset));
  } catch (error) {
    throw new InputError(describeReadError(error));
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Each loaded buffer is valid until the next call: reusing one buffer reduces garbage collection. */
export function createFileLoader(spool: number): LoadFile {
  let buffer = Buffer.alloc(0);
  return ({ diskPath, offset, size }) => {
    if (size > buffer.length) buffer = Buffer.allocUnsafe(size);
    const bytes = buffer.subarray(0, size);
    if (diskPath) return readFromDisk(diskPath, offset, bytes);
    return bytes.subarray(0, size === 0 ? 0 : readSync(spool, bytes, 0, size, offset));
  };
}

const blockSize = 1024 ** 2;

/** Coalesces small chunks to reduce the number of file and socket writes. */
export async function* coalesceChunks(
  chunks: AsyncIterable<Buffer>,
  onBytes?: (size: number) => void,
): AsyncGenerator<Buffer, undefined> {
  let buffered: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    onBytes?.(chunk.length);
    buffered.push(chunk);
    size += chunk.length;
    if (size < blockSize) continue;
    yield Buffer.concat(buffered, size);
    [buffered, size] = [[], 0];
  }
  if (size > 0) yield buffered.length === 1 ? (buffered[0] as Buffer) : Buffer.concat(buffered, size);
}

export async function drainChunks(chunks: AsyncIterable<Buffer>): Promise<void> {
  for await (const _ of chunks);
}
