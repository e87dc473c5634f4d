import type { StudyQuery } from '../api/report-parts.ts';
import { parseCondition } from '../settings/conditions.ts';
import type { SettingValues } from '../settings/grouping.ts';
import type { Queryable } from '../store/database.ts';
import { listTaxonomies } from '../store/labels/taxonomies.ts';
import { type ReportRun, readReportRuns } from '../store/runs/report-runs.ts';
import { getAttributeValue, listDatasetKeys, type RunAttribute } from '../store/runs/run-attributes.ts';
import { type Selection, selectRuns } from '../store/runs/selection.ts';
import { readTasksWithoutLog, type TaskWithoutLog } from '../store/runs/task-metadata.ts';
import { InputError } from '../util/input-error.ts';
import { chooseRaters, countRaterLabels, type RaterLabelCounts, readStoredLabels } from './label-counts.ts';

export interface StudyRequest extends StudyQuery {
  dataset: string;
  /** Dollars per million tokens, by model. */
  prices: Map<string, { input: number; output: number }>;
}

/** The runs of one exact setting. */
export interface SettingRuns {
  setting: SettingValues;
  runs: ReportRun[];
}

/** Input of a report or comparison. */
export interface Study {
  selection: Selection;
  /** Excludes subagent runs. */
  runs: ReportRun[];
  childRuns: number;
  pairedBy: 'task' | 'name';
  cells: SettingRuns[];
  labelCounts: RaterLabelCounts[];
  inapplicableLabels: { taxonomy: string; runCount: number }[];
  /** By setting id. Empty if the selection takes only some runs of a setting. */
  tasksWithoutLog: Map<number, TaskWithoutLog[]>;
}

export async function readStudy(db: Queryable, request: StudyRequest): Promise<Study> {
  const selection = await selectRuns(db, request.dataset, request);
  const raters = await chooseRaters(db, selection, request);
  const order = (await listTaxonomies(db)).map(({ id }) => id);
  raters.sort((a, b) => order.indexOf(a.taxonomy) - order.indexOf(b.taxonomy));
  // Overlap query execution with response parsing.
  const [selected, labels] = await Promise.all([
    readReportRuns(db, selection),
    Promise.all(raters.map((rater) => readStoredLabels(db, selection, rater))),
  ]);
  const runs = selected.filter((run) => !run.child);
  if (runs.length === 0) {
    const filter = request.where.length > 0 ? ` with ${request.where.join(' and ')}` : '';
    throw new InputError(`The dataset "${request.dataset}" has no run${filter}`);
  }

  const cells = new Map<number, SettingRuns>();
  for (const run of runs) {
    const cell = cells.get(run.settingId) ?? { setting: selection.settings.get(run.settingId) ?? {}, runs: [] };
    cell.runs.push(run);
    cells.set(run.settingId, cell);
  }
  applyPrices([...cells.values()], request.prices);
  const pairedBy = canPairByName(runs) ? 'name' : 'task';
  if (pairedBy === 'name') for (const run of runs) run.task = run.name;

  const labelCounts = labels.map((stored) => countRaterLabels(stored, runs));
  const settingKeys = listDatasetKeys(selection.settings);
  const hasWholeSettings = request.where.every((text) => settingKeys.includes(parseCondition(text).key.name));
  return {
    selection,
    runs,
    childRuns: selected.length - runs.length,
    pairedBy,
    cells: [...cells.values()],
    labelCounts: labelCounts.filter(({ source }) => source.labelled > 0),
    inapplicableLabels: labelCounts
      .map(({ taxonomy, inapplicableRunCount }) => ({ taxonomy: taxonomy.id, runCount: inapplicableRunCount }))
      .filter(({ runCount }) => runCount > 0),
    tasksWithoutLog: hasWholeSettings ? await readTasksWithoutLog(db, selection.dataset.id) : new Map<never, never>(),
  };
}

/** Splits `cells` by the `attributes` that are not setting keys, and adds their values to each `setting`. */
export function splitCells(cells: SettingRuns[], attributes: readonly RunAttribute[]): SettingRuns[] {
  return attributes
    .filter(({ source }) => source !== 'setting')
    .reduce(
      (parts, attribute) =>
        parts.flatMap(({ setting, runs }) =>
          [...Map.groupBy(runs, (run) => getAttributeValue(attribute, run))].map(([value, subset]) => ({
            setting: { ...setting, [attribute.key]: value },
            runs: subset,
          })),
        ),
      cells,
    );
}

/** True if no run has a task id and names repeat across settings but not within one: `T0/a.json`, `T4/a.json`. */
function canPairByName(runs: readonly ReportRun[]): boolean {
  if (runs.some((run) => run.task !== null)) return false;
  const hasDuplicates = (getKey: (run: ReportRun) => string) => new Set(runs.map(getKey)).size < runs.length;
  return hasDuplicates((run) => run.name) && !hasDuplicates((run) => `${run.settingId} ${run.name}`);
}

function applyPrices(cells: SettingRuns[], prices: StudyRequest['prices']): void {
  for (const [model, { input, output }] of prices) {
    const priced = cells.filter(({ setting }) => String(setting.model) === model);
    if (priced.length === 0) {
      const models = new Set(cells.flatMap(({ setting }) => setting.model ?? []));
      throw new InputError(`price: no selected run has the model "${model}". Use one of: ${[...models].join(', ')}`);
    }
    for (const { summary } of priced.flatMap((cell) => cell.runs)) {
      const { inputTokens, outputTokens } = summary;
      summary.costUsd =
        inputTokens === null || outputTokens === null ? null : (inputTokens * input + outputTokens * output) / 1e6;
    }
  }
}
