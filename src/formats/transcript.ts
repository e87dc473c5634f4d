import { remove } from 'es-toolkit';
import { type Action, createTrajectory, type Trajectory, type Turn, type Usage } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { isObject, type Json, parseJson } from '../util/json.ts';
import type { ReadContext } from './format.ts';
import { asIdentifier, joinParagraphs } from './json-fields.ts';
import { createLimitError, importLimits } from './limits.ts';
import { sumUsage } from './usage.ts';

export interface LoggedCall {
  id?: unknown;
  tool: unknown;
  args: unknown;
}

/** Groups a log's responses, calls and results, added in chronological order, into turns. */
export class TranscriptBuilder {
  readonly turns: Turn[] = [];
  readonly context: ReadContext;
  taskText = '';
  readonly #turnsByResponseId = new Map<string, Turn>();
  /** Models reuse call ids, so each id maps to its most recent call. */
  readonly #actionsByCallId = new Map<string, Action>();
  /** Calls of the latest turn that have no result yet. */
  #pendingCalls: { id: string | undefined; action: Action }[] = [];
  readonly #usageOutsideTurns: (Usage | undefined)[] = [];
  readonly #skippedTypes = new Map<string, number>();

  constructor(context: ReadContext) {
    this.context = context;
  }

  /** Counts a record of an unknown type. `buildTrajectory` reports the count, and throws if the log has no turns. */
  skipRecord(type: unknown): void {
    const name = asIdentifier(type)?.slice(0, 40) ?? '';
    this.#skippedTypes.set(name, (this.#skippedTypes.get(name) ?? 0) + 1);
  }

  /** Starts a turn, or returns the existing turn for `responseId`. */
  startTurn(responseId?: unknown): Turn {
    const id = asIdentifier(responseId);
    const existing = id === undefined ? undefined : this.#turnsByResponseId.get(id);
    if (existing) return existing;
    const turn: Turn = { thought: '', actions: [] };
    if (this.turns.push(turn) > importLimits.turns) {
      throw createLimitError('the length of the run', importLimits.turns, 'turns');
    }
    this.#pendingCalls = [];
    if (id !== undefined) this.#turnsByResponseId.set(id, turn);
    return turn;
  }

  appendThought(turn: Turn, ...texts: (string | undefined)[]): void {
    const addition = joinParagraphs(...texts);
    if (addition) turn.thought = turn.thought ? `${turn.thought}\n\n${addition}` : addition;
  }

  setUsage(turn: Turn, usage: Usage): void {
    if (Object.values(usage).some((count) => count > 0)) turn.usage = usage;
  }

  /** Counts a model call that is not a turn, such as a compaction, toward the totals. */
  addUsageOutsideTurns(usage: Usage | undefined): void {
    this.#usageOutsideTurns.push(usage);
  }

  /** `record` is the source object that the call was read from. */
  addCall(turn: Turn, record: Json, { id: rawId, tool, args }: LoggedCall): Action {
    const action: Action = { tool: asIdentifier(tool) ?? 'unknown', args: parseArguments(args), observation: null };
    if (turn.actions.push(action) > importLimits.turnActions) {
      throw createLimitError('one turn', importLimits.turnActions, 'actions');
    }
    const id = asIdentifier(rawId);
    if (id !== undefined) this.#actionsByCallId.set(id, action);
    this.#pendingCalls.push({ id, action });
    this.context.audit.markRead(record, id);
    return action;
  }

