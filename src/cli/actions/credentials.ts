import { sumBy } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import { listCredentials } from '../../api/datasets.ts';
import { formatCount } from '../../charts/format.ts';
import { credentialMarker } from '../../util/text.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

interface CredentialOptions {
  dataset: string;
  where?: string[];
  json?: true;
}

const describeCredentials = (runs: { count: number }[]): string =>
  `${formatCount(
    sumBy(runs, ({ count }) => count),
    'credential',
  )} in the steps of ${formatCount(runs.length, 'run')}`;

export async function printCredentials(client: ApiClient, { dataset, where, json }: CredentialOptions): Promise<void> {
  const response = await client.call(listCredentials, { params: { dataset }, query: { where } });
  if (json) return printJson(response);
  if (response.runs.length > 0)
    printTable(
      ['id', 'name', 'credentials'],
      response.runs.map(({ id, name, count }) => [id, name, count]),
    );
  printText(`Masked ${describeCredentials(response.runs)}`);
}

/** Logs the number of masked credentials in the selected runs, or in those of `runIds`, unless it is 0. */
export async function logCredentialCount(
  client: ApiClient,
  { dataset, where }: CredentialOptions,
  runIds?: string[],
): Promise<void> {
  const selectedIds = runIds && new Set(runIds);
  if (selectedIds?.size === 0) return;
  const response = await client.call(listCredentials, { params: { dataset }, query: { where } });
  const runs = response.runs.filter(({ id }) => selectedIds?.has(id) ?? true);
  if (runs.length > 0) logMessage(`Masked ${describeCredentials(runs)}; \`turnmark runs credentials\` lists them`);
}

/** Passes the body of `response` through, and logs its number of masked credentials at the end. */
export function countMaskedCredentials(response: Response): Response {
  let [count, carry] = [0, ''];
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      const text = carry + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1');
      count += text.split(credentialMarker).length - 1;
      carry = text.slice(1 - credentialMarker.length);
      controller.enqueue(chunk);
    },
    flush() {
      if (count > 0) logMessage(`Masked ${formatCount(count, 'credential')}; --show-credentials exports them verbatim`);
    },
  });
  return new Response(response.body?.pipeThrough(counter));
}
