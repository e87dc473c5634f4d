import { randomUUID } from 'node:crypto';
import { createReadStream, openSync, readFileSync } from 'node:fs';
import { describeReadError } from '../../formats/files/source-file.ts';
import { coalesceChunks } from '../../formats/files/spool.ts';
import { readStdin } from './file-io.ts';
import type { FoundFile, FoundFiles } from './find-files.ts';

type Content = Iterable<Buffer> | AsyncIterable<Buffer>;

const chunkSize = 1024 ** 2;

async function openFileContent({ path, size }: FoundFile): Promise<Content> {
  if (path === '-') return readStdin();
  if (size > 0 && size <= chunkSize) return [readFileSync(path)];
  return createReadStream(path, { fd: openSync(path, 'r'), highWaterMark: chunkSize });
}

/**
 * Streams `files` as a multipart body. `FormData` would hold them all in memory, and write each small chunk
 * separately. A file that cannot be opened is appended to `errors`.
 */
export function buildMultipartBody({ files, errors }: FoundFiles, onSent: (bytes: number) => void) {
  const boundary = `turnmark-${randomUUID()}`;

  async function* generateParts(): AsyncGenerator<Buffer> {
    for (const file of files) {
      let content: Content;
      try {
        content = await openFileContent(file);
      } catch (error) {
        errors.push({ file: file.path, message: describeReadError(error) });
        continue;
      }
      const name = encodeURIComponent(file.path === '-' ? 'stdin' : file.path.toWellFormed()).replaceAll("'", '%27');
      const disposition = `form-data; name="${file.named ? 'named' : 'file'}"; filename*=UTF-8''${name}`;
      yield Buffer.from(`--${boundary}\r\nContent-Disposition: ${disposition}\r\n\r\n`);
      yield* content;
      yield Buffer.from('\r\n');
    }
    yield Buffer.from(`--${boundary}--\r\n`);
  }

  return {
    upload: coalesceChunks(generateParts(), onSent),
    headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
  };
}
