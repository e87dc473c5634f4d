import { randomBytes } from 'node:crypto';
import sql, { type Sql } from 'sql-template-tag';
import type { Queryable } from '../database.ts';

/** The queue scope of every `serve` and `worker` process. */
export const sharedQueueScope = 'shared';

/** SQL condition on the `worker` table. */
export const hasRecentHeartbeat = sql`worker.heartbeat_at > now() - interval '15 seconds'`;

export const generateId = (): string => randomBytes(6).toString('hex');

/** Prefixes queue names, so that several stores can share one Redis. */
export async function getStoreId(db: Queryable): Promise<string> {
  const [store] = await db.query<{ id: string }>(
    sql`INSERT INTO store (id) VALUES (${generateId()}) ON CONFLICT ("only") DO UPDATE SET id = store.id RETURNING id`,
  );
  return store?.id ?? '';
}

export async function recordHeartbeat(db: Queryable, workerId: string, queueScope: string): Promise<void> {
  await db.query(sql`
    INSERT INTO worker (id, queue_scope, heartbeat_at) VALUES (${workerId}, ${queueScope}, now())
    ON CONFLICT (id) DO UPDATE SET heartbeat_at = now()`);
}

export async function deleteWorker(db: Queryable, workerId: string): Promise<void> {
  await db.query(sql`DELETE FROM worker WHERE id = ${workerId}`);
  await db.query(sql`DELETE FROM lease WHERE NOT ${isLeaseOwnerAlive(sql`owner_id`)}`);
}

/** Returns the queue scopes of the commands among them. The caller is alive, however long it has stalled. */
export async function deleteExpiredWorkers(db: Queryable, callerId: string): Promise<string[]> {
  const rows = await db.query<{ scope: string }>(
    sql`DELETE FROM worker WHERE id <> ${callerId} AND NOT ${hasRecentHeartbeat} RETURNING queue_scope AS scope`,
  );
  return rows.map(({ scope }) => scope).filter((scope) => scope !== sharedQueueScope);
}

/** For the process that has just opened the embedded database, which no other process can be using. */
export async function expireAllWorkers(db: Queryable): Promise<void> {
  await db.query(sql`UPDATE worker SET heartbeat_at = 'epoch'`);
}

/** SQL condition: a live process executes the work stored under `workScope`. */
export const hasLiveWorker = (workScope: Sql): Sql => sql`EXISTS (
  SELECT FROM worker WHERE worker.queue_scope IN (${workScope}, ${sharedQueueScope}) AND ${hasRecentHeartbeat})`;

/** SQL condition: a process in `queueScope` executes job `j`. Services also execute the jobs of killed commands. */
export const isJobInScope = (queueScope: string): Sql =>
  queueScope === sharedQueueScope
    ? sql`(j.queue_scope = ${queueScope} OR NOT EXISTS (
        SELECT FROM worker WHERE worker.queue_scope = j.queue_scope AND ${hasRecentHeartbeat}))`
    : sql`j.queue_scope = ${queueScope}`;

/** Identifies the owner of leases and budget reservations, which expire with the heartbeat of `workerId`. */
export const createLeaseOwnerId = (workerId: string): string => `${workerId}:${generateId()}`;

export const isLeaseOwnerAlive = (ownerId: Sql): Sql =>
  sql`EXISTS (SELECT FROM worker WHERE worker.id = split_part(${ownerId}, ':', 1) AND ${hasRecentHeartbeat})`;

/** SQL condition: an unexpired lease matches `condition`. */
export const hasLease = (condition: Sql): Sql =>
  sql`EXISTS (SELECT FROM lease WHERE ${condition} AND ${isLeaseOwnerAlive(sql`lease.owner_id`)})`;

export interface LeaseOwner {
  ownerId: string;
  /** The id of the job or sweep. */
  workId: string;
}

/** Returns the subset of `keys` that was acquired. Keys are locked in order, to avoid deadlocks. */
export async function acquireLeases(db: Queryable, owner: LeaseOwner, keys: readonly string[]): Promise<Set<string>> {
  const rows = await db.query<{ key: string }>(sql`
    INSERT INTO lease (key, owner_id, work_id)
    SELECT DISTINCT requested, ${owner.ownerId}, ${owner.workId} FROM unnest(${keys}::text[]) requested
    WHERE NOT ${hasLease(sql`lease.key = requested`)} ORDER BY 1
    ON CONFLICT (key) DO UPDATE SET owner_id = excluded.owner_id, work_id = excluded.work_id
      WHERE NOT ${isLeaseOwnerAlive(sql`lease.owner_id`)}
    RETURNING key`);
  return new Set(rows.map(({ key }) => key));
}

export async function releaseLeases(db: Queryable, { ownerId }: LeaseOwner): Promise<void> {
  await db.query(sql`DELETE FROM lease WHERE owner_id = ${ownerId}`);
}
