import { hash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import sql, { raw } from 'sql-template-tag';
import { resolvePackagePath } from '../util/package-path.ts';
import type { Database, Queryable } from './database.ts';

const migrationLock = 7420;

export interface Migration {
  name: string;
  script: string;
}

export function readMigrations(): Migration[] {
  const directory = resolvePackagePath('prisma', 'migrations');
  return readdirSync(directory)
    .filter((name) => /^\d/.test(name))
    .sort()
    .map((name) => ({ name, script: readFileSync(`${directory}/${name}/migration.sql`, 'utf8') }));
}

/** Applies pending migrations and records them in Prisma's migration table. `tx` must be a transaction. */
export async function applyMigrations(tx: Queryable, migrations: Migration[]): Promise<void> {
  await tx.query(sql`SELECT pg_advisory_xact_lock(${migrationLock})`);
  await tx.query(sql`
    CREATE TABLE IF NOT EXISTS _prisma_migrations (
      id varchar(36) PRIMARY KEY,
      migration_name varchar(255) NOT NULL,
      checksum varchar(64) NOT NULL,
      started_at timestamptz NOT NULL DEFAULT now(),
      finished_at timestamptz,
      rolled_back_at timestamptz,
      applied_steps_count integer NOT NULL DEFAULT 0,
      logs text
    )`);
  const applied = await tx.query<{ name: string }>(
    sql`SELECT migration_name AS name FROM _prisma_migrations WHERE finished_at IS NOT NULL`,
  );
  const unknownMigration = applied.find((row) => !migrations.some(({ name }) => name === row.name));
  if (unknownMigration)
    throw new Error(`A newer Turnmark wrote this store (migration ${unknownMigration.name}). Upgrade to open it.`);

  for (const { name, script } of migrations) {
    if (applied.some((row) => row.name === name)) continue;
    await tx.query(raw(script));
    await tx.query(sql`
      INSERT INTO _prisma_migrations (id, migration_name, checksum, finished_at, applied_steps_count)
      VALUES (${randomUUID()}, ${name}, ${hash('sha256', script)}, now(), 1)`);
  }
}

export function migrateDatabase(db: Database): Promise<void> {
  return db.transaction((tx) => applyMigrations(tx, readMigrations()));
}
