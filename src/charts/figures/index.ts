import type { Report } from '../../api/reports.ts';
import { deduplicateIds } from '../format.ts';
import { buildAgreementCharts } from './agreement-charts.ts';
import type { Chart } from './chart.ts';
import { buildProfileCharts } from './profile-chart.ts';
import { buildShareCharts } from './share-charts.ts';
import { buildComparisonCharts, buildSuccessCharts } from './success-charts.ts';
import { buildWindowCharts } from './window-chart.ts';

export { buildKappaChart } from './agreement-charts.ts';

/** Defines every figure with data in `report`. Rendering is deferred to `Chart.draw`. */
export function buildReportCharts(report: Report): Chart[] {
  const buildPerSource = (buildCharts: typeof buildProfileCharts) =>
    report.sources.flatMap((source) => buildCharts(report, source));
  return deduplicateIds([
    ...buildSuccessCharts(report),
    ...buildWindowCharts(report),
    ...buildPerSource(buildProfileCharts),
    ...buildPerSource(buildShareCharts),
    ...buildComparisonCharts(report.comparisons.families),
    ...buildPerSource(buildAgreementCharts),
  ]);
}
