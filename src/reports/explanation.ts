import { sumBy } from 'es-toolkit';
import type { Explanation, GapSplit, TaskDifference } from '../api/compare.ts';
import { compareNatural } from '../settings/grouping.ts';
import { adjustPValues } from '../stats/significance.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { isDiagnosisTaxonomy } from '../store/runs/run-attributes.ts';
import { getLabelIndex, hasValueLabels } from '../taxonomies/taxonomy.ts';
import { compareBehaviours, defineBehaviours } from './behaviours.ts';
import { getSuccessIndicator, type RunMetric } from './estimates.ts';
import type { RaterLabelCounts } from './label-counts.ts';
import { averageTrials, type TaskPair, testDifference } from './paired.ts';

/** A classification of unresolved runs. Null means not classified. */
interface FailureClassifier extends Pick<GapSplit, 'key' | 'title'> {
  classify: RunMetric<string>;
}

/** The stop reasons with which agents report that they ended by their own decision. */
const voluntaryStop = /^(completed?|submitted|finished|success|done|stop|end[_ ]?turn|exit_command)$/i;

function createLabelClassifier({ taxonomy, runs }: RaterLabelCounts): FailureClassifier {
  return {
    key: taxonomy.id.replaceAll('-', '_'),
    title: taxonomy.title,
    classify: ({ seq }) => taxonomy.labels[getLabelIndex(runs.get(seq)?.packed || '.', 0)]?.symbol ?? null,
  };
}

/** The first classifier is the summary: a forced stop, else a task defect, else the diagnosis. */
function defineClassifiers(labelCounts: readonly RaterLabelCounts[]): FailureClassifier[] {
  const runLevel = labelCounts.filter(({ taxonomy }) => taxonomy.unit === 'run');
  const diagnoses = runLevel.filter(({ taxonomy }) => isDiagnosisTaxonomy(taxonomy));
  const diagnosisClassifiers = diagnoses.map(createLabelClassifier);
  const hasTaskDefect: RunMetric<boolean> = ({ seq }) =>
    diagnoses.map(({ details }) => details.get(seq)?.task_defect).find((defect) => defect != null) ?? null;
  const classifyEnding: RunMetric<string> = (run) => {
    if (run.stopReason !== null && !voluntaryStop.test(run.stopReason)) return run.stopReason;
    if (hasTaskDefect(run)) return 'task_defect';
    return diagnosisClassifiers.map(({ classify }) => classify(run)).find(Boolean) ?? null;
  };
  return [
    { key: 'ending', title: 'How the losing run ended', classify: classifyEnding },
    { key: 'stop_reason', title: 'Stop reason', classify: (run) => run.stopReason },
    ...diagnosisClassifiers,
    { key: 'task_defect', title: 'Task defect', classify: (run) => hasTaskDefect(run)?.toString() ?? null },
    ...runLevel
      .filter(({ taxonomy }) => !isDiagnosisTaxonomy(taxonomy) && !hasValueLabels(taxonomy))
      .map(createLabelClassifier),
  ];
}

/** A task whose success rate differs between the sides. */
interface DecidedTask {
  pair: TaskPair;
  /** value - baseline, in [-1, 1]. */
  gain: number;
  /** The unresolved runs of the side with the lower success rate. */
  losingRuns: ReportRun[];
}

