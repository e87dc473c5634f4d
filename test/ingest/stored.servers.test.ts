import sql from 'sql-template-tag';
import { expect, onTestFinished, test } from 'vitest';
import { connectDatabase } from '../../src/store/database.ts';
import { withDatasetLock } from '../../src/store/runs/datasets.ts';
import { waitUntil } from '../support/http.ts';
import { setUpSuiteService } from '../support/service.ts';
import { defineRunIdentitySuite } from './identity-suite.ts';
import { defineStoredRunsSuite } from './stored-suite.ts';

const getService = setUpSuiteService({ withPostgres: true });
defineStoredRunsSuite(getService);
defineRunIdentitySuite(getService);

test('a dataset lock excludes a holder with another connection pool, as in another process', async () => {
  const { db } = getService();
  const other = connectDatabase(db.connection);
  onTestFinished(() => other.close());
  const events: string[] = [];
  const [waiting] = await withDatasetLock(db, 'locked', async () => {
    const second = withDatasetLock(other, 'locked', async () => events.push('second'));
    await waitUntil(
      async () => (await db.query(sql`SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`)).length,
    );
    events.push('first');
    return [second];
  });
  await waiting;
  expect(events).toEqual(['first', 'second']);
});
