import { attempt, union } from 'es-toolkit';
import type { RunFilter, RunRow } from '../../api/browse.ts';
import type { RunMetadataView } from '../../api/fields.ts';
import { sortByCoverage } from '../../reports/label-counts.ts';
import { compareSettingValues, getSettingValue, listSettingKeys } from '../../settings/grouping.ts';
import type { Queryable } from '../../store/database.ts';
import { checkRaterNames, listRaters, type Rater } from '../../store/labels/raters.ts';
import { listTaxonomies, selectTaxonomy } from '../../store/labels/taxonomies.ts';
import { listSelectionKeys } from '../../store/runs/run-attributes.ts';
import {
  countUnlabelledRuns,
  type LabelFilter,
  matchLabelFilters,
  matchNameText,
  readMatchingLabels,
  readTablePage,
  type TableRun,
} from '../../store/runs/run-table.ts';
import { type Selection, selectRuns } from '../../store/runs/selection.ts';
import { failureStage } from '../../taxonomies/built-in.ts';
import { compileLabelPattern } from '../../taxonomies/label-pattern.ts';
import { packLabels, type Taxonomy, unpackLabels } from '../../taxonomies/taxonomy.ts';
import { InputError } from '../../util/input-error.ts';
import { revealHumanLabels } from './ratings.ts';

export async function readOverview(db: Queryable, name: string) {
  const selection = await selectRuns(db, name);
  const { dataset, settings } = selection;
  const keys = listSettingKeys([...settings.values()]).map((key) => {
    const found = new Set([...settings.values()].map((setting) => getSettingValue(setting, key)));
    const values = [...found].filter((value) => value !== null).sort(compareSettingValues);
    return { key, values, varies: found.size > 1 };
  });
  return { settings: keys, keys: await listSelectionKeys(db, selection), raters: await listRaters(db, dataset.id) };
}

export function toRunView(run: TableRun, { settings }: Selection): RunMetadataView {
  return { ...run, stop_reason: run.stopReason, cost_usd: run.costUsd, setting: settings.get(run.settingId) ?? {} };
}

interface StripSource extends LabelFilter {
  others: Rater[];
}

/** Lists the selected rater's label source for each taxonomy in `shown`. `raters` is in order of preference. */
function listStripSources(query: RunFilter, raters: Rater[], shown: readonly Taxonomy[]): StripSource[] {
  const automatedRaters = raters.filter(
    (rater) => rater.kind !== 'human' && shown.some(({ id }) => id === rater.taxonomy),
  );
  checkRaterNames('rater', [query.rater], automatedRaters);
  checkRaterNames('against', [query.against], raters);
  const name = query.rater ?? automatedRaters[0]?.name;

  const sources = shown.flatMap((taxonomy) => {
    const rater = automatedRaters.find((candidate) => candidate.name === name && candidate.taxonomy === taxonomy.id);
    const others = raters
      .filter((candidate) => candidate !== rater && candidate.taxonomy === taxonomy.id)
      // Audit results are revealed only when `disputed` is set.
      .filter((candidate) => candidate.kind !== 'human' || query.disputed)
      .filter((candidate) => query.against === undefined || candidate.name === query.against);
    return rater
      ? {
          rater,
          taxonomy,
          others,
          anyKind: query.taxonomy !== undefined,
          disputedBy: query.disputed ? others : undefined,
        }
      : [];
  });
  const { pattern } = query;
  if (pattern === undefined) return sources;
  // A pattern applies to the taxonomies whose symbols it is written in.
  const attempts = sources.map((source) =>
    attempt(() => ({ ...source, pattern: compileLabelPattern(pattern, source.taxonomy) })),
  );
  const usable = attempts.flatMap(([, source]) => source ?? []);
  if (usable.length === 0 && attempts[0]) throw attempts[0][0];
  return usable;
}

