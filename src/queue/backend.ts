import type { EventEmitter } from 'node:events';
import {
  type BackendFactory,
  createRedisBackend,
  type IQueueBackend,
  PostgresConnection,
  PostgresQueueBackend,
  withBackend,
} from 'bullmq';
import { withTimeout } from 'es-toolkit';
import { limitFunction } from 'p-limit';

/** BullMQ's classes and connection options, on Redis or on the store's own database. */
export interface QueueBackend extends ReturnType<typeof withBackend<IQueueBackend, object>> {
  connection: object;
  /** Emits `listenerinvalidated` when the connection that wakes idle workers is lost. */
  events?: EventEmitter;
  close(): Promise<void>;
}

const probeTimeoutMs = 60_000;

const describeError = (error: unknown): string => {
  const { message, code } = error as NodeJS.ErrnoException;
  return message || (code ?? String(error));
};

/** Probes the server first: BullMQ retries for ever, which is right after a restart and wrong for a bad URL. */
export async function connectRedisBackend(url: string): Promise<QueueBackend> {
  const { Redis } = await import('ioredis');
  const redis = new Redis(url, { lazyConnect: true, retryStrategy: () => null });
  let connectionError: Error | undefined;
  redis.on('error', (error: Error) => {
    connectionError ??= error;
  });
  try {
    const info = await withTimeout(() => redis.connect().then(() => redis.info()), probeTimeoutMs);
    if (/^cluster_enabled:1/m.test(info)) {
      throw new Error('cluster mode is not supported. Use a standalone Redis, or unset it to queue on PostgreSQL');
    }
    if (/^role:slave/m.test(info)) throw new Error("it is a replica. Use the primary's address");
  } catch (error) {
    throw new Error(`The Redis in TURNMARK_REDIS_URL cannot be used: ${describeError(connectionError ?? error)}`);
  } finally {
    redis.disconnect();
  }
  const classes = withBackend(createRedisBackend as BackendFactory<IQueueBackend, object>);
  return { ...classes, connection: { url }, close: async () => {} };
}

/** All queues share one pool and one LISTEN client, so the connection count does not grow with the active jobs. */
class SharedPostgresConnection extends PostgresConnection {
  override async getListenClient(): ReturnType<PostgresConnection['getListenClient']> {
    const client = await super.getListenClient();
    const emitter = client as unknown as EventEmitter;
    if (emitter.getMaxListeners() > 0) {
      emitter.setMaxListeners(0);
      // Each worker sends its own LISTEN, and node-postgres deprecates concurrent queries on one client.
      client.query = limitFunction(client.query.bind(client), { concurrency: 1 }) as typeof client.query;
    }
    return client;
  }
}

export async function connectPostgresBackend(config: object, onError: (error: Error) => void): Promise<QueueBackend> {
  const shared = new SharedPostgresConnection({ ...config, migrate: true, max: 4 });
  shared.setMaxListeners(0).on('error', onError);
  const createBackend: BackendFactory<IQueueBackend, object> = (name, options) =>
    new PostgresQueueBackend(shared, name, { ...options, connection: {} }, false);
  const classes = withBackend(createBackend);
  try {
    // A pooler either rejects BullMQ's `search_path` startup option or ignores it, which fails this query.
    const queue = new classes.Queue('probe', { connection: {}, skipMetasUpdate: true });
    await withTimeout(() => queue.getWaitingCount(), probeTimeoutMs);
  } catch (error) {
    void shared.close().catch(onError);
    throw new Error(
      `The database in TURNMARK_DATABASE_URL cannot hold the queue: ${describeError(error)}. ` +
        'The queue needs a direct connection (not PgBouncer) and the CREATE privilege on the database. ' +
        'Otherwise, set TURNMARK_REDIS_URL',
    );
  }
  return { ...classes, connection: {}, events: shared, close: () => shared.close() };
}
