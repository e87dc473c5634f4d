import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getOverview } from '../../api/browse.ts';
import type { ApiClient } from '../../api/client.ts';
import { exportTrajectories } from '../../api/datasets.ts';
import { exportLabels } from '../../api/labels.ts';
import { dataTableFormats, type dataTableNames, exportDataTable } from '../../api/reports.ts';
import { getPredictions, omittedRunsHeader } from '../../api/sweeps.ts';
import { listTaxonomies, type TaxonomyView } from '../../api/taxonomies.ts';
import { formatCount } from '../../charts/format.ts';
import { requireWritable, saveResponseBody } from '../files/file-io.ts';
import { printStream, printText } from '../terminal/output.ts';
import { countMaskedCredentials, logCredentialCount } from './credentials.ts';

interface ExportOptions {
  dataset: string;
  where?: string[];
  rater?: string[];
  labels?: 'csv' | 'jsonl';
  table?: (typeof dataTableNames)[number];
  format?: (typeof dataTableFormats)[number];
  out?: string;
  showCredentials?: true;
}

/** Without `format`, the extension of `out` selects it. */
async function exportTable(
  client: ApiClient,
  table: NonNullable<ExportOptions['table']>,
  options: ExportOptions,
): Promise<void> {
  const { dataset, where, rater, out, showCredentials } = options;
  const format =
    options.format ?? dataTableFormats.find((extension) => out?.toLowerCase().endsWith(`.${extension}`)) ?? 'csv';
  if (out === undefined && format === 'parquet' && process.stdout.isTTY) {
    throw new Error('--format parquet is binary: redirect it to a file, or add --out FILE');
  }
  if (out !== undefined && existsSync(out))
    throw new Error(`${out} exists already; with --table, --out names a new file`);
  const query = { where, rater, format, show_credentials: showCredentials };
  const response = await client.send(exportDataTable, { params: { dataset, table }, query });
  if (out === undefined) await printStream(response);
  else {
    requireWritable(out);
    await saveResponseBody(response, out);
    printText(`Wrote ${out}`);
  }
  if (table === 'steps' && !showCredentials) await logCredentialCount(client, { dataset, where });
}

export async function exportDataset(client: ApiClient, options: ExportOptions): Promise<void> {
  if (options.table) return exportTable(client, options.table, options);
  if (options.format) throw new Error('--format applies to --table; for labels, use --labels csv or --labels jsonl');
  const { dataset, where, rater, labels, out } = options;
  if (rater && !labels && out === undefined) throw new Error('--rater chooses labels, so add --labels or --out');
  const params = { dataset };
  const getRuns = async () => {
    const response = await client.send(exportTrajectories, {
      params,
      query: { where, show_credentials: options.showCredentials },
    });
    return options.showCredentials ? response : countMaskedCredentials(response);
  };
  const getLabels = () => client.send(exportLabels, { params, query: { where, rater, format: labels ?? 'jsonl' } });
  if (out === undefined) return printStream(await (labels ? getLabels() : getRuns()));

  const [runsPath, labelsPath] = [join(out, 'runs.jsonl'), join(out, 'labels.jsonl')];
  const existingPath = [runsPath, labelsPath].find((path) => existsSync(path));
  if (existingPath) throw new Error(`${existingPath} exists already; choose another --out directory`);
  const runs = await getRuns();
  await mkdir(out, { recursive: true });
  await saveResponseBody(runs, runsPath);
  await saveResponseBody(await getLabels(), labelsPath);
  printText(`Wrote ${runsPath} and ${labelsPath}`);
  for (const taxonomy of await listCustomTaxonomies(client, dataset)) {
    const path = join(out, `${taxonomy.id}.taxonomy.json`);
    await writeFile(path, `${JSON.stringify(taxonomy, null, 2)}\n`, { flag: 'wx' });
    printText(`Wrote ${path}; in a new store, pass it to \`turnmark taxonomy add\` before the labels`);
  }
}

/** Returns the user-defined taxonomies that have labels in `dataset`. Another store needs them to import the labels. */
async function listCustomTaxonomies(client: ApiClient, dataset: string): Promise<TaxonomyView[]> {
  const { raters } = await client.call(getOverview, { params: { dataset } });
  const { taxonomies } = await client.call(listTaxonomies, {});
  return taxonomies.filter(({ id, built_in }) => !built_in && raters.some((rater) => rater.taxonomy === id));
}

export async function printPredictions(
  client: ApiClient,
  { dataset, where, showCredentials }: Pick<ExportOptions, 'dataset' | 'where' | 'showCredentials'>,
): Promise<void> {
  const response = await client.send(getPredictions, {
    params: { dataset },
    query: { where, show_credentials: showCredentials },
  });
  await printStream(response);
  const omittedCount = Number(response.headers.get(omittedRunsHeader));
  if (omittedCount > 0) throw new Error(`Left out ${formatCount(omittedCount, 'run')} with no recorded patch`);
}
