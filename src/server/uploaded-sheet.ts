import type { Readable } from 'node:stream';
import { isAuditSheet, storeAuditSheet } from '../audits/audit-sheet.ts';
import type { SheetRow } from '../formats/label-sheet.ts';
import { importLabelSheet, type LabelImportRequest } from '../labels/import-labels.ts';
import type { SheetImportResult } from '../labels/sheet-merge.ts';
import { readSheetInThread } from '../labels/sheet-reader.ts';
import type { Database } from '../store/database.ts';
import { InputError, prefixErrorLocation } from '../util/input-error.ts';
import { readUpload } from './bodies.ts';

/** Just below Node's maximum string length. */
const maxSheetBytes = 500 * 1024 ** 2;

/** Passes the sheet's rows to `store`, and prefixes input errors with `filename`. */
export async function storeUploadedSheet(
  upload: Readable,
  filename: string,
  store: (batches: AsyncGenerator<SheetRow[]>) => Promise<SheetImportResult>,
): Promise<SheetImportResult> {
  try {
    return await readUpload(upload, maxSheetBytes, 'the file', async (bytes) => {
      if (bytes.length === 0) throw new InputError('it is empty, so there is no label to store');
      await using batches = readSheetInThread(bytes);
      return await store(batches);
    });
  } catch (error) {
    throw prefixErrorLocation(filename, error);
  }
}

/** Accepts label rows or an audit sheet, distinguished by the first batch of rows. */
export async function importLabelOrAuditSheet(
  db: Database,
  batches: AsyncGenerator<SheetRow[]>,
  request: LabelImportRequest,
): Promise<SheetImportResult> {
  const first = await batches.next();
  async function* replayBatches() {
    if (!first.done) yield first.value;
    yield* batches;
  }
  return !first.done && isAuditSheet(first.value)
    ? storeAuditSheet(db, replayBatches(), request)
    : importLabelSheet(db, replayBatches(), request);
}
