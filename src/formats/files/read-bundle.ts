import { InputError, type InputErrorKind } from '../../util/input-error.ts';
import { parseJson } from '../../util/json.ts';
import { detectValueFormat, type ParsedRun } from '../read-records.ts';
import { decodeTextLossily } from '../records.ts';
import type { SideFile } from '../side-files.ts';
import { type Bundle, createLogBundle, getParentSession, listBundleFiles } from './bundles.ts';
import { type LogReadResult, readLog } from './read-log.ts';
import { readTrial } from './read-trial.ts';
import type { LoadFile, SourceFile } from './source-file.ts';

export interface FileMessage {
  file: string;
  message: string;
  kind?: InputErrorKind;
}

export interface BundleReadResult {
  path: string;
  runs: ParsedRun[];
  sideFile?: SideFile;
  errors: FileMessage[];
  notes: FileMessage[];
  /** Number of files that are not logs. */
  skipped: number;
}

export function toFileError(file: string, error: unknown): FileMessage {
  if (!(error instanceof InputError)) throw error;
  return { file, message: error.message, kind: error.kind };
}

/** Input errors are returned in the result, not thrown. */
export function readBundle(bundle: Bundle, load: LoadFile): BundleReadResult[] {
  const { path } = bundle;
  if (bundle.kind === 'log') {
    const log = readLog(bundle, load);
    const parentSession = getParentSession(bundle);
    if (parentSession && log.runs.length > 0) {
      log.notes.push(
        `this subagent's parent session ${parentSession.slice(0, 80)} is not in the import, so it is a top-level run`,
      );
    }
    // A partially read event log would be mistaken for the whole run.
    const isIncomplete = log.errors.length > 0 && log.runs[0]?.format.layout === 'events';
    return [toBundleResult(bundle, isIncomplete ? { ...log, runs: [], errors: log.errors.slice(0, 1) } : log)];
  }
  try {
    const trial = readTrial(bundle, load);
    if (trial) return [toBundleResult(bundle, trial)];
  } catch (error) {
    return [{ path, runs: [], errors: [toFileError(path, error)], notes: [], skipped: 0 }];
  }
  return [...bundle.records.map(createLogBundle), ...bundle.logs].flatMap((log) => readBundle(log, load));
}

function toBundleResult(bundle: Bundle, { runs, errors, notes, sideFile }: LogReadResult): BundleReadResult {
  const { path } = bundle;
  return {
    // Use a path inside the trial directory, so that path patterns and adjacent reports match it.
    path: bundle.kind === 'trial' ? `${path}/result.json` : path,
    runs,
    sideFile,
    errors: errors.map((error) => toFileError(path, error)),
    notes: notes.map((message) => ({ file: path, message })),
    skipped: runs.length + errors.length === 0 && !sideFile ? listBundleFiles(bundle).length : 0,
  };
}

const newline = 10;

/** Splits a file with one run per line into parts of about `partSize` bytes. Returns any other file unsplit. */
export function splitJsonLines(file: SourceFile, partSize: number, load: LoadFile): SourceFile[] {
  const parts: SourceFile[] = [];
  let start = 0;
  let firstLine = 1;
  for (let offset = 0; offset < file.size; offset += partSize) {
    const block = load({ ...file, offset: file.offset + offset, size: Math.min(partSize, file.size - offset) });
    const end = offset + block.length === file.size ? file.size : offset + block.lastIndexOf(newline) + 1;
    if (end === offset) continue;
    const part = { ...file, offset: file.offset + start, size: end - start, firstLine };
    for (let index = block.indexOf(newline); index >= 0; index = block.indexOf(newline, index + 1)) firstLine += 1;
    if (parts.length === 0 && !startsWithRun(load(part))) return [file];
    parts.push(part);
    start = end;
  }
  return parts;
}

/** Checks five lines, so that one invalid first line does not determine the result. */
function startsWithRun(bytes: Uint8Array): boolean {
  const isUtf16 = bytes[0] === 0xff || bytes[0] === 0xfe;
  const lines = decodeTextLossily(bytes).split('\n', 5);
  return !isUtf16 && lines.some((line) => /^[[{]/.test(line) && detectValueFormat(parseJson(line)) !== undefined);
}
