import { Readable } from 'node:stream';
import * as api from '../../api/labels.ts';
import { exportLabelSheet, resolveLabelExport } from '../../labels/export-labels.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';
import { importLabelOrAuditSheet, storeUploadedSheet } from '../uploaded-sheet.ts';

export const registerLabelRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.importLabels, ({ params, query, upload, caller }) =>
    storeUploadedSheet(upload, query.filename, (batches) =>
      importLabelOrAuditSheet(db, batches, { dataset: params.dataset, caller, policy: query.on_conflict }),
    ),
  );

  registerRoute(app, api.exportLabels, async ({ params, query, reply }) => {
    const exportScope = await resolveLabelExport(db, params.dataset, query);
    reply.type(query.format === 'csv' ? 'text/csv; charset=utf-8' : 'application/x-ndjson; charset=utf-8');
    return Readable.from(exportLabelSheet(db, { ...query, ...exportScope }), { objectMode: false });
  });
};
