import { Readable } from 'node:stream';
import { brotliDecompressSync, gunzipSync, zstdDecompressSync } from 'node:zlib';
import { CsvError, parse as createCsvParser, type Options } from 'csv-parse';
import { parse as parseCsv } from 'csv-parse/sync';
import type { AsyncBuffer, Compressors } from 'hyparquet';
import { InputError } from '../util/input-error.ts';
import { isObject, type Json } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';
import { createLimitError } from './limits.ts';
import { decodeText, type JsonRecords, parseLines, parseRecords } from './records.ts';
import { unescapeFormula } from './write-sheet.ts';

export interface SheetRow {
  /** The row number that a spreadsheet or an editor shows, for error messages. */
  line: number;
  /** Text by column name, which is in lower case with `_` for spaces. An empty cell is absent. */
  cells: Record<string, string>;
}

/** Identifies the header row of a CSV file or a worksheet, which may follow a title. */
export type HeaderTest = (columns: string[]) => boolean;

/** No row of a CSV file or a workbook satisfies the `HeaderTest`. */
export class MissingHeaderError extends InputError {}

interface Header {
  line: number;
  columns: string[];
}

const delimiters = [',', ';', '\t', '|'];
const maxRowsAboveHeader = 20;
const chunkLength = 1024 ** 2;
/** A JSON document and a workbook are parsed whole. */
const maxDocumentBytes = 64 * 1024 ** 2;

/** Detects a binary table from the first bytes of a file. Any zip archive is reported as `xlsx`. */
export function detectBinaryTable(head: Uint8Array): 'parquet' | 'xlsx' | undefined {
  const magic = String.fromCharCode(...head.subarray(0, 4));
  if (magic === 'PAR1') return 'parquet';
  return magic === 'PK\x03\x04' ? 'xlsx' : undefined;
}

/** Yields the non-empty rows of a CSV, JSON, JSON Lines, Parquet or .xlsx file. The format is detected from `bytes`. */
export async function* readTableRows(bytes: Uint8Array, isHeader: HeaderTest): AsyncGenerator<SheetRow> {
  for await (const row of selectRows(bytes, isHeader)) if (hasCells(row)) yield row;
}

