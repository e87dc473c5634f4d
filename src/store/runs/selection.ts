import { partition } from 'es-toolkit';
import picomatch from 'picomatch';
import sql, { join, type Sql } from 'sql-template-tag';
import { type Condition, formatSelectionKey, parseCondition, unsetValue } from '../../settings/conditions.ts';
import type { SettingValue } from '../../settings/setting.ts';
import type { Taxonomy } from '../../taxonomies/taxonomy.ts';
import { InputError } from '../../util/input-error.ts';
import type { Queryable } from '../database.ts';
import { findDataset, readSettings } from './datasets.ts';
import {
  type AttributeScope,
  findAttribute,
  listDatasetKeys,
  matchTaxonomyKinds,
  type RunAttribute,
  readAttribute,
  runColumns,
} from './run-attributes.ts';

export { listDatasetKeys };

/** A subset of one dataset's runs. */
export interface Selection extends AttributeScope {
  /** For a query in which `t` is the trajectory table. */
  condition: Sql;
}

export interface SelectionRequest {
  /** Conditions in the language of docs/selection.md. */
  where?: readonly string[];
  trajectories?: readonly string[];
  /** The raters whose labels and answers `where` refers to. */
  rater?: string | readonly string[];
  /** For conditions on runs that may be imported later: an unknown key selects nothing instead of throwing. */
  allowUnknownKeys?: boolean;
  /** For destructive calls: throws if a negated value matches no run, since a typo would select every run. */
  requireNegatedMatches?: boolean;
}

export async function selectRuns(db: Queryable, name: string, request: SelectionRequest = {}): Promise<Selection> {
  const dataset = await findDataset(db, name);
  const scope = {
    dataset,
    settings: await readSettings(db, dataset.id),
    preferredRaters: [request.rater ?? []].flat(),
  };
  const clauses = [sql`t.dataset_id = ${dataset.id}`];
  if (request.trajectories) clauses.push(sql`t.id IN (SELECT unnest(${request.trajectories}::text[]))`);

  const byKey = Map.groupBy((request.where ?? []).map(parseCondition), ({ key }) => formatSelectionKey(key));
  for (const [keyText, conditions] of byKey) {
    const { key } = conditions[0] as Condition;
    const column = listDatasetKeys(scope.settings).includes(keyText) ? undefined : runColumns.get(keyText);
    if (column && !column.choices && conditions.every(isPlainEquality)) {
      // An index can answer this without reading the column.
      clauses.push(sql`${column.expression} = ANY (${conditions.map(({ value }) => value)}::text[])`);
      continue;
    }
    const attribute = await (request.allowUnknownKeys
      ? findAttribute(db, scope, key)
      : readAttribute(db, scope, 'where', key));
    clauses.push(attribute ? matchAttribute(attribute, conditions, request) : sql`FALSE`);
  }
  return { ...scope, condition: join(clauses, ' AND ') };
}

/** For calls whose empty response would hide a mistyped value. */
export async function selectNonEmptyRuns(db: Queryable, name: string, request: SelectionRequest): Promise<Selection> {
  const selection = await selectRuns(db, name, request);
  if (!request.where?.length) return selection;
  const found = await db.query(sql`SELECT FROM trajectory t WHERE ${selection.condition} LIMIT 1`);
  if (found.length === 0) throw new InputError(`The dataset "${name}" has no run with ${request.where.join(' and ')}`);
  return selection;
}

const isGlob = (text: string): boolean => /[*?]|\[.+\]/.test(text);

const isPlainEquality = ({ negated, value }: Condition): boolean =>
  !negated && value !== unsetValue && !value.includes(',') && !isGlob(value);

