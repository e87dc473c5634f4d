import { Readable } from 'node:stream';
import { chunk } from 'es-toolkit';
import { type ImportResult, importFile } from '../api/import.ts';
import { ImportStaging } from '../formats/files/import-staging.ts';
import type { FileMessage } from '../formats/files/read-bundle.ts';
import type { Database } from '../store/database.ts';
import { ensureDataset, hasDataset, withDatasetLock } from '../store/runs/datasets.ts';
import { backfillMatchKeys, hasLegacyRuns } from '../store/runs/run-sources.ts';
import { InputError } from '../util/input-error.ts';
import { attachTaskMetadata } from './attach-metadata.ts';
import { applyAbsentOutcome, createImportOptionResolver } from './import-options.ts';
import { type ImportRequest, mainThreadWorkers, maxRunsPerCommit, prepareBatchesInOrder } from './import-workers.ts';
import type { ScopedFile } from './match-metadata.ts';
import { type ImportState, storeRuns } from './store-runs.ts';

export interface ImportReport extends ImportResult {
  errors: FileMessage[];
  /** The number of files of results, predictions or dataset rows that were accepted. */
  sideFileCount: number;
}

/** Stores runs in the order of their paths, and then joins side files to them. */
export async function importFiles(db: Database, request: ImportRequest): Promise<ImportReport> {
  const { staging, query } = request;
  const { errors } = staging;
  const notes: FileMessage[] = [];
  const sideFiles: ScopedFile[] = [];
  let { skipped } = staging;
  let state: ImportState | undefined;

  /** The lock is held for one commit at a time, so that a long import does not block other changes to the dataset. */
  function withImportState<Result>(callback: (state: ImportState) => Promise<Result>): Promise<Result> {
    return withDatasetLock(db, request.dataset, async () => {
      if (state && !(await hasDataset(db, state.dataset.id))) {
        const remedy = 'Repeat the import to create it again';
        throw new InputError(`The dataset "${request.dataset}" was deleted during the import. ${remedy}`, 'conflict');
      }
      state ??= await createImportState(db, request);
      return callback(state);
    });
  }

  for await (const batch of prepareBatchesInOrder(request)) {
    for (const runs of chunk(batch.runs, maxRunsPerCommit)) {
      await db.requestPriority.yieldToInteractiveRequests();
      await withImportState((current) => storeRuns(db, current, runs));
    }
    for (const file of batch.sideFiles) sideFiles.push(file);
    for (const error of batch.errors) errors.push(error);
    for (const note of batch.notes) notes.push(note);
    skipped += batch.skipped;
  }

  const files = applyAbsentOutcome(sideFiles, query);
  const hasContent = state !== undefined || files.length > 0;
  const join = hasContent
    ? await withImportState((current) => attachTaskMetadata(db, { ...current, files }))
    : undefined;
  return {
    imported: [...(state?.imported.values() ?? [])],
    duplicates: state?.duplicateIds.length ?? 0,
    duplicate_ids: state?.duplicateIds ?? [],
    extended_ids: [...(state?.extendedIds ?? [])],
    updated_ids: [...(state?.updatedIds ?? [])].filter((id) => !state?.extendedIds.has(id)),
    errors: [...errors, ...(state?.errors ?? []), ...(join?.errors ?? [])].map(normalizeMessagePath),
    skipped,
    joined: join?.joined ?? { outcomes: 0, patches: 0, issues: 0 },
    notes: [...notes, ...(join?.notes ?? [])].map(normalizeMessagePath),
    sideFileCount: join?.acceptedCount ?? 0,
  };
}

async function createImportState(db: Database, { dataset: name, query }: ImportRequest): Promise<ImportState> {
  const dataset = await ensureDataset(db, name);
  await backfillMatchKeys(db, dataset.id);
  return {
    dataset,
    overwrite: query.overwrite,
    isKindStated: createImportOptionResolver(query).statedKeys.includes('kind'),
    hasLegacyRuns: await hasLegacyRuns(db, dataset.id),
    imported: new Map(),
    duplicateIds: [],
    extendedIds: new Set(),
    updatedIds: new Set(),
    correctedIds: [],
    tasks: new Set(),
    errors: [],
    origins: new Map(),
    matches: new Map(),
  };
}

const normalizeMessagePath = (message: FileMessage): FileMessage => ({
  ...message,
  file: message.file.replace(/^\.\//, ''),
});

/** Imports small in-memory files on the main thread. */
export async function importBytes(
  db: Database,
  dataset: string,
  files: { path: string; bytes: Buffer }[],
  temporaryDirectory: string,
): Promise<ImportResult> {
  const staging = new ImportStaging(temporaryDirectory);
  try {
    for (const { path, bytes } of files) await staging.addStream(path, Readable.from([bytes]), false);
    return await importFiles(db, { dataset, query: importFile.query.parse({}), staging, workers: mainThreadWorkers });
  } finally {
    staging.spool.close();
  }
}
