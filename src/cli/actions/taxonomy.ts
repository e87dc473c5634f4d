import type { ApiClient } from '../../api/client.ts';
import { addTaxonomy, getTaxonomy, listTaxonomies, type TaxonomyView } from '../../api/taxonomies.ts';
import { formatCount } from '../../charts/format.ts';
import { readNamedFile } from '../files/file-io.ts';
import { printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

export async function uploadTaxonomy(client: ApiClient, filename: string): Promise<TaxonomyView> {
  return client.call(addTaxonomy, { query: { filename }, upload: await readNamedFile(filename) });
}

export async function addTaxonomyFile(client: ApiClient, filename: string, options: { json?: true }): Promise<void> {
  const added = await uploadTaxonomy(client, filename);
  if (options.json) printJson(added);
  else
    printText(
      `${added.id} is at version ${added.version}, with ${formatCount(added.labels.length, 'label')} for each ${added.unit}`,
    );
}

export async function printTaxonomyList(client: ApiClient, options: { json?: true }): Promise<void> {
  const response = await client.call(listTaxonomies, {});
  if (options.json) return printJson(response);
  printTable(
    ['id', 'version', 'unit', 'from', 'labels'],
    response.taxonomies.map(({ id, version, unit, built_in, labels }) => [
      id,
      version,
      unit,
      built_in ? 'built-in' : 'own',
      labels.map(({ symbol }) => symbol).join(', '),
    ]),
  );
}

export async function printTaxonomy(
  client: ApiClient,
  id: string,
  version: number | undefined,
  options: { json?: true },
) {
  const taxonomy = await client.call(getTaxonomy, { params: { id }, query: { version } });
  if (options.json) printJson(taxonomy);
  else printText((await import('yaml')).stringify(taxonomy, { lineWidth: 120 }).trimEnd());
}
