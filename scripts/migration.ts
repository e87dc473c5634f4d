// npm run migration NAME: writes the SQL that leads from the schema at HEAD's last migration to the present one.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startEmbeddedDatabase } from '../src/store/embedded/start.ts';
import { readMigrations } from '../src/store/migrate.ts';
import { diffSchemas, readSchema } from './schema-engine.ts';

const runGit = (...args: string[]): string => execFileSync('git', args, { encoding: 'utf8' }).trim();

function readLastMigrationSchema(): string {
  const commit = runGit('log', '-1', '--format=%H', '--', 'prisma/migrations');
  const files = runGit('ls-tree', '--name-only', commit, 'prisma/schema/').split('\n');
  return files.map((file) => runGit('show', `${commit}:${file}`)).join('\n');
}

const name = process.argv[2];
if (!name || !/^\w+$/.test(name)) throw new Error('Usage: npm run migration NAME');
const count = readMigrations().length;
const temporaryDirectory = mkdtempSync(join(tmpdir(), 'turnmark-'));
const database = startEmbeddedDatabase(join(temporaryDirectory, 'database'));
const script = await diffSchemas(database.connection, count > 0 ? readLastMigrationSchema() : null, readSchema());
await database.stop();
rmSync(temporaryDirectory, { recursive: true });

const directory = `prisma/migrations/${String(count + 1).padStart(4, '0')}_${name}`;
mkdirSync(directory);
writeFileSync(`${directory}/migration.sql`, script);
console.log(`Wrote ${directory}/migration.sql`);
