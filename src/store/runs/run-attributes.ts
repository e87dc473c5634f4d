import { attempt, memoize, uniq, uniqBy } from 'es-toolkit';
import sql, { type Sql } from 'sql-template-tag';
import { formatSelectionKey, type SelectionKey } from '../../settings/conditions.ts';
import { getSettingValue } from '../../settings/grouping.ts';
import { normaliseSettingKey, normaliseSettingValue, type Setting, type SettingValue } from '../../settings/setting.ts';
import { isTaxonomyForKind } from '../../taxonomies/built-in.ts';
import { compileLabelPattern } from '../../taxonomies/label-pattern.ts';
import {
  hasValueLabels,
  matchLabel,
  missingLabelCode,
  type Taxonomy,
  unpackLabels,
} from '../../taxonomies/taxonomy.ts';
import { runKinds } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { Queryable } from '../database.ts';
import { readEffectiveLabels, readHumanLabels } from '../labels/effective-labels.ts';
import { readLabelDetails } from '../labels/packed-labels.ts';
import { listRaters, type Rater } from '../labels/raters.ts';
import { isBuiltInTaxonomy, listTaxonomies } from '../labels/taxonomies.ts';
import type { Dataset } from './datasets.ts';
import { readTaskColumns } from './task-metadata.ts';

/** What a key is resolved against. */
export interface AttributeScope {
  dataset: Dataset;
  /** Every setting of the dataset, selected or not. */
  settings: Map<number, Setting>;
  /** Raters to use for keys that name none. */
  preferredRaters?: readonly string[];
}

/** The values of one `--where` or `--by` key in a dataset. */
export interface RunAttribute {
  key: string;
  /** `setting`: `values` is keyed by setting id. Otherwise it is keyed by `seq`. */
  source: 'setting' | 'run' | 'task' | 'rater';
  /** Has no entry where the key is unset. */
  values: Map<number, SettingValue>;
  /** All valid values, if they are a closed set. */
  choices?: readonly SettingValue[];
  parseValue(text: string): SettingValue;
}

interface RunColumn {
  expression: Sql;
  choices?: string[];
}

export const runColumns = new Map<string, RunColumn>([
  ['id', { expression: sql`t.id` }],
  ['name', { expression: sql`t.name` }],
  ['task', { expression: sql`t.task` }],
  ['trial', { expression: sql`t.trial` }],
  ['kind', { expression: sql`t.kind`, choices: [...runKinds] }],
  ['outcome', { expression: sql`coalesce(t.outcome, 'unknown')`, choices: ['resolved', 'unresolved', 'unknown'] }],
  ['stop_reason', { expression: sql`t.stop_reason` }],
]);

export function listDatasetKeys(settings: Map<number, Setting>): string[] {
  return uniq([...settings.values()].flatMap((setting) => Object.keys(setting))).sort();
}

/** Matches the runs `t` whose kind `taxonomy` applies to. */
export function matchTaxonomyKinds(taxonomy: Taxonomy): Sql {
  return sql`t.kind = ANY (${runKinds.filter((kind) => isTaxonomyForKind(taxonomy, kind))}::text[])`;
}

/** A key that exists in a dataset. Its values are read on demand. */
interface AttributeDefinition {
  name: string;
  source: RunAttribute['source'];
  /** Set for a taxonomy of turns or actions, which is a key only with a pattern. */
  requiresPattern?: boolean;
  read(key: SelectionKey): Promise<Omit<RunAttribute, 'key' | 'source'>>;
}

async function readColumn<Value>(db: Queryable, datasetId: number, expression: Sql): Promise<Map<number, Value>> {
  const [row] = await db.query<{ entries: [number, Value][] | null }>(sql`
    SELECT json_agg(json_build_array(t.seq, ${expression})) AS entries FROM trajectory t
    WHERE t.dataset_id = ${datasetId} AND ${expression} IS NOT NULL`);
  return new Map(row?.entries);
}

function defineSettingKeys({ settings }: AttributeScope): AttributeDefinition[] {
  return listDatasetKeys(settings).map((name) => ({
    name,
    source: 'setting',
    read: async () => ({
      values: mapDefinedValues(settings, (setting) => getSettingValue(setting, name)),
      parseValue: (text) => normaliseSettingValue(name, text),
    }),
  }));
}

function defineColumnKeys(db: Queryable, { dataset }: AttributeScope): AttributeDefinition[] {
  return [...runColumns].map(([name, { expression, choices }]) => ({
    name,
    source: 'run',
    read: async () => ({
      values: await readColumn<string>(db, dataset.id, expression),
      choices,
      parseValue: (text) => (choices ? text.toLowerCase() : text),
    }),
  }));
}

function mapDefinedValues<Input, Value>(
  inputs: ReadonlyMap<number, Input>,
  toValue: (input: Input) => Value | null | undefined,
): Map<number, Value> {
  const values = new Map<number, Value>();
  for (const [id, input] of inputs) {
    const value = toValue(input);
    if (value != null) values.set(id, value);
  }
  return values;
}

