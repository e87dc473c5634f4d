// npm run build: the Prisma contract, the bundled service and the empty database, into dist/.
import {
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { build } from 'rolldown';
import { create as createArchive } from 'tar';
import manifest from '../package.json' with { type: 'json' };
import { getTemplatePath, openPglite } from '../src/store/embedded/pglite.ts';

async function emitContract(): Promise<void> {
  const output = 'src/store/generated/contract.json';
  const getModifiedTime = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (globSync(['prisma/schema/*', 'package.json']).every((path) => getModifiedTime(path) < getModifiedTime(output)))
    return;
  const { defineConfig, postgres15, postgresDriver, prisma7Schema } = await import('@prisma/orm-postgres/config');
  const { createControlClient } = await import('@prisma/orm-toolchain/cli/control-api');
  const contract = prisma7Schema('prisma/schema', { requiredCapabilities: [...postgres15, ...postgresDriver] });
  const config = defineConfig({ contract });
  const { source, typesModule = '' } = config.contract ?? contract;
  const emitted = (
    await createControlClient(config).emit({ contractConfig: { source, output, typesModule } })
  ).assertOk();
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output, emitted.contractJson);
  writeFileSync(output.replace(/json$/, 'd.ts'), emitted.contractDts);
}

/**
 * Packages in `dependencies` are loaded from node_modules; all others are bundled, which makes the installation smaller
 * and the start faster. zod is a dependency only for the published types.
 */
const isExternal = (id: string): boolean =>
  Object.keys(manifest.dependencies).some((name) => name !== 'zod' && (id === name || id.startsWith(`${name}/`)));

function writeLicenseNotices(moduleIds: string[]): void {
  const directories = new Set(
    moduleIds.flatMap((id) => /^.*node_modules[/\\](?:@[^/\\]+[/\\])?[^/\\]+/.exec(id) ?? []),
  );
  const notices = [...directories].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    const files = readdirSync(directory).filter((file) => /^(?:licen[cs]e|notice)/i.test(file));
    const texts = files.map((file) => readFileSync(join(directory, file), 'utf8').trim());
    return [`## ${name} ${version}${license ? ` (${license})` : ''}`, ...texts].join('\n\n');
  });
  writeFileSync('dist/licenses.md', `# Bundled packages\n\n${notices.join('\n\n')}\n`);
}

/** Each `src/…/NAME.thread.ts` becomes `dist/NAME.thread.js`, for a worker thread to load. */
async function buildBundle(): Promise<void> {
  const threads = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.thread.ts'),
  );
  rmSync('dist/chunks', { recursive: true, force: true });
  const { output } = await build({
    input: {
      turnmark: 'src/cli/main.ts',
      index: 'src/index.ts',
      client: 'src/client.ts',
      ...Object.fromEntries(threads.map((file) => [basename(file, '.ts'), join('src', file)])),
    },
    platform: 'node',
    external: isExternal,
    output: { dir: 'dist', chunkFileNames: 'chunks/[name]-[hash].js' },
  });
  writeLicenseNotices(output.flatMap((file) => (file.type === 'chunk' ? file.moduleIds : [])));
}

async function createDatabaseTemplate(): Promise<void> {
  if (existsSync(getTemplatePath())) return;
  const directory = mkdtempSync(join(tmpdir(), 'turnmark-'));
  const database = await openPglite(directory);
  // Nothing is ever made from them, and they are two thirds of the files that a first start writes.
  for (const name of ['template0', 'template1']) {
    await database.exec(`ALTER DATABASE ${name} IS_TEMPLATE false`);
    await database.exec(`DROP DATABASE ${name}`);
  }
  await database.close();
  await createArchive({ file: `${getTemplatePath()}.new`, cwd: directory, gzip: true, portable: true }, ['.']);
  renameSync(`${getTemplatePath()}.new`, getTemplatePath());
  rmSync(directory, { recursive: true });
}

await emitContract();
await buildBundle();
await createDatabaseTemplate();
