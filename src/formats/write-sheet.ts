import { stringify } from 'csv-stringify/sync';
import { stringifyPrintableJson } from '../util/json.ts';

/** An object is nested in JSON Lines, and is JSON text in CSV. */
export type SheetCell = string | number | boolean | object | null | undefined;
type SheetRecord = Record<string, SheetCell>;
export type SheetFormat = 'csv' | 'jsonl';

/**
 * A spreadsheet whose list separator is not the comma ignores our quoting, and starts a new cell after its separator
 * or a line break. An apostrophe is inserted wherever such a cell would begin a formula.
 */
const cellStart = String.raw`(?<=^|[;|\t\r\n])`;
const formula = String.raw`(?='*[ "]*[=+\-@＝＋－＠])`;
const formulaPosition = new RegExp(cellStart + formula, 'g');
const formulaEscape = new RegExp(`${cellStart}'${formula}`, 'g');

const escapeFormula = (text: string): string => text.replace(formulaPosition, "'");
export const unescapeFormula = (cell: string): string => (cell.includes("'") ? cell.replace(formulaEscape, '') : cell);

const formatCsv = (rows: SheetCell[][]) =>
  stringify(rows, {
    cast: { string: escapeFormula, boolean: String, object: (value) => escapeFormula(JSON.stringify(value)) },
    quoted_match: /[;|\t\r]/,
  });

interface SheetWriter {
  header: string;
  /** Every key of a row must be a column. */
  formatRows(rows: readonly SheetRecord[]): string;
  /** Formats adjacent cells of a row, as input to `joinLine`. */
  formatCells(cells: SheetRecord): string;
  joinLine(parts: readonly string[]): string;
}

export function createSheetWriter(format: SheetFormat, columns: readonly string[]): SheetWriter {
  if (format === 'csv') {
    return {
      header: formatCsv([[...columns]]),
      formatRows: (rows) => formatCsv(rows.map((row) => columns.map((column) => row[column]))),
      formatCells: (cells) => formatCsv([Object.values(cells)]).slice(0, -1),
      joinLine: (parts) => `${parts.join(',')}\n`,
    };
  }
  return {
    header: '',
    formatRows: (rows) => rows.map((row) => `${stringifyPrintableJson(row)}\n`).join(''),
    formatCells: (cells) => stringifyPrintableJson(cells).slice(1, -1),
    joinLine: (parts) => `{${parts.join(',')}}\n`,
  };
}

/** Streams a sheet as text, one chunk per batch of rows. */
export async function* writeSheet(
  format: SheetFormat,
  columns: readonly string[],
  batches: AsyncIterable<readonly SheetRecord[]> | Iterable<readonly SheetRecord[]>,
): AsyncGenerator<string> {
  const sheet = createSheetWriter(format, columns);
  yield sheet.header;
  for await (const rows of batches) yield sheet.formatRows(rows);
}