/** The rater that `key` names, else a preferred one, else the only judge, the only model or the only human. */
function chooseKeyRater(
  key: SelectionKey,
  candidates: readonly Rater[],
  { preferredRaters = [] }: AttributeScope,
): Rater {
  const preferred = candidates.filter(({ name }) => preferredRaters.includes(name));
  const pool =
    key.rater === undefined
      ? preferred.length > 0
        ? preferred
        : candidates
      : candidates.filter(({ name }) => name === key.rater);
  const [rater, ...others] =
    ['judge', 'model', 'human']
      .map((kind) => pool.filter((one) => one.kind === kind))
      .find(({ length }) => length > 0) ?? [];
  if (rater && others.length === 0) return rater;
  const keys = candidates.map(({ name }) => formatSelectionKey({ ...key, rater: name }));
  const cause = rater ? 'several raters have labels' : `"${key.rater}" has no labels`;
  throw new InputError(`${key.name}: ${cause}. Use one of: ${keys.join(', ')}`);
}

interface LabelQuery {
  rater: Rater;
  taxonomy: Taxonomy;
  condition: Sql;
}

/** Runs with a missing label are unset: that label could change whether the pattern matches. */
async function matchPattern(db: Queryable, { dataset }: AttributeScope, query: LabelQuery, pattern: string) {
  const regularExpression = compileLabelPattern(pattern, query.taxonomy);
  const unitCounts = await readColumn<number>(
    db,
    dataset.id,
    query.taxonomy.unit === 'turn' ? sql`t.turns` : sql`t.actions`,
  );
  const complete = [...(await readEffectiveLabels(db, query))].filter(
    ([seq, packed]) => packed.length === unitCounts.get(seq) && !packed.includes(missingLabelCode),
  );
  const [row] = await db.query<{ matches: boolean[] | null }>(sql`
    SELECT json_agg(labels ~ ${regularExpression} ORDER BY position) AS matches
    FROM string_to_table(${complete.map(([, packed]) => packed + missingLabelCode).join('')}, ${missingLabelCode})
      WITH ORDINALITY AS run (labels, position)`);
  return new Map(complete.map(([seq], index) => [seq, row?.matches?.[index] === true]));
}

/** Reads the labels of a run-level taxonomy by run key, with the value of a number, step or text answer. */
export async function readRunLabels(db: Queryable, query: LabelQuery): Promise<Map<number, string>> {
  const { rater, taxonomy, condition } = query;
  const labels = mapDefinedValues(await readEffectiveLabels(db, query), (packed) => unpackLabels(taxonomy, packed)[0]);
  if (!hasValueLabels(taxonomy)) return labels;
  const values =
    rater.kind === 'human'
      ? (await readHumanLabels(db, { raterIds: [rater.id], condition })).flatMap(({ seq, label, adjudicated }) =>
          adjudicated ? [] : [[seq, label] as const],
        )
      : mapDefinedValues(await readLabelDetails(db, { raterId: rater.id, taxonomy, condition }), ({ value }) => value);
  for (const [seq, value] of values) if (labels.has(seq)) labels.set(seq, value);
  return labels;
}

/** True for the built-in taxonomies that diagnose an unresolved run. */
export const isDiagnosisTaxonomy = ({ id, unresolvedOnly }: Taxonomy): boolean =>
  unresolvedOnly === true && isBuiltInTaxonomy(id);

const booleanValues = { choices: [true, false], parseValue: (text: string) => normaliseSettingValue('', text) };

async function defineLabelKeys(db: Queryable, scope: AttributeScope): Promise<AttributeDefinition[]> {
  const raters = Map.groupBy(await listRaters(db, scope.dataset.id), ({ taxonomy }) => taxonomy);
  const taxonomies = (await listTaxonomies(db)).filter(({ id }) => raters.has(id));
  const buildQuery = (
    key: SelectionKey,
    taxonomy: Taxonomy,
    candidates = raters.get(taxonomy.id) ?? [],
  ): LabelQuery => ({
    rater: chooseKeyRater(key, candidates, scope),
    taxonomy,
    condition: sql`t.dataset_id = ${scope.dataset.id} AND ${matchTaxonomyKinds(taxonomy)}`,
  });
  const definitions = taxonomies.map(
    (taxonomy): AttributeDefinition => ({
      name: taxonomy.id.replaceAll('-', '_'),
      source: 'rater',
      requiresPattern: taxonomy.unit !== 'run',
      async read(key) {
        const query = buildQuery(key, taxonomy);
        if (key.pattern !== undefined)
          return { ...booleanValues, values: await matchPattern(db, scope, query, key.pattern) };
        return {
          values: await readRunLabels(db, query),
          choices: hasValueLabels(taxonomy) ? undefined : taxonomy.labels.map(({ symbol }) => symbol),
          parseValue: (text) => matchLabel(taxonomy, text) ?? text,
        };
      },
    }),
  );

  // The rules judge gives a stage without a diagnosis.
  const diagnosers = taxonomies.filter(isDiagnosisTaxonomy).flatMap((taxonomy) => {
    const candidates = raters
      .get(taxonomy.id)
      ?.filter(({ kind, config }) => kind !== 'human' && config?.judge !== 'rules');
    return candidates?.length ? { taxonomy, candidates } : [];
  });
  const taskDefect: AttributeDefinition = {
    name: 'task_defect',
    source: 'rater',
    async read(key) {
      const values = new Map<number, boolean>();
      for (const { taxonomy, candidates } of diagnosers) {
        const { rater, condition } = buildQuery(key, taxonomy, candidates);
        for (const [seq, { task_defect }] of await readLabelDetails(db, { raterId: rater.id, taxonomy, condition })) {
          if (task_defect !== undefined) values.set(seq, task_defect);
        }
      }
      return { ...booleanValues, values };
    },
  };
  return diagnosers.length > 0 ? [...definitions, taskDefect] : definitions;
}

