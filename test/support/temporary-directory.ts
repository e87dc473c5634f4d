import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** A temporary directory, with files written into it by relative path. */
export function createTemporaryDirectory(files: Record<string, string | Uint8Array | object> = {}) {
  const path = mkdtempSync(join(tmpdir(), 'turnmark-'));
  const write = (name: string, content: string | Uint8Array | object) => {
    const file = join(path, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(
      file,
      typeof content === 'string' || content instanceof Uint8Array ? content : JSON.stringify(content),
    );
    return file;
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  return { path, write, remove: () => rmSync(path, { recursive: true, force: true }) };
}
