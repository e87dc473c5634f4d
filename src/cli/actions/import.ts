import { isAbsolute, relative } from 'node:path';
import { sumBy } from 'es-toolkit';
import type { ApiClient } from '../../api/client.ts';
import { type ImportQuery, type ImportResult, importWithProgress, readImportEvents } from '../../api/import.ts';
import { formatCount } from '../../charts/format.ts';
import { localFilesHeader, registerLocalFiles } from '../../server/receive-files.ts';
import { type FoundFiles, findFiles } from '../files/find-files.ts';
import { buildMultipartBody } from '../files/upload.ts';
import { logMessage, printJson, printText } from '../terminal/output.ts';
import { type Progress, showProgress, toMegabytes } from '../terminal/progress.ts';
import { logCredentialCount } from './credentials.ts';

export interface ImportOptions extends Partial<Pick<ImportQuery, 'set' | 'pattern' | 'absent' | 'overwrite'>> {
  dataset: string;
}

export interface ImportCommandOptions extends ImportOptions {
  where?: string[];
  json?: true;
}

const maxPrintedNotes = 50;

function toDisplayPath(path: string): string {
  const short = isAbsolute(path) ? relative('', path) : path;
  return short === '' || short.startsWith('..') ? path : short;
}

function buildRequestBody(client: ApiClient, found: FoundFiles, progress: Progress) {
  // Stdin and pipes can be read only once.
  if (client.inProcess && !found.files.some((file) => file.piped)) {
    return { upload: null, headers: { [localFilesHeader]: registerLocalFiles(found.files) } };
  }
  const size = sumBy(found.files, (file) => file.size);
  let sent = 0;
  return buildMultipartBody(found, (bytes) => {
    sent += bytes;
    progress.update(toMegabytes(sent), toMegabytes(Math.max(size, sent)), 'sending');
  });
}

/** `resultsWhere` selects the runs that result files apply to. */
export async function sendFiles(client: ApiClient, found: FoundFiles, options: ImportOptions, resultsWhere?: string[]) {
  const { dataset, set, pattern, absent, overwrite } = options;
  const progress = showProgress('MB');
  try {
    const query = {
      set,
      pattern,
      absent,
      overwrite,
      where: resultsWhere,
      root: found.root,
      filename: found.description,
    };
    const response = await client.send(importWithProgress, {
      params: { dataset },
      query,
      ...buildRequestBody(client, found, progress),
    });
    return await readImportEvents(response, (done, total) => {
      if (done < total) progress.update(toMegabytes(done), toMegabytes(total), 'storing');
    });
  } finally {
    progress.stop();
  }
}

/** An in-process service ends with its command, so the command waits for the job that its import started. */
export async function waitForAutoLabels(client: ApiClient, { job }: ImportResult): Promise<void> {
  if (job === undefined) return;
  if (!client.inProcess) return logMessage(`Started job ${job} for the arrivals`);
  const { followJob, reportJobResult } = await import('./jobs.ts');
  reportJobResult(await followJob(client, job));
}

/** Prints each file error and sets the exit code. */
export async function importPaths(client: ApiClient, paths: string[], options: ImportOptions, resultsWhere?: string[]) {
  const { dataset } = options;
  const found = await findFiles(paths);
  let result: ImportResult | undefined;
  try {
    if (found.files.length === 0 && found.errors.length > 0) throw new Error('Nothing was imported');
    result = await sendFiles(client, found, options, resultsWhere);
  } finally {
    if (!result) printFileMessages(found.errors, Infinity);
  }

  const toDisplayMessage = ({ file, message }: ImportResult['errors'][number]) => ({
    file: toDisplayPath(file),
    message,
  });
  const errors = [...found.errors, ...result.errors].map(toDisplayMessage);
  printFileMessages(result.notes, maxPrintedNotes, 'note: ');
  printFileMessages(errors, Infinity);
  await logCredentialCount(client, { dataset }, [...result.imported.map(({ id }) => id), ...result.extended_ids]);
  if (errors.length > 0) process.exitCode = 1;
  await waitForAutoLabels(client, result).catch((error: Error) => {
    logMessage(error.message);
    process.exitCode = 1;
  });
  return { ...result, errors, notes: result.notes.map(toDisplayMessage) };
}

export function printFileMessages(messages: ImportResult['errors'], maxCount: number, prefix = ''): void {
  for (const { file, message } of messages.slice(0, maxCount))
    logMessage(`${prefix}${toDisplayPath(file)}: ${message}`);
  if (messages.length > maxCount) logMessage(`${prefix}${messages.length - maxCount} more; --json lists them all`);
}

export async function importRuns(client: ApiClient, paths: string[], options: ImportCommandOptions): Promise<void> {
  const result = await importPaths(client, paths, options, options.where);
  if (options.json) printJson(result);
  else printText(describeImport(result));
}

export function describeImport(result: ImportResult): string {
  const { imported, joined } = result;
  const subagentCount = imported.filter((run) => run.parent).length;
  const emptyRunCount = imported.filter((run) => run.turns === 0).length;
  const parts = [
    `Imported ${formatCount(imported.length - subagentCount, 'run')}`,
    subagentCount > 0 && formatCount(subagentCount, "subagent's run", "subagents' runs"),
    emptyRunCount > 0 && `${formatCount(emptyRunCount, 'run')} with no turns`,
    formatCount(result.duplicates, 'duplicate'),
    result.extended_ids.length > 0 && `${formatCount(result.extended_ids.length, 'stored run')} extended`,
    result.updated_ids.length > 0 && `${formatCount(result.updated_ids.length, 'stored run')} updated`,
    joined.outcomes > 0 && `${formatCount(joined.outcomes, 'outcome')} joined`,
    joined.patches > 0 && `${formatCount(joined.patches, 'patch', 'patches')} joined`,
    joined.issues > 0 && `${formatCount(joined.issues, 'issue text')} joined`,
    result.skipped > 0 && `${formatCount(result.skipped, 'other file')} skipped`,
    result.errors.length > 0 && formatCount(result.errors.length, 'error'),
  ];
  return parts.filter(Boolean).join('; ');
}
