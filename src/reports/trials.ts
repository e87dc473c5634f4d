import { range, sumBy } from 'es-toolkit';
import type { PassAtK, TaskSuccess } from '../api/reports.ts';
import { estimatePassRates } from '../stats/pass-at-k.ts';
import type { TaskClusters } from './estimates.ts';

/** Every k up to 10, then round numbers, and the largest. */
function listKValues(maxTrials: number): number[] {
  const values = [...range(1, 11), 16, 20, 32, 50, 64, 100, 200, 500].filter((k) => k < maxTrials);
  return [...values, maxTrials];
}

/**
 * pass@k, pass^k and per-task counts of one report row; both empty without repeated trials. Runs are trials of a task
 * only within one exact setting. Runs with an unknown outcome are left out.
 */
export function summarizeTrials(tasks: TaskClusters): { pass_at_k: PassAtK[]; per_task: TaskSuccess[] } {
  if (tasks.every((runs) => runs.length < 2)) return { pass_at_k: [], per_task: [] };
  const counted = tasks.flatMap((runs) => {
    const task = runs[0]?.task;
    const bySetting = Map.groupBy(
      runs.filter(({ outcome }) => outcome !== null),
      ({ settingId }) => settingId,
    );
    const samples = [...bySetting.values()].map((trials) => ({
      trials: trials.length,
      resolved: sumBy(trials, ({ outcome }) => Number(outcome === 'resolved')),
    }));
    return task != null && samples.length > 0 ? { task, samples } : [];
  });
  const clusters = counted.map(({ samples }) => samples);
  const maxTrials = clusters.flat().reduce((maxCount, { trials }) => Math.max(maxCount, trials), 0);
  if (maxTrials < 2) return { pass_at_k: [], per_task: [] };
  return {
    pass_at_k: listKValues(maxTrials).map((k) => ({ k, ...estimatePassRates(clusters, k) })),
    per_task: counted.map(({ task, samples }) => ({
      task,
      trials: sumBy(samples, ({ trials }) => trials),
      resolved: sumBy(samples, ({ resolved }) => resolved),
    })),
  };
}
