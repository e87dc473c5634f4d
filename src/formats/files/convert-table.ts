import { writeFileSync } from 'node:fs';
import { InputError } from '../../util/input-error.ts';
import type { Json } from '../../util/json.ts';
import { createLimitError, importLimits } from '../limits.ts';
import { isSideTableHeader } from '../side-files.ts';
import { MissingHeaderError, readParquetRecords, readTableRows } from '../table.ts';
import { isLabelSheetHeader } from './file-detection.ts';
import type { SourceFile } from './source-file.ts';
import { coalesceChunks, readRange } from './spool.ts';

export interface TableConversion {
  /** File descriptor of the spool that contains `file`. */
  spool: number;
  spoolSize: number;
  file: SourceFile;
}

/**
 * Appends the rows of a Parquet or .xlsx file to the spool as JSON Lines, so that they are read like any other rows.
 * Returns the file at its new location. No other writer may use the spool meanwhile.
 */
export async function convertTable({ spool, spoolSize, file }: TableConversion): Promise<SourceFile> {
  const converted: SourceFile = { ...file, offset: spoolSize, size: 0 };
  const maxBytes = Math.min(
    importLimits.importBytes,
    Math.max(importLimits.runBytes, file.size * importLimits.unpackRatio),
  );
  async function* serializeRows(): AsyncGenerator<Buffer> {
    for await (const row of readRows(spool, file)) yield Buffer.from(`${JSON.stringify(row)}\n`);
  }
  try {
    for await (const block of coalesceChunks(serializeRows())) {
      if (converted.size + block.length > maxBytes) throw createLimitError('the decompressed table', maxBytes, 'bytes');
      writeFileSync(spool, block);
      converted.size += block.length;
    }
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    converted.unreadable =
      error instanceof MissingHeaderError
        ? { message: 'no worksheet has the columns "task" and "outcome", or "instance_id" and "resolved"' }
        : { message: error.message, isError: true };
  }
  return converted;
}

async function* readRows(spool: number, { offset, size, tableFormat }: SourceFile): AsyncGenerator<Json> {
  if (tableFormat === 'parquet') {
    const slice = (start: number, end = size) => {
      // Offsets come from the file's own metadata, and must not reach other files in the spool.
      if (!(start >= 0 && start <= end && end <= size)) throw new RangeError('an offset is outside the file');
      return new Uint8Array(readRange(spool, offset + start, end - start)).buffer;
    };
    yield* readParquetRecords({ byteLength: size, slice });
    return;
  }
  const isHeader = (columns: string[]) => isSideTableHeader(columns) || isLabelSheetHeader(columns);
  for await (const { cells } of readTableRows(readRange(spool, offset, size), isHeader)) yield cells;
}