/** Divides each task's gain equally among its losing runs, so that the parts sum to the success difference. */
function splitGap(decided: readonly DecidedTask[], taskCount: number, classifier: FailureClassifier): GapSplit {
  const byClass = new Map<string | null, { gain: number; fraction: number }[]>();
  for (const { gain, losingRuns } of decided) {
    for (const [value, runs] of Map.groupBy(losingRuns, classifier.classify)) {
      byClass.getOrInsert(value, []).push({ gain, fraction: runs.length / losingRuns.length });
    }
  }
  const zeros = Array<number>(taskCount).fill(0);
  const parts = [...byClass].map(([value, tasks]) => {
    const contributions = tasks.map(({ gain, fraction }) => gain * fraction).concat(zeros.slice(tasks.length));
    const { difference, ci95, p, p_adjusted, significant } = testDifference({ baseline: zeros, value: contributions });
    const countTasks = (sign: number) =>
      sumBy(tasks, ({ gain, fraction }) => (Math.sign(gain) === sign ? fraction : 0));
    return {
      value,
      won: countTasks(1),
      lost: countTasks(-1),
      difference: difference ?? 0,
      ci95,
      p,
      p_adjusted,
      significant,
    };
  });
  adjustPValues(parts);
  parts.sort((a, b) => Math.abs(b.difference) - Math.abs(a.difference) || compareNatural(a.value ?? '', b.value ?? ''));
  return { key: classifier.key, title: classifier.title, parts };
}

function describeTask({ pair, gain }: DecidedTask, classifyEnding: RunMetric<string>): TaskDifference {
  const findRun = (runs: ReportRun[], isWinner: boolean) =>
    runs.find(({ outcome }) => outcome === (isWinner ? 'resolved' : 'unresolved')) as ReportRun;
  const [baseline, value] = [findRun(pair.baseline, gain < 0), findRun(pair.value, gain > 0)];
  return {
    task: baseline.task ?? baseline.name,
    difference: gain,
    baseline_run: baseline.id,
    value_run: value.id,
    ending: classifyEnding(gain > 0 ? baseline : value),
  };
}

/** Regroups each task's runs from both sides into unresolved (baseline) and resolved (value). */
function pairByOutcome(pairs: readonly TaskPair[]): TaskPair[] {
  return pairs.flatMap(({ baseline, value }) => {
    const runs = baseline.concat(value);
    const resolved = runs.filter(({ outcome }) => outcome === 'resolved');
    const unresolved = runs.filter(({ outcome }) => outcome === 'unresolved');
    return resolved.length > 0 && unresolved.length > 0 ? { baseline: unresolved, value: resolved } : [];
  });
}

/** Returns a function that explains one comparison's success difference from its task pairs. */
export function createExplainer(labelCounts: readonly RaterLabelCounts[]): (pairs: readonly TaskPair[]) => Explanation {
  const [classifiers, behaviours] = [defineClassifiers(labelCounts), defineBehaviours(labelCounts)];
  const classifyEnding = (classifiers[0] as FailureClassifier).classify;
  return (pairs) => {
    const decided: DecidedTask[] = [];
    let taskCount = 0;
    for (const pair of pairs) {
      const baseline = averageTrials(pair.baseline, getSuccessIndicator);
      const value = averageTrials(pair.value, getSuccessIndicator);
      if (baseline === null || value === null) continue;
      taskCount++;
      if (value === baseline) continue;
      const losingRuns = (value > baseline ? pair.baseline : pair.value).filter(
        ({ outcome }) => outcome === 'unresolved',
      );
      decided.push({ pair, gain: value - baseline, losingRuns });
    }
    // Skips the taxonomies of other kinds of run, which would be evaluated on every pair without a result.
    const absent = labelCounts.filter(({ runs }) => !pairs.some(({ value }) => value.some(({ seq }) => runs.has(seq))));
    const applicable = behaviours.filter(({ taxonomy }) => !absent.some((counts) => counts.taxonomy.id === taxonomy));
    const tasks = decided.map((task) => describeTask(task, classifyEnding));
    return {
      won_tasks: tasks.filter(({ difference }) => difference > 0),
      lost_tasks: tasks.filter(({ difference }) => difference < 0),
      gap: classifiers
        .map((classifier) => splitGap(decided, taskCount, classifier))
        .filter(({ key, parts }) => parts.some(({ value }) => value !== null || key === 'ending')),
      behaviours: compareBehaviours(pairs, applicable),
      behaviours_by_outcome: compareBehaviours(pairByOutcome(pairs), applicable),
    };
  };
}
