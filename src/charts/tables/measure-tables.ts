import { type MeasureDefinition, type MeasureId, measureDefinitions, measureIds } from '../../api/report-parts.ts';
import { minAuditedUnits, type Report, type ReportRow, type RowLabels } from '../../api/reports.ts';
import { pickSettingKeys } from '../../settings/grouping.ts';
import { formatChange, formatEstimate, formatInterval, formatValue } from '../format.ts';
import { formatKappaWeighting } from '../rows.ts';
import { formatSettingEntry } from '../setting-text.ts';
import { buildCountColumn, buildTable, type ReportTableData, type TableColumn, toIntervalFields } from './table.ts';

type Topic = MeasureDefinition['topic'];

export function buildKappaColumn<Row>(getLabels: (row: Row) => RowLabels | undefined): TableColumn<Row> {
  return {
    title: 'Judge κ',
    note: (cells) =>
      [
        cells.some((cell) => cell.includes('plain')) &&
          "A weighted κ uses the audit's sampling weights; the plain κ counts each checked unit once.",
        cells.some((cell) => cell.endsWith('†')) && '† The judge is reliably worse here than elsewhere.',
      ]
        .filter(Boolean)
        .join(' '),
    text(row) {
      const agreement = getLabels(row)?.agreement;
      if (!agreement) return 'not audited';
      if (agreement.n < minAuditedUnits) return `not audited yet (n=${agreement.n})`;
      const kappa = agreement.kappa === null ? 'undefined' : formatEstimate(agreement.kappa, agreement.ci95, 'fine');
      return (
        (agreement.ci95 ? kappa : `${kappa} (n=${agreement.n})`) +
        formatKappaWeighting(agreement, 'fine') +
        (agreement.worse ? '†' : '')
      );
    },
    data(row) {
      const { agreement, taxonomy } = getLabels(row) ?? {};
      const kappa = { kappa: agreement?.kappa ?? null, ...toIntervalFields('kappa', agreement?.ci95) };
      return {
        ...kappa,
        kappa_weighted: agreement?.weighted ?? null,
        kappa_unweighted: agreement?.unweighted_kappa ?? null,
        kappa_n: agreement?.n ?? 0,
        kappa_taxonomy: taxonomy ?? null,
      };
    },
  };
}

export function buildMeasureColumn(id: MeasureId, rows: readonly ReportRow[]): TableColumn<ReportRow> {
  const { title, format, isConditional }: MeasureDefinition = measureDefinitions[id];
  const hasBounds = rows.some((row) => row.measures[id].bounds);
  return {
    title,
    hidden: rows.every((row) => row.measures[id].value === null),
    note: (cells) =>
      cells.some((cell) => cell.includes('(n=')) &&
      'Where only some runs give a measure, n counts them, and a share is followed by the range that the rest leave open.',
    text({ runs, measures }) {
      const { value, n, bounds } = measures[id];
      const range = bounds ? `; ${bounds.map((end) => Math.round(100 * end)).join('–')}%` : '';
      return formatValue(value, format) + (value !== null && n < runs && !isConditional ? ` (n=${n}${range})` : '');
    },
    data(row) {
      const { value, n, ci95, bounds } = row.measures[id];
      const limits = hasBounds ? toIntervalFields(`${id}_bound`, bounds) : {};
      return { [id]: value, ...(id.startsWith('median') ? {} : toIntervalFields(id, ci95)), [`${id}_n`]: n, ...limits };
    },
  };
}

export const listMeasureIds = (topic: string): MeasureId[] =>
  measureIds.filter((id) => measureDefinitions[id].topic === topic);

function buildSuccessColumns({ rows }: Report): TableColumn<ReportRow>[] {
  return [
    {
      title: 'Success',
      text: ({ success }) => formatEstimate(success.rate, success.ci95, 'percent'),
      data: ({ success: { resolved, unresolved, rate, ci95 } }) => ({
        resolved,
        unresolved,
        success: rate,
        ...toIntervalFields('success', ci95),
      }),
    },
    {
      title: 'No log',
      note: () =>
        'No log counts the tasks that a results file names and that have no run, then gives success with them included.',
      hidden: rows.every(({ without_log }) => without_log === null),
      text: ({ without_log }) =>
        without_log ? `${without_log.tasks.length} (${formatValue(without_log.success, 'percent')})` : '0',
      data: ({ without_log }) => ({
        without_log: without_log?.tasks.length ?? 0,
        success_with_unlogged: without_log?.success ?? null,
      }),
    },
    {
      title: 'Unknown [bounds]',
      note: () => 'The bounds are the success rate if no unknown outcome is a success, and if all are.',
      hidden: rows.every(({ success }) => success.unknown === 0),
      text: ({ success }) =>
        success.unknown ? `${success.unknown} ${formatInterval(success.bounds, 'percent')}` : '0',
      data: ({ success }) => ({ unknown: success.unknown, ...toIntervalFields('success_bound', success.bounds) }),
    },
  ];
}

