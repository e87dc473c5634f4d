import { setUpSuiteService } from '../../support/service.ts';
import { defineBrowseSuite } from './browse-suite.ts';

defineBrowseSuite(setUpSuiteService());
