import { setUpSuiteService } from '../support/service.ts';
import { defineServiceSuite } from './service-suite.ts';

defineServiceSuite(setUpSuiteService());
