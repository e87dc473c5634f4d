import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { Packr, UnpackrStream } from 'msgpackr';
import pg from 'pg';
import sql, { bulk, join, raw, type Sql } from 'sql-template-tag';
import { z } from 'zod';
import { InputError } from '../util/input-error.ts';
import type { Database, Queryable } from './database.ts';
import { applyMigrations, readMigrations } from './migrate.ts';

/** A backup is a gzipped sequence of MessagePack records: the header, batches of rows, and the end. */
export const backupHeader = z.object({ format: z.literal('turnmark-backup'), migrations: z.array(z.string()) });
export const backupRecord = z.union([
  z.object({ table: z.string(), columns: z.array(z.string()), rows: z.array(z.array(z.unknown())).min(1) }),
  z.object({ end: z.literal(true) }),
]);
export type BackupRecord = z.output<typeof backupHeader | typeof backupRecord>;

export interface StoreTable {
  name: string;
  columns: { name: string; binary: boolean; serial: boolean }[];
  references: string[];
}

/** These describe one installation and its live processes, and not the study. */
export const localTables = ['store', 'process', 'worker', 'lease'];

export const quoteIdentifier = (name: string): Sql => raw(pg.escapeIdentifier(name));

/** Turnmark's tables, each after those that it refers to. A database may hold others' tables too. */
export async function listStoreTables(db: Queryable): Promise<StoreTable[]> {
  const migratedTableNames = readMigrations().flatMap(({ script }) =>
    [...script.matchAll(/(?:CREATE TABLE|RENAME TO) "(\w+)"/g)].map(([, name]) => name),
  );
  const tables = await db.query<StoreTable>(sql`
    SELECT relname AS name,
      (SELECT json_agg(json_build_object('name', attname, 'binary', atttypid = 'bytea'::regtype,
          'serial', pg_get_serial_sequence(quote_ident(relname), attname) IS NOT NULL) ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
      ARRAY(SELECT r.relname::text FROM pg_constraint JOIN pg_class r ON r.oid = confrelid
        WHERE conrelid = c.oid AND r.oid <> c.oid) AS "references"
    FROM pg_class c
    WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace AND relname = ANY (${migratedTableNames}::text[])
    ORDER BY relname`);

  const ordered = new Set<StoreTable>();
  const visitTable = (table: StoreTable): void => {
    for (const other of tables) if (table.references.includes(other.name)) visitTable(other);
    ordered.add(table);
  };
  tables.forEach(visitTable);
  return [...ordered];
}

async function* generateRecords(tx: Queryable): AsyncGenerator<BackupRecord> {
  yield { format: 'turnmark-backup', migrations: readMigrations().map(({ name }) => name) };
  for (const { name: table, columns } of await listStoreTables(tx)) {
    if (localTables.includes(table)) continue;
    // Every column type round-trips exactly as text.
    const values = columns.map(({ name, binary }) =>
      binary ? quoteIdentifier(name) : sql`${quoteIdentifier(name)}::text`,
    );
    const batchSize = columns.some(({ binary }) => binary) ? 50 : 1_000;
    await tx.query(sql`DECLARE backup NO SCROLL CURSOR FOR SELECT ${join(values)} FROM ${quoteIdentifier(table)}`);
    for (;;) {
      const rows = await tx.query<Record<string, unknown>>(raw(`FETCH ${batchSize} FROM backup`));
      if (rows.length === 0) break;
      yield { table, columns: columns.map(({ name }) => name), rows: rows.map((row) => Object.values(row)) };
    }
    await tx.query(sql`CLOSE backup`);
  }
  yield { end: true };
}

/** Writes a consistent snapshot of the store. Blocks all other clients of the embedded database. */
export function writeBackup(db: Database, destination: Writable): Promise<void> {
  const packer = new Packr({ useRecords: false });
  return db.transaction(async (tx) => {
    await tx.query(sql`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY`);
    const packRecords = async function* (): AsyncGenerator<Buffer> {
      for await (const record of generateRecords(tx)) yield packer.pack(record);
    };
    // Most bytes are compressed already; gzip is here for its checksum.
    await pipeline(packRecords, createGzip({ level: 0, chunkSize: 1024 ** 2 }), destination);
  });
}

