import { once } from 'node:events';
import { join } from 'node:path';
import pg from 'pg';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectDatabase } from '../../src/store/database.ts';
import { runMaintenance } from '../../src/store/embedded/maintenance.ts';
import { startEmbeddedDatabase } from '../../src/store/embedded/start.ts';
import { waitUntil } from '../support/http.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
const embedded = startEmbeddedDatabase(join(directory.path, 'database'));
const db = connectDatabase(embedded.connection);
const queryValue = async (statement) => Object.values((await db.query<object>(statement))[0] ?? {})[0];

async function connectClient() {
  const client = new pg.Client(embedded.connection);
  await client.connect();
  return client.on('error', () => {});
}

beforeAll(() => db.query(sql`CREATE TABLE counter (name text PRIMARY KEY, n int NOT NULL DEFAULT 0)`));
afterAll(async () => {
  await db.close();
  await embedded.stop();
  directory.remove();
});

test('commits are synced to disk', async () => {
  expect(await queryValue(sql`SHOW fsync`)).toBe('on');
  expect(await queryValue(sql`SHOW synchronous_commit`)).toBe('on');
});

test('ten connections each get their own results and errors', async () => {
  const numbers = Array.from({ length: 300 }, (_, n) => n);
  const results = await Promise.all(
    numbers.map((n) => queryValue(sql`SELECT ${n}::int / sign(${n % 7}::int)`).catch(() => null)),
  );
  expect(results).toEqual(numbers.map((n) => (n % 7 === 0 ? null : n)));
});

test('transactions from ten connections neither hang nor mix', async () => {
  await db.query(sql`INSERT INTO counter (name) VALUES ('mixed')`);
  const increment = (attempt) =>
    db.transaction(async (tx) => {
      const [row] = await tx.query<{ n: number }>(sql`SELECT n FROM counter WHERE name = 'mixed'`);
      await tx.query(sql`UPDATE counter SET n = ${row?.n}::int + 1 WHERE name = 'mixed'`);
      if (attempt % 2 === 1) throw new Error('roll back');
    });
  await Promise.allSettled(Array.from({ length: 60 }, (_, attempt) => increment(attempt)));
  expect(await queryValue(sql`SELECT n FROM counter WHERE name = 'mixed'`)).toBe(30);
});

test('a notification reaches every listener', async () => {
  const listeners = [await connectClient(), await connectClient()];
  for (const listener of listeners) await listener.query('-- a comment\nLISTEN news');
  const notifications = listeners.map((listener) => once(listener, 'notification'));
  await db.transaction((tx) => tx.query(sql`SELECT pg_notify('news', 'hello')`));
  expect((await Promise.all(notifications)).map(([message]) => message.payload)).toEqual(['hello', 'hello']);
  await Promise.all(listeners.map((listener) => listener.end()));
});

test('a client that disconnects in a transaction is rolled back', async () => {
  const client = await connectClient();
  await client.query("BEGIN; INSERT INTO counter (name) VALUES ('left')");
  await client.end();
  expect(await db.query(sql`SELECT FROM counter WHERE name = 'left'`)).toEqual([]);
});

test('maintenance removes dead rows and checkpoints a long WAL', async () => {
  await db.query(sql`CREATE TABLE churn AS SELECT repeat('x', 1000) FROM generate_series(1, 40000)`);
  await db.query(sql`DELETE FROM churn`);
  const checkpoint = sql`SELECT redo_lsn FROM pg_control_checkpoint()`;
  const before = await queryValue(checkpoint);
  await waitUntil(async () => {
    await runMaintenance(db);
    return (await queryValue(sql`SELECT pg_relation_size('churn')::int`)) === 0;
  }, 30_000);
  expect(await queryValue(checkpoint)).not.toBe(before);
});

test('after its thread dies, it comes back with all that was committed', async () => {
  await db.query(sql`INSERT INTO counter VALUES ('survivor', 7)`);
  await embedded.kill();
  expect(await waitUntil(() => queryValue(sql`SELECT n FROM counter WHERE name = 'survivor'`).catch(() => null))).toBe(
    7,
  );
});

test('a fatal error restarts the database, and is never returned as a result', async () => {
  await db.query(sql`INSERT INTO counter VALUES ('before', 3)`);
  // PostgreSQL ends a session that breaks the protocol.
  const client = await connectClient();
  const ended = once(client, 'error');
  client.connection.stream.write(Buffer.from('~\0\0\0\x04', 'latin1'));
  client.connection.sync();
  expect((await ended)[0].message).toContain('invalid frontend message');
  expect(await waitUntil(() => queryValue(sql`SELECT n FROM counter WHERE name = 'before'`).catch(() => null))).toBe(3);
});
