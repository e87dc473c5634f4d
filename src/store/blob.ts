import { hash } from 'node:crypto';
import { brotliDecompressSync, constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib';

const chunkSize = 128 * 1024;
const zstdMagic = [0x28, 0xb5, 0x2f, 0xfd];

/** Level 1 takes a quarter less time than the default, for output that is 5% larger on logs. */
const params = { [constants.ZSTD_c_compressionLevel]: 1 };

/** The size lets Zstandard choose a small window, and so a small context, for a small value. */
export function compressBytes(content: string | Uint8Array): Buffer {
  const bytes = typeof content === 'string' ? Buffer.from(content) : content;
  return zstdCompressSync(bytes, { params, pledgedSrcSize: bytes.length });
}

export function packJson(value: unknown): Buffer {
  return compressBytes(JSON.stringify(value));
}

/** Version 1 stored Brotli, with a window size that never gives the first byte of a Zstandard frame. */
export function unpackJson<Value>(bytes: Uint8Array): Value {
  const decompress = zstdMagic.every((byte, index) => bytes[index] === byte)
    ? zstdDecompressSync
    : brotliDecompressSync;
  return JSON.parse(decompress(bytes, { chunkSize }).toString()) as Value;
}

/** 80 bits: short enough to read in a spreadsheet, and far from colliding at any study's size. */
export function computeShortHash(value: unknown): string {
  return hash('sha256', JSON.stringify(value)).slice(0, 20);
}
