import { InputError } from '../../util/input-error.ts';
import { isObject, type Json } from '../../util/json.ts';
import { CallAudit } from '../call-audit.ts';
import { asObject, asObjects, getNested } from '../json-fields.ts';
import { unknownFormatMessage } from '../read-records.ts';
import { normalizeColumnName } from '../table.ts';
import { getLowercaseName, hasJsonName, type SourceFile } from './source-file.ts';

const auxiliaryNamePattern =
  /^(?:(?:ts|js|\w+[._])?config|settings|meta(?:data)?|package(?:-lock)?|manifest|lock|args|ctrf|header|base_state)\.json$/;
const runNamePattern = /traj|rollout|transcript|conversation|chat[._-]history/;
const runKeys = ['steps', 'turns', 'messages', 'trajectory', 'conversations'];
const stepKeys = ['role', 'action', 'tool', 'tool_calls', 'thought', 'command', 'observation', 'speaker', 'from'];
const taskColumnPattern = /^(?:id|name|(?:instance|task|problem|issue|trial|sample|bug)(?:_?(?:id|name))?)$/;
const outcomeColumnPattern =
  /^(?:is_)?(?:(?:re)?solved|outcome|result|status|verdict|verified|pass(?:ed)?|success|correct|reward|score)$/;

/** Git and macOS metadata, and the index files of an Inspect log. */
const ignoredPathPattern = /\/(?:__MACOSX|\.git)\/|\/\._[^/]*$|\.eval\/(?:_journal\/)?(?:summaries|reductions)\b/;

/** Binary files that may contain runs or outcomes, by path, with the way to convert them. */
const unreadableBinaryFiles: [pathPattern: RegExp, note: string][] = [
  [
    /(?:sessions?|opencode|store|state|crush|chats?)\.(?:db|sqlite3?|vscdb)$/i,
    "a database may contain runs but is not read; export them with the agent's own export command",
  ],
  [/\.(?:xls|xlsb|ods|numbers)$/i, 'this spreadsheet format is not read; save it as .xlsx or as "CSV UTF-8"'],
  [/\.(?:arrow|feather|pkl|pickle)$/i, 'this data format is not read; write it as Parquet or JSON Lines'],
  [/\.(?:7z|rar|xz|bz2|lz4)$/i, 'this archive format is not read; extract it first'],
];

export const isIgnoredPath = (path: string): boolean => ignoredPathPattern.test(path);

export const isBinaryFile = (path: string, head: string): boolean =>
  head.includes('\0') && !hasJsonName(path) && !head.includes('{"');

export const describeUnreadableFile = (path: string): string | undefined =>
  unreadableBinaryFiles.find(([pathPattern]) => pathPattern.test(path))?.[1];

/** Matches conventional names of files that contain no run. Parse errors in them are not reported. */
export const hasAuxiliaryName = (file: SourceFile): boolean => auxiliaryNamePattern.test(getLowercaseName(file));

export const isLabelSheetHeader = (columns: string[]): boolean =>
  ['label', 'taxonomy', 'rater'].every((name) => columns.includes(name));

/**
 * Checks a file that no reader accepted, because skipping a run or an outcome would bias success rates. Throws if the
 * content resembles a run. Returns a note for weaker evidence, and undefined for an unrelated file.
 */
export function checkSkippedFile(file: SourceFile, values: unknown[], text: string): string | undefined {
  const records = asObjects(values);
  if (records.some((record) => 'n_total_trials' in record)) return undefined;
  const headers = records.length > 0 ? listJsonHeaders(records) : listTextHeaders(text);
  if (headers.some(isLabelSheetHeader)) return 'the file is a label sheet; store it with `turnmark labels import`';

  const hasRunName = runNamePattern.test(getLowercaseName(file));
  const isJson = hasJsonName(file.path) || file.tableFormat !== undefined;
  if (isJson && file.size < 8 && values.length === 0) throw new InputError('the file is empty');
  const outcomeHeader = headers.find(isOutcomeLikeHeader);
  const outcomeMessage =
    outcomeHeader &&
    `the file resembles an outcome table (columns: ${outcomeHeader.slice(0, 10).join(', ').slice(0, 200)}) ` +
      'but was not read; name its columns "task" and "outcome"';
  const hasSteps = isJson ? containsSteps(values, 4) : headers.some(isTrajectoryTableHeader);
  if (hasSteps || records.some(isResponseRecord) || new CallAudit(values).findUnreadCall()) {
    throw new InputError(unknownFormatMessage);
  }
  if (isJson && (file.isExplicit || file.firstLine || hasRunName)) {
    throw new InputError(outcomeMessage ?? unknownFormatMessage);
  }
  if (outcomeMessage && file.isExplicit) throw new InputError(outcomeMessage);
  return (
    outcomeMessage ?? (hasRunName ? `skipped, although its name suggests a run: ${unknownFormatMessage}` : undefined)
  );
}

/** Lists the column names of the records themselves, and of the rows nested in the first of them. */
function listJsonHeaders([first = {}]: Json[]): string[][] {
  const values = Object.values(first);
  const nestedRows = values.flatMap((value) => (Array.isArray(value) ? asObjects(value.slice(0, 1)) : []));
  const headers = [first, ...nestedRows].map((row) => Object.keys(row).map(normalizeColumnName));
  // In an object of objects, the keys are the task ids.
  const isKeyedByTask = values.length > 1 && values.every(isObject);
  return isKeyedByTask ? [...headers, ['id', ...Object.keys(asObject(values[0])).map(normalizeColumnName)]] : headers;
}

/** Splits the first lines at any common delimiter, as a table may start with a title. */
function listTextHeaders(text: string): string[][] {
  const lines = text.slice(0, 2_000).split('\n', 5);
  return lines.map((line) => line.split(/[,;\t|]/).map((cell) => normalizeColumnName(cell.replaceAll('"', ''))));
}

function isOutcomeLikeHeader(columns: string[]): boolean {
  const taskColumns = columns.filter((name) => taskColumnPattern.test(name));
  const outcomeColumns = columns.filter((name) => outcomeColumnPattern.test(name));
  // An id or a name next to a status is any list of things.
  const isGeneric = taskColumns.every((name) => /^(?:id|name)$/.test(name)) && outcomeColumns.join() === 'status';
  return taskColumns.length > 0 && outcomeColumns.length > 0 && !isGeneric;
}

const isTrajectoryTableHeader = (columns: string[]): boolean =>
  columns.some((name) => taskColumnPattern.test(name)) &&
  columns.some((name) => /^(?:messages|trajectory|conversations)$/.test(name));

function isResponseRecord(record: Json): boolean {
  const markers = [record.role, record.type, getNested(record, 'message', 'role'), getNested(record, 'data', 'role')];
  return markers.some((marker) => typeof marker === 'string' && /^assistant(?:$|[._])/i.test(marker));
}

function containsSteps(value: unknown, depth: number): boolean {
  if (depth === 0 || typeof value !== 'object' || value === null) return false;
  if (asObjects(value).some((item) => stepKeys.some((key) => key in item))) return true;
  if (isObject(value) && runKeys.some((key) => Array.isArray(value[key]))) return true;
  return Object.values(value).some((inner) => containsSteps(inner, depth - 1));
}
