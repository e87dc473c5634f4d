import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { glob } from 'node:fs/promises';
import { dirname, join, resolve, sep } from 'node:path';
import { isIgnoredEntry } from '../../api/import.ts';
import { describeReadError } from '../../formats/files/source-file.ts';

export interface FoundFile {
  /** Absolute, or `-` for stdin. */
  path: string;
  size: number;
  modifiedMs: number;
  /** False for a file that was found in a directory. */
  named: boolean;
  piped: boolean;
}

export interface FoundFiles {
  files: FoundFile[];
  errors: { file: string; message: string }[];
  /** The base of `--pattern`: the single directory or archive that was named, or the common ancestor of all paths. */
  root: string;
  /** Names the arguments in an error message. */
  description: string;
}

/** Follows symbolic links, and visits each directory once. Hidden entries are included only when named. */
export async function findFiles(paths: string[]): Promise<FoundFiles> {
  const files = new Map<string, FoundFile>();
  const errors: FoundFiles['errors'] = [];
  const visited = new Set<string>();

  function visitPath(path: string, named: boolean): void {
    try {
      const stats = statSync(path);
      // A named pipe, as in <(zcat runs.gz), is read only if it was asked for.
      if (stats.isFile() || (named && stats.isFIFO()))
        files.set(path, { path, size: stats.size, modifiedMs: stats.mtimeMs, named, piped: !stats.isFile() });
      if (!stats.isDirectory() || visited.has(realpathSync.native(path))) return;
      visited.add(realpathSync.native(path));
      // A directory is visited under its own name before any link to it, such as `latest`.
      const entries = readdirSync(path, { withFileTypes: true }).sort(
        (a, b) => Number(a.isSymbolicLink()) - Number(b.isSymbolicLink()),
      );
      for (const { name } of entries) if (!isIgnoredEntry(name)) visitPath(join(path, name), false);
    } catch (error) {
      errors.push({ file: path, message: describeReadError(error) });
    }
  }

  const roots: string[] = [];
  for (const argument of paths) {
    if (argument === '-') files.set(argument, { path: argument, size: 0, modifiedMs: 0, named: true, piped: true });
    else if (existsSync(argument) || !/[*?[{]/.test(argument)) {
      const path = resolve(argument);
      visitPath(path, true);
      roots.push(files.has(path) && !/\.(?:zip|tar|tgz|tar\.gz)$/i.test(path) ? dirname(path) : path);
    } else {
      const matches = await Array.fromAsync(glob(argument, { followSymlinks: true }));
      if (matches.length === 0) errors.push({ file: argument, message: 'no file matches' });
      for (const match of matches.sort()) visitPath(resolve(match), true);
      roots.push(resolve(argument.replace(/[^/]*[*?[{].*/s, '')));
    }
  }
  return {
    files: [...files.values()],
    errors,
    root: roots.reduce(findCommonDirectory, roots[0] ?? resolve()),
    description: paths.slice(0, 3).join(', '),
  };
}

function findCommonDirectory(directory: string, path: string): string {
  const isAncestor = path === directory || path.startsWith(directory + sep) || dirname(directory) === directory;
  return isAncestor ? directory : findCommonDirectory(dirname(directory), path);
}