const createCorruptBackupError = (cause: string): InputError =>
  new InputError(`The file is not a complete Turnmark backup: ${cause}`);

async function* readRecords(source: Readable): AsyncGenerator<unknown> {
  const records = new UnpackrStream({ useRecords: false });
  // The source is left open on an error, so that its sender still gets the reason.
  const bytes = source.iterator({ destroyOnReturn: false });
  pipeline(bytes, createGunzip({ chunkSize: 1024 ** 2 }), records).catch(() => {});
  try {
    yield* records;
  } catch (error) {
    throw createCorruptBackupError((error as Error).message);
  }
}

async function assertStoreEmpty(tx: Queryable, tables: StoreTable[]): Promise<void> {
  for (const { name } of tables) {
    if (name === 'token' || localTables.includes(name)) continue;
    if ((await tx.query(sql`SELECT FROM ${quoteIdentifier(name)} LIMIT 1`)).length === 0) continue;
    throw new InputError(`A backup is restored only into an empty store, and this one has a ${name}`, 'conflict');
  }
}

async function loadRows(tx: Queryable, records: AsyncIterable<unknown>): Promise<void> {
  const tables = await listStoreTables(tx);
  let ended = false;
  for await (const rawRecord of records) {
    const record = backupRecord.safeParse(rawRecord).data;
    if (!record || ended) throw createCorruptBackupError('it holds a record of an unknown kind');
    if ('end' in record) ended = true;
    else if (!tables.some(({ name }) => name === record.table))
      throw createCorruptBackupError(`there is no table "${record.table}"`);
    else {
      const columns = join(record.columns.map(quoteIdentifier));
      await tx.query(sql`INSERT INTO ${quoteIdentifier(record.table)} (${columns}) VALUES ${bulk(record.rows)}`);
    }
  }
  if (!ended) throw createCorruptBackupError('it is truncated');

  for (const table of tables) {
    for (const { name } of table.columns.filter(({ serial }) => serial)) {
      await tx.query(sql`
        SELECT setval(pg_get_serial_sequence(quote_ident(${table.name}), ${name}), max(${quoteIdentifier(name)}))
        FROM ${quoteIdentifier(table.name)}`);
    }
  }
}

/**
 * Restores a backup into an empty store in one transaction. Tables are first created at the backup's schema version,
 * so an older backup goes through the same migrations as an older store. Admin tokens of both stores work afterwards.
 */
export async function restoreBackup(db: Database, source: Readable): Promise<void> {
  const records = readRecords(source);
  const header = backupHeader.safeParse((await records.next()).value).data;
  if (!header) throw createCorruptBackupError('it has no header');
  const migrations = readMigrations();
  if (header.migrations.some((name, index) => migrations[index]?.name !== name)) {
    throw new InputError('A newer Turnmark wrote this backup. Upgrade to restore it');
  }

  await db.transaction(async (tx) => {
    const tables = await listStoreTables(tx);
    const names = join(tables.map(({ name }) => quoteIdentifier(name)));
    await tx.query(sql`LOCK ${names}`);
    await assertStoreEmpty(tx, tables);
    await tx.query(sql`
      CREATE TEMPORARY TABLE kept_token ON COMMIT DROP AS SELECT hash, name, role FROM token
      WHERE role = 'admin' AND revoked_at IS NULL;
      CREATE TEMPORARY TABLE kept_store ON COMMIT DROP AS SELECT id FROM store;
      DROP TABLE ${names}, _prisma_migrations`);
    await applyMigrations(tx, migrations.slice(0, header.migrations.length));
    await loadRows(tx, records);
    await applyMigrations(tx, migrations);
    await tx.query(sql`
      INSERT INTO token (hash, name, role) SELECT * FROM kept_token ON CONFLICT DO NOTHING;
      INSERT INTO store (id) SELECT id FROM kept_store;
      ANALYZE ${names}`);
  });
}
