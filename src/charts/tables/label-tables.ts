import type { LabelSource } from '../../api/report-parts.ts';
import type { LabelShare, Report } from '../../api/reports.ts';
import { buildSlug, formatEstimate, formatValue, toPrintable } from '../format.ts';
import { formatLabel, getLabelledRows, type LabelledRow } from '../rows.ts';
import { buildKappaColumn, buildMeasureColumn, listMeasureIds } from './measure-tables.ts';
import { buildCountColumn, buildTable, type ReportTableData, type TableColumn, toIntervalFields } from './table.ts';

const progressCaptions = new Map([
  ['turn-phase', 'Shares of runs. Without edit: no Fix turn. At localization: only Localize and Other turns.'],
  [
    'terminal-action',
    'Shares of runs. Without code: no Create or Modify action. Only exploring: only Inspect, Search, Navigate and General actions.',
  ],
]);

const kappa = buildKappaColumn<LabelledRow>((row) => row.taxonomyLabels);

function buildProgressTable(report: Report, source: LabelSource, rows: LabelledRow[]): ReportTableData[] {
  const definition = progressCaptions.get(source.taxonomy);
  if (!definition) return [];
  const ids = listMeasureIds(source.taxonomy);
  const heading = {
    id: buildSlug('progress', source.taxonomy),
    title: `${source.title}: how far runs got`,
    caption: `${definition} A run whose missing labels could change the answer is left out.`,
  };
  return [
    buildTable(heading, { keys: report.by, rows }, [
      buildCountColumn('Runs', 'runs', (row) => row.runs),
      buildCountColumn('Missing labels', 'missing', (row) => row.taxonomyLabels.missing),
      ...ids.map((id) => buildMeasureColumn(id, rows)),
      kappa,
    ]),
  ];
}

function buildShareTable(
  report: Report,
  source: LabelSource,
  rows: LabelledRow[],
  level: 'shares' | 'groups',
): ReportTableData[] {
  const names = rows[0]?.taxonomyLabels[level].map(({ label }) => label) ?? [];
  if (names.length === 0) return [];
  const corrected = rows.some((row) => row.taxonomyLabels[level].some((share) => share.corrected !== null));
  // Ten corrected shares exceed the page width: print them in the group table only. `records` has all of them.
  const printsCorrected = corrected && (level === 'groups' || rows[0]?.taxonomyLabels.groups.length === 0);
  const text = ({ raw, corrected: estimate, ci95 }: LabelShare) =>
    formatValue(raw, 'percent') +
    (printsCorrected && estimate !== null ? ` → ${formatEstimate(estimate, ci95, 'points')}` : '');

  const columns = names.map((name, index): TableColumn<LabelledRow> => {
    const getShare = (row: LabelledRow) => row.taxonomyLabels[level][index] as LabelShare;
    return {
      title: names.length > 6 ? toPrintable(name) : formatLabel(source, name),
      text: (row) => text(getShare(row)),
      data(row) {
        const { count, raw, corrected: estimate, ci95 } = getShare(row);
        const correction = { [`${name}_corrected`]: estimate, ...toIntervalFields(`${name}_corrected`, ci95) };
        return { [`${name}_count`]: count, [`${name}_raw`]: raw, ...correction };
      },
    };
  });

  const isStage = source.taxonomy === 'failure-stage';
  const key = names.length > 6 ? ` ${names.map((name) => formatLabel(source, name)).join(', ')}.` : '';
  const correction = printsCorrected
    ? ' After the arrow: corrected for judge error by PPI++, with a 95% interval, where the random audit is large enough.'
    : ' Not corrected for judge error.';
  const heading = {
    id: buildSlug('shares', source.taxonomy, level === 'groups' && level),
    title: `${source.title}: shares${level === 'groups' ? ' by group' : ''}`,
    caption: `Shares of the ${isStage ? 'unresolved ' : ''}${source.unit}s that ${toPrintable(source.rater.name)} labelled.${key}${correction}`,
  };
  const units = isStage ? 'Unresolved' : { turn: 'Turns', action: 'Actions', run: 'Runs' }[source.unit];
  return [
    buildTable(heading, { keys: report.by, rows }, [
      buildCountColumn(units, 'units', (row) => row.taxonomyLabels.units),
      buildCountColumn(isStage ? 'Not judged' : 'Missing', 'missing', (row) => row.taxonomyLabels.missing),
      ...columns,
      kappa,
    ]),
  ];
}

function buildTaskDefectTable(report: Report, source: LabelSource, allRows: LabelledRow[]): ReportTableData[] {
  const rows = allRows.flatMap(({ setting, taxonomyLabels: { task_defects } }) =>
    task_defects ? { setting, ...task_defects } : [],
  );
  if (rows.length === 0) return [];
  const hasStages = source.taxonomy === 'failure-stage';
  const stageColumns = (hasStages ? source.labels : []).map(
    ({ symbol }, index): TableColumn<(typeof rows)[number]> => ({
      title: formatLabel(source, symbol),
      text: (row) => formatValue(row.shares_without[index]?.raw ?? null, 'percent'),
      data: ({ shares_without: { [index]: share } }) => ({
        [`${symbol}_count`]: share?.count ?? null,
        [`${symbol}_raw`]: share?.raw ?? null,
      }),
    }),
  );
  const caption = [
    `A task defect is work that is valid by the task text and fails only through the evaluation, as judged by ${toPrintable(source.rater.name)}; the interval is 95% and clustered by task.`,
    hasStages && 'The stages are shares of the other diagnosed runs.',
    'Not corrected for judge error.',
    rows.some(({ share }) => share === null) &&
      'No share is given where over 5% of the labelled runs have no diagnosis.',
  ];
  const heading = {
    id: buildSlug('shares', source.taxonomy, 'task-defects'),
    title: `${source.title}: task defects${hasStages ? ', and stages without them' : ''}`,
    caption: caption.filter(Boolean).join(' '),
  };
  return [
    buildTable(heading, { keys: report.by, rows }, [
      buildCountColumn('Diagnosed', 'diagnosed', (row) => row.diagnosed),
      {
        title: 'Task defects',
        text: ({ share, ci95 }) => formatEstimate(share, ci95, 'percent'),
        data: ({ count, share, ci95 }) => ({
          task_defects: count,
          task_defect_share: share,
          ...toIntervalFields('task_defect_share', ci95),
        }),
      },
      ...stageColumns,
    ]),
  ];
}

export function buildLabelTables(report: Report, source: LabelSource): ReportTableData[] {
  const rows = getLabelledRows(report, source);
  if (rows.length === 0) return [];
  return [
    ...buildProgressTable(report, source, rows),
    ...buildShareTable(report, source, rows, 'groups'),
    ...buildShareTable(report, source, rows, 'shares'),
    ...buildTaskDefectTable(report, source, rows),
  ];
}
