import { uniq } from 'es-toolkit';
import type { ComparisonFamily } from '../api/compare.ts';
import type { Report, ReportQuery, ReportRow } from '../api/reports.ts';
import { getSharedSetting, groupBySetting, listVaryingKeys } from '../settings/grouping.ts';
import { splitAssignment } from '../settings/setting.ts';
import type { Queryable } from '../store/database.ts';
import { checkGroupCount, groupRuns } from '../store/runs/run-groups.ts';
import { getPackageVersion } from '../util/package-path.ts';
import { mapWithYield } from '../util/yielding.ts';
import { buildCautions } from './cautions.ts';
import { buildPresetFamilies, buildRequestedFamilies, countRunsWithoutTask, resolvePairingOptions } from './compare.ts';
import { buildDataCautions, summarizeTasksWithoutLog } from './data-quality.ts';
import { groupByTask } from './estimates.ts';
import { countStopReasons, estimateMeasures, estimateSuccess } from './measures.ts';
import { buildMethods, type ReportResults } from './methods.ts';
import { readAuditedLabels } from './row-labels.ts';
import { readStudy, type StudyRequest, splitCells } from './study.ts';
import { summarizeTrials } from './trials.ts';

export async function buildReport(db: Queryable, request: StudyRequest & ReportQuery): Promise<Report> {
  const study = await readStudy(db, request);
  const { selection, cells, labelCounts } = study;
  const settings = cells.map(({ setting }) => setting);

  const { keys, attributes } = await groupRuns(db, selection, request.by);
  const by = keys.length > 0 ? keys : listVaryingKeys(settings);
  const groups = groupBySetting(splitCells(cells, attributes), by).map((group) => ({
    ...group,
    runs: group.items.flatMap((cell) => cell.runs),
  }));
  checkGroupCount(by, groups.length);

  const pairing = resolvePairingOptions(study, request);
  // Validate `request.compare` before reading audits, which marks their results as seen.
  const requestedFamilies: ComparisonFamily[] = [];
  for (const contrast of uniq(request.compare)) {
    const [key, baseline] = splitAssignment(contrast);
    requestedFamilies.push(...(await buildRequestedFamilies(db, study, { by: key, baseline }, pairing)));
  }
  // Overlap the audit queries with the comparisons.
  const [auditedLabels, families] = await Promise.all([
    Promise.all(labelCounts.map((counts) => readAuditedLabels(db, selection, counts, by))),
    requestedFamilies.length > 0 ? requestedFamilies : buildPresetFamilies(study, pairing),
  ]);
  const hasWholeSettings = attributes.every(({ source }) => source === 'setting');
  const rows = await mapWithYield(groups, ({ setting, items, runs }): ReportRow => {
    const tasks = [...groupByTask(runs).values()];
    return {
      setting,
      runs: runs.length,
      tasks: tasks.length,
      mixed: listVaryingKeys(items.map((cell) => cell.setting)),
      success: estimateSuccess(runs, tasks),
      without_log: hasWholeSettings ? summarizeTasksWithoutLog(study, runs) : null,
      stop_reasons: countStopReasons(runs),
      ...summarizeTrials(tasks),
      measures: estimateMeasures(study, tasks),
      labels: auditedLabels.flatMap((labels) => labels.summarizeRow(setting, runs, tasks) ?? []),
    };
  });

  const results: ReportResults = {
    dataset: selection.dataset.name,
    version: getPackageVersion(),
    where: request.where,
    by,
    shared: getSharedSetting(settings),
    runs: study.runs.length,
    child_runs: study.childRuns,
    sources: labelCounts.map(({ source }) => source),
    audits: auditedLabels.flatMap(({ audit }) => audit ?? []),
    rows,
    comparisons: {
      trials: request.trials,
      paired_by: study.pairedBy,
      without_task: countRunsWithoutTask(study),
      families,
    },
  };
  const cautions = [...buildDataCautions(study, groups), ...buildCautions(results)];
  return { ...results, cautions, methods: buildMethods(results, request.prices) };
}
