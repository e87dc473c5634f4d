import { normaliseSetting, type Setting } from '../settings/setting.ts';
import { outcomes, runKinds, type Trajectory } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { omitUndefined } from './json-fields.ts';
import { importLimits } from './limits.ts';
import { findInstanceId, getFileStem, inferRunKind, parseStopReason } from './run-metadata.ts';

/** Run fields that the user specifies with `--set` or a path pattern. */
export interface RunOverrides extends Partial<Pick<Trajectory, 'task' | 'trial' | 'kind' | 'outcome'>> {
  setting: Setting;
}

function parseEnumValue<Value extends string>(key: string, input: string, values: readonly Value[]): Value {
  const value = values.find((candidate) => candidate === input.toLowerCase());
  if (!value) throw new InputError(`${key} "${input}" is not one of ${values.join(', ')}`);
  return value;
}

export function validateNameLength(key: string, text: string | null | undefined): void {
  if (text && text.length > importLimits.nameLength) {
    throw new InputError(`${key} "${text.slice(0, 40)}…" is longer than ${importLimits.nameLength} characters`);
  }
}

/** `task`, `trial`, `kind` and `outcome` are run fields. All other keys belong to the setting. */
export function parseRunOverrides({ task, trial, kind, outcome, ...setting }: Record<string, string>): RunOverrides {
  const readOnlyKey = ['id', 'name', 'stop_reason'].find((key) => Object.hasOwn(setting, key));
  if (readOnlyKey) throw new InputError(`"${readOnlyKey}" comes from the log, and cannot be set`);
  validateNameLength('task', task);
  const parsedOutcome =
    outcome === undefined ? undefined : parseEnumValue('outcome', outcome, [...outcomes, 'unknown']);
  return omitUndefined({
    task,
    trial,
    kind: kind === undefined ? undefined : parseEnumValue('kind', kind, runKinds),
    outcome: parsedOutcome === 'unknown' ? null : parsedOutcome,
    setting: normaliseSetting(setting),
  });
}

/** Returns the run to store. Precedence: `overrides`, then the log, then values inferred from `path`. */
export function applyRunOverrides(
  parsed: Trajectory,
  path: string,
  overrides: RunOverrides = { setting: {} },
): Trajectory {
  const run = { ...parsed, ...overrides, setting: normaliseSetting({ ...parsed.setting, ...overrides.setting }) };
  const serializeIdentity = (trajectory: Trajectory) =>
    JSON.stringify([trajectory.task, trajectory.trial, normaliseSetting(trajectory.setting)]);
  // An exported run is complete. A different setting, task or trial makes it a different run.
  if (run.id !== undefined && serializeIdentity(run) === serializeIdentity(parsed)) return run;
  run.task ??= findInstanceId(path) ?? null;
  validateNameLength('task', run.task);
  if (run.kind === 'unknown' && !overrides.kind) run.kind = inferRunKind(run);
  if (parseStopReason(run.stopReason) === 'context_overflow') run.stopReason = 'context_overflow';
  return propagateToChildren(run, run.sessionId ?? run.task ?? getFileStem(path));
}

/** A subagent inherits its parent's task and setting, and has no outcome. */
function propagateToChildren({ id: _id, ...run }: Trajectory, name: string): Trajectory {
  const { task, trial, kind, setting } = run;
  const children = run.children.map((child, index) => {
    const sessionId = child.sessionId && child.sessionId !== name ? child.sessionId : `${name}/subagent-${index + 1}`;
    return propagateToChildren({ ...child, sessionId, task, trial, kind, setting, outcome: null }, sessionId);
  });
  return { ...run, children };
}
