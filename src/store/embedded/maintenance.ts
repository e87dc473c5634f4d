import sql, { raw } from 'sql-template-tag';
import type { Database } from '../database.ts';

const checkpointAfterBytes = 32 * 1024 ** 2;
const minUnusedBytes = 1024 ** 2;
const bytesPerCopyBatch = 2 * 1024 ** 2;

/**
 * The tables that hold most of a store's bytes, as large values. No foreign key refers to them. A VACUUM of those values
 * would block every client for seconds and would not shrink the files, so these tables are rebuilt instead.
 */
const largeTables = [
  { name: 'trajectory_body', key: 'seq' },
  { name: 'model_call', key: 'id' },
];

type LargeTable = (typeof largeTables)[number];

async function checkpointIfDue(db: Database): Promise<void> {
  const [log] = await db.query<{ due: boolean }>(
    sql`SELECT pg_current_wal_insert_lsn() - redo_lsn > ${checkpointAfterBytes} AS due FROM pg_control_checkpoint()`,
  );
  if (!log?.due) return;
  await db.requestPriority.yieldToInteractiveRequests();
  await db.query(sql`CHECKPOINT`);
}

/** Runs VACUUM, ANALYZE and CHECKPOINT when due. PGlite has no background processes that would. */
export async function runMaintenance(db: Database): Promise<void> {
  const tables = await db.query<{ name: string; bloated: boolean }>(sql`
    SELECT relid::regclass::text AS name, n_dead_tup > 1000 + n_live_tup / 5 AS bloated
    FROM pg_stat_user_tables
    WHERE (n_dead_tup > 1000 + n_live_tup / 5 OR n_mod_since_analyze > 500 + n_live_tup / 2) AND relname NOT LIKE '%\\_copy'`);
  // One statement per table, so that other clients' queries can interleave.
  for (const { name, bloated } of tables) {
    await db.requestPriority.yieldToInteractiveRequests();
    const largeTable = bloated ? largeTables.find((table) => table.name === name) : undefined;
    if (largeTable) await db.withLock('compaction', () => compactIfWasteful(db, largeTable));
    await db.query(raw(`${bloated ? `VACUUM (ANALYZE, PROCESS_TOAST ${!largeTable})` : 'ANALYZE'} ${name}`));
  }
  await checkpointIfDue(db);
}

/** Runs a bulk deletion, which calls `afterBatch` between transactions, and then returns the freed disk space. */
export async function withCompaction(
  db: Database,
  deleteRows: (afterBatch: () => Promise<void>) => Promise<void>,
): Promise<void> {
  if (!db.connection.stream) return deleteRows(async () => {});
  await db.withLock('compaction', async () => {
    const rowCounts = await Array.fromAsync(largeTables, (table) => countRows(db, table));
    await deleteRows(() => checkpointIfDue(db));
    // Smaller deletions accumulate until `runMaintenance` finds the table bloated.
    for (const [index, table] of largeTables.entries()) {
      if ((await countRows(db, table)) < 0.9 * (rowCounts[index] ?? 0)) await compactIfWasteful(db, table);
    }
  });
}

async function countRows(db: Database, { name }: LargeTable): Promise<number> {
  const [row] = await db.query<{ count: number }>(sql`SELECT count(*)::int FROM ${raw(name)}`);
  return row?.count ?? 0;
}

/** Returns the keys of `table` in batches of a bounded stored size, and the total size. No large value is read. */
async function planCopyBatches(
  db: Database,
  { name, key }: LargeTable,
): Promise<{ batches: unknown[][]; liveBytes: number }> {
  const columns = await db.query<{ size: string }>(sql`
    SELECT format('coalesce(pg_column_size(%I), 0)', attname) AS size FROM pg_attribute
    WHERE attrelid = ${name}::regclass AND attnum > 0 AND NOT attisdropped`);
  const rowSize = raw(columns.map(({ size }) => size).join(' + '));
  const plan = { batches: [] as unknown[][], liveBytes: 0 };
  let batchBytes = Infinity;
  for (let lastKey: unknown; ;) {
    await db.requestPriority.yieldToInteractiveRequests();
    const rows = await db.query<{ key: unknown; size: number }>(sql`
      SELECT ${raw(key)} AS key, 100 + ${rowSize} AS size FROM ${raw(name)}
      WHERE ${lastKey === undefined ? sql`TRUE` : sql`${raw(key)} > ${lastKey}`} ORDER BY ${raw(key)} LIMIT 2000`);
    if (rows.length === 0) return plan;
    for (const row of rows) {
      if (batchBytes >= bytesPerCopyBatch) {
        plan.batches.push([]);
        batchBytes = 0;
      }
      plan.batches.at(-1)?.push(row.key);
      batchBytes += row.size;
      plan.liveBytes += row.size;
      lastKey = row.key;
    }
  }
}

