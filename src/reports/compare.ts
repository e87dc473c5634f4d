import { flatMapAsync, isSubset, sumBy, uniq } from 'es-toolkit';
import type { CompareQuery, ComparisonFamily, Comparisons } from '../api/compare.ts';
import { formatSettingValue } from '../charts/setting-text.ts';
import { parseSelectionKeys } from '../settings/conditions.ts';
import { compareSettingValues, getSettingValue, groupBySetting, listSettingKeys } from '../settings/grouping.ts';
import { normaliseSettingKey } from '../settings/setting.ts';
import type { Queryable } from '../store/database.ts';
import { type RunAttribute, readAttribute } from '../store/runs/run-attributes.ts';
import { InputError } from '../util/input-error.ts';
import { buildDataCautions } from './data-quality.ts';
import { createExplainer } from './explanation.ts';
import { buildFamilies, type Contrast, type PairingOptions } from './families.ts';
import { readStudy, type SettingRuns, type Study, type StudyRequest, splitCells } from './study.ts';

const paperContrasts: Contrast[] = [
  { key: 'tier', baseline: 'T0' },
  { key: 'planning', baseline: true },
  { key: 'action_space', baseline: 'tools' },
];

const hasPairs = (family: ComparisonFamily): boolean => family.comparisons.some(({ paired }) => paired > 0);
const isNonEmpty = (family: ComparisonFamily): boolean => family.comparisons.length + family.unmatched.length > 0;
const listCellKeys = (cells: readonly SettingRuns[]): string[] => listSettingKeys(cells.map(({ setting }) => setting));

export const countRunsWithoutTask = ({ runs }: Study): number => sumBy(runs, (run) => Number(run.task === null));

/** Normalises `request.ignore`, and throws for a key that no selected run has. */
export function resolvePairingOptions(
  { cells }: Study,
  request: Pick<CompareQuery, 'ignore' | 'trials'>,
): PairingOptions {
  const keys = listCellKeys(cells);
  const ignore = request.ignore.flatMap((names) => names.split(',')).map(normaliseSettingKey);
  const unknown = ignore.find((key) => !keys.includes(key));
  if (unknown === undefined) return { trials: request.trials, ignore };
  throw new InputError(`ignore: no selected run has the setting "${unknown}". Use one of: ${keys.join(', ')}`);
}

/** Builds the families of each of `paperContrasts` that has paired tasks. */
export function buildPresetFamilies(study: Study, options: PairingOptions): Promise<ComparisonFamily[]> {
  return flatMapAsync(paperContrasts, async (contrast) => {
    const families = await buildFamilies(study, contrast, options);
    return families.some(hasPairs) ? families.filter(isNonEmpty) : [];
  });
}

/** Setting keys that no pair can match: some compared value shares none of the key's values with the baseline. */
function findConfoundedKeys(cells: readonly SettingRuns[], { key, baseline }: Contrast): string[] {
  const sides = Map.groupBy(cells, ({ setting }) => getSettingValue(setting, key));
  sides.delete(null);
  return listCellKeys(cells).filter((other) => {
    const baselineValues = new Set(sides.get(baseline)?.map(({ setting }) => getSettingValue(setting, other)));
    const isDisjoint = (side: SettingRuns[]) =>
      !side.some(({ setting }) => baselineValues.has(getSettingValue(setting, other)));
    return other !== key && sides.values().some(isDisjoint);
  });
}

/**
 * The keys to leave unmatched when no task pairs otherwise. For a setting key, these are the confounded keys, unless
 * that would pool different settings on one side. A per-run key, such as the outcome, pairs across all settings.
 */
function inferIgnoredKeys(cells: readonly SettingRuns[], contrast: Contrast, source: RunAttribute['source']): string[] {
  const keys = listCellKeys(cells);
  if (source !== 'setting') return keys.filter((key) => key !== contrast.key && key !== 'benchmark');
  const confounded = findConfoundedKeys(cells, contrast);
  const matched = keys.filter((key) => !confounded.includes(key));
  return groupBySetting(cells, matched).some(({ items }) => items.length > 1) ? [] : confounded;
}

