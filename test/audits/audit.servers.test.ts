import { setUpSuiteService } from '../support/service.ts';
import { defineAuditSuite } from './audit-suite.ts';

defineAuditSuite(setUpSuiteService({ withPostgres: true }));
