import { sumBy } from 'es-toolkit';
import { type AutoLabelRequest, disableAutoLabel, enableAutoLabel, getAutoLabel } from '../../api/auto-label.ts';
import type { ApiClient } from '../../api/client.ts';
import * as api from '../../api/datasets.ts';
import { formatAmount } from '../../api/spend.ts';
import { formatCount } from '../../charts/format.ts';
import { parsePrice } from '../../llm/prices.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

interface RunSelectionOptions {
  dataset: string;
  where?: string[];
}

const pageSize = 1000;

async function readAllPages<Item>(
  read: (page: { cursor?: string; limit: number }) => Promise<[items: Item[], next: string | null]>,
  maxItems = Infinity,
): Promise<Item[]> {
  const allItems: Item[] = [];
  for (let cursor: string | undefined; allItems.length < maxItems;) {
    const [items, next] = await read({ cursor, limit: Math.min(pageSize, maxItems - allItems.length) });
    allItems.push(...items);
    if (next === null) break;
    cursor = next;
  }
  return allItems;
}

export async function printDatasets(client: ApiClient, options: { json?: true }): Promise<void> {
  const datasets = await readAllPages(async (query) => {
    const page = await client.call(api.listDatasets, { query });
    return [page.datasets, page.next];
  });
  if (options.json) return printJson({ datasets });
  printTable(
    ['dataset', 'runs', 'settings', 'resolved', 'unresolved', 'unknown'],
    datasets.map(({ name, runs, settings, resolved, unresolved }) => {
      return [name, runs, settings, resolved, unresolved, runs - resolved - unresolved];
    }),
  );
}

export async function printRuns(
  client: ApiClient,
  options: RunSelectionOptions & { limit?: number; json?: true },
): Promise<void> {
  const { dataset, where, limit } = options;
  const runs = await readAllPages(async (query) => {
    const page = await client.call(api.listTrajectories, { params: { dataset }, query: { ...query, where } });
    return [page.trajectories, page.next];
  }, limit);
  if (options.json) return printJson({ trajectories: runs });
  const keys = [...new Set(runs.flatMap((run) => Object.keys(run.setting)))].sort();
  printTable(
    ['id', 'name', 'task', 'kind', 'outcome', 'turns', 'actions', ...keys],
    runs.map(({ id, name, task, kind, outcome, parent, turns, actions, setting }) => {
      return [
        id,
        name,
        task,
        kind,
        parent ? '(subagent)' : outcome,
        turns,
        actions,
        ...keys.map((key) => setting[key]),
      ];
    }),
  );
}

export async function correctSelectedRuns(
  client: ApiClient,
  set: string[],
  { dataset, ...change }: RunSelectionOptions & { all?: true; unset?: string[]; pattern?: string },
): Promise<void> {
  const { selected, changed } = await client.call(api.correctTrajectories, {
    params: { dataset },
    body: { ...change, set },
  });
  printText(`Changed ${changed} of ${formatCount(selected, 'run')}`);
}

function printDuplicateGroups(groups: api.DuplicateGroup[]): void {
  printTable(
    ['group', 'id', 'name', 'turns', 'outcome', 'origin'],
    groups.flatMap(({ runs }, index) =>
      runs.map(({ id, name, turns, outcome, origin }) => [index + 1, id, name, turns, outcome, origin]),
    ),
  );
  for (const [index, { conflict }] of groups.entries()) if (conflict) logMessage(`group ${index + 1}: ${conflict}`);
}

const countDuplicates = (groups: api.DuplicateGroup[]): string =>
  formatCount(
    sumBy(groups, ({ runs }) => runs.length - 1),
    'duplicate',
  );

export async function handleDuplicates(
  client: ApiClient,
  { dataset, where, merge, overwrite, json }: RunSelectionOptions & { merge?: true; overwrite?: true; json?: true },
): Promise<void> {
  if (overwrite && !merge) throw new Error('--overwrite needs --merge');
  const params = { dataset };
  if (!merge) {
    const { duplicates } = await client.call(api.listDuplicates, { params, query: { where } });
    if (json) return printJson({ duplicates });
    if (duplicates.length === 0) return printText('No duplicates');
    printDuplicateGroups(duplicates);
    return printText(`${countDuplicates(duplicates)}; --merge merges each group into its first run`);
  }
  const result = await client.call(api.mergeDuplicates, { params, query: { where, overwrite } });
  if (result.conflicts.length > 0) process.exitCode = 1;
  if (json) return printJson(result);
  if (result.conflicts.length > 0) printDuplicateGroups(result.conflicts);
  const parts = [
    `Merged ${countDuplicates(result.merged)} into ${formatCount(result.merged.length, 'run')}`,
    result.superseded_labels > 0 &&
      `${formatCount(result.superseded_labels, 'human label')} moved to the history, as the same rater gave a later one`,
    result.conflicts.length > 0 && `${formatCount(result.conflicts.length, 'group')} not merged`,
  ];
  printText(parts.filter(Boolean).join('; '));
}

function printDeletedCounts({ runs, person_labels }: { runs: number; person_labels: number }): void {
  const labels = person_labels > 0 ? ` and ${formatCount(person_labels, 'label')} by people` : '';
  printText(`Deleted ${formatCount(runs, 'run')}${labels}`);
}

export async function deleteSelectedRuns(
  client: ApiClient,
  { dataset, where, deleteLabels }: RunSelectionOptions & { deleteLabels?: true },
) {
  const query = { where, delete_labels: deleteLabels };
  printDeletedCounts(await client.call(api.deleteTrajectories, { params: { dataset }, query }));
}

export async function deleteNamedDataset(
  client: ApiClient,
  dataset: string,
  { deleteLabels }: { deleteLabels?: true },
) {
  printDeletedCounts(
    await client.call(api.deleteDataset, { params: { dataset }, query: { delete_labels: deleteLabels } }),
  );
}

interface AutoLabelOptions
  extends Partial<Pick<AutoLabelRequest, 'taxonomy' | 'judge' | 'where' | 'model' | 'budget'>> {
  budgetTokens?: number;
  price?: string;
  off?: true;
  status?: true;
  json?: true;
}

export async function configureAutoLabel(client: ApiClient, dataset: string, options: AutoLabelOptions): Promise<void> {
  const { off, status, json, budgetTokens, price, ...fields } = options;
  const params = { dataset };
  const body = { ...fields, budget_tokens: budgetTokens, price: price === undefined ? undefined : parsePrice(price) };
  const result = await (off || status
    ? client.call(off ? disableAutoLabel : getAutoLabel, { params })
    : client.call(enableAutoLabel, { params, body }));
  if (json) return printJson(result);
  const { request, used, waiting_runs, waiting_for } = result;
  if (!request) return printText(`${dataset} does not label arrivals`);
  const budget = request.budget ?? request.budget_tokens;
  const unit = request.budget === undefined ? 'tokens' : 'usd';
  const parts = [
    `${dataset} labels arrivals with ${request.model ?? request.preset ?? 'rules'}`,
    budget !== undefined && `${formatAmount(unit, used)} of ${formatAmount(unit, budget)} used`,
    waiting_runs > 0 &&
      `${formatCount(waiting_runs, 'run')} waiting: ${waiting_for ?? 'the next import starts their job'}`,
  ];
  printText(parts.filter(Boolean).join('; '));
}
