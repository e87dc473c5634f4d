import { snakeCase } from 'es-toolkit';
import type { TableCell, TypedColumn } from '../formats/write-parquet.ts';
import { loadSamplingWeights, readWeightedLabels } from '../labels/sampling-weights.ts';
import { getSettingValue, listSettingKeys } from '../settings/grouping.ts';
import type { Queryable } from '../store/database.ts';
import { buildRunLabelsCondition, readLabelDetails, readPackedLabels } from '../store/labels/packed-labels.ts';
import type { Rater } from '../store/labels/raters.ts';
import { listTaxonomies } from '../store/labels/taxonomies.ts';
import { type ReadOptions, readBodies } from '../store/runs/bodies.ts';
import { isDiagnosisTaxonomy, readRunLabels, readTaskColumnValues } from '../store/runs/run-attributes.ts';
import type { Selection } from '../store/runs/selection.ts';
import { type RunMetadata, readRunDetails } from '../store/runs/trajectories.ts';
import { countUnits, noValueLabel, type Taxonomy, unpackLabels } from '../taxonomies/taxonomy.ts';
import { getShellCommand } from '../trajectory/effects/call.ts';
import type { Turn } from '../trajectory/model.ts';
import type { Summary } from '../trajectory/summary.ts';
import { getLargestEditLines, getRepatches } from './measures.ts';

export interface DataTableRequest extends ReadOptions {
  table: 'runs' | 'steps';
  selection: Selection;
  raters: readonly Rater[];
}

type DataRow = Record<string, TableCell>;
type ExportedRun = Omit<RunMetadata, 'summary'> & { summary: Summary };

interface RunColumn extends TypedColumn {
  read(run: ExportedRun): TableCell;
}

const identityColumns: RunColumn[] = [
  { name: 'trajectory', type: 'string', read: (run) => run.id },
  ...(['name', 'task', 'trial', 'kind', 'parent', 'outcome'] as const).map(
    (name): RunColumn => ({ name, type: 'string', read: (run) => run[name] }),
  ),
  { name: 'stop_reason', type: 'string', read: (run) => run.stopReason },
  { name: 'cost_usd', type: 'number', read: (run) => run.summary.costUsd },
  { name: 'turns', type: 'integer', read: (run) => run.turns },
  { name: 'actions', type: 'integer', read: (run) => run.actions },
];

const summaryFields = [
  'inputTokens',
  'outputTokens',
  'meanInputTokens',
  'peakContext',
  'elisions',
  'summaries',
  'recalls',
  'workspaceCalls',
  'bashCalls',
  'unknownCalls',
  'fileWrites',
  'wholeFileWrites',
  'longestRepeat',
] as const;

/** Everything else that reports are computed from. */
const measureColumns: RunColumn[] = [
  ...summaryFields.map(
    (field): RunColumn => ({ name: snakeCase(field), type: 'number', read: (run) => run.summary[field] }),
  ),
  { name: 'repatches', type: 'number', read: getRepatches },
  { name: 'largest_edit_lines', type: 'number', read: getLargestEditLines },
];

const stepColumns: TypedColumn[] = [
  { name: 'turn', type: 'integer' },
  { name: 'action', type: 'integer' },
  { name: 'first_in_turn', type: 'boolean' },
  { name: 'tool', type: 'string' },
  { name: 'command', type: 'string' },
  { name: 'arguments', type: 'string' },
  { name: 'exit_code', type: 'number' },
];

function inferColumnType(values: readonly TableCell[]): TypedColumn['type'] {
  const present = values.filter((value) => value !== null);
  if (present.every((value) => typeof value === 'boolean')) return 'boolean';
  if (present.every((value) => Number.isSafeInteger(value))) return 'integer';
  return present.every((value) => typeof value === 'number') ? 'number' : 'string';
}

