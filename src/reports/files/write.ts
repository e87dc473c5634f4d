import { hash } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import type { Report } from '../../api/reports.ts';
import { InputError } from '../../util/input-error.ts';
import { listFigureFiles, listTextFiles } from './index.ts';

/** Lists the path and SHA-256 of each file of the previous report. */
const manifestName = '.turnmark-report';
const reportPathPattern = /^((figures|tables)\/)?[a-z0-9-]+\.[a-z]+$/;

const hashContent = (content: string | Buffer): string => hash('sha256', content);

async function readFileIfExists(path: string): Promise<Buffer | null> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return null;
    throw error.code === 'ENOTDIR' ? new InputError(`${dirname(path)} is not a directory`) : error;
  });
}

async function readManifest(outputDirectory: string): Promise<Map<string, string>> {
  const lines = String((await readFileIfExists(join(outputDirectory, manifestName))) ?? '').split('\n');
  const entries = lines.map((line) => line.split('  ')).map(([digest = '', path = '']) => [path, digest] as const);
  return new Map(entries.filter(([path]) => reportPathPattern.test(path)));
}

/**
 * Writes all report files and returns their paths relative to `outputDirectory`. Files of a previous report are
 * replaced or removed. Files created or modified by the user are never changed.
 */
export async function writeReport(report: Report, outputDirectory: string): Promise<string[]> {
  const contents = new Map<string, string>();
  for (const file of [...(await listFigureFiles(report)), ...listTextFiles(report)]) {
    contents.set(posix.join(file.directory, file.name), await file.render());
  }

  const previousManifest = await readManifest(outputDirectory);
  const stale: string[] = [];
  for (const path of new Set([...contents.keys(), ...previousManifest.keys()])) {
    const [existing, generated] = [await readFileIfExists(join(outputDirectory, path)), contents.get(path)];
    if (existing === null || String(existing) === generated) continue;
    const isUnmodified = previousManifest.get(path) === hashContent(existing);
    if (generated === undefined && isUnmodified) stale.push(path);
    if (generated !== undefined && !isUnmodified) {
      throw new InputError(
        `${join(outputDirectory, path)} was written or edited outside Turnmark. Move it, or choose another --out directory`,
      );
    }
  }

  for (const name of ['figures', 'tables']) await mkdir(join(outputDirectory, name), { recursive: true });
  for (const path of stale) await rm(join(outputDirectory, path));
  for (const [path, content] of contents) await writeFile(join(outputDirectory, path), content);
  await writeFile(
    join(outputDirectory, manifestName),
    [...contents].map(([path, content]) => `${hashContent(content)}  ${path}\n`),
  );
  return [...contents.keys()];
}
