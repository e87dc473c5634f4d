import { chunk, omit } from 'es-toolkit';
import { parseRunOverrides } from '../formats/run-overrides.ts';
import { normaliseSetting, normaliseSettingKey } from '../settings/setting.ts';
import type { Database } from '../store/database.ts';
import { ensureSettings, withDatasetLock } from '../store/runs/datasets.ts';
import { includeSubagents, listDatasetKeys, type Selection, selectRuns } from '../store/runs/selection.ts';
import { readRunDetails } from '../store/runs/trajectories.ts';
import { updateRunMetadata } from '../store/runs/write-runs.ts';
import { InputError } from '../util/input-error.ts';
import { attachTaskMetadata } from './attach-metadata.ts';
import { parseAssignments } from './import-options.ts';
import { compilePathPattern } from './path-pattern.ts';

const unsetValues = { task: null, trial: null, kind: 'unknown', outcome: null } as const;

interface Correction {
  where: string[];
  set: string[];
  unset: string[];
  pattern?: string | undefined;
}

/** Changes every selected run or none. Subagents follow their parent in all but the outcome. */
export function correctRuns(db: Database, dataset: string, change: Correction) {
  return withDatasetLock(db, dataset, async () =>
    applyCorrection(db, await selectRuns(db, dataset, { where: change.where, requireNegatedMatches: true }), change),
  );
}

async function applyCorrection(db: Database, selection: Selection, change: Correction) {
  const assignedValues = parseAssignments(change.set);
  const unset = change.unset.map(normaliseSettingKey);
  const keys = [...listDatasetKeys(selection.settings), ...Object.keys(unsetValues)];
  const unknownKey = unset.find((key) => !keys.includes(key));
  if (unknownKey) throw new InputError(`unset: no run has "${unknownKey}". Use one of: ${keys.join(', ')}`);
  const cleared = Object.fromEntries(Object.entries(unsetValues).filter(([key]) => unset.includes(key)));
  const matchPath = change.pattern === undefined ? () => ({}) : compilePathPattern(change.pattern);

  const runs = await readRunDetails(db, includeSubagents(selection));
  if (runs.length === 0) throw new InputError('where: no run matches', 'not-found');
  const changed = runs.flatMap((run) => {
    const captured = matchPath(run.origin?.replace(/^\.\//, '') ?? '');
    if (!captured) throw new InputError(`pattern: ${change.pattern} does not match ${run.origin}`);
    const overrides = parseRunOverrides({ ...captured, ...assignedValues });
    const before = { ...run, setting: selection.settings.get(run.settingId) ?? {} };
    const setting = normaliseSetting({ ...omit(before.setting, unset), ...overrides.setting });
    const after = {
      ...before,
      ...cleared,
      ...overrides,
      setting,
      ...(run.parent !== null && { outcome: run.outcome }),
    };
    return JSON.stringify(after) === JSON.stringify(before) ? [] : [after];
  });

  await db.transaction(async (tx) => {
    for (const batch of chunk(changed, 2_000)) {
      const ids = await ensureSettings(
        tx,
        selection.dataset.id,
        batch.map((run) => run.setting),
      );
      await updateRunMetadata(
        tx,
        batch.map((run, index) => ({ ...run, settingId: ids[index] ?? run.settingId })),
      );
    }
  });
  // Pending results may match the corrected task or setting.
  const tasks = new Set(changed.flatMap((run) => run.task ?? []));
  await attachTaskMetadata(db, { dataset: selection.dataset, files: [], tasks, overwrite: false });
  return { selected: runs.length, changed: changed.length };
}
