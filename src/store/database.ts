import { Mutex, once } from 'es-toolkit';
import pg from 'pg';
import sql, { type Sql } from 'sql-template-tag';
import type { PrismaModels } from './prisma.ts';
import { createRequestPriority, type RequestPriority } from './request-priority.ts';

export interface Queryable {
  query<Row = never>(statement: Sql): Promise<Row[]>;
}

/** Prisma for single records, and SQL where many rows move or several statements must commit together. */
export interface Database extends Queryable {
  /** Loaded on first use, because importing Prisma would add a third to a short command's time. */
  loadModels(): Promise<PrismaModels>;
  requestPriority: RequestPriority;
  /** For the queue, which opens connections of its own. */
  connection: pg.PoolConfig;
  /** Blocks all other clients of the embedded database: `callback` must query only `tx` and await nothing else. */
  transaction<Result>(callback: (tx: Queryable) => Promise<Result>): Promise<Result>;
  /** Serializes statements that share `lock`, so each sees the others' writes. Parameter values must be strings. */
  queryWithAdvisoryLock<Row>(lock: number, statement: Sql): Promise<Row[]>;
  /** Runs `callback` while no other caller in any process holds the lock `name`. Not reentrant, and not a transaction. */
  withLock<Result>(name: string, callback: () => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

function toQueryable(target: pg.Pool | pg.PoolClient): Queryable {
  return {
    query: async <Row>({ text, values }: Sql) => (await target.query(text, values)).rows as Row[],
  };
}

// The pool drops a broken connection, and the query that was using it fails by itself.
const ignoreError = (): void => {};

function createPool(connection: pg.PoolConfig): pg.Pool {
  const pool = new pg.Pool({ ...connection, idleTimeoutMillis: 60_000 });
  return pool.on('error', ignoreError).on('connect', (client) => client.on('error', ignoreError));
}

async function runTransaction<Result>(pool: pg.Pool, callback: (tx: Queryable) => Promise<Result>): Promise<Result> {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    const result = await callback(toQueryable(client));
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK').catch(ignoreError);
    throw error;
  } finally {
    client.release();
  }
}

export function connectDatabase(connection: pg.PoolConfig): Database {
  const pool = createPool(connection);
  // Lock holders get their own connections, so that they cannot exhaust the pool that their callbacks need.
  const lockPool = createPool(connection);
  const mutexes = new Map<string, Mutex>();

  return {
    ...toQueryable(pool),
    loadModels: once(async () => (await import('./prisma.ts')).createPrismaModels(pool)),
    requestPriority: createRequestPriority(),
    connection,
    transaction: (callback) => runTransaction(pool, callback),
    async withLock(name, callback) {
      const mutex = mutexes.getOrInsert(name, new Mutex());
      await mutex.acquire();
      try {
        // The embedded database, which is reached through `stream`, belongs to this process alone.
        if (connection.stream) return await callback();
        return await runTransaction(lockPool, async (tx) => {
          await tx.query(sql`SELECT pg_advisory_xact_lock(hashtextextended(${name}, 0))`);
          return callback();
        });
      } finally {
        mutex.release();
        if (!mutex.isLocked) mutexes.delete(name);
      }
    },
    async queryWithAdvisoryLock<Row>(lock: number, { strings, values }: Sql) {
      // Two statements share a round trip and a transaction only when they have no parameters.
      const text = String.raw({ raw: strings }, ...values.map((value) => pg.escapeLiteral(String(value))));
      const results: unknown = await pool.query(`SELECT pg_advisory_xact_lock(${lock}); ${text}`);
      return (results as [unknown, { rows: Row[] }])[1].rows;
    },
    async close() {
      await Promise.all([pool.end(), lockPool.end()]);
    },
  };
}