/** Setting keys and task columns. A name that is already taken gets the prefix `setting.` or `task.`. */
async function defineUserColumns(db: Queryable, { dataset, settings }: Selection): Promise<RunColumn[]> {
  const usedNames = new Set([...identityColumns, ...measureColumns, ...stepColumns].map(({ name }) => name));
  function reserveName(prefix: string, key: string): string {
    let name = key;
    while (usedNames.has(name)) name = `${prefix}.${name}`;
    usedNames.add(name);
    return name;
  }
  const settingColumns = listSettingKeys([...settings.values()]).map((key): RunColumn => {
    const type = inferColumnType([...settings.values()].map((setting) => getSettingValue(setting, key)));
    const read: RunColumn['read'] = ({ settingId }) => {
      const value = getSettingValue(settings.get(settingId) ?? {}, key);
      return type === 'string' && value !== null ? String(value) : value;
    };
    return { name: reserveName('setting', key), type, read };
  });
  const taskColumns = [...(await readTaskColumnValues(db, dataset.id))].map(
    ([key, valueByTask]): RunColumn => ({
      name: reserveName('task', key),
      type: 'string',
      read: ({ task }) => (task === null ? null : (valueByTask.get(task) ?? null)),
    }),
  );
  return [...settingColumns, ...taskColumns];
}

/** One rater's columns in one taxonomy. */
interface LabelColumns {
  taxonomy: Taxonomy;
  /** The first is the label. */
  columns: TypedColumn[];
  /** Returns the cells of each labelled unit, by run key and unit offset. */
  readPage(runKeys: number[]): Promise<Map<number, (DataRow | undefined)[]>>;
}

function defineLabelColumn(taxonomy: Taxonomy, rater: Rater) {
  const isNumeric = taxonomy.answer === 'number' || taxonomy.answer === 'step';
  const column: TypedColumn = { name: `${taxonomy.id}:${rater.name}`, type: isNumeric ? 'number' : 'string' };
  const toCell = (label: string | null) =>
    !isNumeric || label === null ? label : label === noValueLabel ? null : Number(label);
  return { column, name: column.name, toCell };
}

async function defineHumanColumns(
  db: Queryable,
  { dataset }: Selection,
  taxonomy: Taxonomy,
  rater: Rater,
): Promise<LabelColumns> {
  const { column, name, toCell } = defineLabelColumn(taxonomy, rater);
  const weights = await loadSamplingWeights(db, { datasetId: dataset.id, taxonomy: taxonomy.id });
  return {
    taxonomy,
    columns: [
      column,
      { name: `${name}:weight`, type: 'number' },
      { name: `${name}:pooled_weight`, type: 'number' },
      { ...column, name: `${name}:adjudicated` },
    ],
    async readPage(runKeys) {
      const cellsByRun = new Map<number, DataRow[]>();
      const query = { raterIds: [rater.id], condition: buildRunLabelsCondition(runKeys) };
      for (const { seq, unit, label, adjudicated, weight, pooledWeight } of await readWeightedLabels(
        db,
        weights,
        query,
      )) {
        const units = cellsByRun.getOrInsert(seq, []);
        const cells: DataRow = adjudicated
          ? { [`${name}:adjudicated`]: toCell(label) }
          : { [name]: toCell(label), [`${name}:weight`]: weight, [`${name}:pooled_weight`]: pooledWeight };
        units[unit - 1] = { ...units[unit - 1], ...cells };
      }
      return cellsByRun;
    },
  };
}

function defineAutomatedColumns(db: Queryable, taxonomy: Taxonomy, rater: Rater): LabelColumns {
  const { column, name, toCell } = defineLabelColumn(taxonomy, rater);
  const hasDiagnoses = isDiagnosisTaxonomy(taxonomy) && rater.config?.judge !== 'rules';
  const diagnosisTypes = { decisive_turn: 'integer', cause: 'string', task_defect: 'boolean' } as const;
  const fields = hasDiagnoses ? (Object.keys(diagnosisTypes) as (keyof typeof diagnosisTypes)[]) : [];
  return {
    taxonomy,
    columns: [column, ...fields.map((field) => ({ name: `${name}:${field}`, type: diagnosisTypes[field] }))],
    async readPage(runKeys) {
      const query = { rater, raterId: rater.id, taxonomy, condition: buildRunLabelsCondition(runKeys) };
      if (taxonomy.unit !== 'run') {
        const toUnits = (packed: string) => unpackLabels(taxonomy, packed).map((label) => ({ [name]: label }));
        return new Map((await readPackedLabels(db, query)).entries().map(([seq, packed]) => [seq, toUnits(packed)]));
      }
      const details = await readLabelDetails(db, query);
      const toUnit = (seq: number, label: string): DataRow => ({
        [name]: toCell(label),
        ...Object.fromEntries(fields.map((field) => [`${name}:${field}`, details.get(seq)?.[field] ?? null])),
      });
      return new Map((await readRunLabels(db, query)).entries().map(([seq, label]) => [seq, [toUnit(seq, label)]]));
    },
  };
}

