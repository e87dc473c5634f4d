import { chunk, uniq } from 'es-toolkit';
import { formatPredictionLine } from '../formats/to-prediction.ts';
import type { Queryable } from '../store/database.ts';
import { type ReadOptions, readBodies } from '../store/runs/bodies.ts';
import { listDatasetKeys, type Selection, selectRuns } from '../store/runs/selection.ts';
import { type RunMetadata, readRuns } from '../store/runs/trajectories.ts';
import { InputError } from '../util/input-error.ts';
import { credentialMarker } from '../util/text.ts';

/** A predictions file holds one patch per task of one system. The evaluator silently drops duplicates. */
function assertSingleSetting(runs: RunMetadata[], { settings }: Selection): void {
  const usedSettings = uniq(runs.map((run) => run.settingId)).map((id) => settings.get(id));
  const varyingKeys = listDatasetKeys(settings).filter(
    (key) => uniq(usedSettings.map((setting) => setting?.[key])).length > 1,
  );
  if (varyingKeys.length > 0) {
    throw new InputError(
      `These runs span ${usedSettings.length} settings. Choose one with --where, on ${varyingKeys.join(', ')}`,
    );
  }
  if (uniq(runs.map((run) => run.task)).length < runs.length) {
    throw new InputError('Some tasks have several runs. Choose one of each, as with --where trial=1');
  }
}

/** A run with no recorded patch is omitted and counted: an empty patch would be evaluated as a failure. */
export async function exportPredictions(db: Queryable, dataset: string, where: string[], options: ReadOptions = {}) {
  const selection = await selectRuns(db, dataset, { where });
  const runs = (await readRuns(db, selection)).filter((run) => run.kind === 'repair' && run.task && !run.parent);
  if (runs.length === 0) throw new InputError(`No repair run with a task id in "${dataset}" matches the selection`);
  assertSingleSetting(runs, selection);

  const lines: string[] = [];
  for (const batch of chunk(runs, 100)) {
    const runKeys = batch.map((run) => run.seq);
    const bodies = new Map((await readBodies(db, runKeys, options)).map((body) => [body.seq, body]));
    for (const { task, seq, settingId } of batch) {
      const patch = bodies.get(seq)?.evidence().patch ?? null;
      // A masked patch does not apply, and would be evaluated as a failure.
      if (!options.showCredentials && patch?.includes(credentialMarker)) {
        throw new InputError(
          `The patch of task "${task}" contains a credential. Pass --show-credentials (show_credentials=true) to export it verbatim`,
          'conflict',
        );
      }
      if (patch !== null)
        lines.push(formatPredictionLine({ task, patch, setting: selection.settings.get(settingId) ?? {} }));
    }
  }
  return { lines, omittedCount: runs.length - lines.length };
}
