import { mapValues } from 'es-toolkit';
import type { TaskColumns, TestResults } from '../trajectory/model.ts';
import { isObject, type Json } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';
import { asObject, asString, omitUndefined } from './json-fields.ts';
import { normalizeColumnName } from './table.ts';

/** Columns that are stored elsewhere, and SWE-bench's free text and test lists, which are short in only some rows. */
const excludedColumns = new Set([
  'instance_id',
  'problem_statement',
  'patch',
  'test_patch',
  'hints_text',
  'fail_to_pass',
  'pass_to_pass',
]);
const maxColumnValueLength = 500;

/** Returns the scalar, single-line values of a dataset row as text, so that CSV and Parquet give the same columns. */
export function extractTaskColumns(row: Json): TaskColumns {
  const entries = Object.entries(row).flatMap(([heading, value]): [string, string][] => {
    const name = normalizeColumnName(heading);
    const isScalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
    if (!isScalar || excludedColumns.has(name) || !/^\p{L}[\p{L}\p{N}_.]{0,63}$/u.test(name)) return [];
    const text = String(value).trim();
    return text === '' || text.length > maxColumnValueLength || text.includes('\n') ? [] : [[name, sanitizeText(text)]];
  });
  return Object.fromEntries(entries);
}

function asTestNames(value: unknown): string[] {
  return Array.isArray(value) ? value.filter((name) => typeof name === 'string') : [];
}

const asBoolean = (value: unknown): boolean | undefined => (typeof value === 'boolean' ? value : undefined);

/** Reads the test results of one instance in a SWE-bench `report.json`. */
export function parseReportTestResults(report: Json): TestResults | undefined {
  const groups = Object.entries(asObject(report.tests_status))
    .map(
      ([name, group]) =>
        [name, { passed: asTestNames(asObject(group).success), failed: asTestNames(asObject(group).failure) }] as const,
    )
    .filter(([, { passed, failed }]) => passed.length + failed.length > 0);
  const patchApplied = asBoolean(report.patch_successfully_applied);
  if (groups.length === 0 && patchApplied === undefined) return undefined;
  return omitUndefined({ groups: Object.fromEntries(groups), patchApplied });
}

/** Reads `extra.test_results` as `toAtif` writes it. */
export function parseExportedTestResults(value: unknown): TestResults | undefined {
  if (!isObject(value) || !isObject(value.groups)) return undefined;
  return omitUndefined({
    groups: mapValues(value.groups, (group) => ({
      passed: asTestNames(asObject(group).passed),
      failed: asTestNames(asObject(group).failed),
    })),
    patchApplied: asBoolean(value.patch_applied),
    output: asString(value.output),
  });
}
