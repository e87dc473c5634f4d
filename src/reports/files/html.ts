import { escape as escapeHtml } from 'es-toolkit';
import type { Report } from '../../api/reports.ts';
import type { Chart } from '../../charts/figures/chart.ts';
import { formatCoverage, formatReportScope } from '../../charts/rows.ts';
import type { ReportTableData } from '../../charts/tables/table.ts';

const style = `
body { margin: 0 auto; max-width: 76rem; padding: 2rem 1.5rem 4rem; color: #1c2127; background: #fff;
  font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.8rem }
h2 { margin: 3rem 0 0; padding-bottom: .3rem; border-bottom: 1px solid #d0d5db; font-size: 1.25rem }
p, ul, figcaption { max-width: 52rem }
header p { margin: .2rem 0; color: #59636e }
nav { display: flex; flex-wrap: wrap; gap: .3rem 1.2rem; margin-top: 1rem }
a { color: #0067a1 }
aside { margin-top: 1.5rem; padding: .1rem 1rem; border-left: 3px solid #e69f00; background: #fdf8ec }
aside ul { margin: .7rem 0; padding-left: 1rem; max-width: none }
figure { margin: 2rem 0 }
figcaption { margin-bottom: .6rem; color: #59636e; font-size: .875rem }
figcaption b { color: #1c2127 }
figure > svg { display: block; max-width: 100%; height: auto }
.scroll { width: fit-content; max-width: 100%; max-height: 36rem; overflow: auto; border-block: 1.5px solid #1c2127 }
table { border-spacing: 0; font-size: .8rem; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .55rem; text-align: right }
td { white-space: nowrap }
th { position: sticky; top: 0; vertical-align: bottom; background: #fff; border-bottom: 1px solid #1c2127 }
.words { text-align: left }
tbody tr:nth-child(even) { background: #f5f6f8 }
@media print { nav { display: none } .scroll { max-height: none; overflow: visible } svg, tr { break-inside: avoid } }`;

const sections: { title: string; charts: Chart['kind'][]; tables: RegExp }[] = [
  { title: 'Success and effort', charts: ['success'], tables: /^(success|stop-reasons|pass-at-k|per-task|edits)$/ },
  { title: 'Comparisons', charts: ['comparison'], tables: /^compare-/ },
  { title: 'Context', charts: ['window'], tables: /^context$/ },
  { title: 'What the agents did', charts: ['profile', 'shares'], tables: /^(progress|shares)-(?!failure-stage$)/ },
  { title: 'Where they failed', charts: ['stages'], tables: /^shares-failure-stage$/ },
  { title: 'How far to trust the labels', charts: ['confusion', 'kappa'], tables: /^quality$/ },
];

function renderFigure(kind: string, number: number, { title, caption }: Chart | ReportTableData, body: string): string {
  return `<figure><figcaption><b>${kind} ${number}. ${escapeHtml(title)}.</b> ${escapeHtml(caption)}</figcaption>\n${body}</figure>`;
}

function renderTableHtml({ title, columns, rows }: ReportTableData): string {
  const renderRow = (tag: string, cells: string[]) => {
    const tags = cells.map(
      (text, columnIndex) =>
        `<${tag}${columns[columnIndex]?.numeric ? '' : ' class="words"'}>${escapeHtml(text)}</${tag}>`,
    );
    return `<tr>${tags.join('')}</tr>\n`;
  };
  const head = renderRow(
    'th',
    columns.map((column) => column.title),
  );
  const body = rows.map((row) => renderRow('td', row)).join('');
  return `<div class="scroll" tabindex="0" role="group" aria-label="${escapeHtml(title)}"><table><thead>${head}</thead><tbody>${body}</tbody></table></div>`;
}

const renderElements = (tag: string, texts: string[]): string =>
  texts.map((text) => `<${tag}>${escapeHtml(text)}</${tag}>`).join('\n');

/** Renders a self-contained page without scripts. */
export function renderReportHtml(
  report: Report,
  figures: { chart: Chart; svg: string }[],
  tables: ReportTableData[],
): string {
  let [figureCount, tableCount] = [0, 0];
  const parts = sections
    .map(({ title, charts, tables: pattern }) => {
      const drawn = figures.filter(({ chart }) => charts.includes(chart.kind));
      const listed = tables.filter(({ id }) => pattern.test(id));
      const body = [
        ...drawn.map(({ chart, svg }) => renderFigure('Figure', ++figureCount, chart, svg)),
        ...listed.map((table) => renderFigure('Table', ++tableCount, table, renderTableHtml(table))),
      ];
      return { title, body: body.join('\n') };
    })
    .filter(({ body }) => body !== '')
    .concat({ title: 'Methods', body: renderElements('p', report.methods) });

  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeHtml(report.dataset)}: Turnmark report</title>
<style>${style}</style>
<header>
<h1>${escapeHtml(report.dataset)}</h1>
${renderElements('p', [formatReportScope(report), ...report.sources.map(formatCoverage)])}
<nav>${parts.map(({ title }, index) => `<a href="#section-${index + 1}">${title}</a>`).join('')}</nav>
</header>
${report.cautions.length > 0 ? `<aside aria-label="Cautions"><ul>${renderElements('li', report.cautions)}</ul></aside>` : ''}
<main>
${parts.map(({ title, body }, index) => `<h2 id="section-${index + 1}">${title}</h2>\n${body}`).join('\n')}
</main>
</html>
`;
}
