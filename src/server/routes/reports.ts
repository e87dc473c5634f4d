import { Readable } from 'node:stream';
import { getComparisons } from '../../api/compare.ts';
import { exportDataTable, getReport, getReportFile } from '../../api/reports.ts';
import { writeSheet } from '../../formats/write-sheet.ts';
import { resolveLabelExport } from '../../labels/export-labels.ts';
import { parsePrice } from '../../llm/prices.ts';
import { buildComparisons } from '../../reports/compare.ts';
import { openDataTable } from '../../reports/data-tables.ts';
import { buildReport } from '../../reports/report.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

function parseModelPrice(text: string) {
  const separatorIndex = text.lastIndexOf('=');
  if (separatorIndex < 1) throw new InputError(`price: "${text}" must have the form MODEL=INPUT,OUTPUT`);
  const price = parsePrice(text.slice(separatorIndex + 1));
  if (price.cached === undefined) return [text.slice(0, separatorIndex).trim(), price] as const;
  throw new InputError(`price: "${text}" must give just an input and an output price`);
}

function toStudyRequest<Query extends { price: string[] }>(call: { params: { dataset: string }; query: Query }) {
  return { ...call.query, dataset: call.params.dataset, prices: new Map(call.query.price.map(parseModelPrice)) };
}

const contentTypes = {
  csv: 'text/csv; charset=utf-8',
  jsonl: 'application/x-ndjson; charset=utf-8',
  parquet: 'application/vnd.apache.parquet',
};

export const registerReportRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, getReport, (call) => buildReport(db, toStudyRequest(call)));
  registerRoute(app, getComparisons, (call) => buildComparisons(db, toStudyRequest(call)));

  registerRoute(app, exportDataTable, async ({ params: { dataset, table }, query, reply }) => {
    const { selection, raters } = await resolveLabelExport(db, dataset, { ...query, audit: [] });
    const { columns, batches } = await openDataTable(db, {
      table,
      selection,
      raters,
      showCredentials: query.show_credentials,
    });
    const { format } = query;
    const chunks =
      format === 'parquet'
        ? (await import('../../formats/write-parquet.ts')).writeParquet(columns, batches)
        : writeSheet(
            format,
            columns.map(({ name }) => name),
            batches,
          );
    reply.type(contentTypes[format]).header('content-disposition', `attachment; filename="${table}.${format}"`);
    return Readable.from(chunks, { objectMode: false });
  });

  registerRoute(app, getReportFile, async (call) => {
    const { params, reply } = call;
    const { listFigureFiles, listTextFiles } = await import('../../reports/files/index.ts');
    const report = buildReport(db, toStudyRequest(call));
    const files = /\.(html|svg)$/.test(params.file) ? await listFigureFiles(report) : listTextFiles(await report);
    const file = files.find(({ name }) => name === params.file);
    if (!file) {
      const names = files.map(({ name }) => name).join(', ');
      throw new InputError(`This report has no file "${params.file}". Files of that kind: ${names}`, 'not-found');
    }
    const content = await file.render();
    reply.type(`${file.type}; charset=utf-8`).header('content-disposition', `attachment; filename="${file.name}"`);
    return content;
  });
};
