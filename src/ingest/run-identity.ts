import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { omit, pickBy, sumBy } from 'es-toolkit';
import { inferredKeys, type RunAttributes, type RunSource, type StoredSteps } from '../store/runs/prepare-run.ts';
import type { Action, Outcome, Turn } from '../trajectory/model.ts';

/** The fields that decide whether two runs are the same execution. */
export interface ComparableRun {
  attributes: RunAttributes;
  source: RunSource;
  origin: string | null;
  stopReason: string | null;
  outcome: Outcome | null;
  turns: number;
  actions: number;
}

const isEmpty = (attributes: RunAttributes): boolean => Object.keys(attributes).length === 0;

export const hasSameOrigin = (a: ComparableRun, b: ComparableRun): boolean =>
  a.origin !== null && a.origin === b.origin;

const hasSameSession = (a: ComparableRun, b: ComparableRun): boolean =>
  a.source.sessionId !== null && a.source.sessionId === b.source.sessionId;

/**
 * Splits the attributes of a run stored without that record: those that the `incoming` log also has count as logged,
 * and the others as stated.
 */
export function getAttributeSources(
  stored: ComparableRun,
  incoming: ComparableRun,
): Record<'logged' | 'stated', RunAttributes> {
  const { logged, stated } = stored.source;
  if (logged && stated) return { logged, stated };
  const inLog = pickBy(stored.attributes, (value, key) => incoming.source.logged?.[key] === value) as RunAttributes;
  return { logged: inLog, stated: omit(stored.attributes, Object.keys(inLog)) };
}

/**
 * Returns the attributes of `stored` after it absorbs `incoming`, or undefined if the two state different settings.
 * An omitted attribute contradicts nothing, and a correction outlives a repeat of the original import.
 */
export function mergeAttributes(stored: ComparableRun, incoming: ComparableRun): RunAttributes | undefined {
  const { logged, stated } = getAttributeSources(stored, incoming);
  const incomingStated = incoming.source.stated ?? {};
  const merged = { ...stored.attributes };
  let statesMore = false;
  for (const [key, value] of Object.entries(incoming.attributes)) {
    const current = stored.attributes[key];
    if (value === current || value === stated[key]) continue;
    const wasAbsent = current === undefined && stated[key] === undefined && logged[key] === undefined;
    if (incomingStated[key] === undefined) {
      if (logged[key] !== undefined && logged[key] !== value) return undefined;
      if (wasAbsent) merged[key] = value;
    } else if (wasAbsent || (inferredKeys.includes(key) && stated[key] === undefined && current === logged[key])) {
      merged[key] = value;
      statesMore = true;
    } else if (value !== logged[key]) return undefined;
  }
  if (hasSameOrigin(stored, incoming)) return merged;

  // From two paths, {tier} and {tier, planning} are two stated settings.
  const statesLess = Object.keys(stated).some(
    (key) => incomingStated[key] === undefined && incoming.attributes[key] !== stated[key],
  );
  if (statesLess && !isEmpty(incomingStated)) return undefined;
  return statesMore && !(isEmpty(stated) && hasSameSession(stored, incoming)) ? undefined : merged;
}

/** The test of `mergeAttributes` for two stored runs, which uses only their current attributes. */
export function hasCompatibleAttributes(a: ComparableRun, b: ComparableRun): boolean {
  const contradicts = Object.entries(a.attributes).some(([key, value]) => (b.attributes[key] ?? value) !== value);
  if (contradicts) return false;
  const [first = {}, second = {}] = [a, b].map((run) => omit(run.attributes, inferredKeys));
  return hasSameOrigin(a, b) || isEmpty(first) || isEmpty(second) || isDeepStrictEqual(first, second);
}

/**
 * Whether `a` and `b` are one execution, provided that the steps of one are a prefix of the other's. Equal steps alone
 * prove nothing: at temperature 0, two trials take the same steps.
 */
export function maySharePrefix(a: ComparableRun, b: ComparableRun): boolean {
  if (a.source.sessionId !== null || b.source.sessionId !== null) return hasSameSession(a, b);
  const isFinished = (run: ComparableRun): boolean =>
    run.stopReason !== null || (run.source.isFinished ?? run.outcome !== null);
  const lengthOrder = a.turns - b.turns || a.actions - b.actions;
  if (lengthOrder === 0 && hasSameOrigin(a, b)) return true;
  const order = lengthOrder || Number(isFinished(a)) - Number(isFinished(b));
  const earlier = order < 0 ? a : b;
  if (order === 0 || isFinished(earlier)) return false;
  if (hasSameOrigin(a, b)) return true;
  if (earlier.turns === 0) return false;
  const hasSameTask = a.attributes.task !== undefined && a.attributes.task === b.attributes.task;
  return hasSameTask || posix.basename(a.origin ?? '') === posix.basename(b.origin ?? '');
}

/** Stored observations are truncated, and the last one may still be growing, so only their starts are compared. */
function hasCompatibleObservation(a: string | null | undefined, b: string | null | undefined): boolean {
  const length = Math.min(a?.length ?? 0, b?.length ?? 0, 500);
  return (a ?? '').slice(0, length) === (b ?? '').slice(0, length);
}

function isSameAction(a: Action, b: Action | undefined): boolean {
  return (
    a.tool === b?.tool && isDeepStrictEqual(a.args, b.args) && hasCompatibleObservation(a.observation, b.observation)
  );
}

function countCommonActions(a: Turn, b: Turn | undefined): number {
  const index = a.actions.findIndex((action, actionIndex) => !isSameAction(action, b?.actions[actionIndex]));
  return index < 0 ? a.actions.length : index;
}

/** The leading turns and actions that two step lists share. A step whose result arrived later is unchanged. */
export function countUnchangedSteps(a: readonly Turn[], b: readonly Turn[]): { turns: number; actions: number } {
  const counts = { turns: 0, actions: 0 };
  for (const [index, turn] of a.entries()) {
    const other = b[index];
    const commonActions = countCommonActions(turn, other);
    counts.actions += commonActions;
    if (turn.thought !== other?.thought || commonActions < Math.max(turn.actions.length, other.actions.length)) break;
    counts.turns += 1;
  }
  return counts;
}

/** The last turn of `shorter` may be incomplete: agents log one response as several records. */
function isPrefix(shorter: readonly Turn[], longer: readonly Turn[]): boolean {
  const { turns } = countUnchangedSteps(shorter, longer);
  if (turns === shorter.length) return true;
  const [partial, complete] = [shorter[turns], longer[turns]];
  if (turns < shorter.length - 1 || !partial || !complete) return false;
  // A reader puts reasoning before the message, so later records can insert text as well as append it.
  const hasText = partial.thought.split('\n').every((line) => complete.thought.includes(line));
  return hasText && countCommonActions(partial, complete) === partial.actions.length;
}

export function sharesPrefix(a: StoredSteps, b: StoredSteps): boolean {
  return isPrefix(a.turns, b.turns) || isPrefix(b.turns, a.turns);
}

/** Orders two snapshots of one execution by content alone. The result is positive if `a` is the later one. */
export function compareSnapshots(a: StoredSteps, b: StoredSteps): number {
  const countActions = ({ turns }: StoredSteps): number => sumBy(turns, (turn) => turn.actions.length);
  return (
    a.turns.length - b.turns.length ||
    countActions(a) - countActions(b) ||
    JSON.stringify(a).length - JSON.stringify(b).length
  );
}
