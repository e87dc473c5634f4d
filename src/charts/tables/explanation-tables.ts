import type { BehaviourDifference, Comparison, ComparisonFamily, Explanation, GapSplit } from '../../api/compare.ts';
import { pickSettingKeys } from '../../settings/grouping.ts';
import { formatChange, formatCount, formatInterval, formatValue, toPrintable } from '../format.ts';
import { formatSetting, formatSettingEntry } from '../setting-text.ts';
import {
  buildCountColumn,
  buildPlainTable,
  type ReportTableData,
  type TableColumn,
  toIntervalFields,
} from './table.ts';

/** A comparison from the compare call, with display names for its sides. */
export interface ExplainedComparison extends Omit<Comparison, keyof Explanation>, Explanation {
  baselineName: string;
  valueName: string;
  title: string;
}

export function listExplainedComparisons(families: readonly ComparisonFamily[]): ExplainedComparison[] {
  const settings = families.flatMap(({ comparisons }) => comparisons.map(({ setting }) => setting));
  const isConstant = (key: string, value: unknown) => settings.every((setting) => (setting[key] ?? value) === value);
  return families.flatMap(({ key, baseline, comparisons }) =>
    comparisons
      .filter(({ paired }) => paired > 0)
      .map((comparison) => {
        const { won_tasks = [], lost_tasks = [], gap = [], behaviours = [], behaviours_by_outcome = [] } = comparison;
        const [baselineName, valueName] = [
          formatSettingEntry(key, baseline),
          formatSettingEntry(key, comparison.value),
        ];
        const varying = Object.entries(comparison.setting).flatMap(([name, value]) =>
          value === null || isConstant(name, value) ? [] : name,
        );
        const scope = formatSetting(pickSettingKeys(comparison.setting, varying));
        const title = `${valueName} against ${baselineName}${scope && ` (${scope})`}`;
        return {
          ...comparison,
          won_tasks,
          lost_tasks,
          gap,
          behaviours,
          behaviours_by_outcome,
          baselineName,
          valueName,
          title,
        };
      }),
  );
}

export const formatEnding = (ending: string | null): string =>
  ending === null ? '(not classified)' : toPrintable(ending);

type Tested = Pick<BehaviourDifference, 'p' | 'p_adjusted' | 'significant'>;

const adjustedPColumn: TableColumn<Tested> = {
  title: 'Adjusted p',
  text: ({ p_adjusted, significant }) => formatValue(p_adjusted, 'p') + (significant ? '*' : ''),
  data: ({ p, p_adjusted, significant }) => ({ p, p_adjusted, significant }),
};

const formatTaskCount = (count: number): string =>
  formatValue(count, Math.abs(count - Math.round(count)) < 1e-9 ? 'count' : 'number');

export function buildGapTable(
  { success, baselineName, valueName }: ExplainedComparison,
  split: GapSplit,
): ReportTableData {
  const total = `The parts add up to the gap of ${formatChange(success.difference, 'points')} points.`;
  const method = `A task won counts under the failed run of ${baselineName}, and a task lost under that of ${valueName}: by its stop reason if it was cut off, else a task defect, else its failure stage. * marks an adjusted p of 0.05 or less.`;
  const heading = {
    id: `gap-${split.key}`,
    title:
      split.key === 'ending'
        ? 'The gap by how the losing run ended'
        : `The gap by ${toPrintable(split.title).toLowerCase()}`,
    caption: split.key === 'ending' ? `${total} ${method}` : total,
  };
  return buildPlainTable(heading, split.parts, [
    { title: 'Losing run', isText: true, text: ({ value }) => formatEnding(value), data: ({ value }) => ({ value }) },
    { title: 'Won', text: ({ won }) => formatTaskCount(won), data: ({ won }) => ({ won }) },
    { title: 'Lost', text: ({ lost }) => formatTaskCount(lost), data: ({ lost }) => ({ lost }) },
    {
      title: 'Points',
      text: ({ difference, ci95 }) => `${formatChange(difference, 'points')} ${formatInterval(ci95, 'points')}`.trim(),
      data: ({ difference, ci95 }) => ({ difference, ...toIntervalFields('difference', ci95) }),
    },
    adjustedPColumn,
  ]);
}

function buildBehaviourTable(
  heading: Pick<ReportTableData, 'id' | 'title' | 'caption'>,
  behaviours: readonly BehaviourDifference[],
  names: Record<'baseline' | 'value', string>,
): ReportTableData[] {
  const buildSideColumn = (side: 'baseline' | 'value'): TableColumn<BehaviourDifference> => ({
    title: names[side],
    text: (row) => formatValue(row[side], row.unit === 'share' ? 'percent' : 'number'),
    data: (row) => ({ [side]: row[side] }),
  });
  const columns: TableColumn<BehaviourDifference>[] = [
    {
      title: 'Behaviour',
      isText: true,
      text: ({ title }) => toPrintable(title),
      data: ({ id }) => ({ behaviour: id }),
    },
    buildCountColumn('Tasks', 'n', ({ n }) => n),
    buildSideColumn('baseline'),
    buildSideColumn('value'),
    {
      title: 'Difference',
      text({ unit, difference, ci95 }) {
        const format = unit === 'share' ? 'points' : 'number';
        return `${formatChange(difference, format)} ${formatInterval(ci95, format)}`.trim();
      },
      data: ({ difference, ci95 }) => ({ difference, ...toIntervalFields('difference', ci95) }),
    },
    adjustedPColumn,
  ];
  return behaviours.length > 0 ? [buildPlainTable(heading, behaviours, columns)] : [];
}

export function buildBehaviourTables(comparison: ExplainedComparison): ReportTableData[] {
  const { behaviours, behaviours_by_outcome, baselineName, valueName } = comparison;
  const method = ({ length }: BehaviourDifference[]) =>
    `These are associations, not causes. Intervals are 95%; p is adjusted by Benjamini-Hochberg over ${formatCount(length, 'test')}, and * marks 0.05 or less.`;
  return [
    ...buildBehaviourTable(
      {
        id: 'behaviours',
        title: 'Behaviour, paired by task',
        caption: `${method(behaviours)} Labels are not corrected for judge error.`,
      },
      behaviours,
      { baseline: baselineName, value: valueName },
    ),
    ...buildBehaviourTable(
      {
        id: 'behaviours-by-outcome',
        title: 'Resolved against unresolved runs of the same task',
        caption: `${method(behaviours_by_outcome)} Runs of both sides are pooled, so a difference between the sides can appear here too.`,
      },
      behaviours_by_outcome,
      { baseline: 'Unresolved', value: 'Resolved' },
    ),
  ];
}

/** Omits a split whose parts repeat those of an earlier one. */
export function buildGapTables(comparison: ExplainedComparison): ReportTableData[] {
  const seen = new Set<string>();
  return comparison.gap.flatMap((split) => {
    const id = JSON.stringify(split.parts);
    if (seen.has(id)) return [];
    seen.add(id);
    return buildGapTable(comparison, split);
  });
}