/** Values are not paths, so "/" is mapped to a character that picomatch does not treat as a separator. */
function compileGlob(glob: string): (value: SettingValue) => boolean {
  const hideSlashes = (text: string) => text.replaceAll('/', '\u2215');
  const options = { dot: true, nocase: true, nonegate: true, nobrace: true, noextglob: true, windows: false };
  const isMatch = picomatch(hideSlashes(glob).replace(/[()|+"]/g, '\\$&'), options);
  return (value) => isMatch(hideSlashes(String(value)));
}

/** Expands one value, list or glob to the values that it matches. Null stands for unset. */
function expandValue(attribute: RunAttribute, known: ReadonlySet<SettingValue>, text: string): (SettingValue | null)[] {
  // An existing value is always literal, so that values with "," or "*" can be selected.
  const literal = attribute.parseValue(text);
  if (known.has(literal)) return [literal];
  if (text === unsetValue) return [null];
  if (text.includes(',')) {
    const items = text.split(',').map((item) => item.trim());
    return items.filter(Boolean).flatMap((item) => expandValue(attribute, known, item));
  }
  const matches = isGlob(text) ? [...known].filter(compileGlob(text)) : [];
  if (matches.length > 0) return matches;
  if (!attribute.choices) return [literal];
  throw new InputError(
    `where: "${text}" is not a value of ${attribute.key}. Use one of: ${attribute.choices.join(', ')}`,
  );
}

/** A run must have one of the key's included values, if there are any, and none of its excluded values. */
function matchAttribute(attribute: RunAttribute, conditions: Condition[], request: SelectionRequest): Sql {
  const known = new Set(attribute.choices ?? attribute.values.values());
  const expandValues = (subset: Condition[]) =>
    new Set(subset.flatMap(({ value }) => expandValue(attribute, known, value)));
  const [negated, affirmed] = partition(conditions, (condition) => condition.negated);
  const [included, excluded] = [expandValues(affirmed), expandValues(negated)];
  const unmatched = [...excluded].find((value) => value !== null && !known.has(value));
  if (request.requireNegatedMatches && unmatched !== undefined) {
    throw new InputError(
      `where: no run has ${attribute.key}=${unmatched}, so != would exclude nothing. Check the value`,
    );
  }
  const isSelected = (value: SettingValue | null) =>
    (affirmed.length === 0 || included.has(value)) && !excluded.has(value);
  // A run without a label may or may not have the excluded one, so negation does not select it.
  const selectsUnset = attribute.source === 'rater' ? included.has(null) && isSelected(null) : isSelected(null);
  const ids = [...attribute.values].flatMap(([id, value]) => (isSelected(value) === selectsUnset ? [] : id));
  const isListed = sql`${attribute.source === 'setting' ? sql`t.setting_id` : sql`t.seq`} = ANY (${ids}::int[])`;
  return selectsUnset ? sql`NOT ${isListed}` : isListed;
}

export const matchRunKeys = (seqs: readonly number[]): Sql => sql`t.seq = ANY (${seqs}::int[])`;

/** Those of the selected runs that are among `seqs`. */
export function narrowToRuns(selection: Selection, seqs: readonly number[]): Selection {
  return { ...selection, condition: sql`${selection.condition} AND ${matchRunKeys(seqs)}` };
}

/** Those of the selected runs whose kind `taxonomy` applies to. */
export function narrowToTaxonomy(selection: Selection, taxonomy: Taxonomy): Selection {
  return { ...selection, condition: sql`${selection.condition} AND ${matchTaxonomyKinds(taxonomy)}` };
}

/** Those of the selected runs that have one of these texts as their id, name or task. */
export function narrowToNames(selection: Selection, names: readonly string[]): Selection {
  const nameList = sql`(SELECT unnest(${names}::text[]))`;
  const named = sql`(t.id IN ${nameList} OR t.name IN ${nameList} OR t.task IN ${nameList})`;
  return { ...selection, condition: sql`${selection.condition} AND ${named}` };
}

/** The selected runs and their subagents, at any depth. */
export function includeSubagents({ dataset, condition }: Selection): Sql {
  return sql`t.seq IN (
    WITH RECURSIVE family AS (
      SELECT t.seq, t.id FROM trajectory t WHERE ${condition}
      UNION SELECT c.seq, c.id FROM trajectory c JOIN family ON c.parent = family.id AND c.dataset_id = ${dataset.id})
    SELECT seq FROM family)`;
}
