import { uniqBy } from 'es-toolkit';
import type { Evidence, Outcome, TaskColumns } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { isObject, type Json } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';
import { asIdentifier, asObject, asString, getNested, omitUndefined } from './json-fields.ts';
import { findInstanceId, getFileStem, isInstanceId, parseOutcomeValue } from './run-metadata.ts';
import { validateNameLength } from './run-overrides.ts';
import { readCsvTable } from './table.ts';
import { extractTaskColumns, parseReportTestResults } from './task-rows.ts';

/** A side file's data for one task. A null outcome means that the task was not evaluated. */
export interface TaskMetadata extends Partial<Evidence> {
  task: string;
  outcome?: Outcome | null;
  taskColumns?: TaskColumns;
}

/** A file that contains metadata about runs instead of runs. */
export interface SideFile {
  path: string;
  /** Outcomes and predictions apply to the runs of one setting. Dataset rows apply to every run of their task. */
  kind: 'outcomes' | 'predictions' | 'tasks';
  entries: TaskMetadata[];
  /** The file lists resolved tasks only, so unresolved tasks cannot be told from unevaluated ones. */
  onlyResolved?: boolean;
  /** Describes rows that could not be used. The other rows are valid. */
  error?: string;
}

const taskColumnNames = ['instance_id', 'task', 'task_id', 'task_name'];
const outcomeColumnNames = ['resolved', 'outcome'];

export function isSideTableHeader(columns: string[]): boolean {
  const hasAnyColumn = (names: string[]): boolean => names.some((name) => columns.includes(name));
  if (columns.includes('instance_id') && hasAnyColumn(['model_patch', 'problem_statement'])) return true;
  return hasAnyColumn(taskColumnNames) && hasAnyColumn(outcomeColumnNames);
}

/** Reads CSV text as a side file. Returns undefined if it has no such header. */
export function readSideTable(text: string, path: string): SideFile | undefined {
  // Checking for a task column first avoids parsing every plain-text log as a table.
  const rows = /instance.id|task/i.test(text.slice(0, 2_000)) ? readCsvTable(text, isSideTableHeader) : undefined;
  return (
    rows &&
    readSideFile(
      rows.map(({ cells }) => cells),
      path,
    )
  );
}

export function readSideFile(records: Json[], path: string): SideFile | undefined {
  const [first = {}] = records;
  const lists = records.length === 1 ? readResultLists(first) : undefined;
  if (lists) return { path, kind: 'outcomes', ...lists };

  const rows =
    (records.length === 1 && parseVerdictMap(first, path)) || records.flatMap(extractRows).map(renameColumns);
  const buildSideFile = (kind: SideFile['kind'], parseRow: (row: Json) => Omit<TaskMetadata, 'task'>): SideFile => {
    // A task that was run again has a second row, and SWE-bench evaluates the last.
    const entries = new Map(
      rows.map((row, index) => [getRowTask(row, index, rows.length === 1 ? path : ''), parseRow(row)]),
    );
    return { path, kind, entries: [...entries].map(([task, entry]) => omitUndefined({ task, ...entry })) };
  };
  // If no row names a task, a number under "resolved" is a count.
  const namesTasks = records.some((record) => 'instance_id' in renameColumns(record));
  const hasVerdict = (row: Json): boolean =>
    namesTasks
      ? ['boolean', 'number', 'string'].includes(typeof getVerdict(row))
      : typeof getVerdict(row) === 'boolean';
  if (rows.some(hasVerdict)) {
    assertConsistentVerdicts(rows);
    const file = buildSideFile('outcomes', (row) => ({
      outcome: parseOutcomeValue(getVerdict(row)) ?? null,
      patch: asString(row.model_patch),
      testResults: parseReportTestResults(asObject(getNested(row, 'test_result', 'report') ?? row)),
    }));
    return omitUndefined({ ...file, error: describeUnknownVerdicts(rows) });
  }
  if (rows.some((row) => 'model_patch' in row)) {
    assertSingleModel(rows);
    return buildSideFile('predictions', (row) => {
      const patch = asString(row.model_patch) ?? '';
      return { patch, ...(patch.trim() === '' && { outcome: 'unresolved' }) };
    });
  }
  if (rows.some((row) => 'instance_id' in row && typeof row.problem_statement === 'string')) {
    return buildSideFile('tasks', (row) => ({
      issueText: asString(row.problem_statement),
      goldPatch: asString(row.patch),
      testPatch: asString(row.test_patch),
      taskColumns: extractTaskColumns(row),
    }));
  }
  return undefined;
}

/** Gives a `task,outcome` row the column names of SWE-bench. A record with nested values may be a log, and is left as it is. */
function renameColumns(row: Json): Json {
  const [taskColumn, outcomeColumn] = [taskColumnNames, outcomeColumnNames].map((names) =>
    names.find((name) => name in row),
  );
  if (!taskColumn || Object.values(row).some((value) => typeof value === 'object' && value !== null)) return row;
  return { ...row, instance_id: row[taskColumn], ...(outcomeColumn && { resolved: row[outcomeColumn] }) };
}

const getVerdict = (row: Json): unknown => row.resolved ?? getNested(row, 'test_result', 'report', 'resolved');

const notEvaluatedPattern = /^\s*(?:unknown|none|null|nan|n\/?a|-)?\s*$/i;

