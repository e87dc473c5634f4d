import type { RouteRegistrar } from '../route.ts';
import { registerAgreementRoutes } from './agreement.ts';
import { registerAlignmentRoutes } from './alignments.ts';
import { registerAnnotationRoutes } from './annotation.ts';
import { registerAuditRoutes } from './audits.ts';
import { registerAutoLabelRoutes } from './auto-label.ts';
import { registerBrowseRoutes } from './browse.ts';
import { registerDatasetRoutes } from './datasets.ts';
import { registerExampleRoutes, registerImportRoutes } from './import.ts';
import { registerJobRoutes } from './jobs.ts';
import { registerLabelRoutes } from './labels.ts';
import { registerBackupRoutes, registerTokenRoutes } from './operations.ts';
import { registerQuestionRoutes } from './questions.ts';
import { registerReportRoutes } from './reports.ts';
import { registerSweepRoutes } from './sweeps.ts';
import { registerTaxonomyRoutes } from './taxonomies.ts';

export const routeRegistrars: RouteRegistrar[] = [
  // In the order of the API's documentation.
  registerImportRoutes,
  registerExampleRoutes,
  registerBrowseRoutes,
  registerDatasetRoutes,
  registerJobRoutes,
  registerAutoLabelRoutes,
  registerTaxonomyRoutes,
  registerQuestionRoutes,
  registerLabelRoutes,
  registerAuditRoutes,
  registerAnnotationRoutes,
  registerAgreementRoutes,
  registerAlignmentRoutes,
  registerReportRoutes,
  registerSweepRoutes,
  registerTokenRoutes,
  registerBackupRoutes,
];
