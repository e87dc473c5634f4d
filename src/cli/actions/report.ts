import { join } from 'node:path';
import type { ApiClient } from '../../api/client.ts';
import { getReport, type ReportQuery } from '../../api/reports.ts';
import { formatCount } from '../../charts/format.ts';
import { formatReportScope } from '../../charts/rows.ts';
import { buildReportTables } from '../../charts/tables/index.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printCautions, printCoverage, printReportTables } from '../terminal/report-tables.ts';

export interface ReportOptions extends Partial<ReportQuery> {
  dataset: string;
  out?: string;
  json?: true;
  /** `summary` is the first table and the comparisons of success. The default is `first` if `out` is set. */
  tables?: 'all' | 'summary' | 'first';
}

/** Prints the report's tables. With `out`, writes its files and prints the first table alone. */
export async function printReport(client: ApiClient, options: ReportOptions): Promise<void> {
  const { dataset, out, json, by, where, rater, compare, ignore, trials, price } = options;
  const { tables = out === undefined ? 'all' : 'first' } = options;
  const response = await client.call(getReport, {
    params: { dataset },
    query: { by, where, rater, compare, ignore, trials, price },
  });

  if (json) printJson(response);
  else {
    printText(`${response.dataset}: ${formatReportScope(response)}`);
    printCoverage(response.sources);
    printReportTables(
      buildReportTables(response).filter(
        ({ id }, index) => index === 0 || tables === 'all' || (tables === 'summary' && /^compare-.*-success/.test(id)),
      ),
    );
    printCautions(response.cautions);
  }
  if (out === undefined) return;

  const { writeReport } = await import('../../reports/files/write.ts');
  const paths = await writeReport(response, out);
  const countFiles = (extension: string) => paths.filter((path) => path.endsWith(extension)).length;
  logMessage(
    `Wrote ${join(out, 'report.html')}, with ${formatCount(countFiles('.svg'), 'figure')} and ${formatCount(countFiles('.csv'), 'table')} beside it`,
  );
}
