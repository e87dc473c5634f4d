import { afterAll, beforeAll } from 'vitest';
import { readConfig } from '../../src/server/config.ts';
import { startService } from '../../src/server/start.ts';
import { tryLockDirectory } from '../../src/store/data-directory.ts';
import { createHttpUser } from './http.ts';
import { startPostgres, startRedis } from './servers.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

/** Short retry delays, so that tests of failing calls are quick. */
export const testIntervals = { pollMs: 200, backoffMs: 20, hangingMs: 60_000 };

/** The real service in this process, on a free port and an empty store. One for a test file is enough: use many datasets. */
export async function startTestService(
  settings: Record<string, string | undefined> = {},
  { agents = 0, intervals = testIntervals } = {},
) {
  const directory = createTemporaryDirectory();
  const env = { TURNMARK_DATA: directory.path, TURNMARK_LOG: 'error', ...settings };
  const config = readConfig(env);
  const lock = tryLockDirectory(config.dataDirectory);
  const running = await startService({
    config,
    lock,
    agents,
    intervals,
    mode: 'serve',
    listen: { host: '127.0.0.1', port: 0 },
  });
  return {
    ...createHttpUser(running.url, running.token),
    /** Makes `turnmark` commands use this service. */
    env,
    running,
    db: running.service.db,
    async close() {
      await running.close();
      directory.remove();
    },
  };
}

/** Runs a service, on the servers that are asked for, while the current suite does. Returns the way to get it. */
export function setUpSuiteService({ withPostgres = false, withRedis = false } = {}) {
  let postgres: Awaited<ReturnType<typeof startPostgres>> | undefined;
  let redis: Awaited<ReturnType<typeof startRedis>> | undefined;
  let service: Awaited<ReturnType<typeof startTestService>>;
  beforeAll(async () => {
    if (withPostgres) postgres = await startPostgres();
    if (withRedis) redis = await startRedis();
    service = await startTestService({ TURNMARK_DATABASE_URL: postgres?.url, TURNMARK_REDIS_URL: redis?.url });
  });
  afterAll(async () => {
    await service?.close();
    await Promise.all([postgres?.close(), redis?.close()]);
  });
  return () => service;
}
