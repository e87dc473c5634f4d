import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/servers.ts';
import { startTestService } from '../support/service.ts';
import { createStudy, hostileName, smallStudy } from './study.ts';

test('PostgreSQL gives the same report as the embedded database', async () => {
  const postgres = await startPostgres();
  const services = [await startTestService(), await startTestService({ TURNMARK_DATABASE_URL: postgres.url })];
  onTestFinished(async () => {
    for (const service of services) await service.close();
    await postgres.close();
  });
  const runs = [...smallStudy, { task: hostileName, trial: '",]', setting: { tier: 'T0' } }];
  const [embedded, server] = await Promise.all(
    services.map(async (service) => (await createStudy(service, 'study', runs)).report()),
  );
  expect(server.runs).toBe(16);
  expect(server).toEqual(embedded);
});
