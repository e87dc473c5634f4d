import { buffer } from 'node:stream/consumers';
import { countBy } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import { exportLabels, importLabels, type LabelStrip } from '../../api/labels.ts';
import { formatCount, formatValue } from '../../charts/format.ts';
import type { SheetImportResult } from '../../labels/sheet-merge.ts';
import type { ConflictPolicy } from '../../util/answer-version.ts';
import { readNamedFile, readStdin } from '../files/file-io.ts';
import { logMessage, printJson, printStream, printText } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

export type LabelFormat = 'table' | 'jsonl' | 'csv';

interface LabelQuery {
  format: LabelFormat;
  job?: string;
  where?: string[];
  taxonomy?: string;
  rater?: string[];
  audit?: string[];
  reasons?: boolean;
}

function formatStrip({ labels }: LabelStrip): string {
  const symbols = labels.map((symbol) => symbol ?? '.');
  return symbols.join(symbols.every((symbol) => symbol.length === 1) ? '' : ' ');
}

/** One row for each label of each rater, most frequent first. */
function printLabelSummary(strips: LabelStrip[]): void {
  const rows = Map.groupBy(strips, ({ taxonomy, rater }) => `${taxonomy}\n${rater}`)
    .values()
    .flatMap((group) => {
      const labels = group.flatMap((strip) => strip.labels);
      return Object.entries(countBy(labels, (label) => label ?? '(missing)'))
        .sort(([, a], [, b]) => b - a)
        .map(([label, count]) => [
          group[0]?.taxonomy,
          group[0]?.rater,
          label,
          count,
          formatValue(count / labels.length, 'percent'),
        ]);
    });
  printTable(['taxonomy', 'rater', 'label', 'units', 'share'], [...rows]);
  const runCount = new Set(strips.map(({ trajectory }) => trajectory)).size;
  logMessage(`Summary of ${formatCount(runCount, 'run')}. For each run's labels, add --format table, jsonl or csv`);
}

/** A table of more than `maxRows` rows is replaced by a summary. */
export async function printLabels(
  client: ApiClient,
  dataset: string,
  { maxRows = Number.POSITIVE_INFINITY, ...query }: LabelQuery & { maxRows?: number },
): Promise<void> {
  const format = query.format === 'table' ? 'strips' : query.format;
  const response = await client.send(exportLabels, { params: { dataset }, query: { ...query, format } });
  if (format !== 'strips') return printStream(response);
  const lines = (await response.text()).split('\n').filter((line) => line !== '');
  const strips = lines.map((line) => JSON.parse(line) as LabelStrip);
  if (strips.length > maxRows) return printLabelSummary(strips);
  const rows = strips.map((strip) => [strip.name, strip.trajectory, strip.taxonomy, strip.rater, formatStrip(strip)]);
  printTable(['run', 'id', 'taxonomy', 'rater', 'labels'], rows);
}

export function printLabelExport(
  client: ApiClient,
  { dataset, ...query }: LabelQuery & { dataset: string },
): Promise<void> {
  return printLabels(client, dataset, query);
}

export interface SheetImportOptions {
  onConflict: ConflictPolicy;
  json?: true;
}

/** A `file` of `-` is stdin. */
export async function readSheetUpload(file: string, { onConflict }: SheetImportOptions) {
  const upload = await (file === '-' ? buffer(await readStdin()) : readNamedFile(file));
  return { query: { filename: file === '-' ? 'stdin' : file, on_conflict: onConflict }, upload };
}

export function printSheetImport(result: SheetImportResult, noun: string, { json }: SheetImportOptions): void {
  if (json) return printJson(result);
  printText(`Stored ${formatCount(result.stored, noun)}`);
  if (result.kept_rows) logMessage(`Kept the newer stored answer for these rows: ${result.kept_rows.join(', ')}`);
}

export async function uploadLabelSheet(
  client: ApiClient,
  file: string,
  options: SheetImportOptions & { dataset: string },
) {
  const input = { params: { dataset: options.dataset }, ...(await readSheetUpload(file, options)) };
  printSheetImport(await client.call(importLabels, input), 'label', options);
}
