import { sumBy } from 'es-toolkit';
import type { PassAtK, Report, ReportRow } from '../../api/reports.ts';
import { compareNatural } from '../../settings/grouping.ts';
import { formatEstimate, formatValue, toPrintable } from '../format.ts';
import { buildShortNames } from '../setting-text.ts';
import {
  buildCountColumn,
  buildPlainTable,
  buildTable,
  type ReportTableData,
  type TableColumn,
  toIntervalFields,
} from './table.ts';

function buildStopReasonTable({ rows, by }: Report): ReportTableData[] {
  const entries = rows.flatMap(({ setting, runs, stop_reasons }) =>
    stop_reasons.map((entry) => ({ ...entry, setting, total: runs })),
  );
  if (entries.every(({ stop_reason }) => stop_reason === null)) return [];
  const heading = { id: 'stop-reasons', title: 'Stop reasons', caption: 'How runs ended, in the words of their logs.' };
  const table = buildTable(heading, { keys: by, rows: entries }, [
    {
      title: 'Stop reason',
      isText: true,
      text: ({ stop_reason }) => toPrintable(stop_reason ?? '(not logged)').slice(0, 80),
      data: ({ stop_reason }) => ({ stop_reason }),
    },
    buildCountColumn('Runs', 'runs', ({ runs }) => runs),
    {
      title: 'Share',
      text: ({ runs, total }) => formatValue(runs / total, 'percent'),
      data: ({ runs, total }) => ({ share: runs / total }),
    },
    buildCountColumn('Resolved', 'resolved', ({ resolved }) => resolved),
    buildCountColumn('Unresolved', 'unresolved', ({ unresolved }) => unresolved),
  ]);
  return [table];
}

function buildPassAtKTable({ rows, by }: Report): ReportTableData[] {
  const entries = rows.flatMap(({ setting, pass_at_k }) => pass_at_k.map((entry) => ({ ...entry, setting })));
  if (entries.length === 0) return [];
  const buildRateColumn = (title: string, field: 'pass_at_k' | 'pass_hat_k'): TableColumn<PassAtK> => ({
    title,
    text: (entry) => formatEstimate(entry[field].value, entry[field].ci95, 'percent'),
    data: (entry) => ({ [field]: entry[field].value, ...toIntervalFields(field, entry[field].ci95) }),
  });
  const heading = {
    id: 'pass-at-k',
    title: 'Repeated trials',
    caption:
      'pass@k is the chance that at least one of k trials resolves a task, and pass^k that all k do: unbiased estimates with 95% intervals, over the tasks that have at least k known outcomes.',
  };
  const table = buildTable(heading, { keys: by, rows: entries }, [
    buildCountColumn('k', 'k', ({ k }) => k),
    buildCountColumn('Tasks', 'tasks', ({ tasks }) => tasks),
    buildRateColumn('pass@k', 'pass_at_k'),
    buildRateColumn('pass^k', 'pass_hat_k'),
  ]);
  return [table];
}

/** With more settings, the table has one row per setting and task instead of one column per setting. */
const maxSettingColumns = 8;

function buildPerTaskTable({ rows, by }: Report): ReportTableData[] {
  const repeated = rows.filter(({ per_task }) => per_task.length > 0);
  if (repeated.length === 0) return [];
  const heading = {
    id: 'per-task',
    title: 'Success per task',
    caption: 'Resolved trials, out of those with a known outcome.',
  };
  const taskColumn: TableColumn<{ task: string }> = {
    title: 'Task',
    isText: true,
    text: ({ task }) => toPrintable(task),
    data: ({ task }) => ({ task }),
  };
  if (repeated.length > maxSettingColumns) {
    const entries = repeated.flatMap(({ setting, per_task }) => per_task.map((entry) => ({ ...entry, setting })));
    const table = buildTable(heading, { keys: by, rows: entries }, [
      taskColumn,
      buildCountColumn('Resolved', 'resolved', ({ resolved }) => resolved),
      buildCountColumn('Trials', 'trials', ({ trials }) => trials),
    ]);
    return [table];
  }
  const names = buildShortNames(repeated.map(({ setting }) => setting));
  const byTask = new Map<string, (ReportRow['per_task'][number] | undefined)[]>();
  for (const [index, { per_task }] of repeated.entries()) {
    for (const entry of per_task) {
      const cells = byTask.get(entry.task) ?? [];
      cells[index] = entry;
      byTask.set(entry.task, cells);
    }
  }
  const entries = [...byTask].map(([task, cells]) => {
    const rates = cells.flatMap((cell) => (cell ? cell.resolved / cell.trials : []));
    return { task, cells, spread: Math.max(...rates) - Math.min(...rates), mean: sumBy(rates, Number) / rates.length };
  });
  entries.sort((a, b) => b.spread - a.spread || a.mean - b.mean || compareNatural(a.task, b.task));
  const columns = names.map(
    (name, index): TableColumn<(typeof entries)[number]> => ({
      title: name,
      text: ({ cells }) => (cells[index] ? `${cells[index].resolved}/${cells[index].trials}` : '–'),
      data: ({ cells }) => ({
        [`${name} resolved`]: cells[index]?.resolved ?? null,
        [`${name} trials`]: cells[index]?.trials ?? null,
      }),
    }),
  );
  const order =
    names.length > 1 ? 'Tasks on which the settings differ most are first.' : 'The hardest tasks are first.';
  return [buildPlainTable({ ...heading, caption: `${heading.caption} ${order}` }, entries, [taskColumn, ...columns])];
}

export function buildOutcomeTables(report: Report): ReportTableData[] {
  return [...buildStopReasonTable(report), ...buildPassAtKTable(report), ...buildPerTaskTable(report)];
}
