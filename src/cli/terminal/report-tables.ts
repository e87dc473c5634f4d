import type { LabelSource } from '../../api/report-parts.ts';
import { formatCoverage } from '../../charts/rows.ts';
import type { ReportTableData } from '../../charts/tables/table.ts';
import { printText } from './output.ts';
import { printTable } from './table.ts';

const maxTaskRows = 20;

export function printCoverage(sources: readonly LabelSource[]): void {
  for (const source of sources) printText(formatCoverage(source));
}

export function printReportTables(tables: readonly ReportTableData[]): void {
  for (const { id, title, caption, columns, rows } of tables) {
    const shown = id === 'per-task' ? rows.slice(0, maxTaskRows) : rows;
    printText(`\n${title}\n${caption.replace(/(.{1,110})(?: |$)/g, '$1\n')}`);
    printTable(
      columns.map((column) => column.title),
      shown,
    );
    if (shown.length < rows.length) printText(`${rows.length - shown.length} more rows are in --out and --json`);
  }
}

export function printCautions(cautions: readonly string[]): void {
  if (cautions.length > 0) printText(`\nCautions\n${cautions.map((text) => `- ${text}`).join('\n')}`);
}
