import type { Report } from '../../api/reports.ts';
import { deduplicateIds } from '../format.ts';
import { buildComparisonTables } from './comparison-tables.ts';
import { buildLabelTables } from './label-tables.ts';
import { buildMeasureTables } from './measure-tables.ts';
import { buildOutcomeTables } from './outcome-tables.ts';
import type { ReportTableData } from './table.ts';

export type { ReportTableData } from './table.ts';
export { buildComparisonTables };

/** Every table of a report, its comparisons last. Their ids start with `compare-`. */
export function buildReportTables(report: Report): ReportTableData[] {
  const measureTables = buildMeasureTables(report);
  return deduplicateIds([
    ...measureTables.slice(0, 1),
    ...buildOutcomeTables(report),
    ...measureTables.slice(1),
    ...report.sources.flatMap((source) => buildLabelTables(report, source)),
    ...buildComparisonTables({ ...report.comparisons, sources: report.sources }),
  ]);
}
