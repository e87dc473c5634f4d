import { InputError, prefixErrorLocation } from '../../util/input-error.ts';
import type { Json } from '../../util/json.ts';
import type { FileContext } from '../format.ts';
import { formats } from '../formats.ts';
import { asObjects } from '../json-fields.ts';
import { createLimitError, importLimits } from '../limits.ts';
import { type ParsedRuns, readRecords, unknownFormatMessage } from '../read-records.ts';
import { decodeText, decodeTextLossily, type JsonRecords, parseLines, parseRecords, startsAsJson } from '../records.ts';
import { readSideFile, readSideTable, type SideFile } from '../side-files.ts';
import type { LogBundle } from './bundles.ts';
import { checkSkippedFile, hasAuxiliaryName } from './file-detection.ts';
import { resolveCandidatePaths } from './file-relations.ts';
import { getLowercaseName, hasJsonName, type LoadFile, type SourceFile } from './source-file.ts';

export interface LogReadResult extends ParsedRuns {
  sideFile?: SideFile;
  notes: string[];
}

type FileContent = Partial<ParsedRuns> & { sideFile?: SideFile };

/** A result without runs, errors and a side file means that the file is skipped. */
export function readLog(bundle: LogBundle, load: LoadFile): LogReadResult {
  const notes = new Set<string>();
  try {
    const content = readContent(bundle, load, createFileContext(bundle, load, notes));
    return attachSubagents({ runs: [], errors: [], ...content, notes: [...notes] }, bundle, load);
  } catch (error) {
    if (error instanceof InputError) return { runs: [], errors: [error], notes: [] };
    throw error;
  }
}

function readContent(bundle: LogBundle, load: LoadFile, context: FileContext): FileContent {
  const [file] = bundle.parts;
  if (!file) return {};
  if (file.path !== bundle.path) {
    const values = bundle.parts.flatMap((part) => readRelatedFile(part, load));
    const parsed = readRecords({ values, lineErrors: [], textLines: [] }, context);
    if (!parsed) throw new InputError(unknownFormatMessage);
    return parsed;
  }
  if (file.unreadable) {
    if (file.isExplicit || file.unreadable.isError) throw new InputError(file.unreadable.message);
    context.addNote(`skipped: ${file.unreadable.message}`);
    return {};
  }

  const text = decodeTextLossily(loadWithinLimit(file, load));
  const isJson = startsAsJson(text) || hasJsonName(file.path);
  const content = isJson ? readJsonFile(file, text, context) : readTextFile(file, text, context);
  // The encoding matters only in a file that is used. A log that was cut off may end inside a character.
  if ((content.runs || content.sideFile) && text.slice(0, isJson || content.runs ? -1 : undefined).includes('\uFFFD')) {
    decodeText(load(file), file.firstLine);
  }
  return content;
}

/** Reads captured stdout that has JSON lines among other text, or a CSV table. */
function readTextFile(file: SourceFile, text: string, context: FileContext): FileContent {
  const streamFormats = formats.filter((format) => format.allowsPlainText);
  const records = /^\{"/m.test(text) ? parseLines(text) : undefined;
  const parsed = records && readRecords(records, context, streamFormats);
  if (parsed) return parsed;
  const sideFile = readSideTable(text, file.path);
  return sideFile ? { sideFile } : skipFile(file, records, text, context);
}

function readJsonFile(file: SourceFile, text: string, context: FileContext): FileContent {
  let records: JsonRecords;
  try {
    records = file.firstLine ? parseLines(text, file.firstLine) : parseRecords(text);
  } catch (error) {
    if (error instanceof InputError && hasAuxiliaryName(file)) return {};
    throw error;
  }
  const parsed = readRecords(records, context);
  if (parsed) return parsed.runs.length === 0 && hasAuxiliaryName(file) ? {} : parsed;

  try {
    const sideFile = readSideFile(asObjects(records.values), file.path);
    const error = records.textLines[0] ? `line ${records.textLines[0]}: not JSON` : records.lineErrors[0];
    if (error && (sideFile || hasJsonName(file.path))) throw new InputError(error);
    if (sideFile) return { sideFile };
    return hasAuxiliaryName(file) ? {} : skipFile(file, records, '', context);
  } catch (error) {
    if (error instanceof InputError && hasAuxiliaryName(file)) return {};
    throw error;
  }
}

function skipFile(file: SourceFile, records: JsonRecords | undefined, text: string, context: FileContext): FileContent {
  const note = checkSkippedFile(file, records?.values ?? [], text);
  if (note) context.addNote(note);
  return {};
}

function loadWithinLimit(file: SourceFile, load: LoadFile): Uint8Array {
  if (file.size > importLimits.runBytes) throw createLimitError('the file', importLimits.runBytes, 'bytes');
  return load(file);
}

/** Reads the records of a file that belongs to another log. Throws on any invalid record. */
export function readRelatedFile(file: SourceFile, load: LoadFile): Json[] {
  try {
    const { values, lineErrors } = parseRecords(decodeText(loadWithinLimit(file, load)));
    if (lineErrors[0] || values.length === 0) throw new InputError(lineErrors[0] ?? 'the file contains no JSON');
    return asObjects(values);
  } catch (error) {
    throw prefixErrorLocation(getLowercaseName(file), error);
  }
}

function createFileContext(bundle: LogBundle, load: LoadFile, notes: Set<string>): FileContext {
  const { path, parts, companions, relatedSessions = [] } = bundle;
  // Each file is returned once, which breaks reference cycles.
  const unread = new Map(companions.map((file) => [file.path, file]));
  return {
    path,
    addNote: (message) => notes.add(message),
    readReference(reference) {
      const sourcePath = parts[0]?.path === path ? path : `${path}/events`;
      const [file] = resolveCandidatePaths(reference, sourcePath).flatMap((candidate) => unread.get(candidate) ?? []);
      if (!file) return undefined;
      unread.delete(file.path);
      return readRelatedFile(file, load)[0];
    },
    *readRelatedSessions() {
      // Errors in these files are reported when their own bundles are read.
      for (const file of relatedSessions) yield asObjects(parseLines(decodeTextLossily(load(file))).values);
    },
  };
}

function attachSubagents(result: LogReadResult, { subagents }: LogBundle, load: LoadFile): LogReadResult {
  for (const subagent of subagents) {
    const { runs, errors, notes } = readLog(subagent, load);
    const name = getLowercaseName(subagent);
    const parent = result.runs[0]?.run;
    if (parent) parent.children.push(...runs.map(({ run }) => run));
    else result.runs.push(...runs);
    result.errors.push(...errors.map((error) => prefixErrorLocation(name, error)));
    result.notes.push(...notes.map((note) => `${name}: ${note}`));
  }
  return result;
}
