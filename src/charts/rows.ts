import type { LabelSource, NumberFormat } from '../api/report-parts.ts';
import type { JudgeAgreement, Report, ReportRow, RowLabels } from '../api/reports.ts';
import { formatCount, formatValue, toPrintable } from './format.ts';
import { listSettingPhrases } from './setting-text.ts';

/** A report row restricted to one taxonomy. `runs` counts the runs that the taxonomy applies to. */
export interface LabelledRow extends ReportRow {
  taxonomyLabels: RowLabels;
}

export function getLabelledRows({ rows }: Report, { taxonomy }: LabelSource): LabelledRow[] {
  return rows.flatMap((row) =>
    row.labels
      .filter((labels) => labels.taxonomy === taxonomy)
      .map((labels) => ({ ...row, runs: labels.runs, taxonomyLabels: labels })),
  );
}

/** Formats a label as "L Localize", omitting symbols longer than 2 characters. Group names are unchanged. */
export function formatLabel({ labels }: Pick<LabelSource, 'labels'>, symbol: string): string {
  const name = labels.find((label) => label.symbol === symbol)?.name;
  return toPrintable(name === undefined ? symbol : symbol.length > 2 ? name : `${symbol} ${name}`);
}

export function formatReportScope({ runs, rows, shared, where, child_runs }: Report): string {
  const common = listSettingPhrases(shared).join(', ');
  return toPrintable(
    [
      `${formatCount(runs, 'run')} in ${formatCount(rows.length, 'setting')}`,
      where.length > 0 && `selected by ${where.join(', ')}`,
      common && `all with ${common}`,
      child_runs > 0 && `${formatCount(child_runs, 'subagent run')} left out`,
    ]
      .filter(Boolean)
      .join('; '),
  );
}

export function formatCoverage({ title, rater, unit, units, labelled }: LabelSource): string {
  const [labelledText, totalText] = [labelled, units].map((amount) => formatValue(amount, 'count'));
  // Capped at 99.9% unless coverage is complete.
  const share =
    units > 0 ? ` (${formatValue(labelled < units ? Math.min(labelled / units, 0.999) : 1, 'percent')})` : '';
  return `${title}: ${toPrintable(rater.name)} (${rater.kind}) labelled ${labelledText} of ${totalText} ${unit}s${share}`;
}

/** The suffix of a κ that uses sampling weights, with the plain κ. Empty for a plain κ. */
export function formatKappaWeighting({ weighted, unweighted_kappa }: JudgeAgreement, format: NumberFormat): string {
  return weighted ? ` weighted (plain ${formatValue(unweighted_kappa, format)})` : '';
}
