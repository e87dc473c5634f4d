import { InputError } from '../util/input-error.ts';
import { MissingHeaderError, readTableRows, type SheetRow } from './table.ts';

export type { SheetRow };

const rowsPerBatch = 5_000;

function isLabelSheetHeader(columns: string[]): boolean {
  return columns.includes('label') && ['trajectory', 'task', 'item'].some((key) => columns.includes(key));
}

/** Yields the rows of a label or audit sheet in batches. The caller validates the cells. */
export async function* readLabelSheet(bytes: Uint8Array): AsyncGenerator<SheetRow[]> {
  let batch: SheetRow[] = [];
  try {
    for await (const row of readTableRows(bytes, isLabelSheetHeader)) {
      // An earlier conversion damaged the name, which would otherwise become a second rater.
      if (row.cells.rater?.includes('\uFFFD')) {
        throw new InputError(`row ${row.line}: the text is not UTF-8; save the sheet as "CSV UTF-8"`);
      }
      if (batch.push(row) === rowsPerBatch) {
        yield batch;
        batch = [];
      }
    }
  } catch (error) {
    if (!(error instanceof MissingHeaderError)) throw error;
    throw new InputError(
      `${error.message}: a label sheet needs the columns "label" and "trajectory" (or "task", or an audit's "item")`,
    );
  }
  if (batch.length > 0) yield batch;
}
