import { createReadStream, globSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { PassThrough } from 'node:stream';
import * as api from '../../api/import.ts';
import { examplesDataset, type ImportEvent, loadExamples } from '../../api/import.ts';
import { ImportStaging } from '../../formats/files/import-staging.ts';
import { type ImportReport, importBytes, importFiles } from '../../ingest/import-files.ts';
import { createImportOptionResolver } from '../../ingest/import-options.ts';
import { createImportWorkerPool, type ImportRequest } from '../../ingest/import-workers.ts';
import { labelArrivals } from '../../jobs/auto-label.ts';
import { importLabelSheet } from '../../labels/import-labels.ts';
import { InputError } from '../../util/input-error.ts';
import { resolvePackagePath } from '../../util/package-path.ts';
import { receiveFiles } from '../receive-files.ts';
import { type RouteContext, type RouteRegistrar, registerRoute } from '../route.ts';
import { storeUploadedSheet } from '../uploaded-sheet.ts';

type ImportCall = Pick<RouteContext<typeof api.importFile>, 'params' | 'query' | 'request' | 'reply'>;

export const registerImportRoutes: RouteRegistrar = (app, service) => {
  const workerPool = createImportWorkerPool(service.mode);
  service.onClose(workerPool.close);

  async function stageUpload({ query, request }: ImportCall): Promise<ImportStaging> {
    // Invalid options are rejected before the upload is read.
    createImportOptionResolver(query);
    const staging = new ImportStaging(service.config.dataDirectory);
    try {
      await receiveFiles(request.raw, query.filename ?? 'upload', staging, service.db.requestPriority);
      return staging;
    } catch (error) {
      staging.spool.close();
      throw error;
    }
  }

  async function runImport(call: ImportCall, staging: ImportStaging, onProgress?: ImportRequest['onProgress']) {
    const disconnect = new AbortController();
    call.reply.raw.on('close', () =>
      disconnect.abort(new InputError('The client disconnected before the import ended')),
    );
    // A pattern for an archive that is the whole body starts inside it.
    const archive = call.query.filename && staging.files[0]?.isExplicit === undefined ? call.query.filename : undefined;
    const query = { ...call.query, root: call.query.root ?? archive };
    const request = { dataset: call.params.dataset, query, staging, signal: disconnect.signal, onProgress };
    service.activeImports.add(request);
    try {
      const report = await importFiles(service.db, { ...request, workers: workerPool.select(staging.bytes) });
      const { jobId, blocker } = hasImportedContent(report) ? await labelArrivals(service, request.dataset) : {};
      if (blocker) report.notes.push({ file: request.dataset, message: `arrivals are not labelled yet: ${blocker}` });
      return { ...report, job: jobId };
    } finally {
      service.activeImports.delete(request);
      staging.spool.close();
    }
  }

  registerRoute(app, api.importFile, async (call) => {
    const result = await runImport(call, await stageUpload(call));
    if (hasImportedContent(result)) return result;
    const messages = result.errors.slice(0, 10).map(({ file, message }) => `${file}: ${message}`);
    const more = result.errors.length > messages.length ? `; and ${result.errors.length - messages.length} more` : '';
    throw new InputError(
      messages.join('; ') + more || describeEmptyImport(result, call.query.filename),
      result.errors[0]?.kind,
    );
  });

  registerRoute(app, api.importWithProgress, async (call) => {
    const staging = await stageUpload(call);
    const events = new PassThrough();
    const sendEvent = (event: ImportEvent) => void events.write(`${JSON.stringify(event)}\n`);
    sendEvent({ done: 0, total: staging.bytes });
    void runImport(call, staging, (done, total) => sendEvent({ done, total }))
      .then((result) => {
        if (!hasImportedContent(result) && result.errors.length === 0) {
          return sendEvent({ failure: describeEmptyImport(result, call.query.filename), empty: true });
        }
        sendEvent({ result: api.importFile.response.parse(result) });
      })
      .catch((err: Error) => {
        if (!(err instanceof InputError)) service.log.error({ err }, 'import failed');
        sendEvent({ failure: err.message });
      })
      .finally(() => events.end());
    call.reply.type('application/x-ndjson; charset=utf-8');
    return events;
  });
};

function hasImportedContent({ imported, duplicates, sideFileCount }: ImportReport): boolean {
  return imported.length + duplicates + sideFileCount > 0;
}

function describeEmptyImport({ notes: [note] }: ImportReport, name = 'upload'): string {
  if (note) return `${note.file}: ${note.message}`;
  return `${name}: nothing in it is in a known trajectory format (docs/formats.md lists them)`;
}

export const registerExampleRoutes: RouteRegistrar = (app, service) => {
  registerRoute(app, loadExamples, async ({ caller }) => {
    const paths = globSync('examples/runs/**/*.json', { cwd: resolvePackagePath() }).sort();
    const files = await Promise.all(
      paths.map(async (path) => ({ path, bytes: await readFile(resolvePackagePath(path)) })),
    );
    const result = await importBytes(service.db, examplesDataset, files, service.config.dataDirectory);

    // Only these runs, since the user may have imported others with the same names.
    const trajectories = [...result.imported.map(({ id }) => id), ...result.duplicate_ids];
    await storeUploadedSheet(createReadStream(resolvePackagePath('examples', 'labels.csv')), 'labels.csv', (rows) =>
      importLabelSheet(service.db, rows, { dataset: examplesDataset, trajectories, caller, policy: 'fail' }),
    );
    return result;
  });
};
