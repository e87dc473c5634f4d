import { spawnCli, spawnServer } from '../../test/support/cli.ts';
import { waitUntil } from '../../test/support/http.ts';
import { startPostgres, startRedis } from '../../test/support/servers.ts';

export type BenchServer = Awaited<ReturnType<typeof spawnServer>>;
export type ServerEnv = Parameters<typeof spawnServer>[0];

export async function readMetric(server: BenchServer, name: string): Promise<number> {
  return Number(new RegExp(`^${name} (\\S+)`, 'm').exec(await server.get('/metrics'))?.[1]);
}

export async function withServer<Result>(
  env: ServerEnv,
  operation: (server: BenchServer) => Promise<Result>,
): Promise<Result> {
  const server = await spawnServer(env);
  return operation(server).finally(() => server.stop());
}

/** Runs `operation` with `count` additional worker processes. */
export async function withWorkers<Result>(
  server: BenchServer,
  env: ServerEnv,
  count: number,
  operation: () => Promise<Result>,
) {
  const expectedCount = count + (await readMetric(server, 'turnmark_workers'));
  const workers = Array.from({ length: count }, () => spawnCli(['worker'], { env }));
  try {
    await waitUntil(async () => (await readMetric(server, 'turnmark_workers')) === expectedCount);
    return await operation();
  } finally {
    await Promise.all(workers.map((worker) => worker.stop()));
  }
}

/** Passes `operation` the environment variables of an empty PostgreSQL and Redis. */
export async function withPostgresAndRedis(
  operation: (settings: Record<string, string>) => Promise<unknown>,
): Promise<void> {
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  await operation({ TURNMARK_DATABASE_URL: postgres.url, TURNMARK_REDIS_URL: redis.url }).finally(() =>
    Promise.all([postgres.close(), redis.close()]),
  );
}