function findStageSource(raters: Rater[], preferred: string | undefined): LabelFilter | undefined {
  const automatedRaters = raters.filter(({ kind, taxonomy }) => kind !== 'human' && taxonomy === failureStage.id);
  const rater = automatedRaters.find(({ name }) => name === preferred) ?? automatedRaters[0];
  return rater && { rater, taxonomy: failureStage };
}

function buildStagePattern(stage: string): string {
  const symbols = failureStage.labels.map(({ symbol }) => symbol);
  if (!symbols.includes(stage)) throw new InputError(`stage: "${stage}" is not one of ${symbols.join(', ')}`);
  return packLabels(failureStage, [stage]);
}

async function readStrips(db: Queryable, { others, ...source }: StripSource, seqs: number[]) {
  const { taxonomy } = source;
  const strips = new Map<number, NonNullable<RunRow['strip']>>();
  for (const [seq, packed] of await readMatchingLabels(db, source, seqs)) {
    strips.set(seq, { taxonomy: taxonomy.id, labels: unpackLabels(taxonomy, packed), disputed: [] });
  }
  function markDisagreement(seq: number, unit: number, label: string | null): void {
    const strip = strips.get(seq);
    const stripLabel = strip?.labels[unit - 1];
    if (stripLabel && label && stripLabel !== label) strip.disputed.push(unit);
  }
  for (const rater of others.filter(({ kind }) => kind !== 'human')) {
    for (const [seq, packed] of await readMatchingLabels(db, { rater, taxonomy, anyKind: true }, seqs)) {
      unpackLabels(taxonomy, packed).forEach((label, offset) => markDisagreement(seq, offset + 1, label));
    }
  }
  for (const { seq, unit, label } of await revealHumanLabels(db, others, seqs)) markDisagreement(seq, unit, label);
  for (const strip of strips.values()) strip.disputed = [...new Set(strip.disputed)].sort((a, b) => a - b);
  return strips;
}

export async function readRunTable(db: Queryable, dataset: string, query: RunFilter) {
  const selection = await selectRuns(db, dataset, query);
  const allRaters = await listRaters(db, selection.dataset.id);
  const raters = union(await sortByCoverage(db, await selectRuns(db, dataset), allRaters), allRaters);
  const taxonomies = await listTaxonomies(db);
  const shown = query.taxonomy
    ? [selectTaxonomy(taxonomies, query.taxonomy)]
    : taxonomies.filter(({ unit }) => unit !== 'run');
  const sources = listStripSources(query, raters, shown);
  const rater = sources[0]?.rater.name;
  const stages = findStageSource(raters, rater);

  const conditions = [selection.condition];
  if (query.search !== undefined) conditions.push(matchNameText(query.search));
  const labelConditions = [];
  let unlabelled = 0;
  if (query.stage !== undefined) {
    const pattern = buildStagePattern(query.stage);
    const filters = stages ? [{ ...stages, pattern }] : [];
    labelConditions.push(matchLabelFilters(filters));
    unlabelled = await countUnlabelledRuns(db, conditions, [failureStage], filters);
  }
  if (query.pattern !== undefined || query.disputed) labelConditions.push(matchLabelFilters(sources));
  if (query.pattern !== undefined) {
    const searched = sources.length > 0 ? sources.map(({ taxonomy }) => taxonomy) : shown;
    unlabelled = Math.max(unlabelled, await countUnlabelledRuns(db, conditions, searched, sources));
  }
  const { total, subagents, runs } = await readTablePage(db, [...conditions, ...labelConditions], query);

  const seqs = runs.map(({ seq }) => seq);
  const strips = await Promise.all(sources.map((source) => readStrips(db, source, seqs)));
  const stageByRun = stages && (await readMatchingLabels(db, stages, seqs));
  const rows = runs.map((run) => ({
    ...toRunView(run, selection),
    strip: strips.map((bySeq) => bySeq.get(run.seq)).find(Boolean) ?? null,
    stage: unpackLabels(failureStage, stageByRun?.get(run.seq) ?? '')[0] ?? null,
  }));
  return { total, subagents, unlabelled, rater: rater ?? null, stage_rater: stages?.rater.name ?? null, runs: rows };
}
