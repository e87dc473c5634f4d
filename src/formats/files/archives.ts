import { pipeline, Readable, type Transform } from 'node:stream';
import { crc32, createGunzip, createInflateRaw, createZstdDecompress } from 'node:zlib';
import type { Entry } from 'yauzl';
import { InputError } from '../../util/input-error.ts';
import { drainChunks, readRange, Spool } from './spool.ts';

export type ByteChunks = AsyncIterable<Buffer>;

/** The consumer must read an entry to its end before requesting the next. */
export interface ArchiveEntry {
  /** Empty for the single file in a gzip or Zstandard stream. */
  name: string;
  chunks: ByteChunks;
}

type Unpack = (chunks: ByteChunks, temporaryDirectory: string) => AsyncIterable<ArchiveEntry>;

const chunkSize = 256 * 1024;

/** Detects by magic bytes, so that stdin and unnamed request bodies work. */
export function detectUnpacker(head: Buffer): Unpack | undefined {
  if (head[0] === 0x1f && head[1] === 0x8b) return extractGzip;
  if (head.toString('hex', 0, 4) === '28b52ffd') return extractZstandard;
  if (['PK\x03\x04', 'PK\x05\x06'].includes(head.toString('latin1', 0, 4))) return extractZip;
  return /^ustar(?:\0|  \0)/.test(head.toString('latin1', 257, 265)) ? extractTar : undefined;
}

/** An error in either stream propagates to the consumer of the result. */
const pipeThrough = (chunks: ByteChunks, transform: Transform): ByteChunks => pipeline(chunks, transform, () => {});

async function* extractGzip(chunks: ByteChunks): AsyncGenerator<ArchiveEntry> {
  yield { name: '', chunks: pipeThrough(chunks, createGunzip({ chunkSize })) };
}

async function* extractZstandard(chunks: ByteChunks): AsyncGenerator<ArchiveEntry> {
  yield { name: '', chunks: pipeThrough(chunks, createZstdDecompress({ chunkSize })) };
}

/** Skips links and devices. */
async function* extractTar(chunks: ByteChunks): AsyncGenerator<ArchiveEntry> {
  const { entries } = await import('tar');
  const iterator = chunks[Symbol.asyncIterator]();
  let isInputExhausted = false;
  // Not a delegating generator: the reader closes its input at the end-of-archive marker, before a gzip checksum.
  async function* readInput(): ByteChunks {
    for (let next = await iterator.next(); !next.done; next = await iterator.next()) yield next.value;
    isInputExhausted = true;
  }
  for await (const entry of entries(readInput(), { strict: true })) {
    if (entry.type.endsWith('File'))
      yield { name: entry.path, chunks: Readable.from(entry.body, { objectMode: false }) };
  }
  if (isInputExhausted) throw new Error('the end-of-archive marker is missing');
  await drainChunks(readInput());
}

/** A zip's central directory is at its end, so the whole archive is spooled first. */
async function* extractZip(chunks: ByteChunks, temporaryDirectory: string): AsyncGenerator<ArchiveEntry> {
  const { default: yauzl } = await import('yauzl');
  const spool = new Spool(temporaryDirectory);
  try {
    for await (const chunk of chunks) spool.append(chunk);
    const zip = await yauzl.fromFdPromise(spool.descriptor, { autoClose: false });
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName.endsWith('/')) continue;
      const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
      yield {
        name: entry.fileName,
        chunks: verifyChecksum(entry, decompressEntry(entry, streamRange(spool, fileDataStart, entry.compressedSize))),
      };
    }
  } finally {
    spool.close();
  }
}

async function* streamRange(spool: Spool, start: number, size: number): ByteChunks {
  for (let offset = 0; offset < size; offset += chunkSize) {
    yield readRange(spool.descriptor, start + offset, Math.min(chunkSize, size - offset));
  }
}

function decompressEntry(entry: Entry, compressed: ByteChunks): ByteChunks {
  if (entry.isEncrypted()) throw new InputError('the archive is encrypted');
  if (entry.compressionMethod === 0) return compressed;
  if (entry.compressionMethod === 8) return pipeThrough(compressed, createInflateRaw({ chunkSize }));
  // Newer Inspect logs use Zstandard.
  if (entry.compressionMethod === 93) return pipeThrough(compressed, createZstdDecompress({ chunkSize }));
  throw new InputError(`the archive uses compression method ${entry.compressionMethod}, which is not supported`);
}

async function* verifyChecksum(entry: Entry, chunks: ByteChunks): ByteChunks {
  let checksum = 0;
  for await (const chunk of chunks) {
    checksum = crc32(chunk, checksum);
    yield chunk;
  }
  if (checksum !== entry.crc32) throw new InputError(`the archive is damaged: ${entry.fileName} fails its checksum`);
}