/** Paired success difference from each matched baseline, for rows with a single setting. */
function buildBaselineColumn({ rows, by, comparisons }: Report): TableColumn<ReportRow> {
  const results = new Map<string, string[]>();
  for (const { key, baseline, comparisons: compared } of comparisons.families) {
    for (const { setting, value, success } of compared.filter(({ success }) => success.n > 0)) {
      const id = JSON.stringify(pickSettingKeys({ ...setting, [key]: value }, by));
      const text = `${formatChange(success.difference, 'points')}${success.significant ? '*' : ''}`;
      results.set(id, [...(results.get(id) ?? []), `${text} vs ${formatSettingEntry(key, baseline)}`]);
    }
  }
  const text = (row: ReportRow) =>
    row.mixed.length > 0 ? '' : (results.get(JSON.stringify(row.setting))?.join('; ') ?? '');
  const note = () => 'Paired differences are in points; * is significant after Benjamini-Hochberg at 0.05.';
  return { title: 'Paired difference', note, isText: true, hidden: !rows.some(text), text, data: () => ({}) };
}

const headings: Partial<Record<Topic, Pick<ReportTableData, 'id' | 'title' | 'caption'>>> = {
  effort: {
    id: 'success',
    title: 'Success and effort',
    caption:
      'Success is the share of known outcomes that are resolved, with its 95% interval. Cost and tool calls are per run.',
  },
  context: {
    id: 'context',
    title: 'Context',
    caption: 'Overflow is the share of runs that ended because the context was full. The others are means per run.',
  },
  edits: {
    id: 'edits',
    title: 'Tools and edits',
    caption:
      'Bash calls are a share of workspace calls, and create or replace a share of file writes. Re-patches are edits to a file already edited, per run. The largest edit is the median over runs that edited.',
  },
  quality: {
    id: 'quality',
    title: 'Unknown tools and unsure labels',
    caption:
      'Unknown tools is the share of actions that call a tool which the rules do not know. Unsure is the share of labels that the rules gave without confidence.',
  },
};

function buildUnsureColumns({ rows, sources }: Report): TableColumn<ReportRow>[] {
  return sources.flatMap(({ taxonomy }): TableColumn<ReportRow>[] => {
    const getShare = ({ labels }: ReportRow) =>
      labels.find((entry) => entry.taxonomy === taxonomy)?.unsure_share ?? null;
    if (rows.every((row) => getShare(row) === null)) return [];
    const text = (row: ReportRow) => formatValue(getShare(row), 'percent');
    return [{ title: `Unsure, ${taxonomy}`, text, data: (row) => ({ [`unsure_share_${taxonomy}`]: getShare(row) }) }];
  });
}

/** Builds the tables of measures that are not label shares. */
export function buildMeasureTables(report: Report): ReportTableData[] {
  const { rows, by, sources } = report;
  const getStepLabels = ({ labels }: ReportRow) => {
    const stepLabels = labels.filter(({ profile }) => profile !== null);
    return stepLabels.find(({ agreement }) => agreement !== null) ?? stepLabels[0];
  };
  const kappa = { ...buildKappaColumn(getStepLabels), hidden: sources.length === 0 };

  return Object.entries(headings).flatMap(([topic, heading]) => {
    const columns = listMeasureIds(topic).map((id) => buildMeasureColumn(id, rows));
    if (topic === 'quality') columns.push(...buildUnsureColumns(report));
    if (columns.every(({ hidden }) => hidden)) return [];
    const absent = columns.filter(({ hidden }) => hidden).map(({ title }) => title.toLowerCase());
    let caption = heading.caption;
    if (absent.length > 0) caption += ` These logs do not give: ${absent.join(', ')}.`;
    if (topic === 'effort') columns.unshift(...buildSuccessColumns(report), buildBaselineColumn(report));
    const runs = buildCountColumn<ReportRow>('Runs', 'runs', (row) => row.runs);
    return buildTable({ ...heading, caption }, { keys: by, rows }, [runs, ...columns, kappa]);
  });
}