function describeUnknownVerdicts(rows: Json[]): string | undefined {
  const invalidRows = rows.filter((row) => {
    const verdict = getVerdict(row) ?? '';
    return (
      parseOutcomeValue(verdict) === undefined && !(typeof verdict === 'string' && notEvaluatedPattern.test(verdict))
    );
  });
  if (invalidRows.length === 0) return undefined;
  const examples = uniqBy(invalidRows, getVerdict)
    .slice(0, 5)
    .map((row) => `${JSON.stringify(getVerdict(row)).slice(0, 40)} for ${asIdentifier(row.instance_id) ?? 'its task'}`);
  const remedy = 'write resolved or unresolved, true or false, or 1 or 0, or leave the cell empty';
  return `the outcome in ${invalidRows.length} of ${rows.length} rows is not recognised and was not stored (${examples.join(', ')}); ${remedy}`;
}

/** Rows for several settings or trials would otherwise all take the outcome of the last. */
function assertConsistentVerdicts(rows: Json[]): void {
  const resolved = new Set(
    rows.flatMap((row) => (parseOutcomeValue(getVerdict(row)) === 'resolved' ? row.instance_id : [])),
  );
  const conflictingRow = rows.find(
    (row) => parseOutcomeValue(getVerdict(row)) === 'unresolved' && resolved.has(row.instance_id),
  );
  const task = asIdentifier(conflictingRow?.instance_id);
  if (task) {
    throw new InputError(
      `it has "${task.slice(0, 80)}" as resolved and as unresolved; give each setting and trial its own file`,
    );
  }
}

/** Matches keys that hold the status of a single run, which are not task ids. */
const statusKeyPattern =
  /^(?:is_?)?(?:(?:re)?solved|success(?:ful)?|pass(?:ed)?|fail(?:ed)?|correct|ok|done|completed?|error)$/i;

/**
 * `{"task-id": true, ...}`. A file of feature flags has the same shape, so the file name must suggest results, or
 * all keys must be SWE-bench instance ids.
 */
function parseVerdictMap(record: Json, path: string): Json[] | undefined {
  const entries = Object.entries(record);
  const isVerdict = ([key, value]: [string, unknown]) =>
    (typeof value === 'boolean' || value === null) && !statusKeyPattern.test(key);
  if (!entries.every(isVerdict)) return undefined;
  const isResultsFile =
    /outcomes|results|resolved/i.test(getFileStem(path)) || entries.every(([task]) => isInstanceId(task));
  return isResultsFile ? entries.map(([task, resolved]) => ({ instance_id: task, resolved })) : undefined;
}

/** Reports and predictions come as rows, or as one object whose keys are the tasks. */
function extractRows(record: Json): Json[] {
  const entries = Object.entries(record);
  const isRow = (value: unknown) => isObject(value) && ('resolved' in value || 'model_patch' in value);
  if (!entries.every(([, value]) => isObject(value)) || !entries.some(([, value]) => isRow(value))) return [record];
  return entries.map(([task, row]) => ({ instance_id: task, ...asObject(row) }));
}

/** A flat report names its task only in its directory name. */
function getRowTask(row: Json, index: number, path: string): string {
  const task = asIdentifier(row.instance_id) ?? findInstanceId(path) ?? /([^/]+)\/report\.json$/i.exec(path)?.[1];
  if (task === undefined || task === '.') throw new InputError(`row ${index + 1} has no "instance_id" or "task"`);
  return validateTaskId(task);
}

function validateTaskId(task: string): string {
  validateNameLength('task', task);
  return sanitizeText(task);
}

function assertSingleModel(rows: Json[]): void {
  const models = [...new Set(rows.flatMap((row) => asIdentifier(row.model_name_or_path) ?? []))];
  if (models.length > 1) {
    throw new InputError(`it mixes the predictions of ${models[0]} and ${models[1]}; give each model its own file`);
  }
}

/** Later lists override earlier ones. Names are in lower case, without `_` and the suffix `ids`. */
const resultLists: [names: string[], outcome: Outcome | null][] = [
  [['generated', 'submitted'], null],
  [['completed', 'withlogs', 'applied'], 'unresolved'],
  [['incomplete', 'pending', 'failed', 'error', 'nologs', 'installfail', 'resetfailed'], null],
  [['unresolved', 'nogeneration', 'emptypatch', 'noapply'], 'unresolved'],
  [['resolved'], 'resolved'],
];

function readResultLists(summary: Json): Pick<SideFile, 'entries' | 'onlyResolved'> | undefined {
  const lists = new Map<string, unknown[]>();
  for (const [key, value] of Object.entries(summary)) {
    if (Array.isArray(value)) lists.set(key.toLowerCase().replace(/_|ids$/g, ''), value);
  }
  if (!lists.has('resolved')) return undefined;
  const outcomes = new Map<string, Outcome | null>();
  for (const [names, outcome] of resultLists) {
    for (const task of names.flatMap((name) => lists.get(name) ?? [])) {
      if (typeof task !== 'string' || task === '') throw new InputError('its lists of results must hold task ids');
      outcomes.set(validateTaskId(task), outcome);
    }
  }
  return {
    entries: [...outcomes].map(([task, outcome]) => ({ task, outcome })),
    onlyResolved: !['unresolved', 'completed', 'withlogs', 'applied'].some((name) => lists.has(name)),
  };
}
