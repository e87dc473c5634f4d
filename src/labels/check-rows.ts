import { memoize } from 'es-toolkit';
import { z } from 'zod';
import type { SheetRow } from '../formats/label-sheet.ts';
import type { Queryable } from '../store/database.ts';
import { listAnnotatorAudits, listStoredAudits } from '../store/labels/audits.ts';
import { listRaters, type RaterKind, raterKinds } from '../store/labels/raters.ts';
import { listTaxonomies, selectTaxonomy } from '../store/labels/taxonomies.ts';
import type { Selection } from '../store/runs/selection.ts';
import type { RunMetadata } from '../store/runs/trajectories.ts';
import type { AuthenticatedCaller } from '../store/tokens.ts';
import { countUnits, parseLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';
import type { LabelDetails } from '../taxonomies/verdict.ts';
import { answerVersionPattern } from '../util/answer-version.ts';
import { InputError, prefixErrorLocation } from '../util/input-error.ts';
import { parseDetailCells } from './detail-columns.ts';
import { loadRunFinder, type RunFinder } from './run-finder.ts';

const raterKind = z.enum(raterKinds);

/** A rater has one kind per dataset, so that a model's label is never reported as human. */
function createRaterKindResolver(
  known: Map<string, RaterKind>,
  rows: SheetRow[],
): (name: string, statedKind?: string) => RaterKind {
  // A sheet may state a rater's kind on some rows only.
  for (const { cells } of rows) {
    if (!cells.rater || !cells.rater_kind || known.has(cells.rater)) continue;
    const stated = raterKind.safeParse(cells.rater_kind.toLowerCase());
    if (stated.success) known.set(cells.rater, stated.data);
  }
  return (name, statedKind) => {
    const kind = known.get(name) ?? 'human';
    known.set(name, kind);
    if (statedKind === undefined || statedKind.toLowerCase() === kind) return kind;
    if (!raterKind.safeParse(statedKind.toLowerCase()).success) {
      throw new InputError(`rater_kind "${statedKind}" is not one of ${raterKind.options.join(', ')}`);
    }
    throw new InputError(`rater_kind is "${statedKind}", but the rater "${name}" is of the kind "${kind}"`);
  };
}

/** Maps names that differ only in case or Unicode normalisation to the first spelling seen. */
function createRaterNameResolver(known: readonly string[]): (name: string) => string {
  const foldName = (name: string) => name.normalize('NFKC').toLowerCase();
  const spellings = new Map(known.toReversed().map((name) => [foldName(name), name]));
  return memoize((name: string) => {
    if (known.includes(name)) return name;
    if (!spellings.has(foldName(name))) spellings.set(foldName(name), name);
    return spellings.get(foldName(name)) ?? name;
  });
}

function getRowRater(cells: SheetRow['cells'], caller: AuthenticatedCaller): string {
  if (caller.role === 'admin') {
    if (cells.rater) return cells.rater;
    throw new InputError("rater is empty; set it to the name of the label's author");
  }
  if ((cells.rater ?? caller.name) === caller.name) return caller.name;
  throw new InputError(`rater "${cells.rater}" is not "${caller.name}", whose token this is`, 'forbidden');
}

function parseUnit(taxonomy: Taxonomy, run: RunMetadata, text = taxonomy.unit === 'run' ? '1' : ''): number {
  // Data frames write integers as 3.0.
  if (!/^\d+([.,]0{1,2})?$/.test(text)) throw new InputError(`unit "${text}" is not a whole number`);
  const unit = Number.parseInt(text, 10);
  const unitCount = countUnits(taxonomy, run);
  if (unit >= 1 && unit <= unitCount) return unit;
  if (taxonomy.unresolvedOnly && run.outcome !== 'unresolved') {
    throw new InputError(
      `${taxonomy.id} is for unresolved runs, and the outcome of "${run.name}" is ${run.outcome ?? 'unknown'}`,
    );
  }
  throw new InputError(
    `unit ${unit} is out of range: "${run.name}" has ${unitCount} ${taxonomy.unit}s, numbered from 1`,
  );
}

/**
 * Row validation must not reveal run metadata to an annotator: setting columns are ignored, outcome-dependent
 * taxonomies are rejected, and all lookup errors have the same message.
 */
function findUnitForAnnotator(findRun: RunFinder, taxonomy: Taxonomy, cells: SheetRow['cells']) {
  if (taxonomy.unresolvedOnly) {
    throw new InputError(`an annotator gives ${taxonomy.id} labels only in an audit`, 'forbidden');
  }
  try {
    return findRowUnit(findRun, taxonomy, {
      trajectory: cells.trajectory ?? '',
      ...(cells.unit && { unit: cells.unit }),
    });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `trajectory "${cells.trajectory ?? ''}" is not exactly one run with a unit "${cells.unit ?? ''}"`,
    );
  }
}

function findRowUnit(findRun: RunFinder, taxonomy: Taxonomy, cells: SheetRow['cells']) {
  const run = findRun(cells);
  // A human failure stage is retained when the outcome is corrected, so an exported row may refer to any run.
  const isExportedRow = cells.blind !== undefined && cells.trajectory === run.id;
  return { run, unit: parseUnit(isExportedRow ? { ...taxonomy, unresolvedOnly: false } : taxonomy, run, cells.unit) };
}

