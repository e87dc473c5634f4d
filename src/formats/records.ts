import { isUtf8 } from 'node:buffer';
import { InputError } from '../util/input-error.ts';
import { createLimitError, importLimits } from './limits.ts';

/** The JSON values in a file: a single document, the items of an array, or JSON Lines. */
export interface JsonRecords {
  values: unknown[];
  /** Line number of each value in a JSON Lines file. */
  lines?: number[];
  /** Error messages for lines that start as JSON but fail to parse. */
  lineErrors: string[];
  /** Numbers of plain-text lines, which agents' stdout streams interleave with JSON. */
  textLines: number[];
}

function detectEncoding(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'UTF-16LE';
  return bytes[0] === 0xfe && bytes[1] === 0xff ? 'UTF-16BE' : 'UTF-8';
}

/** Like `decodeText`, but replaces invalid bytes. For detecting the type of a file, never for storing its content. */
export function decodeTextLossily(bytes: Uint8Array): string {
  return new TextDecoder(detectEncoding(bytes)).decode(bytes);
}

/** Decodes UTF-8, or UTF-16 if a byte order mark is present. Throws an `InputError` on invalid bytes. */
export function decodeText(bytes: Uint8Array, firstLine = 1): string {
  const encoding = detectEncoding(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    // Latin-1 maps each byte to one character, so the lines keep their bytes.
    const lines = encoding === 'UTF-8' ? Buffer.from(bytes).toString('latin1').split('\n') : [];
    const index = lines.findIndex((text) => !isUtf8(Buffer.from(text, 'latin1')));
    throw new InputError(
      `${index < 0 ? 'the file' : `line ${firstLine + index}`} has bytes that are not valid ${encoding}; ` +
        'save the file as UTF-8 (in Excel: "CSV UTF-8")',
    );
  }
}

export function startsAsJson(text: string): boolean {
  return /^\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[[{\]]|$))/.test(text);
}

/** Throws if `text` is a single invalid document. */
export function parseRecords(text: string): JsonRecords {
  if (!startsAsJson(text)) return parseLines(text);
  try {
    return { values: [parseJsonValue(text)].flat(), lineErrors: [], textLines: [] };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    // Some lines of an indented document are valid JSON by themselves, so it must not be parsed as JSON Lines.
    const indented = /^(?:\[|\{|\[\{)\s*\n/.test(text.trimStart());
    const records = indented ? parseConcatenatedDocuments(text) : parseLines(text);
    if (records.values.length === 0) throw new InputError(describeParseError(error, text));
    return records;
  }
}

export function parseLines(text: string, firstLine = 1): JsonRecords {
  return parseSegments(text.split('\n'), firstLine);
}

/** Parses concatenated indented documents, as produced by `cat *.json`. */
function parseConcatenatedDocuments(text: string): JsonRecords {
  const segments = text.split(/(?<=\n\})(?=\r?\n?\{)/);
  return parseSegments(segments, 1, (segment) => segment.split('\n').length - 1);
}

function parseSegments(segments: string[], firstLine: number, countLines = (_segment: string) => 1): JsonRecords {
  const records: Required<JsonRecords> = { values: [], lines: [], lineErrors: [], textLines: [] };
  let line = firstLine;
  for (const segment of segments) {
    try {
      if (startsAsJson(segment)) {
        for (const value of parseAdjacentValues(segment)) {
          records.values.push(value);
          records.lines.push(line);
        }
      } else if (segment.trim()) records.textLines.push(line);
    } catch (error) {
      if (!(error instanceof SyntaxError || error instanceof InputError)) throw error;
      const count = records.lineErrors.push(`line ${line}: ${describeParseError(error, segment)}`);
      if (count > importLimits.invalidLines) {
        throw new InputError(`${records.lineErrors[0]}; more than ${importLimits.invalidLines} lines are invalid`);
      }
    }
    line += countLines(segment);
  }
  return records;
}

/** Parses one value, or several with no line break between them, as concurrent appends to a log produce. */
function parseAdjacentValues(text: string): unknown[] {
  try {
    return [parseJsonValue(text)];
  } catch (error) {
    if (!/^[^"]*after JSON/.test(String(error))) throw error;
  }
  const values: unknown[] = [];
  let [start, depth, inString] = [0, 0, false];
  for (const { 0: token, index } of text.matchAll(/\\.|["[\]{}]/g)) {
    if (token === '"') inString = !inString;
    else if (!inString && (token === '{' || token === '[')) depth += 1;
    else if (!inString && --depth === 0) {
      values.push(parseJsonValue(text.slice(start, index + 1)));
      start = index + 1;
    }
  }
  if (text.slice(start).trim()) throw new InputError(`incomplete JSON or other text follows position ${start}`);
  return values;
}

function parseJsonValue(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    if (!/token '[NI]'|minus sign/.test(String(error))) throw error;
    value = JSON.parse(replaceNonFinite(text));
  }
  validateDepth(value, importLimits.jsonDepth);
  return value;
}

/** Replaces the bare NaN and Infinity that Python's json module writes with null. */
function replaceNonFinite(text: string): string {
  let inString = false;
  return text.replace(/\\.|"|NaN|-?Infinity/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || token.startsWith('\\') ? token : 'null';
  });
}

function validateDepth(value: unknown, maxDepth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (maxDepth === 0) throw createLimitError('the nesting of its JSON', importLimits.jsonDepth, 'levels');
  for (const inner of Array.isArray(value) ? value : Object.values(value)) validateDepth(inner, maxDepth - 1);
}

function describeParseError(error: Error, text: string): string {
  if (error instanceof InputError) return error.message;
  // Strip the quoted file excerpt, so that file content cannot match the patterns below.
  const parserMessage = error.message.replace(/".*/s, '');
  const position = Number(/position (\d+)/.exec(parserMessage)?.[1]);
  const isTruncated = /end of JSON|Unterminated/.test(parserMessage) || position >= text.trimEnd().length;
  return isTruncated ? 'the JSON is cut off before its end' : `not valid JSON (${error.message})`;
}
