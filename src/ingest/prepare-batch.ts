import type { ImportQuery } from '../api/import.ts';
import type { Bundle } from '../formats/files/bundles.ts';
import { type FileMessage, readBundle, splitJsonLines, toFileError } from '../formats/files/read-bundle.ts';
import type { SourceFile } from '../formats/files/source-file.ts';
import { createFileLoader } from '../formats/files/spool.ts';
import { getFileStem, getRunName } from '../formats/run-metadata.ts';
import { applyRunOverrides } from '../formats/run-overrides.ts';
import { type PreparedRun, prepareRuns } from '../store/runs/prepare-run.ts';
import { createImportOptionResolver } from './import-options.ts';
import type { ScopedFile } from './match-metadata.ts';

export { convertTable } from '../formats/files/convert-table.ts';
export { serializeRuns } from './serialize-runs.ts';

export interface PreparedBatch {
  runs: PreparedRun[];
  sideFiles: ScopedFile[];
  errors: FileMessage[];
  notes: FileMessage[];
  skipped: number;
}

/** Parses spooled files into database columns. This is all the CPU-bound work of an import. */
export function prepareBatch(task: { spool: number; bundles: Bundle[]; query: ImportQuery }): PreparedBatch {
  const batch: PreparedBatch = { runs: [], sideFiles: [], errors: [], notes: [], skipped: 0 };
  const optionResolver = createImportOptionResolver(task.query);
  const load = createFileLoader(task.spool);
  for (const bundle of task.bundles) {
    for (const { path, runs, sideFile, errors, notes, skipped } of readBundle(bundle, load)) {
      batch.errors = batch.errors.concat(errors);
      batch.notes = batch.notes.concat(notes);
      batch.skipped += skipped;
      try {
        if (sideFile) batch.sideFiles.push(optionResolver.scopeSideFile(sideFile));
        if (sideFile?.error) batch.errors.push({ file: path, message: sideFile.error });
        if (runs.length === 0) continue;
        // The path of a run that has one file for each event is a directory.
        const isDirectory = bundle.kind === 'log' && bundle.parts[0]?.path !== path;
        const overrides = optionResolver.resolveRunOverrides(path, isDirectory);
        const stem = getFileStem(path);
        const prepared = runs.flatMap(({ run: parsed, sourceHash: hash }) => {
          const run = applyRunOverrides(parsed, path, overrides);
          return prepareRuns(run, { stem, name: getRunName(run, stem), origin: path, hash, parsed, overrides });
        });
        batch.runs = batch.runs.concat(prepared);
      } catch (error) {
        batch.errors.push(toFileError(path, error));
      }
    }
  }
  return batch;
}

export function splitFile(task: { spool: number; file: SourceFile; partSize: number }): SourceFile[] {
  return splitJsonLines(task.file, task.partSize, createFileLoader(task.spool));
}
