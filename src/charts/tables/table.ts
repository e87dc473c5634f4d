import type { SettingValues } from '../../api/fields.ts';
import { getSettingValue, getSharedSetting, listVaryingKeys, pickSettingKeys } from '../../settings/grouping.ts';
import { formatValue } from '../format.ts';
import { buildShortNames, formatSettingValue, getDominantSetting, listSettingPhrases } from '../setting-text.ts';

export type Datum = string | number | boolean | null;

/** Formatted cells and the corresponding unrounded records. */
export interface ReportTableData {
  /** Safe as a file name, and unique within a report. */
  id: string;
  title: string;
  caption: string;
  columns: { title: string; numeric: boolean }[];
  rows: string[][];
  /** One for each row, with a field for each number. */
  records: Record<string, Datum>[];
}

export interface TableColumn<Row> {
  title: string;
  text(row: Row): string;
  data(row: Row): Record<string, Datum>;
  /** Returns a footnote to append to the caption, given the column's cells. */
  note?: (cells: string[]) => string | false;
  /** Left-aligned. */
  isText?: true;
  /** Omitted from `rows` but included in `records`. */
  hidden?: boolean;
}

export function buildTable<Row extends { setting: SettingValues }>(
  heading: Pick<ReportTableData, 'id' | 'title' | 'caption'>,
  { keys, rows }: { keys: readonly string[]; rows: readonly Row[] },
  measures: readonly TableColumn<NoInfer<Row>>[],
): ReportTableData {
  const settings = rows.map(({ setting }) => pickSettingKeys(setting, keys));
  const common = rows.length > 1 ? listSettingPhrases(getSharedSetting(settings)) : [];
  const table = buildPlainTable(heading, rows, [...buildSettingColumns(keys, rows), ...measures]);
  return common.length > 0 ? { ...table, caption: `${table.caption} All rows have ${common.join(', ')}.` } : table;
}

/** A table without setting columns. */
export function buildPlainTable<Row>(
  heading: Pick<ReportTableData, 'id' | 'title' | 'caption'>,
  rows: readonly Row[],
  columns: readonly TableColumn<NoInfer<Row>>[],
): ReportTableData {
  const shown = columns.filter((column) => !column.hidden);
  const printed = rows.map((row) => shown.map((column) => column.text(row)));
  const notes = shown.flatMap(({ note }, index) => note?.(printed.map((row) => row[index] ?? '')) || []);
  return {
    ...heading,
    caption: [heading.caption, ...new Set(notes)].join(' '),
    columns: shown.map(({ title, isText }) => ({ title, numeric: !isText })),
    rows: printed,
    records: rows.map((row) => {
      const record: Record<string, Datum> = {};
      for (const [name, datum] of columns.flatMap((column) => Object.entries(column.data(row)))) {
        // A user-defined setting key can collide with a built-in field name.
        record[Object.hasOwn(record, name) ? `${name}_2` : name] = datum;
      }
      return record;
    }),
  };
}

const unfoldedKeys = ['benchmark', 'harness', 'model'];

/**
 * `records` has a field per key. In `rows`, constant keys move to the caption, and three or more harness switches
 * share one column.
 */
function buildSettingColumns<Row extends { setting: SettingValues }>(
  keys: readonly string[],
  rows: readonly Row[],
): TableColumn<Row>[] {
  const varying = rows.length > 1 ? listVaryingKeys(rows.map(({ setting }) => pickSettingKeys(setting, keys))) : keys;
  const switches = keys.filter((key) => varying.includes(key) && !unfoldedKeys.includes(key));
  const folded = switches.length > 2 ? switches : [];
  const columns = keys.map(
    (key): TableColumn<Row> => ({
      title: key,
      isText: true,
      hidden: folded.includes(key) || !varying.includes(key),
      text: ({ setting }) => formatSettingValue(key, getSettingValue(setting, key)),
      data: ({ setting }) => ({ [key]: getSettingValue(setting, key) }),
    }),
  );
  if (folded.length === 0) return columns;

  const settings = rows.map(({ setting }) => pickSettingKeys(setting, folded));
  const names = buildShortNames(settings);
  const dominant = listSettingPhrases(getDominantSetting(settings)).join(', ');
  const note = () => dominant !== '' && `Unless a setting says otherwise, it has ${dominant}.`;
  const nameByRow = new Map(rows.map((row, index) => [row, names[index] ?? '']));
  return [
    ...columns,
    { title: 'setting', note, isText: true, text: (row) => nameByRow.get(row) ?? '', data: () => ({}) },
  ];
}

export function buildCountColumn<Row>(title: string, field: string, count: (row: Row) => number): TableColumn<Row> {
  return { title, text: (row) => formatValue(count(row), 'count'), data: (row) => ({ [field]: count(row) }) };
}

/** A count column that is hidden when every count is 0. */
export function buildOptionalCountColumn<Row>(
  rows: readonly Row[],
  ...column: Parameters<typeof buildCountColumn<Row>>
): TableColumn<Row> {
  return { ...buildCountColumn(...column), hidden: rows.every((row) => column[2](row) === 0) };
}

export function toIntervalFields(name: string, interval: readonly [number, number] | null | undefined) {
  return { [`${name}_low`]: interval?.[0] ?? null, [`${name}_high`]: interval?.[1] ?? null };
}
