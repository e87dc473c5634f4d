import { join } from 'node:path';
import sql, { raw } from 'sql-template-tag';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { diffSchemas, readSchema } from '../../scripts/schema-engine.ts';
import { connectDatabase } from '../../src/store/database.ts';
import { startEmbeddedDatabase } from '../../src/store/embedded/start.ts';
import { migrateDatabase } from '../../src/store/migrate.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
const embedded = startEmbeddedDatabase(join(directory.path, 'database'));
const db = connectDatabase(embedded.connection);
const resetSchema = () => db.query(sql`DROP SCHEMA public CASCADE; CREATE SCHEMA public`);

const describeTables = () =>
  db.query(sql`
    SELECT * FROM (
      SELECT table_name::text AS owner, concat_ws(' ', column_name, udt_name, is_nullable, column_default) AS fact
      FROM information_schema.columns WHERE table_schema = 'public'
      UNION SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'
      UNION SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint
      WHERE connamespace = 'public'::regnamespace
    ) facts WHERE owner <> '_prisma_migrations' ORDER BY 1, 2`);

beforeEach(async () => {
  await resetSchema();
});
afterAll(async () => {
  await db.close();
  await embedded.stop();
  directory.remove();
});

test('the migrations make exactly the tables of the Prisma schema', async () => {
  await Promise.all([migrateDatabase(db), migrateDatabase(db)]);
  const migrated = await describeTables();
  await resetSchema();
  await db.query(raw(await diffSchemas(embedded.connection, null, readSchema())));
  expect(migrated.length).toBeGreaterThan(50);
  expect(migrated).toEqual(await describeTables());
});

test('a store from a newer version is refused', async () => {
  await migrateDatabase(db);
  await db.query(sql`
    INSERT INTO _prisma_migrations (id, migration_name, checksum, finished_at) VALUES ('x', '9999_later', '', now())`);
  await expect(migrateDatabase(db)).rejects.toThrow('A newer Turnmark');
});
