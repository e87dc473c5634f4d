import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ImportStaging } from '../formats/files/import-staging.ts';
import type { RequestPriority } from '../store/request-priority.ts';
import { InputError } from '../util/input-error.ts';

export interface LocalFile {
  path: string;
  named: boolean;
}

export const localFilesHeader = 'turnmark-lent-files';

const filesByHandle = new Map<string, LocalFile[]>();

/**
 * Returns a handle that a command with an in-process service sends instead of uploading `files`. Handles are
 * created only inside the process, so a remote request cannot make the service read a file.
 */
export function registerLocalFiles(files: LocalFile[]): string {
  const handle = randomUUID();
  filesByHandle.set(handle, files);
  return handle;
}

export function consumeLocalFiles(handle: unknown): LocalFile[] {
  const files = filesByHandle.get(String(handle)) ?? [];
  filesByHandle.delete(String(handle));
  return files;
}

/** Breaking out of the iteration does not destroy `stream`, so the client still receives the error response. */
function iterateChunks(stream: AsyncIterable<Buffer>, requestPriority?: RequestPriority): AsyncIterable<Buffer> {
  const iterator = stream[Symbol.asyncIterator]();
  async function next(): Promise<IteratorResult<Buffer>> {
    await requestPriority?.yieldToInteractiveRequests();
    return iterator.next();
  }
  return { [Symbol.asyncIterator]: () => ({ next }) };
}

/** Stages each file of a multipart form, or else the request body as the single file `filename`. */
export async function receiveFiles(
  request: IncomingMessage,
  filename: string,
  staging: ImportStaging,
  requestPriority: RequestPriority,
) {
  const type = request.headers['content-type'] ?? '';
  const handle = request.headers[localFilesHeader];
  if (handle) {
    for (const { path, named } of consumeLocalFiles(handle)) await staging.addFromDisk(path, named);
    return;
  }
  const body = iterateChunks(request, requestPriority);
  try {
    await (/^multipart\/form-data/i.test(type)
      ? receiveForm(body, type, staging)
      : staging.addStream(filename, body, true));
  } finally {
    // Some clients do not read the response until they have sent the whole body.
    discardChunks(body).catch(() => {});
  }
}

async function discardChunks(chunks: AsyncIterable<Buffer>): Promise<void> {
  for await (const _ of chunks);
}

/** A part in the field `named` was named explicitly by the user, rather than found in a directory. */
async function receiveForm(body: AsyncIterable<Buffer>, type: string, staging: ImportStaging): Promise<void> {
  const { Busboy } = await import('@fastify/busboy');
  if (!/boundary=./i.test(type)) throw new InputError('The multipart content type names no boundary');
  const form = new Busboy({ headers: { 'content-type': type }, preservePath: true, fileHwm: 1024 ** 2 });
  let allStaged = Promise.resolve();
  let previousStaged = allStaged;
  let currentStream: Readable | undefined;
  form.on('file', (field, stream, filename) => {
    const chunks = iterateChunks(stream.on('error', () => {}));
    [currentStream, previousStaged] = [stream, allStaged];
    allStaged = allStaged
      .then(() => staging.addStream(filename || field, chunks, field === 'named'))
      .then(() => discardChunks(chunks));
    allStaged.catch((error: Error) => form.destroy(error));
  });

  // Without backpressure, the parser would buffer an unbounded number of small files.
  async function* readWithBackpressure(): AsyncGenerator<Buffer> {
    for await (const chunk of body) {
      yield chunk;
      await previousStaged;
    }
  }
  try {
    await pipeline(readWithBackpressure(), form);
  } catch (error) {
    // Writes to the spool must end before the caller closes it.
    currentStream?.destroy();
    await allStaged;
    throw new InputError(`The multipart body is broken: ${(error as Error).message}`);
  }
  await allStaged;
}
