import { setUpSuiteService } from '../support/service.ts';
import { defineRunIdentitySuite } from './identity-suite.ts';
import { defineStoredRunsSuite } from './stored-suite.ts';

const getService = setUpSuiteService();
defineStoredRunsSuite(getService);
defineRunIdentitySuite(getService);
