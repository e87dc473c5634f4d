import { sumBy, uniq } from 'es-toolkit';
import { useSyncExternalStore } from 'react';
import type { EndpointInput } from '../../../src/api/client.ts';
import { type ImportResult, importWithProgress, isIgnoredEntry, readImportEvents } from '../../../src/api/import.ts';
import { invalidateAllQueries } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';

/** A dropped file has a path. */
export type FileWithPath = File & { path?: string };

type ImportOptions = EndpointInput<typeof importWithProgress>['query'];

const maxListedMessages = 500;

/** Reduces a result to what the page shows, which fits in session storage. */
export function toImportReport({ imported, duplicates, skipped, joined, errors, notes, ...ids }: ImportResult) {
  const truncate = (messages: ImportResult['errors']) => ({
    count: messages.length,
    first: messages.slice(0, maxListedMessages),
  });
  return {
    runCount: imported.filter((run) => run.parent === undefined).length,
    subagentCount: imported.filter((run) => run.parent !== undefined).length,
    turnCount: sumBy(imported, (run) => run.turns),
    actionCount: sumBy(imported, (run) => run.actions),
    extendedCount: ids.extended_ids.length,
    updatedCount: ids.updated_ids.length,
    duplicates,
    skipped,
    joined,
    errors: truncate(errors),
    notes: truncate(notes),
  };
}

export type ImportSummaryData = ReturnType<typeof toImportReport>;

/** The tab's latest import. It has a `report` or an `error` once it has ended. */
interface ImportStatus {
  dataset: string;
  /** Kept for a repeat with other options. Absent after a reload. */
  files?: readonly FileWithPath[];
  progress?: number;
  report?: ImportSummaryData;
  error?: string;
}

const storageKey = 'turnmark.import';
const listeners = new Set<() => void>();
// Outside any component, so that the import and its report outlive the page that started it.
let status = (JSON.parse(sessionStorage.getItem(storageKey) ?? 'null') as ImportStatus | null) ?? undefined;

function setStatus(next: ImportStatus | undefined): void {
  status = next;
  for (const listener of listeners) listener();
  const stored = next && (next.report || next.error) ? next : next && { ...next, error: interruptedMessage };
  sessionStorage.setItem(storageKey, JSON.stringify(stored ? { ...stored, files: undefined } : null));
}

const interruptedMessage = 'The page was reloaded before the import ended. Repeat it: stored runs are not added twice';

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useImportStatus = (): ImportStatus | undefined => useSyncExternalStore(subscribe, () => status);

export const clearImportStatus = (): void => setStatus(undefined);

/** The server uses paths to decide which results belong to which runs. */
const getFilePath = (file: FileWithPath): string =>
  (file.webkitRelativePath || file.path || file.name).replace(/^\.?\//, '');

/** All files go in one request, so that results and predictions are joined to the runs beside them. */
function uploadFiles(dataset: string, files: readonly FileWithPath[], query: ImportOptions): Promise<Response> {
  const form = new FormData();
  for (const file of files) form.append('file', file, getFilePath(file));
  const [root, ...otherRoots] = uniq(files.map((file) => getFilePath(file).split('/')[0]));
  return createSessionClient().send(importWithProgress, {
    params: { dataset },
    query: { ...query, root: otherRoots.length === 0 ? root : undefined },
    upload: form,
  });
}

export async function startImport(
  dataset: string,
  selectedFiles: readonly FileWithPath[],
  query: ImportOptions,
): Promise<void> {
  // The first path segment is what the user selected, which is imported even if it is hidden.
  const files = selectedFiles.filter((file) => !getFilePath(file).split('/').slice(1).some(isIgnoredEntry));
  setStatus({ dataset, files });
  try {
    const response = await uploadFiles(dataset, files, query);
    const result = await readImportEvents(response, (done, total) =>
      setStatus({ dataset, files, progress: done / Math.max(total, 1) }),
    );
    setStatus({ dataset, files, report: toImportReport(result) });
  } catch (error) {
    setStatus({ dataset, files, error: (error as Error).message });
  }
  await invalidateAllQueries();
}
