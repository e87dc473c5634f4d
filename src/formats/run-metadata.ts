import { posix } from 'node:path';
import { omit, pick } from 'es-toolkit';
import type { Setting } from '../settings/setting.ts';
import { type Outcome, outcomes, type RunKind, runKinds, type Trajectory } from '../trajectory/model.ts';
import type { Json } from '../util/json.ts';
import { asIdentifier, asNumber, asObject, asString, omitUndefined } from './json-fields.ts';

/** Keeps the entries whose values are non-empty strings, numbers or booleans. */
export function createSetting(values: Json): Setting {
  const isSettingEntry = (entry: [string, unknown]): entry is [string, string | number | boolean] =>
    ['string', 'number', 'boolean'].includes(typeof entry[1]) && entry[1] !== '';
  return Object.fromEntries(Object.entries(values).filter(isSettingEntry));
}

const normalizeWord = (value: unknown) => asString(value)?.trim().toLowerCase() ?? '';

function parseScore(verdict: unknown): number | undefined {
  const word = typeof verdict === 'boolean' ? String(verdict) : normalizeWord(verdict);
  if (/^(?:true|yes|resolved|pass(?:ed)?|success)$/.test(word)) return 1;
  if (/^(?:false|no|unresolved|fail(?:ed|ure)?)$/.test(word)) return 0;
  return /^\d+(?:[.,]\d+)?$/.test(word) ? Number(word.replace(',', '.')) : asNumber(verdict);
}

/** A score of at least 1 is `resolved`; partial credit is `unresolved`. */
export function parseOutcomeValue(verdict: unknown): Outcome | undefined {
  const score = parseScore(verdict);
  if (score === undefined) return undefined;
  return score >= 1 ? 'resolved' : 'unresolved';
}

const contextOverflowPattern =
  /exit_context|context[\s_]?(?:window|length)[\s_]?exceed|exceeds the context window|prompt is too long/i;

/** Normalizes context overflow messages to `context_overflow`, and truncates others to their first clause. */
export function parseStopReason(message: unknown): string | undefined {
  const text = asString(message) ?? '';
  if (contextOverflowPattern.test(text)) return 'context_overflow';
  const [firstWords = ''] = text.slice(0, 80).split(/\.\s|\n|[({]/);
  return firstWords.trim() || undefined;
}

/** Returns the file name without its directory and log extensions. */
export function getFileStem(path: string): string {
  return (
    posix.basename(path).replace(/(?:\.(?:traj|trajectory|atif|jsonl?|ndjson|txt|log|eval|gz|zst))+$/i, '') || path
  );
}

const instanceIdPattern = /^[\w-]+__[\w-]+?(?:-\d+|\.[0-9a-f]{7,8}\.\w+)(?=$|\.)/;

export const isInstanceId = (task: string): boolean => instanceIdPattern.test(task.slice(0, 255));

/** Finds a SWE-bench instance id (`owner__repo-123`) in the file name or the parent directory name. */
export function findInstanceId(path: string): string | undefined {
  const names = [getFileStem(path), posix.basename(posix.dirname(path))];
  return names.map((name) => instanceIdPattern.exec(name.slice(0, 255))?.[0]).find(Boolean);
}

export const isUuid = (text: string): boolean => /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text);

/** Harbor names a trial `<task>__<7 characters>`, and Terminal-Bench 1 `<task>.<n>-of-<count>.<run id>`. */
const trialNamePattern = /__[a-z0-9]{7}$|\.\d{1,9}-of-\d{1,9}\./i;

/** Returns the session id, unless that is a UUID and the trial has a name. Falls back to the task, then `fileStem`. */
export function getRunName({ sessionId, task, trial }: Trajectory, fileStem: string): string {
  const isTrialNamed =
    trial !== null && (trialNamePattern.test(trial) || (task !== null && trial.startsWith(`${task}_`)));
  return sessionId !== null && isUuid(sessionId) && isTrialNamed ? trial : (sessionId ?? task ?? fileStem);
}

/** Evidence in decreasing order of strength: the benchmark, the task, then the harness and its prompt. */
export function inferRunKind({ task, trial, setting, taskText, goldPatch }: Trajectory): RunKind {
  const benchmark = String(setting.benchmark ?? '');
  if (/terminal|^tb-?\d/i.test(benchmark) || task?.startsWith('terminal-bench/')) return 'terminal';
  if (/(?:^|[^a-z])swe|r2e|defects4j|bugs/i.test(benchmark)) return 'repair';
  // Harbor's registry prefixes a task's name with its organization.
  if (isInstanceId(posix.basename(task ?? '')) || goldPatch) return 'repair';
  if (/<(?:pr|issue)_description>|solving the following issue within our repository/.test(taskText)) return 'repair';
  if (trialNamePattern.test(trial ?? '') || /terminus/i.test(String(setting.harness ?? ''))) return 'terminal';
  return 'unknown';
}

/** `task` is an id in some logs and the task text in others. */
const parseTaskId = (task: unknown) => /^\S{1,200}$/.exec(asIdentifier(task) ?? '')?.[0];

const runKeys = ['task', 'trial', 'kind', 'outcome'];

/** Returns the row's `setting` without the keys that are run fields. */
export function extractRowSetting(row: Json): Setting {
  return createSetting(omit(asObject(row.setting), runKeys));
}

/** Extracts the run metadata that rollout and training files store next to the messages. */
export function extractRowMetadata(row: Json): Partial<Trajectory> {
  const fields: Json = { ...pick(asObject(row.setting), runKeys), ...asObject(row.metadata), ...row };
  return omitUndefined({
    task:
      asIdentifier(fields.instance_id) ??
      asIdentifier(fields.task_id) ??
      asIdentifier(fields.task_name) ??
      parseTaskId(fields.task),
    trial: asIdentifier(fields.trial_name) ?? asIdentifier(fields.trial) ?? asIdentifier(fields._ng_rollout_index),
    kind: runKinds.find((kind) => kind === normalizeWord(fields.kind)),
    sessionId: asIdentifier(fields.session_id),
    // Other tools write "success" for any run that terminated, so `outcome` accepts only Turnmark's own values.
    outcome:
      outcomes.find((outcome) => outcome === normalizeWord(fields.outcome)) ??
      parseOutcomeValue(fields.resolved) ??
      parseOutcomeValue(fields.reward),
    patch: asString(fields.model_patch) ?? asString(fields.generated_patch),
    stopReason: asString(fields.exit_status),
  });
}