/** Builds the families for `by` and `baselineText`. Throws `InputError` if no task pairs. */
export async function buildRequestedFamilies(
  db: Queryable,
  wholeStudy: Study,
  { by, baseline: baselineText }: { by: string; baseline: string },
  options: PairingOptions,
): Promise<ComparisonFamily[]> {
  const [selectionKey, ...extraKeys] = parseSelectionKeys(by);
  if (!selectionKey || extraKeys.length > 0) throw new InputError(`by: expected one key, and got "${by}"`);
  const attribute = await readAttribute(db, wholeStudy.selection, 'by', selectionKey);
  const { key, source } = attribute;
  if (source === 'task' || (source === 'run' && key === 'task')) {
    throw new InputError(
      `by: ${key} is a property of the task, so no task is on both sides. Group a report by it instead`,
    );
  }
  const study = { ...wholeStudy, cells: splitCells(wholeStudy.cells, [attribute]) };
  const contrast = { key, baseline: attribute.parseValue(baselineText) };
  const values = uniq(study.cells.flatMap(({ setting }) => getSettingValue(setting, key) ?? []));
  if (!values.includes(contrast.baseline)) {
    const known = values.sort(compareSettingValues).map((value) => formatSettingValue(key, value));
    throw new InputError(
      `baseline: no selected run has ${key}=${baselineText}. Use one of: ${known.slice(0, 50).join(', ')}`,
    );
  }
  if (values.length === 1) throw new InputError(`by: no selected run has another ${key} than ${baselineText}`);

  let families = await buildFamilies(study, contrast, options);
  const inferred = families.some(hasPairs) ? [] : inferIgnoredKeys(study.cells, contrast, source);
  if (!isSubset(options.ignore, inferred)) {
    families = await buildFamilies(study, contrast, { ...options, ignore: [...options.ignore, ...inferred] });
  }
  if (!families.some(hasPairs)) throw createMissingPairsError(study, contrast, families, options);
  return families.filter(isNonEmpty);
}

function createMissingPairsError(
  study: Study,
  { key, baseline }: Contrast,
  families: ComparisonFamily[],
  { ignore }: PairingOptions,
): InputError {
  const start = `No task pairs with ${key}=${formatSettingValue(key, baseline)}`;
  if (families.some(({ comparisons }) => comparisons.length > 0)) {
    const withoutTask = countRunsWithoutTask(study);
    return new InputError(
      `${start}: the two sides have no task in common${withoutTask > 0 ? `, and ${withoutTask} runs have no task id. Give them one, as with: turnmark runs set --all --pattern '**/{task}.json'` : ''}`,
    );
  }
  const settings = study.cells.map(({ setting }) => setting);
  const keys = listSettingKeys(settings).filter((other) => other !== key && !ignore.includes(other));
  const bases = settings.filter((setting) => getSettingValue(setting, key) === baseline);
  const others = settings.filter((setting) => ![baseline, null].includes(getSettingValue(setting, key)));
  const [nearest = []] = bases
    .slice(0, 100)
    .flatMap((base) =>
      others.map((other) => keys.filter((name) => getSettingValue(base, name) !== getSettingValue(other, name))),
    )
    .sort((a, b) => a.length - b.length);
  const remedy = { parameter: 'ignore', values: nearest };
  return new InputError(`${start}: the other settings also differ in ${nearest.join(', ')}`, 'invalid', remedy);
}

export async function buildComparisons(db: Queryable, request: StudyRequest & CompareQuery): Promise<Comparisons> {
  const { dataset, by, baseline, preset, trials } = request;
  if (preset ? by !== undefined || baseline !== undefined : by === undefined || baseline === undefined) {
    throw new InputError('Give either --by KEY with --baseline VALUE, or --preset paper');
  }
  const study = await readStudy(db, request);
  const options = { ...resolvePairingOptions(study, request), explain: createExplainer(study.labelCounts) };
  const families =
    by !== undefined && baseline !== undefined
      ? await buildRequestedFamilies(db, study, { by, baseline }, options)
      : await buildPresetFamilies(study, options);
  if (families.length === 0) {
    throw new InputError('No task pairs with tier=T0, planning=on or action_space=tools while the other keys match');
  }
  return {
    dataset,
    trials,
    paired_by: study.pairedBy,
    without_task: countRunsWithoutTask(study),
    sources: study.labelCounts.map(({ source }) => source),
    families,
    cautions: buildDataCautions(study, study.cells),
  };
}
