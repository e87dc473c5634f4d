import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';
import { resolvePackagePath } from '../../util/package-path.ts';

interface EmscriptenStream {
  nfd?: number;
  node: unknown;
}

interface EmscriptenNodeFs {
  realPath(node: unknown): string;
  stream_ops: { fsync?: (stream: EmscriptenStream) => number };
}

export function syncPath(path: string): void {
  const descriptor = openSync(path, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}

/** PGlite's own file system drops every fsync. */
class DurableFs extends NodeFS {
  override async init(...args: Parameters<NodeFS['init']>): ReturnType<NodeFS['init']> {
    const mounted = await super.init(...args);
    mounted.emscriptenOpts.preRun?.push((runtime: unknown) => {
      const files = (runtime as { NODEFS: EmscriptenNodeFs }).NODEFS;
      files.stream_ops.fsync = ({ nfd, node }) => {
        // Directories are opened without a descriptor.
        if (nfd === undefined) syncPath(files.realPath(node));
        else fsyncSync(nfd);
        return 0;
      };
    });
    return mounted;
  }
}

const settings = {
  fsync: 'on',
  wal_sync_method: 'fsync',
  // Nothing replicates, and zero-filling a new WAL segment delays a commit.
  wal_level: 'minimal',
  max_wal_senders: '0',
  wal_init_zero: 'off',
  shared_buffers: '64MB',
  // ANALYZE blocks all clients, and a tenth of the default sample suffices for these tables.
  default_statistics_target: '10',
  work_mem: '32MB',
  // Clients share the session, so none of them can set its own.
  search_path: 'public,bullmq',
};

export function openPglite(directory: string): Promise<PGlite> {
  return PGlite.create({
    fs: new DurableFs(directory),
    startParams: [
      ...PGlite.defaultStartParams.filter((parameter) => parameter !== '-F'),
      ...Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]),
    ],
  });
}

/** An empty database, made by the build. Unpacking it takes a fraction of initdb's time and memory. */
export const getTemplatePath = (): string => resolvePackagePath('dist', 'empty-database.tar.gz');

/** Creates the directory atomically, so a first start that is killed leaves no partial database. */
export async function createDatabaseDirectory(directory: string): Promise<void> {
  if (existsSync(directory)) return;
  const temporaryDirectory = `${directory}.new`;
  rmSync(temporaryDirectory, { recursive: true, force: true });
  mkdirSync(temporaryDirectory, { mode: 0o700 });
  const { extractSync } = await import('tar');
  extractSync({ file: getTemplatePath(), cwd: temporaryDirectory, strict: true, preserveOwner: false });
  for (const name of await readdir(temporaryDirectory, { recursive: true })) syncPath(join(temporaryDirectory, name));
  renameSync(temporaryDirectory, directory);
  syncPath(dirname(directory));
}
