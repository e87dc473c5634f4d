import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** Resolves a path relative to the package root, from the source and from the bundle alike. */
export function resolvePackagePath(...parts: string[]): string {
  return join(dirname(createRequire(import.meta.url).resolve('turnmark/package.json')), ...parts);
}

export function getPackageVersion(): string {
  return (JSON.parse(readFileSync(resolvePackagePath('package.json'), 'utf8')) as { version: string }).version;
}
