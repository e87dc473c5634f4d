import { memoize } from 'es-toolkit';
import type { Report } from '../../api/reports.ts';
import { buildReportTables } from '../../charts/tables/index.ts';
import { mapWithYield } from '../../util/yielding.ts';
import { renderReportHtml } from './html.ts';
import { escapeLatex, escapeMarkdown, renderTableCsv, renderTableLatex, renderTableMarkdown } from './table-text.ts';

export interface ReportFile {
  directory: '' | 'figures' | 'tables';
  name: string;
  type: string;
  render(): string | Promise<string>;
}

/** Lists the report files without figures. Rendering is deferred to `render`. */
export function listTextFiles(report: Report): ReportFile[] {
  const createMethodsRenderer = (text: (paragraph: string) => string) => () =>
    `${report.methods.map(text).join('\n\n')}\n`;
  return [
    { directory: '', name: 'report.json', type: 'application/json', render: () => `${JSON.stringify(report)}\n` },
    { directory: '', name: 'methods.md', type: 'text/markdown', render: createMethodsRenderer(escapeMarkdown) },
    { directory: '', name: 'methods.tex', type: 'application/x-tex', render: createMethodsRenderer(escapeLatex) },
    ...buildReportTables(report).flatMap((table): ReportFile[] => [
      { directory: 'tables', name: `${table.id}.csv`, type: 'text/csv', render: () => renderTableCsv(table) },
      { directory: 'tables', name: `${table.id}.md`, type: 'text/markdown', render: () => renderTableMarkdown(table) },
      {
        directory: 'tables',
        name: `${table.id}.tex`,
        type: 'application/x-tex',
        render: () => renderTableLatex(table),
      },
    ]),
  ];
}

/** Lists report.html and the SVG files. Loads the charting library while `pendingReport` resolves. */
export async function listFigureFiles(pendingReport: Report | Promise<Report>): Promise<ReportFile[]> {
  const [report, { buildReportCharts }, { renderFigureSvg }] = await Promise.all([
    pendingReport,
    import('../../charts/figures/index.ts'),
    import('./figure.ts'),
  ]);
  const charts = buildReportCharts(report);
  const getSvg = memoize(renderFigureSvg);
  const renderPage = async () =>
    renderReportHtml(
      report,
      await mapWithYield(charts, (chart) => ({ chart, svg: getSvg(chart) })),
      buildReportTables(report),
    );
  return [
    { directory: '', name: 'report.html', type: 'text/html', render: renderPage },
    ...charts.map(
      (chart): ReportFile => ({
        directory: 'figures',
        name: `${chart.id}.svg`,
        type: 'image/svg+xml',
        render: () => getSvg(chart),
      }),
    ),
  ];
}
