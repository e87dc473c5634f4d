import { readLabelSheet, type SheetRow } from '../formats/label-sheet.ts';
import { InputError, type InputErrorKind } from '../util/input-error.ts';

/** An error's class does not survive the copy between threads, so an `InputError` is returned as data. */
type BatchResult = { rows: SheetRow[] | undefined } | { message: string; kind: InputErrorKind };

// Each sheet has a thread of its own.
let batches: AsyncGenerator<SheetRow[], void> | undefined;

/** Returns the next batch of rows. The first call passes the sheet's `bytes`. */
export async function readNextBatch(bytes: Uint8Array | undefined): Promise<BatchResult> {
  if (bytes) batches = readLabelSheet(bytes);
  try {
    return { rows: (await batches?.next())?.value ?? undefined };
  } catch (error) {
    if (error instanceof InputError) return { message: error.message, kind: error.kind };
    throw error;
  }
}
