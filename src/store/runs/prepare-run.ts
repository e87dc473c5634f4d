import { hash } from 'node:crypto';
import { isNotNil, mapValues, omit, uniq } from 'es-toolkit';
import { normaliseSetting, type Setting } from '../../settings/setting.ts';
import {
  countActions,
  type Evidence,
  type Outcome,
  type RunKind,
  type Steps,
  type Trajectory,
} from '../../trajectory/model.ts';
import { truncateObservations } from '../../trajectory/outline.ts';
import { summariseTrajectory } from '../../trajectory/summary.ts';
import { sanitizeText } from '../../util/text.ts';
import { computeShortHash, packJson, unpackJson } from '../blob.ts';

/** The content of the `steps` column. */
export type StoredSteps = Steps & Pick<Trajectory, 'sessionId' | 'usage' | 'context'>;

/** A run's setting, with its `task` and `trial` where they are known. */
export type RunAttributes = Setting;

/** Attributes that readers infer from a log. An import option that overrides one renames it; it is no new setting. */
export const inferredKeys = ['task', 'trial', 'harness', 'model', 'benchmark'];

/** How a run was imported. A run stored before this was recorded has only `sessionId`. */
export interface RunSource {
  sessionId: string | null;
  /** Hash of the log's records. */
  hash?: string;
  /** The attributes that the log or its path gave, and those that import options gave. */
  logged?: RunAttributes;
  stated?: RunAttributes;
  /** The values at import. A repeated import brings them again, and must not undo a correction. */
  outcomes?: Outcome[];
  kind?: RunKind;
  evidenceHash?: string;
  /** The log records the end of the run. */
  isFinished?: boolean;
}

/** The columns that change when a run's log grows. */
export interface RunContent {
  turns: number;
  actions: number;
  summary: string;
  steps: Uint8Array;
  outputs: Uint8Array | null;
}

/** A run as the store's columns hold it. Building one is all the CPU-bound work of storing a run, and needs no database. */
export interface PreparedRun extends RunContent, Pick<Trajectory, 'taskColumns' | 'kind' | 'outcome' | 'stopReason'> {
  id: string;
  /** The id came from an export, whose labels refer to it. */
  isExported: boolean;
  name: string;
  attributes: RunAttributes;
  source: RunSource;
  matchKey: number;
  parent: string | null;
  origin: string | null;
  evidenceHash: string;
  evidence: Uint8Array | null;
}

type AttributeFields = Pick<Trajectory, 'task' | 'trial' | 'setting'>;

export function toAttributes({ task, trial, setting }: Partial<AttributeFields>): RunAttributes {
  const identifiers = { ...(isNotNil(task) && { task }), ...(isNotNil(trial) && { trial }) } as Record<string, string>;
  return { ...setting, ...mapValues(identifiers, sanitizeText) };
}

export function splitAttributes({ task, trial, ...setting }: RunAttributes): AttributeFields {
  return { task: task?.toString() ?? null, trial: trial?.toString() ?? null, setting: normaliseSetting(setting) };
}

/** Absent fields are not serialised, so a new optional field leaves existing hashes, and their labels, valid. */
export function packEvidence(run: Evidence): Pick<PreparedRun, 'evidence' | 'evidenceHash'> {
  const { issueText, patch, goldPatch, testPatch, testResults } = run;
  const evidence = { issueText, patch, goldPatch, testPatch, testResults };
  const hasEvidence = Object.values(evidence).some(isNotNil);
  return { evidence: hasEvidence ? packJson(evidence) : null, evidenceHash: computeShortHash(evidence) };
}

export function unpackEvidence(packed: Uint8Array | null): Evidence {
  return packed ? unpackJson<Evidence>(packed) : { issueText: null, patch: null, goldPatch: null };
}

/** The id of a run when it is first stored. `content` is the hash of its log, or else its steps. */
export function computeRunId(
  content: unknown,
  { sessionId, task, trial, setting }: AttributeFields & Pick<Trajectory, 'sessionId'>,
  parent: string | null,
): string {
  return computeShortHash([content, sessionId, task, trial, setting, parent]);
}

/** The number of distinct values in the low bits of a match key. A whole key has 52 bits, so it is a safe integer. */
const headCount = 2 ** 20;

const hashToUint32 = (value: unknown): number => hash('sha256', JSON.stringify(value), 'buffer').readUInt32BE();

