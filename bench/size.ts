// Measures the disk usage of a production install of the packed tarball. Run `npm run build` first.
import { execFileSync } from 'node:child_process';
import { globSync, lstatSync } from 'node:fs';
import { join } from 'node:path';
import { sumBy } from 'es-toolkit';
import { resolvePackagePath } from '../src/util/package-path.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { printRow } from './support/measure.ts';

const directory = createTemporaryDirectory();
const runNpm = (cwd: string, ...args: string[]): string =>
  execFileSync('npm', [...args, '--silent'], { cwd, encoding: 'utf8' }).trim();

try {
  const tarball = runNpm(resolvePackagePath(), 'pack', '--ignore-scripts', '--pack-destination', directory.path);
  runNpm(directory.path, 'install', '--prefix', directory.path, `./${tarball}`);
  const blockCount = sumBy(globSync(join(directory.path, 'node_modules/**')), (path) => lstatSync(path).blocks);
  printRow('installed size', `${(blockCount / 2048).toFixed(0)} MB`);
} finally {
  directory.remove();
}