/** Task columns by task id, under the names that selections use. Columns whose name cannot be a key are left out. */
export async function readTaskColumnValues(
  db: Queryable,
  datasetId: number,
): Promise<Map<string, Map<string, string>>> {
  const valuesByKey = new Map<string, Map<string, string>>();
  const toKey = memoize((column: string) => attempt(() => normaliseSettingKey(column))[1]);
  for (const [task, columns] of await readTaskColumns(db, datasetId)) {
    for (const [column, value] of Object.entries(columns)) {
      const key = toKey(column);
      if (key !== null) valuesByKey.getOrInsertComputed(key, () => new Map()).set(task, value);
    }
  }
  return valuesByKey;
}

/** A task column that a setting or run key hides, such as `version`, is named `task.version`. */
export const getTaskColumnKey = (column: string, { settings }: AttributeScope): string =>
  runColumns.has(column) || listDatasetKeys(settings).includes(column) ? `task.${column}` : column;

async function defineTaskKeys(db: Queryable, scope: AttributeScope): Promise<AttributeDefinition[]> {
  return [...(await readTaskColumnValues(db, scope.dataset.id))].map(([column, valueByTask]) => ({
    name: getTaskColumnKey(column, scope),
    source: 'task',
    read: async () => ({
      values: mapDefinedValues(await readColumn<string>(db, scope.dataset.id, sql`t.task`), (task) =>
        valueByTask.get(task),
      ),
      parseValue: (text) => text,
    }),
  }));
}

/** Yields every key of the dataset. An earlier key hides a later one of the same name. */
async function* defineKeys(db: Queryable, scope: AttributeScope): AsyncGenerator<AttributeDefinition> {
  yield* defineSettingKeys(scope);
  yield* defineColumnKeys(db, scope);
  yield* await defineTaskKeys(db, scope);
  yield* await defineLabelKeys(db, scope);
}

export async function listSelectionKeys(db: Queryable, scope: AttributeScope) {
  const definitions = uniqBy(await Array.fromAsync(defineKeys(db, scope)), ({ name }) => name);
  return definitions.map(({ name, source, requiresPattern }) => ({
    key: requiresPattern ? `${name}~PATTERN` : name,
    source,
  }));
}

/** Returns undefined if the dataset has no such key. */
export async function findAttribute(
  db: Queryable,
  scope: AttributeScope,
  key: SelectionKey,
): Promise<RunAttribute | undefined> {
  const requiresRater = key.rater !== undefined || key.pattern !== undefined;
  for await (const definition of defineKeys(db, scope)) {
    const { name, source, requiresPattern = false } = definition;
    if (name !== key.name || (requiresRater && source !== 'rater')) continue;
    if (requiresPattern !== (key.pattern !== undefined)) continue;
    return { key: formatSelectionKey(key), source, ...(await definition.read(key)) };
  }
  return undefined;
}

/** Throws for an unknown key, which would otherwise select no run or put every run in one group. */
export async function readAttribute(
  db: Queryable,
  scope: AttributeScope,
  parameter: string,
  key: SelectionKey,
): Promise<RunAttribute> {
  const attribute = await findAttribute(db, scope, key);
  if (attribute) return attribute;
  const keys = (await listSelectionKeys(db, scope)).map((known) => known.key);
  throw new InputError(`${parameter}: no run has "${formatSelectionKey(key)}". Use one of: ${keys.join(', ')}`);
}

export interface GroupedRun {
  seq: number;
  settingId: number;
}

export const getAttributeValue = ({ source, values }: RunAttribute, run: GroupedRun): SettingValue | null =>
  values.get(source === 'setting' ? run.settingId : run.seq) ?? null;
