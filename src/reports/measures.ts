import { sumBy } from 'es-toolkit';
import type { MeasureId } from '../api/report-parts.ts';
import type { Measure, ReportRow, SuccessRate } from '../api/reports.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { labelRoles } from './behaviours.ts';
import {
  emptyMeasure,
  estimateMean,
  estimateMedian,
  estimateRate,
  estimateRatio,
  type RunMetric,
  type TaskClusters,
} from './estimates.ts';
import type { RaterLabelCounts } from './label-counts.ts';
import type { Study } from './study.ts';

const isResolved: RunMetric<boolean> = (run) => (run.outcome === null ? null : run.outcome === 'resolved');

export function estimateSuccess(runs: readonly ReportRun[], tasks: TaskClusters): SuccessRate {
  const countOutcome = (outcome: ReportRun['outcome']) => sumBy(runs, (run) => Number(run.outcome === outcome));
  const [resolved, unresolved, unknown] = [countOutcome('resolved'), countOutcome('unresolved'), countOutcome(null)];
  const { value: rate, ci95 } = estimateRate(tasks, isResolved);
  const bounds: SuccessRate['bounds'] = [resolved / runs.length, (resolved + unknown) / runs.length];
  return { resolved, unresolved, unknown, rate, ci95, bounds };
}

/** Most frequent first. */
export function countStopReasons(runs: readonly ReportRun[]): ReportRow['stop_reasons'] {
  const counts = [...Map.groupBy(runs, ({ stopReason }) => stopReason)].map(([stop_reason, subset]) => ({
    stop_reason,
    runs: subset.length,
    resolved: sumBy(subset, ({ outcome }) => Number(outcome === 'resolved')),
    unresolved: sumBy(subset, ({ outcome }) => Number(outcome === 'unresolved')),
  }));
  return counts.sort((a, b) => b.runs - a.runs);
}

/** Success rate and mean cost shown in a profile panel. */
export function estimateProfileSummary(tasks: TaskClusters): { success: Measure; mean_cost: Measure } {
  return { success: estimateRate(tasks, isResolved), mean_cost: estimateMean(tasks, (run) => run.summary.costUsd) };
}

type SummarizedRun = Pick<ReportRun, 'kind' | 'summary'>;

export const getRepatches = ({ kind, summary }: SummarizedRun): number | null =>
  kind === 'terminal' ? summary.terminalRepatches : summary.repatches;

export const getLargestEditLines = ({ kind, summary }: SummarizedRun): number | null =>
  kind === 'terminal' ? summary.terminalLargestEditLines : summary.largestEditLines;

export function estimateMeasures({ selection, labelCounts }: Study, tasks: TaskClusters): Record<MeasureId, Measure> {
  const getPeakContextRatio: RunMetric = ({ settingId, summary: { peakContext } }) => {
    const window = selection.settings.get(settingId)?.window;
    return peakContext !== null && typeof window === 'number' && window > 0 ? peakContext / window : null;
  };
  const [repair, terminal] = [
    estimateProgress(tasks, labelCounts, 'turn-phase'),
    estimateProgress(tasks, labelCounts, 'terminal-action'),
  ];

  return {
    mean_cost: estimateMean(tasks, ({ summary }) => summary.costUsd),
    median_turns: estimateMedian(tasks, (run) => run.turns),
    mean_tool_calls: estimateMean(tasks, (run) => run.actions),
    mean_input_tokens: estimateRatio(tasks, getTotalInputTokens, (run) => run.turns),
    overflow_rate: estimateRate(tasks, (run) =>
      run.stopReason === null ? null : run.stopReason === 'context_overflow',
    ),
    mean_peak_context: estimateMean(tasks, getPeakContextRatio),
    mean_elisions: estimateMean(tasks, ({ summary }) => summary.elisions),
    mean_summaries: estimateMean(tasks, ({ summary }) => summary.summaries),
    mean_recalls: estimateMean(tasks, ({ summary }) => summary.recalls),
    bash_share: estimateRatio(
      tasks,
      ({ summary }) => summary.bashCalls,
      ({ summary }) => summary.workspaceCalls,
      1,
    ),
    mean_repatches: estimateMean(tasks, getRepatches),
    median_largest_edit: estimateMedian(tasks, getLargestEditLines),
    whole_file_share: estimateRatio(
      tasks,
      ({ summary }) => summary.wholeFileWrites,
      ({ summary }) => summary.fileWrites,
      1,
    ),
    unknown_tool_share: estimateRatio(
      tasks,
      ({ summary }) => summary.unknownCalls,
      (run) => run.actions,
      1,
    ),
    without_edit: repair.unedited,
    at_localization: repair.onlyExplored,
    edited_unresolved: repair.editedUnresolved,
    without_code: terminal.unedited,
    only_exploring: terminal.onlyExplored,
    coded_unresolved: terminal.editedUnresolved,
  };
}

const getTotalInputTokens: RunMetric = ({ summary, turns }) =>
  summary.meanInputTokens === null ? null : summary.meanInputTokens * turns;

/** One editing label establishes an edit; the absence of edits requires a fully labelled run. */
function estimateProgress(tasks: TaskClusters, labelCounts: readonly RaterLabelCounts[], taxonomyId: string) {
  const [counts, symbols] = [labelCounts.find(({ taxonomy }) => taxonomy.id === taxonomyId), labelRoles[taxonomyId]];
  const getRunLabels = (run: ReportRun) => counts?.runs.get(run.seq);
  if (!counts || !symbols || !tasks.some((runs) => runs.some((run) => getRunLabels(run)?.labelled))) {
    return { unedited: emptyMeasure, onlyExplored: emptyMeasure, editedUnresolved: emptyMeasure };
  }
  const runCount = sumBy(tasks, (runs) => sumBy(runs, (run) => Number(counts.runs.has(run.seq))));
  const createAbsenceTest = (isTarget: (symbol: string) => boolean): RunMetric<boolean> => {
    const targetIndexes = counts.taxonomy.labels.flatMap(({ symbol }, index) => (isTarget(symbol) ? index : []));
    return (run) => {
      const labels = getRunLabels(run);
      if (!labels) return null;
      if (targetIndexes.some((label) => labels.counts[label])) return false;
      return labels.labelled === labels.units ? true : null;
    };
  };
  const unedited = createAbsenceTest((symbol) => symbols.editing.includes(symbol));
  const onlyExplored = createAbsenceTest((symbol) => !symbols.exploring.includes(symbol));
  // Require both values: counting resolved runs with unknown edit status would bias the share downwards.
  const isEditedUnresolved: RunMetric<boolean> = (run) => {
    const noEdit = unedited(run);
    return noEdit === null || run.outcome === null ? null : !noEdit && run.outcome === 'unresolved';
  };
  return {
    unedited: estimateRate(tasks, unedited, runCount),
    onlyExplored: estimateRate(tasks, onlyExplored, runCount),
    editedUnresolved: estimateRate(tasks, isEditedUnresolved, runCount),
  };
}
