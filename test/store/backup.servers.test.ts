import { afterAll } from 'vitest';
import { startPostgres } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';
import { defineBackupSuite } from './backup-suite.ts';

let postgres;
afterAll(() => postgres?.close());

defineBackupSuite(async () => {
  postgres = await startPostgres();
  return startTestService({ TURNMARK_DATABASE_URL: postgres.url });
});