export interface CheckedRow {
  line: number;
  run: RunMetadata;
  taxonomy: Taxonomy;
  unit: number;
  label: string;
  rater: string;
  kind: RaterKind;
  note: string | null;
  audit: string | null;
  blind: boolean;
  adjudicated: boolean;
  seal: string | undefined;
  /** For an exported human label: the answer's version at the time of the export. */
  version: string | undefined;
  weight: number | null;
  pooledWeight: number | null;
  /** Another label of the same rater and unit took precedence at the time of the export. */
  superseded: boolean;
  /** For an automated label: the run's reference labels were used to tune the rater. */
  tuned: boolean;
  details: LabelDetails | undefined;
}

const booleanText = z.stringbool();

function parseFlag(cells: SheetRow['cells'], column: string): boolean {
  if (cells[column] === undefined) return false;
  const flag = booleanText.safeParse(cells[column]);
  if (!flag.success) throw new InputError(`${column} "${cells[column]}" is not true or false`);
  return flag.data;
}

function parseWeight(cells: SheetRow['cells'], column: string): number | null {
  const text = cells[column];
  if (text === undefined) return null;
  const weight = Number(text.replace(',', '.'));
  if (!(Number.isFinite(weight) && weight > 0)) throw new InputError(`${column} "${text}" is not a positive number`);
  return weight;
}

/** Returns a function that validates one batch of rows. Rows with an empty label are skipped. */
export async function loadRowChecker(db: Queryable, selection: Selection, caller: AuthenticatedCaller) {
  const isAdmin = caller.role === 'admin';
  // Run names often contain the setting, and probing names against units could link a run to an audit item.
  if (
    !isAdmin &&
    (await listAnnotatorAudits(db, caller.name)).some(({ datasetId }) => datasetId === selection.dataset.id)
  ) {
    throw new InputError('you are in an audit of this dataset, so you label only its items', 'forbidden');
  }
  const datasetAuditIds = new Set((await listStoredAudits(db, selection.dataset.id)).map(({ id }) => id));
  const taxonomies = await listTaxonomies(db);
  const raters = await listRaters(db, selection.dataset.id);
  const kinds = new Map(raters.map(({ name, kind }) => [name, kind]));
  const canonicalizeName = createRaterNameResolver([...(isAdmin ? kinds.keys() : [caller.name])]);
  const validatedNames = new Set<string>();

  function checkRow(
    { line, cells }: SheetRow,
    findRun: RunFinder,
    resolveKind: ReturnType<typeof createRaterKindResolver>,
  ): CheckedRow {
    if (!cells.taxonomy)
      throw new InputError(`taxonomy is empty; use one of ${taxonomies.map(({ id }) => id).join(', ')}`);
    const taxonomy = selectTaxonomy(taxonomies, cells.taxonomy);
    const rater = getRowRater(cells, caller);
    if (!validatedNames.has(rater) && !/^\P{Cc}{1,100}$/u.test(rater)) {
      throw new InputError('rater must be one line of at most 100 characters');
    }
    validatedNames.add(rater);
    const kind = resolveKind(rater, cells.rater_kind);
    if (!isAdmin && kind !== 'human')
      throw new InputError('rater_kind must be human for an annotator token', 'forbidden');
    const adjudicated = isAdmin && parseFlag(cells, 'adjudicated');
    // Weights of this dataset's audits are computed. Without an audit, a weight column is not a sampling weight.
    const hasWeights = isAdmin && !adjudicated && cells.audit !== undefined && !datasetAuditIds.has(cells.audit);
    const weight = hasWeights ? parseWeight(cells, 'weight') : null;
    const { run, unit } = (isAdmin ? findRowUnit : findUnitForAnnotator)(findRun, taxonomy, cells);
    const label = parseLabel(taxonomy, cells.label ?? '', isAdmin ? run.turns : undefined);
    return {
      line,
      taxonomy,
      run,
      unit,
      label,
      details: kind === 'human' ? undefined : parseDetailCells(taxonomy, label, cells),
      rater,
      kind,
      note: cells.note ?? null,
      audit: isAdmin ? (cells.audit ?? null) : null,
      // A row that names one of this dataset's audits and differs from the stored label was edited after export.
      blind: isAdmin && parseFlag(cells, 'blind') && !adjudicated && !datasetAuditIds.has(cells.audit ?? ''),
      adjudicated,
      seal: cells.seal,
      version: answerVersionPattern.test(cells.version ?? '') ? cells.version : undefined,
      weight,
      pooledWeight: weight && (parseWeight(cells, 'pooled_weight') ?? weight),
      superseded: parseFlag(cells, 'superseded'),
      tuned: parseFlag(cells, 'used_for_tuning'),
    };
  }

  return async (batch: readonly SheetRow[]): Promise<CheckedRow[]> => {
    const rows = batch.filter(({ cells }) => cells.label !== undefined);
    for (const { cells } of rows) if (cells.rater) cells.rater = canonicalizeName(cells.rater);
    const [findRun, resolveKind] = [await loadRunFinder(db, selection, rows), createRaterKindResolver(kinds, rows)];
    return rows.map((row) => {
      try {
        return checkRow(row, findRun, resolveKind);
      } catch (error) {
        throw prefixErrorLocation(`row ${row.line}`, error);
      }
    });
  };
}
