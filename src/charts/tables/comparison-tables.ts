import { groupBy, omit, uniq, upperFirst } from 'es-toolkit';
import type { Comparison, ComparisonFamily, Comparisons, MeanDifference } from '../../api/compare.ts';
import type { LabelSource, NumberFormat } from '../../api/report-parts.ts';
import { getSharedSetting, listVaryingKeys } from '../../settings/grouping.ts';
import {
  buildSlug,
  deduplicateIds,
  formatChange,
  formatCount,
  formatInterval,
  formatList,
  formatValue,
} from '../format.ts';
import { formatLabel } from '../rows.ts';
import { formatSetting, formatSettingValue, listSettingPhrases } from '../setting-text.ts';
import {
  buildCountColumn,
  buildOptionalCountColumn,
  buildTable,
  type ReportTableData,
  type TableColumn,
  toIntervalFields,
} from './table.ts';

/** Groups `families` by key and baseline, across benchmarks. */
export function groupContrasts(families: readonly ComparisonFamily[]) {
  return Object.values(groupBy(families, ({ key, baseline }) => JSON.stringify([key, baseline]))).flatMap((group) => {
    const { key, baseline } = group[0] as ComparisonFamily;
    const rows = group
      .flatMap(({ comparisons }) => comparisons)
      .map((comparison) => ({ ...comparison, setting: { ...comparison.setting, [key]: comparison.value } }));
    const values = uniq(rows.map(({ value }) => formatSettingValue(key, value)));
    const name = key.replaceAll('_', ' ');
    const title = `${values.length === 1 ? `${upperFirst(name)} ${values.join()}` : `Each ${name}`} against ${formatSettingValue(key, baseline)}`;
    const common = listSettingPhrases(getSharedSetting(rows.map(({ setting }) => omit(setting, [key]))));
    const alsoDiffers = uniq(rows.flatMap(({ also_differs }) => also_differs));
    const scope =
      (common.length > 0 ? ` Both sides have ${common.join(', ')}.` : '') +
      (alsoDiffers.length > 0
        ? ` The runs also differ in ${formatList(alsoDiffers)}, so the difference is not that of ${name} alone.`
        : '');
    return rows.length > 0 ? [{ key, title, scope, rows, families: group }] : [];
  });
}

type ContrastGroup = ReturnType<typeof groupContrasts>[number];

function buildDifferenceColumn(
  rows: readonly Comparison[],
  { title, field, format }: { title: string; field: string; format: NumberFormat },
  read: (row: Comparison) => (MeanDifference & { change?: number | null }) | undefined,
): TableColumn<Comparison> {
  return {
    title,
    hidden: rows.every((row) => !read(row)?.n),
    text(row) {
      const { difference = null, ci95 = null, change = null, n = 0 } = read(row) ?? {};
      const notes = [change !== null && formatChange(change, 'percent'), n > 0 && n < row.paired && `n=${n}`].filter(
        Boolean,
      );
      const parts = [
        formatChange(difference, format),
        formatInterval(ci95, format),
        notes.length > 0 && `(${notes.join(', ')})`,
      ];
      return parts.filter(Boolean).join(' ');
    },
    data(row) {
      const { n = 0, baseline = null, value = null, difference = null, ci95 } = read(row) ?? {};
      const sides = { [`${field}_n`]: n, [`${field}_baseline`]: baseline, [`${field}_value`]: value };
      return { ...sides, [`${field}_difference`]: difference, ...toIntervalFields(`${field}_difference`, ci95) };
    },
  };
}

function buildSuccessColumns({ rows }: ContrastGroup): TableColumn<Comparison>[] {
  const buildRateColumn = (title: string, side: 'baseline' | 'value'): TableColumn<Comparison> => ({
    title,
    text: ({ success }) => formatValue(success[side], 'percent'),
    data: () => ({}),
  });
  return [
    buildOptionalCountColumn(rows, 'Unpaired', 'unpaired', ({ unpaired }) => unpaired.baseline + unpaired.value),
    buildOptionalCountColumn(rows, 'Repeated', 'repeated', ({ repeated }) => repeated),
    buildOptionalCountColumn(rows, 'No outcome', 'unknown', ({ success }) => success.unknown),
    buildRateColumn('Baseline', 'baseline'),
    buildRateColumn('Success', 'value'),
    buildDifferenceColumn(rows, { title: 'Difference', field: 'success', format: 'points' }, (row) => row.success),
    buildCountColumn('Won', 'better', ({ success }) => success.better),
    buildCountColumn('Lost', 'worse', ({ success }) => success.worse),
    {
      title: 'p',
      text: ({ success }) => formatValue(success.p, 'p'),
      data: ({ success: { test, p } }) => ({ test, p }),
    },
    {
      title: 'Adjusted p',
      text: ({ success }) => formatValue(success.p_adjusted, 'p') + (success.significant ? '*' : ''),
      data: ({ success: { p_adjusted, significant } }) => ({ p_adjusted, significant }),
    },
  ];
}

