import type { ReportTableData } from '../../charts/tables/table.ts';
import { writeSheet } from '../../formats/write-sheet.ts';

/** Renders the unrounded `records`. */
export async function renderTableCsv({ records }: ReportTableData): Promise<string> {
  let text = '';
  for await (const chunk of writeSheet('csv', Object.keys(records[0] ?? {}), [records])) text += chunk;
  return text;
}

/** Square brackets are not escaped; the character that would complete a link is. */
export const escapeMarkdown = (text: string): string => text.replace(/[\\`*_<>|&~$#]|(?<=\])[([:]/g, '\\$&');

export function renderTableMarkdown({ title, caption, columns, rows }: ReportTableData): string {
  const renderRow = (cells: string[]) => `| ${cells.join(' | ')} |`;
  return [
    `**${escapeMarkdown(title)}.** ${escapeMarkdown(caption)}`,
    '',
    renderRow(columns.map((column) => escapeMarkdown(column.title))),
    renderRow(columns.map(({ numeric }) => (numeric ? '--:' : ':--'))),
    ...rows.map((row) => renderRow(row.map(escapeMarkdown))),
    '',
  ].join('\n');
}

const latexSymbols: Record<string, string> = {
  '\\': '\\textbackslash{}',
  '~': '\\textasciitilde{}',
  '^': '\\textasciicircum{}',
  '<': '\\textless{}',
  '>': '\\textgreater{}',
  '|': '\\textbar{}',
  '"': "''",
  κ: '$\\kappa$',
  '−': '$-$',
  '–': '--',
  '→': '$\\rightarrow$',
  '†': '$^\\dagger$',
};

export function escapeLatex(text: string): string {
  return text
    .replace(/(?<=^|[\s(])"/g, '``')
    .replace(/[\\~^<>|"κ−–→†&%$#_{}]/g, (symbol) => latexSymbols[symbol] ?? `\\${symbol}`);
}

/** Longer tables are split into several floats. */
const maxRowsPerPage = 36;

export function renderTableLatex({ id, title, caption, columns, rows }: ReportTableData): string {
  // The braces keep a row that starts with [ or * from being read as an option of the line break before it.
  const renderRow = (cells: string[]) =>
    `${cells
      .map(escapeLatex)
      .join(' & ')
      .replace(/^\s*[[*]/, '{}$&')} \\\\`;
  const alignment = columns.map(({ numeric }) => (numeric ? 'r' : 'l')).join('');
  const pages = Math.ceil(rows.length / maxRowsPerPage);
  const floats = Array.from({ length: pages }, (_, page) => [
    '\\begin{table*}[tp]',
    '\\centering\\small',
    page === 0
      ? `\\caption{${escapeLatex(`${title}. ${caption}`)}}\\label{tab:${id}}`
      : `Table~\\ref{tab:${id}}, continued\\par\\smallskip`,
    '\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%',
    `\\begin{tabular}{${alignment}}`,
    '\\toprule',
    renderRow(columns.map((column) => column.title)),
    '\\midrule',
    ...rows
      .slice(Math.ceil((page * rows.length) / pages), Math.ceil(((page + 1) * rows.length) / pages))
      .map(renderRow),
    '\\bottomrule',
    '\\end{tabular}}',
    '\\end{table*}',
  ]);
  return ['% Needs \\usepackage{booktabs,graphicx}', ...floats.flat(), ''].join('\n');
}
