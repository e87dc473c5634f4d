import { describe } from 'vitest';
import { setUpSuiteService } from '../support/service.ts';
import { defineServiceSuite } from './service-suite.ts';

describe.each([
  { name: 'PostgreSQL and Redis', withPostgres: true, withRedis: true },
  { name: 'PostgreSQL alone', withPostgres: true, withRedis: false },
  { name: 'the embedded database and Redis', withPostgres: false, withRedis: true },
])('on $name', (servers) => {
  defineServiceSuite(setUpSuiteService(servers));
});
