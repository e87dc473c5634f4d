import { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { isPlainObject, omitBy } from 'es-toolkit';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { InputError } from '../util/input-error.ts';

const maxJsonBytes = 32 * 1024 ** 2;

/** Stops at the limit without closing the connection, so that the sender still gets the reason. */
async function readBytes(stream: Readable, limit: number, description: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limit) throw new InputError(`${description} is over the limit of ${limit / 1024 ** 2} MB`, 'too-large');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, size);
}

/** Passes an uploaded file to `read`. If `read` rejects it and `curl -d` may have joined its lines, the error says so. */
export async function readUpload<Result>(
  upload: Readable,
  limit: number,
  description: string,
  read: (bytes: Buffer) => Result | Promise<Result>,
): Promise<Result> {
  const bytes = await readBytes(upload, limit, description);
  try {
    return await read(bytes);
  } catch (error) {
    const isFormEncoded =
      upload instanceof IncomingMessage && upload.headers['content-type'] === 'application/x-www-form-urlencoded';
    const isSingleLine = bytes.length > 0 && !bytes.includes('\n') && !bytes.includes('\r');
    if (!(error instanceof InputError && isFormEncoded && isSingleLine)) throw error;
    const remedy = 'it arrived as one line; curl -d drops line breaks, so send a file with --data-binary @FILE';
    throw new InputError(`${remedy}. As it is: ${error.message}`, error.kind);
  }
}

/** Scripts send null for an option that they leave unset. It stays only where a field gives null a meaning. */
function omitUnsetFields(body: unknown, schema: z.ZodType): unknown {
  if (!isPlainObject(body) || !(schema instanceof z.ZodObject)) return body;
  const fields = new Map<unknown, z.ZodType>(Object.entries(schema.shape));
  return omitBy(body, (value, key) => value === null && fields.get(key)?.safeParse(null).success === false);
}

/** The endpoint definition selects the parser, because curl sends a form content type by default. */
export function parseBodiesByEndpoint(app: FastifyInstance): void {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', async (request: FastifyRequest, payload: Readable) => {
    if (!request.routeOptions.config.endpoint?.body) return undefined;
    const text = new TextDecoder().decode(await readBytes(payload, maxJsonBytes, 'The body'));
    try {
      return JSON.parse(text || '{}') as unknown;
    } catch (error) {
      throw new InputError(`The body is not valid JSON: ${(error as Error).message}`);
    }
  });
  app.addHook('preValidation', async (request) => {
    const schema = request.routeOptions.config.endpoint?.body;
    if (schema) request.body = omitUnsetFields(request.body ?? {}, schema);
  });
}