  #takePendingCall(id: string | undefined): Action | undefined {
    const index = this.#pendingCalls.findIndex((call) => id === undefined || call.id === id);
    return index < 0 ? undefined : this.#pendingCalls.splice(index, 1)[0]?.action;
  }

  findCall(callId: unknown): Action | undefined {
    return this.#actionsByCallId.get(asIdentifier(callId) ?? '');
  }

  /** Without `callId`, the result goes to the first pending call. An unmatched result is attached to the turn. */
  addResult(callId: unknown, text: string, exitCode?: number): void {
    const id = asIdentifier(callId);
    const action = this.#takePendingCall(id) ?? this.findCall(id);
    if (action) appendObservation(action, text, exitCode);
    else if (this.turns.length > 0) this.addUserMessage(text);
  }

  /** Adds user or harness text: task text before the first turn, and an observation after it. */
  addUserMessage(text: string): void {
    const turn = this.turns.at(-1);
    if (!text.trim()) return;
    if (turn) turn.observation = joinParagraphs(turn.observation, text);
    else this.taskText = joinParagraphs(this.taskText, unwrapTaskText(text));
  }

  /**
   * Claude Code's stream omits empty responses, so they are not turns in its other log formats either. Their usage
   * still counts toward the totals.
   */
  dropEmptyResponses(): void {
    const dropped = remove(this.turns, (turn) => isEmptyTurn(turn) && turn.usage !== undefined);
    for (const turn of dropped) this.addUsageOutsideTurns(turn.usage);
  }

  /** Usage totals missing from `fields` are summed over the responses. */
  buildTrajectory(fields: Partial<Trajectory> = {}): Trajectory {
    this.#reportSkippedRecords();
    const usage = {
      ...sumUsage([...this.turns.map((turn) => turn.usage), ...this.#usageOutsideTurns]),
      ...fields.usage,
    };
    return createTrajectory({ taskText: this.taskText, turns: this.turns, ...fields, usage });
  }

  #reportSkippedRecords(): void {
    for (const [type, count] of this.#skippedTypes.entries().take(10)) {
      if (this.turns.length === 0) {
        const description = type ? `the unknown type "${type}"` : 'no type';
        throw new InputError(`the layout is unknown: no turn was found, and a record has ${description}`);
      }
      if (type) this.context.addNote(`skipped ${count} ${count > 1 ? 'records' : 'record'} of unknown type "${type}"`);
    }
  }
}

export const isEmptyTurn = (turn: Turn): boolean => turn.thought === '' && turn.actions.length === 0;

export const normalizeRole = (role: unknown): string => asIdentifier(role)?.trim().toLowerCase() ?? '';

/** Delimiters of the task in the prompt templates of Terminus 2, Terminus 1 and Cursor. */
const taskDelimiters: [opening: string, closing: string][] = [
  ['\nTask Description:\n', '\nCurrent terminal state:'],
  ['\nInstruction:\n', '\nYour response must be a valid JSON'],
  ['<user_query>\n', '\n</user_query>'],
];

/** Removes the harness's format instructions, which would otherwise fill the judge's view of the task. */
function unwrapTaskText(prompt: string): string {
  for (const [opening, closing] of taskDelimiters) {
    const start = prompt.indexOf(opening);
    const end = start < 0 ? -1 : prompt.lastIndexOf(closing);
    if (end > start) return prompt.slice(start + opening.length, end).trim();
  }
  return prompt;
}

export function appendObservation(action: Action, text: string, exitCode = parseExitCode(text)): void {
  action.observation = action.observation === null ? text : `${action.observation}\n${text}`;
  if (exitCode !== undefined) action.exitCode = exitCode;
}

/** Arguments that are not a JSON object, such as a patch or truncated JSON, are stored under `input`. */
function parseArguments(args: unknown): Action['args'] {
  const value = typeof args === 'string' ? parseJson(args) : args;
  if (isObject(value)) return value;
  return args === undefined || args === null || args === '' ? {} : { input: args };
}

const exitCodeAtStart =
  /^(?:<returncode>|\{\s*"returncode": ?|Exit code:? |(?:Command: .*\n)?(?:Chunk ID: .*\n)?Wall time: .*\nProcess exited with code )(-?\d+)/;
const exitCodeAtEnd =
  /(?:\[Command finished with exit code |\nExit Code: |"exit_code": ?|\nCommand exited with code |<(?:exited|shellId: \S+ completed) with exit code )(-?\d+)[^\n]*(?:\n.*){0,2}$/;

/** Harnesses without an exit code field print the code at the start or end of the output. */
function parseExitCode(text: string): number | undefined {
  const digits = (exitCodeAtStart.exec(text.slice(0, 200)) ?? exitCodeAtEnd.exec(text.slice(-200)))?.[1];
  return digits === undefined ? undefined : Number(digits);
}
