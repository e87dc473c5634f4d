import { execFileSync } from 'node:child_process';
import { zstdDecompressSync } from 'node:zlib';
import { afterAll } from 'vitest';
import { startPostgres } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';
import { defineUpgradeSuite, readFixture } from './upgrade-suite.ts';

let postgres;
afterAll(() => postgres?.close());

defineUpgradeSuite('postgres', async (env) => {
  postgres = await startPostgres();
  const input = zstdDecompressSync(readFixture('postgres.sql.zst'));
  execFileSync('psql', ['--quiet', '--set=ON_ERROR_STOP=1', postgres.url], { input });
  return startTestService({ ...env, TURNMARK_DATABASE_URL: postgres.url });
});
