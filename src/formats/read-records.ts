import { hash } from 'node:crypto';
import type { Trajectory } from '../trajectory/model.ts';
import { InputError, type InputErrorKind } from '../util/input-error.ts';
import { isObject, type Json } from '../util/json.ts';
import { CallAudit } from './call-audit.ts';
import type { FileContext, Format } from './format.ts';
import { formats } from './formats.ts';
import { asObjects } from './json-fields.ts';
import { importLimits } from './limits.ts';
import type { JsonRecords } from './records.ts';

export interface ParsedRun {
  run: Trajectory;
  format: Format;
  /** Hash of the source records, independent of whitespace and encoding. */
  sourceHash: string;
}

export interface ParsedRuns {
  runs: ParsedRun[];
  /** In a file with many runs, an invalid run does not prevent reading the others. */
  errors: InputError[];
}

export const unknownFormatMessage = 'the content is not in a known trajectory format (docs/formats.md lists them)';

export function hashSource(source: unknown): string {
  return hash('sha256', serializeForHash(source));
}

/** Canonical serialization. Several times faster than `JSON.stringify` on long strings, which it does not escape. */
function serializeForHash(value: unknown): string {
  if (typeof value === 'string') return `${value.length}"${value}`;
  if (typeof value !== 'object' || value === null) return `${String(value)},`;
  let text = '{';
  if (Array.isArray(value)) for (const item of value) text += serializeForHash(item);
  else for (const key in value) text += `${key.length}:${key}${serializeForHash((value as Json)[key])}`;
  return `${text}}`;
}

/** Stores errors up to a limit and counts the rest, because a file may contain millions of invalid lines. */
class BoundedErrorList {
  readonly #stored: InputError[] = [];
  #omittedCount = 0;

  add(message: string, kind?: InputErrorKind): void {
    if (this.#stored.length < importLimits.invalidLines) this.#stored.push(new InputError(message, kind));
    else this.#omittedCount += 1;
  }

  toArray(): InputError[] {
    if (this.#omittedCount === 0) return this.#stored;
    return [...this.#stored, new InputError(`${this.#omittedCount} more lines or items cannot be read`)];
  }
}

/** Returns undefined if no format in `candidates` matches the records. */
export function readRecords(records: JsonRecords, file: FileContext, candidates = formats): ParsedRuns | undefined {
  const format = detectFormat(asObjects(records.values), candidates);
  if (!format && !records.values.some((value) => detectValueFormat(value, candidates))) return undefined;

  const errors = new BoundedErrorList();
  for (const message of records.lineErrors) errors.add(message);
  if (!format?.allowsPlainText) for (const line of records.textLines) errors.add(`line ${line}: not JSON`);
  if (format?.layout === 'events')
    return { runs: readWithFormat(format, records.values, file), errors: errors.toArray() };

  const runs = records.values.flatMap((value, index) => {
    try {
      const valueFormat = detectValueFormat(value, candidates);
      if (!valueFormat) throw new InputError(unknownFormatMessage);
      return readWithFormat(valueFormat, value, file);
    } catch (error) {
      if (!(error instanceof InputError) || (records.values.length === 1 && !records.lines)) throw error;
      const location = records.lines ? `line ${records.lines[index]}` : `item ${index + 1}`;
      errors.add(`${location}: ${error.message}`, error.kind);
      return [];
    }
  });
  return { runs, errors: errors.toArray() };
}

function detectFormat(records: Json[], candidates: readonly Format[]): Format | undefined {
  return candidates.find((format) => records.some((record) => format.matchesRecord(record)));
}

/** Detects the format of a value that contains a whole run: a document, or an array of events. */
export function detectValueFormat(value: unknown, candidates = formats): Format | undefined {
  const layout = isObject(value) ? 'document' : 'events';
  const matchingLayout = candidates.filter((format) => format.layout === layout);
  return detectFormat(asObjects([value].flat()), matchingLayout);
}

function readWithFormat(format: Format, source: unknown, file: FileContext): ParsedRun[] {
  const context = { ...file, audit: new CallAudit(source) };
  const runs =
    format.layout === 'events' ? format.readRuns(asObjects(source), context) : format.readRuns(source as Json, context);
  context.audit.verifyAllRead(format.name, runs.some(hasActions) ? format.copyKeys : []);
  const documentHash = hashSource(source);
  return runs.map((run, index) => ({ run, format, sourceHash: `${documentHash}/${index}` }));
}

const hasActions = (run: Trajectory): boolean =>
  run.turns.some((turn) => turn.actions.length > 0) || run.children.some(hasActions);