/** One row per action, and one for each turn without an action. */
function* listStepRows(turns: readonly Turn[]): Generator<DataRow & { turn: number; action: number | null }> {
  let action = 0;
  for (const [offset, { actions }] of turns.entries()) {
    const turn = offset + 1;
    if (actions.length === 0) yield { turn, action: null, first_in_turn: true };
    for (const [index, call] of actions.entries()) {
      const command = getShellCommand(call);
      const args = command === null ? JSON.stringify(call.args) : null;
      yield {
        turn,
        action: ++action,
        first_in_turn: index === 0,
        tool: call.tool,
        command,
        arguments: args,
        exit_code: call.exitCode ?? null,
      };
    }
  }
}

/** In the runs table, a run's step labels are one text: symbols separated by spaces, with "." for a missing label. */
function joinStepLabels(
  { taxonomy, columns }: LabelColumns,
  run: ExportedRun,
  units: (DataRow | undefined)[],
): DataRow {
  const name = columns[0]?.name ?? '';
  return {
    [name]: Array.from({ length: countUnits(taxonomy, run) }, (_, offset) => units[offset]?.[name] ?? '.').join(' '),
  };
}

const runsPerBatch = { runs: 2_000, steps: 100 };

/** Defines the columns of a table, and reads its rows in batches so that memory does not grow with the dataset. */
export async function openDataTable(db: Queryable, request: DataTableRequest) {
  const { table, selection, raters } = request;
  const runColumns = [
    ...identityColumns,
    ...(await defineUserColumns(db, selection)),
    ...(table === 'runs' ? measureColumns : []),
  ];
  const labelColumns: LabelColumns[] = [];
  for (const taxonomy of await listTaxonomies(db)) {
    for (const rater of raters.filter((candidate) => candidate.taxonomy === taxonomy.id)) {
      const defined =
        rater.kind === 'human'
          ? await defineHumanColumns(db, selection, taxonomy, rater)
          : defineAutomatedColumns(db, taxonomy, rater);
      labelColumns.push(
        table === 'runs' && taxonomy.unit !== 'run' ? { ...defined, columns: defined.columns.slice(0, 1) } : defined,
      );
    }
  }
  const columns = [
    ...runColumns,
    ...(table === 'steps' ? stepColumns : []),
    ...labelColumns.flatMap((entry) => entry.columns),
  ];
  // Every row has every column, in one order.
  const emptyRow: DataRow = Object.fromEntries(columns.map(({ name }) => [name, null]));

  async function readBatch(runs: ExportedRun[]): Promise<DataRow[]> {
    const runKeys = runs.map(({ seq }) => seq);
    const pages = await Promise.all(labelColumns.map((entry) => entry.readPage(runKeys)));
    const bodies = new Map(
      (table === 'steps' ? await readBodies(db, runKeys, request) : []).map((body) => [body.seq, body]),
    );
    return runs.flatMap((run): DataRow[] => {
      const row = { ...emptyRow, ...Object.fromEntries(runColumns.map((column) => [column.name, column.read(run)])) };
      const stepLabels: { unit: 'turn' | 'action'; units: (DataRow | undefined)[] }[] = [];
      for (const [index, entry] of labelColumns.entries()) {
        const [units, { unit }] = [pages[index]?.get(run.seq), entry.taxonomy];
        if (!units || countUnits(entry.taxonomy, run) === 0) continue;
        if (unit === 'run') Object.assign(row, units[0]);
        else if (table === 'runs') Object.assign(row, joinStepLabels(entry, run, units));
        else stepLabels.push({ unit, units });
      }
      if (table === 'runs') return [row];
      return Array.from(listStepRows(bodies.get(run.seq)?.steps().turns ?? []), (step) => {
        const stepRow = { ...row, ...step };
        for (const { unit, units } of stepLabels) Object.assign(stepRow, units[(step[unit] ?? 0) - 1]);
        return stepRow;
      });
    });
  }

  async function* readBatches(): AsyncGenerator<DataRow[]> {
    for (let after = 0; ;) {
      const page = await readRunDetails(db, selection.condition, { after, limit: runsPerBatch[table] });
      const last = page.at(-1);
      if (!last) return;
      yield await readBatch(page.map((run) => ({ ...run, summary: JSON.parse(run.summary) as Summary })));
      after = last.seq;
    }
  }
  return { columns, batches: readBatches() };
}
