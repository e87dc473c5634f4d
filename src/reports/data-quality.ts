import { maxBy, minBy, sumBy } from 'es-toolkit';
import type { ReportRow } from '../api/reports.ts';
import { formatCount, formatList, formatValue, toPrintable } from '../charts/format.ts';
import { buildShortNames } from '../charts/setting-text.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { labelRoles } from './behaviours.ts';
import type { RaterLabelCounts } from './label-counts.ts';
import type { SettingRuns, Study } from './study.ts';

/** A share gets a caution above `maxShare` in any group, or if groups differ by more than `maxSpread`. */
const unknownToolLimits = { maxShare: 0.1, maxSpread: 0.05 };
const unsureLabelLimits = { maxShare: 0.3, maxSpread: 0.1 };

function computeUnknownToolShare(runs: readonly ReportRun[]): number | null {
  const counted = runs.filter(({ summary }) => summary.unknownCalls !== null);
  const actionCount = sumBy(counted, ({ actions }) => actions);
  return actionCount > 0 ? sumBy(counted, ({ summary }) => summary.unknownCalls ?? 0) / actionCount : null;
}

/** Share of labels that the rules gave without confidence. Null if the rater records no confidence for `runs`. */
export function computeUnsureShare(labelCounts: RaterLabelCounts, runs: readonly { seq: number }[]): number | null {
  let [unsure, labelled] = [0, 0];
  for (const { seq } of runs) {
    const [unsureCount, labels] = [labelCounts.unsureCounts.get(seq), labelCounts.runs.get(seq)];
    if (unsureCount === undefined || !labels) continue;
    unsure += unsureCount;
    labelled += labels.labelled;
  }
  return labelled > 0 ? Math.min(1, unsure / labelled) : null;
}

/** Null unless a results file names tasks that have no run in the settings of `runs`. */
export function summarizeTasksWithoutLog(study: Study, runs: readonly ReportRun[]): ReportRow['without_log'] {
  const settingIds = new Set(runs.map(({ settingId }) => settingId));
  const tasks = [...settingIds].flatMap((id) => study.tasksWithoutLog.get(id) ?? []);
  if (tasks.length === 0) return null;
  const resolvedCount = sumBy([...runs, ...tasks], ({ outcome }) => Number(outcome === 'resolved'));
  return { tasks: tasks.map(({ task }) => task), success: resolvedCount / (runs.length + tasks.length) };
}

const nameGroups = (groups: readonly SettingRuns[]): string[] =>
  groups.length > 1 ? buildShortNames(groups.map(({ setting }) => setting)) : ['these runs'];

function describeShare(names: string[], shares: (number | null)[], limits: typeof unknownToolLimits, subject: string) {
  const groups = shares.flatMap((share, index) => (share === null ? [] : { share, name: names[index] }));
  const [highest, lowest] = [maxBy(groups, ({ share }) => share), minBy(groups, ({ share }) => share)];
  if (!highest || !lowest) return false;
  const [high, low] = [highest, lowest].map(({ share, name }) => `${formatValue(share, 'percent')} for ${name}`);
  if (highest.share - lowest.share > limits.maxSpread) {
    return `The share of ${subject} differs between settings, from ${low} to ${high}. Differences in label shares may be an artefact of that.`;
  }
  return (
    highest.share > limits.maxShare &&
    `The share of ${subject} is high: ${high}. Audit these labels before you rely on them.`
  );
}

function describeTasksWithoutLog(study: Study): string | false {
  const names = nameGroups(study.cells);
  const affected = study.cells.flatMap(({ runs }, index) => {
    const summary = summarizeTasksWithoutLog(study, runs);
    if (!summary) return [];
    const total = formatValue(runs.length + summary.tasks.length, 'count');
    return `${formatCount(summary.tasks.length, 'task')} for ${names[index]} (success over all ${total}: ${formatValue(summary.success, 'percent')})`;
  });
  const listed =
    affected.length > 4 ? [...affected.slice(0, 3), `more in ${affected.length - 3} other settings`] : affected;
  return (
    affected.length > 0 &&
    `Results files name tasks that have no log, which success rates leave out: ${formatList(listed)}.`
  );
}

/** Cautions about the logs and labels behind `groups`, for both reports and comparisons. */
export function buildDataCautions(study: Study, groups: readonly SettingRuns[]): string[] {
  const names = nameGroups(groups);
  const unknownKindCount = sumBy(study.runs, ({ kind }) => Number(kind === 'unknown'));
  const cautions = [
    describeShare(
      names,
      groups.map(({ runs }) => computeUnknownToolShare(runs)),
      unknownToolLimits,
      'calls to unknown tools',
    ),
    ...study.labelCounts.map((counts) =>
      describeShare(
        names,
        groups.map(({ runs }) => computeUnsureShare(counts, runs)),
        unsureLabelLimits,
        `unsure ${counts.taxonomy.id} labels`,
      ),
    ),
    describeTasksWithoutLog(study),
    ...study.inapplicableLabels.map(
      ({ taxonomy, runCount }) =>
        `The ${taxonomy} labels of ${formatCount(runCount, 'run')} are left out, because that taxonomy is for another kind of run.`,
    ),
    unknownKindCount > 0 &&
      study.labelCounts.some(({ taxonomy }) => taxonomy.id in labelRoles) &&
      `The kind of ${formatCount(unknownKindCount, 'run')} is unknown. Turn phases are valid only for repair runs, and terminal actions only for terminal runs.`,
  ];
  return cautions.filter((text) => text !== false).map(toPrintable);
}