function selectRows(bytes: Uint8Array, isHeader: HeaderTest): AsyncIterable<SheetRow> | Iterable<SheetRow> {
  const format = detectBinaryTable(bytes);
  if (format === 'parquet') return readParquetRows(bytes);
  if (format === 'xlsx') return readWorkbookRows(bytes, isHeader);
  const text = decodeText(bytes);
  return /^\s*(?:\{|\[\s*[{\]])/.test(text) ? readJsonRows(text) : readCsvRows(text, isHeader);
}

/** Returns the non-empty rows of a CSV file, or undefined if it has no such header. */
export function readCsvTable(text: string, isHeader: HeaderTest): SheetRow[] | undefined {
  try {
    const header = findCsvHeader(text, isHeader);
    if (!header) return undefined;
    const grid = parseCsv(text, buildCsvOptions(header.delimiter));
    return grid.map((cells, index) => toGridRow(header, index + 1, cells)).filter(hasCells);
  } catch (error) {
    throw describeCsvError(error);
  }
}

export function normalizeColumnName(heading: string): string {
  return heading
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
}

const hasCells = ({ cells }: SheetRow): boolean => Object.keys(cells).length > 0;

function toSheetRow(line: number, columns: string[], values: string[]): SheetRow {
  const cells: SheetRow['cells'] = {};
  columns.forEach((column, index) => {
    const value = values[index] ?? '';
    const trimmed = value.trim();
    // Multi-line text is not trimmed: a patch needs its final line break.
    if (column && trimmed) cells[column] = sanitizeText(trimmed.includes('\n') ? value : trimmed);
  });
  return { line, cells };
}

function stringifyCell(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value instanceof Date) return value.toISOString();
  return value === null || value === undefined ? '' : JSON.stringify(value);
}

function findHeader(grid: string[][], isHeader: HeaderTest): Header | undefined {
  const leadingRows = grid.slice(0, maxRowsAboveHeader).map((row) => row.map(normalizeColumnName));
  const index = leadingRows.findIndex(isHeader);
  const columns = leadingRows[index];
  if (!columns) return undefined;
  const repeated = columns.find((name, columnIndex) => name && columns.indexOf(name) !== columnIndex);
  if (repeated) throw new InputError(`row ${index + 1}: the column "${repeated}" appears twice`);
  return { line: index + 1, columns };
}

/** Returns no cells for the header, the rows above it, and its repetitions in concatenated files. */
function toGridRow({ line: headerLine, columns }: Header, line: number, values: string[]): SheetRow {
  const isRepeatedHeader = values.every((value, index) => normalizeColumnName(value.slice(0, 200)) === columns[index]);
  if (line <= headerLine || isRepeatedHeader) return { line, cells: {} };
  if (values.slice(columns.length).some((value) => value.trim())) {
    throw new InputError(`row ${line}: it has ${values.length} cells, and the header has ${columns.length}`);
  }
  return toSheetRow(line, columns, values.map(unescapeFormula));
}

function buildCsvOptions(delimiter: string) {
  return {
    delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: delimiter !== '\t',
  } satisfies Options;
}

function describeCsvError(error: unknown): unknown {
  return error instanceof CsvError ? new InputError(`not valid CSV: ${error.message}`) : error;
}

function findCsvHeader(text: string, isHeader: HeaderTest): (Header & { delimiter: string }) | undefined {
  for (const delimiter of delimiters) {
    const options = { ...buildCsvOptions(delimiter), to: maxRowsAboveHeader, skip_records_with_error: true };
    const header = findHeader(parseCsv(text.slice(0, 65_536), options), isHeader);
    if (header) return { ...header, delimiter };
  }
  return undefined;
}

/** Each chunk ends after a line break, or with `text`. */
function* splitChunks(text: string): Generator<string> {
  for (let start = 0; start < text.length;) {
    const end = text.indexOf('\n', start + chunkLength) + 1 || text.length;
    yield text.slice(start, end);
    start = end;
  }
}

async function* readCsvRows(text: string, isHeader: HeaderTest): AsyncGenerator<SheetRow> {
  try {
    const header = findCsvHeader(text, isHeader);
    if (!header) throw new MissingHeaderError('no header row found');
    const parser = createCsvParser(buildCsvOptions(header.delimiter));
    const grid: AsyncIterable<string[]> = Readable.from(splitChunks(text)).pipe(parser);
    let line = 0;
    for await (const values of grid) yield toGridRow(header, ++line, values);
  } catch (error) {
    throw describeCsvError(error);
  }
}

function* readJsonRows(text: string): Generator<SheetRow> {
  if (!/^\s*\{.*\}[ \t\r]*\n/.test(text)) {
    if (text.length > maxDocumentBytes) {
      throw createLimitError('a sheet that is one JSON document', maxDocumentBytes, 'bytes');
    }
    yield* toJsonRows(parseRecords(text));
    return;
  }
  let line = 1;
  for (const chunk of splitChunks(text)) {
    yield* toJsonRows(parseLines(chunk, line));
    line += chunk.split('\n').length - 1;
  }
}

function toJsonRows({ values, lines, lineErrors, textLines }: JsonRecords): SheetRow[] {
  if (lineErrors[0]) throw new InputError(lineErrors[0]);
  if (textLines[0]) throw new InputError(`line ${textLines[0]}: not a JSON object`);
  return values.map((value, index) => toRecordRow(lines?.[index] ?? index + 1, value));
}

/** The keys of a nested `setting` object become columns. */
function toRecordRow(line: number, record: unknown): SheetRow {
  if (!isObject(record)) throw new InputError(`row ${line}: not a JSON object`);
  const { setting, ...otherFields } = record;
  const fields: Json = isObject(setting) ? { ...setting, ...otherFields } : record;
  return toSheetRow(line, Object.keys(fields).map(normalizeColumnName), Object.values(fields).map(stringifyCell));
}

/** Reads every worksheet that has the header. Other worksheets, such as a legend, are ignored. */
async function* readWorkbookRows(bytes: Uint8Array, isHeader: HeaderTest): AsyncGenerator<SheetRow> {
  if (bytes.length > maxDocumentBytes) throw createLimitError('an .xlsx file', maxDocumentBytes, 'bytes');
  const { default: readWorkbook } = await import('read-excel-file/node');
  const worksheets = await readWorkbook(Buffer.from(bytes), { trim: false }).catch((error: Error) => {
    throw new InputError(`not a valid .xlsx file (${error.message}); save it again as .xlsx or as "CSV UTF-8"`);
  });
  let hasHeader = false;
  for (const { data } of worksheets) {
    const grid = data.map((row) => row.map(stringifyCell));
    const header = findHeader(grid, isHeader);
    if (!header) continue;
    hasHeader = true;
    for (const [index, values] of grid.entries()) yield toGridRow(header, index + 1, values);
  }
  if (!hasHeader) throw new MissingHeaderError('no header row found');
}

const compressors: Compressors = {
  GZIP: (input) => gunzipSync(input),
  BROTLI: (input) => brotliDecompressSync(input),
  ZSTD: (input) => zstdDecompressSync(input),
};

/** Yields the rows of a Parquet file as JSON values, with nested columns intact. One row group is in memory at a time. */
export async function* readParquetRecords(file: AsyncBuffer): AsyncGenerator<Json> {
  const { parquetMetadataAsync, parquetReadObjects, toJson } = await import('hyparquet');
  const rejectFile = (error: Error): never => {
    throw new InputError(`not a readable Parquet file (${error.message}); download or write it again`);
  };
  const metadata = await parquetMetadataAsync(file).catch(rejectFile);
  let rowStart = 0;
  for (const rowGroup of metadata.row_groups) {
    const rowEnd = rowStart + Number(rowGroup.num_rows);
    const records = await parquetReadObjects({ file, metadata, compressors, rowStart, rowEnd }).catch(rejectFile);
    for (const record of records) yield toJson(record) as Json;
    rowStart = rowEnd;
  }
}

async function* readParquetRows(bytes: Uint8Array): AsyncGenerator<SheetRow> {
  let line = 0;
  for await (const record of readParquetRecords(new Uint8Array(bytes).buffer)) yield toRecordRow(++line, record);
}
