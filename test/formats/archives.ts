import { Header } from 'tar';

const blockSize = 512;

/** Builds a ustar archive. Content that is not a string or bytes is written as JSON. */
export function createTar(files: Record<string, string | Uint8Array | object>): Buffer {
  const blocks = Object.entries(files).flatMap(([path, content]) => {
    const body = Buffer.from(
      content instanceof Uint8Array || typeof content === 'string' ? content : JSON.stringify(content),
    );
    const header = Buffer.alloc(blockSize);
    new Header({ path, type: 'File', size: body.length, mode: 0o644 }).encode(header);
    return [header, body, Buffer.alloc((blockSize - (body.length % blockSize)) % blockSize)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(2 * blockSize)]);
}
