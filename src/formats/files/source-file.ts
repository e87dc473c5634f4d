import { posix } from 'node:path';
import { decodeTextLossily } from '../records.ts';

/** A file of an import, or a range of its lines. Plain data, so that it can be posted to a worker thread. */
export interface SourceFile {
  /** Uses forward slashes. An archive appears as a directory in the paths of its entries. */
  path: string;
  /** Set if the file is read from this path instead of the import's spool. */
  diskPath?: string;
  /** Byte offset in `diskPath` or in the spool. */
  offset: number;
  size: number;
  /** The user specified this file directly, not through its directory. */
  isExplicit?: boolean;
  /** Set on a part of a long JSON Lines file. */
  firstLine?: number;
  /** Paths of its continuation and subagent files. */
  references?: string[];
  /** The session id at the start of the file, for formats whose file names do not give it. */
  session?: string;
  /** Id of the first message of a Claude Code session. A fork has the same one as its parent. */
  firstMessageId?: string;
  /** Set on a message file of OpenCode's storage directory. */
  storedMessageId?: string;
  /** Set on a binary table, whose bytes `convertTable` replaces with JSON Lines. */
  tableFormat?: 'parquet' | 'xlsx';
  /** Why the file cannot be read. Without `isError`, this is a note unless the file `isExplicit`. */
  unreadable?: { message: string; isError?: true };
  /** Set on a subagent's log: the id of the session that started it. */
  parentSession?: string;
  /** The file is the `result.json` or `config.json` of a Harbor trial. */
  belongsToTrial?: boolean;
}

export type LoadFile = (file: SourceFile) => Uint8Array;

export const getLowercaseName = ({ path }: Pick<SourceFile, 'path'>): string => posix.basename(path).toLowerCase();

export const hasJsonName = (path: string): boolean => /\.(?:jsonl?|ndjson|traj)$/i.test(path);

/** Absolute client paths stay absolute and all others get a `./` prefix, so that neither can contain the other. */
export function normalisePath(path: string): string {
  const normalized = posix.normalize(path.replaceAll('\\', '/')).replace(/(?<=.)\/$/, '');
  return /^(?:\/|[a-z]:\/|\.$)/i.test(normalized) ? normalized : `./${normalized}`;
}

export const getParentDirectory = (path: string): string => posix.dirname(path);

export const joinSourcePath = (directory: string, name: string): string => normalisePath(`${directory}/${name}`);

/** Ordered from the parent directory to the root. */
export function listAncestorDirectories(path: string): string[] {
  const directory = getParentDirectory(path);
  return directory === path ? [] : [directory, ...listAncestorDirectories(directory)];
}

export function decodeFileHead(bytes: Uint8Array): string {
  return decodeTextLossily(bytes.subarray(0, 8_192));
}

export function describeReadError(error: unknown): string {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return { ENOENT: 'there is no such file or directory', EACCES: 'permission denied' }[code] ?? message;
}