function buildEffortColumns({ rows }: ContrastGroup): TableColumn<Comparison>[] {
  return [
    buildDifferenceColumn(rows, { title: 'Cost', field: 'cost', format: 'usd' }, (row) => row.cost),
    buildDifferenceColumn(rows, { title: 'Turns', field: 'turns', format: 'number' }, (row) => row.turns),
    {
      title: 'Median turns',
      text: (row) => formatChange(row.median_turns.change, 'percent'),
      data: (row) =>
        Object.fromEntries(Object.entries(row.median_turns).map(([name, value]) => [`median_turns_${name}`, value])),
    },
    buildDifferenceColumn(
      rows,
      { title: 'Tool calls', field: 'tool_calls', format: 'number' },
      (row) => row.tool_calls,
    ),
    buildDifferenceColumn(
      rows,
      { title: 'Input tokens a call', field: 'input_tokens', format: 'count' },
      (row) => row.input_tokens,
    ),
  ];
}

function formatSuccessCaption({ rows, families }: ContrastGroup, trials: Comparisons['trials']): string {
  const sizes = families
    .map(({ comparisons }) => comparisons.filter(({ success }) => success.p !== null).length)
    .filter((size) => size > 0);
  const unmatched = families.flatMap((family) => family.unmatched);
  const within =
    sizes.length > 1
      ? `each benchmark (${sizes.join(' and ')} tests)`
      : `this family of ${formatCount(sizes[0] ?? 0, 'test')}`;
  const unpaired = rows.some(({ unpaired }) => unpaired.baseline + unpaired.value > 0);
  return [
    'Success on the tasks that both sides ran, with the difference in points and its 95% interval. p is from the two-sided exact McNemar test on the tasks won and lost.',
    `It is adjusted by Benjamini-Hochberg within ${within}; * marks 0.05 or less.`,
    unpaired && 'Unpaired tasks ran on one side only, and are left out.',
    unmatched.length > 0 &&
      `Not compared, as no baseline has the same other keys: ${formatCount(unmatched.length, 'setting')}${unmatched.length <= 3 ? ` (${unmatched.map((setting) => formatSetting(setting)).join('; ')})` : ''}.`,
    !unpaired && unmatched.length === 0 && 'No task was unpaired.',
    rows.some(({ repeated }) => repeated > 0) &&
      'A repeated task counts once, with the mean of its trials, and the test is then the exact sign-flip test on those means.',
    trials === 'first' && "Only each task's first trial counts.",
  ]
    .filter(Boolean)
    .join(' ');
}

function buildContrastTables(
  contrast: ContrastGroup,
  trials: Comparisons['trials'],
  sources: readonly LabelSource[],
): ReportTableData[] {
  const { key, title, scope, rows } = contrast;
  const keys = [...listVaryingKeys(rows.map(({ setting }) => setting)).filter((other) => other !== key), key];
  const buildPartTable = (
    part: string,
    caption: string,
    columns: TableColumn<Comparison>[],
    shown: Comparison[] = rows,
  ) => {
    const heading = {
      id: buildSlug('compare', key, part),
      title: `${title}: ${part.toLowerCase()}`,
      caption: caption + scope,
    };
    return buildTable(heading, { keys, rows: shown }, [
      buildCountColumn('Paired', 'paired', ({ paired }) => paired),
      ...columns,
    ]);
  };

  const shareTables = sources.flatMap((source) => {
    const getSourceShares = (row: Comparison) => row.shares.filter(({ taxonomy }) => taxonomy === source.taxonomy);
    const labelled = rows.filter((row) => getSourceShares(row).length > 0);
    const columns = uniq(labelled.flatMap(getSourceShares).map(({ label }) => label)).map((label) =>
      buildDifferenceColumn(labelled, { title: formatLabel(source, label), field: label, format: 'points' }, (row) =>
        getSourceShares(row).find((share) => share.label === label),
      ),
    );
    const caption = `Mean difference per task, in points, in the share of a run's labelled ${source.unit}s, with 95% intervals. Not corrected for judge error.`;
    return labelled.length > 0 ? buildPartTable(source.title, caption, columns, labelled) : [];
  });
  const effort =
    'Mean difference per task from the baseline, with its 95% interval and the percent change. The intervals are not adjusted for their number.';
  return [
    buildPartTable('success', formatSuccessCaption(contrast, trials), buildSuccessColumns(contrast)),
    buildPartTable('effort', effort, buildEffortColumns(contrast)),
    ...shareTables,
  ];
}

export function buildComparisonTables({
  families,
  trials,
  sources,
}: Pick<Comparisons, 'families' | 'trials' | 'sources'>): ReportTableData[] {
  return deduplicateIds(groupContrasts(families).flatMap((contrast) => buildContrastTables(contrast, trials, sources)));
}
