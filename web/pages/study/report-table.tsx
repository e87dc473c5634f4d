import type { ReportTableData } from '../../../src/charts/tables/index.ts';
import { Download } from '../../ui/download.tsx';
import { Card, Scroller } from '../../ui/page.tsx';

export type LoadReportFile = (file: string) => Promise<Response>;

const formats = { csv: 'CSV', md: 'Markdown', tex: 'LaTeX' };

export function ReportTable({ table, loadFile }: { table: ReportTableData; loadFile?: LoadReportFile }) {
  const downloads =
    loadFile &&
    Object.entries(formats).map(([extension, name]) => {
      const file = `${table.id}.${extension}`;
      return (
        <Download key={file} small filename={file} load={() => loadFile(file)}>
          {name}
        </Download>
      );
    });
  const getAlignment = (column: number) => (table.columns[column]?.numeric ? 'numeric' : undefined);
  return (
    <Card title={table.title} about={table.caption} actions={downloads}>
      <Scroller label={table.title}>
        <table className="plain">
          <thead>
            <tr>
              {table.columns.map(({ title }, column) => (
                <th key={column} className={getAlignment(column)}>
                  {title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {table.rows.map((cells, row) => (
              <tr key={row} data-significant={table.records[row]?.significant === true}>
                {cells.map((text, column) => (
                  <td key={column} className={getAlignment(column)}>
                    {text}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
    </Card>
  );
}
