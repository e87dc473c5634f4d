import { sumBy, uniq, upperFirst } from 'es-toolkit';
import type { LabelSource } from '../api/report-parts.ts';
import { minAuditedUnits } from '../api/reports.ts';
import { formatCount, formatList, formatValue, toPrintable } from '../charts/format.ts';
import { formatSetting } from '../charts/setting-text.ts';
import type { ReportResults } from './methods.ts';

/** Settings with fewer runs get a small-sample caution. */
const minRunsPerSetting = 5;

export function buildCautions(results: ReportResults): string[] {
  const { rows, runs, sources } = results;
  const unknown = sumBy(rows, ({ success }) => success.unknown);
  const mixed = uniq(rows.flatMap((row) => row.mixed));
  const smallSettingCount = rows.filter((row) => row.runs < minRunsPerSetting).length;
  const sourceCautions = sources.map((source) => ({ title: source.title, texts: buildLabelCautions(results, source) }));
  const cautions = [
    sources.length === 0 && 'No judge has labelled these runs, so only the measures that need no labels are given.',
    unknown > 0 &&
      `The outcome of ${unknown === runs ? 'every run' : `${unknown} of ${formatCount(runs, 'run')}`} is unknown.`,
    mixed.length > 0 &&
      `Rows pool runs that differ in ${formatList(mixed)}. A gap between rows may come from that mix.`,
    smallSettingCount > 0 &&
      `${smallSettingCount} of ${formatCount(rows.length, 'setting')} ${smallSettingCount === 1 ? 'has' : 'have'} fewer than ${minRunsPerSetting} runs.`,
    ...uniq(sourceCautions.flatMap(({ texts }) => texts)).map((text) => {
      const titles = sourceCautions.filter(({ texts }) => texts.includes(text)).map(({ title }) => title.toLowerCase());
      return `${upperFirst(formatList(titles))}: ${text}`;
    }),
  ];
  return cautions.filter((text) => text !== false).map(toPrintable);
}

function buildLabelCautions(
  { audits, rows }: ReportResults,
  { taxonomy, rater, units, labelled, unit }: LabelSource,
): string[] {
  const audit = audits.find((entry) => entry.taxonomy === taxonomy);
  const worse = rows.filter(({ labels }) =>
    labels.some((entry) => entry.taxonomy === taxonomy && entry.agreement?.worse),
  );
  const rowLabels = rows.flatMap(({ labels }) => labels.filter((entry) => entry.taxonomy === taxonomy));
  const auditedCount = sumBy(rowLabels, ({ agreement }) => agreement?.n ?? 0);
  const underAuditedCount = rowLabels.filter(({ agreement }) => (agreement?.n ?? 0) < minAuditedUnits).length;
  const byModel = audit?.raters.some(({ kind }) => kind !== 'human');
  const cautions = [
    labelled < 0.99 * units && `no label for ${formatValue(units - labelled, 'count')} of ${formatCount(units, unit)}.`,
    !audit &&
      rater.kind !== 'human' &&
      `${auditedCount > 0 ? `only ${auditedCount}` : 'none'} of the labels from "${rater.name}" ${auditedCount === 1 ? 'has' : 'have'} been checked, so their error on these runs is unknown.`,
    audit &&
      underAuditedCount > 0 &&
      `${underAuditedCount} of ${formatCount(rowLabels.length, 'setting')} ${underAuditedCount === 1 ? 'has' : 'have'} too few checked labels for a κ.`,
    byModel && "κ is against another model's labels. No person has checked the judge.",
    audit &&
      !byModel &&
      audit.samples.length === 0 &&
      'the checked units were not drawn at random, so κ may not hold for the rest, and shares are not corrected.',
    audit && !byModel && !audit.blind && "some of the people's labels were not given blind.",
    audit?.tuned_after && "the judge was configured after the audit's results were seen, so its κ may be too high.",
    worse.length > 0 &&
      `the judge is reliably worse at ${worse.map(({ setting }) => formatSetting(setting)).join('; ')}, which biases comparisons of raw shares.`,
  ];
  return cautions.filter((text) => typeof text === 'string');
}
