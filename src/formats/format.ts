import type { Trajectory } from '../trajectory/model.ts';
import type { Json } from '../util/json.ts';
import type { CallAudit } from './call-audit.ts';

/** Access to the import that contains a file. */
export interface FileContext {
  path: string;
  /** Returns the document at the relative path `reference`, if that file is in the same import. */
  readReference(reference: string): Json | undefined;
  /** Yields the records of other sessions in the same directory that start with the same message. */
  readRelatedSessions(): Iterable<Json[]>;
  /** Reports a non-fatal message to the user. */
  addNote(message: string): void;
}

/** Context of one `readRuns` call. */
export interface ReadContext extends FileContext {
  audit: CallAudit;
}

interface FormatInfo {
  /** Display name in messages and documentation. */
  name: string;
  /** Usually converted from another log, or partial. Given equal action counts, a non-derived log is preferred. */
  isDerived?: true;
  /** The log is captured stdout, so plain-text warnings may appear between JSON lines. */
  allowsPlainText?: true;
  /** Keys under which the format repeats calls. `CallAudit` skips them if the run has at least one action. */
  copyKeys?: readonly string[];
}

/** One JSON object contains whole runs. A file may contain many such objects, as an array or as JSON Lines. */
export interface DocumentFormat extends FormatInfo {
  layout: 'document';
  matchesRecord(document: Json): boolean;
  readRuns(document: Json, context: ReadContext): Trajectory[];
}

/** All objects in a file are events of one run. One matching event identifies the format. */
export interface EventFormat extends FormatInfo {
  layout: 'events';
  matchesRecord(event: Json): boolean;
  readRuns(events: Json[], context: ReadContext): Trajectory[];
}

export type Format = DocumentFormat | EventFormat;