/**
 * The index key that finds other snapshots of the same execution. Its high bits hash the session id, or else the task
 * text. Its low bits hash the first action, and are 0 in a snapshot that has no action yet.
 */
export function computeMatchKey({
  sessionId,
  taskText,
  turns,
}: Pick<StoredSteps, 'sessionId' | 'taskText' | 'turns'>): number {
  const turn = turns.find(({ actions }) => actions.length > 0);
  const action = turn?.actions[0];
  // Without a session id, the thought separates the many runs of a task that start with the same command.
  const head = action ? (hashToUint32([action.tool, action.args, sessionId ?? turn.thought]) % headCount) | 1 : 0;
  return hashToUint32(sessionId ?? taskText) * headCount + head;
}

/** The key that the run with `matchKey` had before its first action. */
export const getBaseMatchKey = (matchKey: number): number => matchKey - (matchKey % headCount);

/** The inclusive ranges of the keys that other snapshots of the run with `matchKey` can have. */
export function getMatchKeyRanges(matchKey: number): [number, number][] {
  const base = getBaseMatchKey(matchKey);
  return [matchKey === base ? [base, base + headCount - 1] : [matchKey, matchKey], [base, base]];
}

export const mayMatch = (a: number, b: number): boolean =>
  a === b || a === getBaseMatchKey(b) || b === getBaseMatchKey(a);

/**
 * The values that no other snapshot of the run can contradict, as JSON. They exclude the runs of other settings that
 * start with the same step, as is common at temperature 0. Null if the run was imported with other values than it has.
 */
export function serializeMatchSetting({
  attributes,
  source: { logged, stated },
}: Pick<PreparedRun, 'attributes' | 'source'>): string | null {
  if (!logged || !stated) return null;
  const setting: RunAttributes = omit(attributes, inferredKeys);
  const isAsImported = Object.entries(setting).every(
    ([key, value]) => (logged[key] ?? value) === value && (stated[key] ?? value) === value,
  );
  return isAsImported ? JSON.stringify(setting) : null;
}

interface RunOrigin {
  /** The name of a run that has no session id or task. */
  stem: string;
  /** Overrides the name, which is the session id by default. */
  name?: string;
  origin: string | null;
  /** Hash of the records of its log, if it has one. */
  hash?: string;
  /** The run as its reader returned it, and the import options that were applied to it. */
  parsed?: Trajectory;
  overrides?: Partial<AttributeFields>;
}

/** Returns `run`, followed by its subagents' runs. */
export function prepareRuns(run: Trajectory, from: RunOrigin, parent: string | null = null): PreparedRun[] {
  const { sessionId, task, taskText, usage, context } = run;
  const { parsed = run, overrides = {} } = from;
  const setting = normaliseSetting(run.setting);
  const { turns, outputs } = truncateObservations(run.turns);
  const steps: StoredSteps = { sessionId, taskText, turns, usage, context };
  const id = run.id ?? computeRunId(from.hash ?? [taskText, run.turns], { ...run, setting }, parent);
  const attributes = toAttributes({ ...run, setting });
  const evidence = packEvidence(run);
  const prepared: PreparedRun = {
    id,
    isExported: run.id !== undefined,
    name: sanitizeText(from.name ?? sessionId ?? task ?? from.stem),
    attributes,
    source: {
      sessionId,
      hash: from.hash,
      logged: toAttributes({
        task: overrides.task === undefined ? task : parsed.task,
        trial: parsed.trial,
        setting: normaliseSetting(parsed.setting),
      }),
      stated: run.id === undefined ? toAttributes(overrides) : attributes,
      outcomes: uniq([parsed.outcome, run.outcome].filter(isNotNil)),
      kind: run.kind,
      evidenceHash: evidence.evidenceHash,
      isFinished: parsed.outcome !== null,
    },
    matchKey: computeMatchKey(steps),
    taskColumns: run.taskColumns,
    kind: run.kind,
    outcome: run.outcome,
    stopReason: run.stopReason === null ? null : sanitizeText(run.stopReason),
    parent,
    origin: from.origin === null ? null : sanitizeText(from.origin),
    turns: turns.length,
    actions: countActions(turns),
    summary: JSON.stringify(summariseTrajectory(run)),
    steps: packJson(steps),
    outputs: Object.keys(outputs).length > 0 ? packJson(outputs) : null,
    ...evidence,
  };
  const childOrigin = { stem: from.stem, origin: from.origin, overrides };
  return [prepared, ...run.children.flatMap((child) => prepareRuns(child, childOrigin, id))];
}