/**
 * Rebuilds `table` if a fifth of its files is unused. Unlike VACUUM FULL, it blocks other clients for one batch at a
 * time: rows are copied to a new table, a trigger repeats concurrent writes there, and the two are swapped at the end.
 */
async function compactIfWasteful(db: Database, table: LargeTable): Promise<void> {
  const { name, key } = table;
  const copy = `${name}_copy`;
  // A crash during an earlier rebuild leaves these behind.
  const dropCopy = raw(`DROP FUNCTION IF EXISTS ${copy}_row CASCADE; DROP TABLE IF EXISTS ${copy}`);
  await db.query(dropCopy);
  const { liveBytes } = await planCopyBatches(db, table);
  const [size] = await db.query<{ bytes: number }>(sql`SELECT pg_table_size(${name}::regclass)::float8 AS bytes`);
  const totalBytes = size?.bytes ?? 0;
  if (totalBytes - liveBytes < Math.max(totalBytes / 5, minUnusedBytes)) return;

  const indexes = await db.query<{ name: string; definition: string }>(sql`
    SELECT indexrelid::regclass::text AS name, pg_get_indexdef(indexrelid) AS definition FROM pg_index
    WHERE indrelid = ${name}::regclass AND NOT indisprimary`);
  const foreignKeys = await db.query<{ name: string; definition: string }>(sql`
    SELECT conname AS name, pg_get_constraintdef(oid) AS definition FROM pg_constraint
    WHERE conrelid = ${name}::regclass AND contype = 'f'`);
  const createCopy = [
    `CREATE TABLE ${copy} (LIKE ${name} INCLUDING DEFAULTS INCLUDING STORAGE, CONSTRAINT ${copy}_pkey PRIMARY KEY (${key}))`,
    ...indexes.map((index) => index.definition.replace(/INDEX \S+ ON \S+/, `INDEX ${index.name}_copy ON ${copy}`)),
    ...foreignKeys.map(
      (foreignKey) => `ALTER TABLE ${copy} ADD CONSTRAINT ${foreignKey.name} ${foreignKey.definition}`,
    ),
    `CREATE FUNCTION ${copy}_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      DELETE FROM ${copy} WHERE ${key} = OLD.${key};
      IF TG_OP <> 'DELETE' THEN INSERT INTO ${copy} SELECT NEW.*; END IF;
      RETURN NULL;
    END $$`,
    `CREATE TRIGGER copy_row AFTER INSERT OR UPDATE OR DELETE ON ${name} FOR EACH ROW EXECUTE FUNCTION ${copy}_row()`,
  ];
  const swap = [
    `DROP TABLE ${name}`,
    `ALTER TABLE ${copy} RENAME TO ${name}`,
    `ALTER INDEX ${copy}_pkey RENAME TO ${name}_pkey`,
    ...indexes.map((index) => `ALTER INDEX ${index.name}_copy RENAME TO ${index.name}`),
  ];
  try {
    // Several statements in one query are one transaction.
    await db.query(raw(createCopy.join('; ')));
    for (const keys of (await planCopyBatches(db, table)).batches) {
      await db.requestPriority.yieldToInteractiveRequests();
      await db.query(
        sql`INSERT INTO ${raw(copy)} SELECT * FROM ${raw(name)} WHERE ${raw(key)} = ANY (${keys}) ON CONFLICT DO NOTHING`,
      );
      await checkpointIfDue(db);
    }
    await db.query(raw(swap.join('; ')));
  } finally {
    await db.query(dropCopy);
  }
  // The old files are unlinked at a checkpoint.
  await db.query(sql`CHECKPOINT`);
}
