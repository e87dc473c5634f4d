import type { ApiClient } from '../../api/client.ts';
import { type CompareQuery, getComparisons, type TaskDifference } from '../../api/compare.ts';
import { formatCount, toPrintable } from '../../charts/format.ts';
import { formatSetting } from '../../charts/setting-text.ts';
import {
  buildBehaviourTables,
  buildGapTables,
  type ExplainedComparison,
  listExplainedComparisons,
} from '../../charts/tables/explanation-tables.ts';
import { buildComparisonTables } from '../../charts/tables/index.ts';
import { printJson, printText } from '../terminal/output.ts';
import { printCautions, printCoverage, printReportTables } from '../terminal/report-tables.ts';

export interface CompareOptions extends Partial<CompareQuery> {
  dataset: string;
  json?: true;
}

const maxListedSettings = 5;
const maxExplainedComparisons = 3;
const maxListedTasks = 8;

function printTasks(heading: string, tasks: readonly TaskDifference[]): void {
  const names = tasks.slice(0, maxListedTasks).map(({ task }) => toPrintable(task));
  if (tasks.length > maxListedTasks) names.push(`and ${tasks.length - maxListedTasks} more in --json`);
  printText(`${heading} ${formatCount(tasks.length, 'task')}${names.length > 0 ? `: ${names.join(', ')}` : ''}`);
}

function printExplanation(comparison: ExplainedComparison): void {
  printText(`\nWhy: ${comparison.title}`);
  if (comparison.success.n > 0) {
    printTasks('Won', comparison.won_tasks);
    printTasks('Lost', comparison.lost_tasks);
  }
  printReportTables([...buildGapTables(comparison), ...buildBehaviourTables(comparison)]);
}

export async function printComparisons(client: ApiClient, options: CompareOptions): Promise<void> {
  const { dataset, json, by, baseline, preset, ignore, where, rater, trials, price } = options;
  const query = { by, baseline, preset, ignore, where, rater, trials, price };
  const response = await client.call(getComparisons, { params: { dataset }, query });
  if (json) return printJson(response);

  const compared = response.families.flatMap((family) => family.comparisons);
  printText(
    `${response.dataset}: ${formatCount(compared.length, 'comparison')} in ${formatCount(response.families.length, 'family', 'families')}`,
  );
  printCoverage(response.sources);
  if (response.paired_by === 'name') printText('Paired by name, as the runs have no task ids');
  if (response.without_task > 0) printText(`Left out: ${formatCount(response.without_task, 'run')} without a task id`);
  printReportTables(buildComparisonTables(response));

  const explained = listExplainedComparisons(response.families).sort(
    (a, b) => Math.abs(b.success.difference ?? 0) - Math.abs(a.success.difference ?? 0),
  );
  for (const comparison of explained.slice(0, maxExplainedComparisons)) printExplanation(comparison);
  if (explained.length > maxExplainedComparisons) {
    printText(
      `\nThe ${maxExplainedComparisons} largest of ${explained.length} differences are explained. Use --where or --json for the others.`,
    );
  }
  printCautions(response.cautions);

  // Under the preset, ablations have no T0 baseline by design.
  const unmatched = preset ? [] : response.families.flatMap((family) => family.unmatched);
  if (unmatched.length === 0) return;
  printText(`\nNot compared, as no baseline has the same other keys: ${formatCount(unmatched.length, 'setting')}`);
  for (const setting of unmatched.slice(0, maxListedSettings)) printText(`- ${formatSetting(setting)}`);
  if (unmatched.length > maxListedSettings) printText('- and others, which --json lists');
}
