import { isEqual } from 'es-toolkit';
import { countCredentials } from './credentials.ts';
import { type Effect, EffectReader } from './effects/index.ts';
import type { Action, Trajectory, Turn } from './model.ts';
import { FileMap, isScratchPath, isTestPath } from './paths.ts';
import { isSourceRole, RepairFileTracker } from './repair-files.ts';

/** Increment when `summariseTrajectory` or the credential rules change: stored summaries of another version are recomputed. */
export const summaryVersion = 4;

/** Per-run measures that let lists and reports avoid loading the steps. Null: the log does not record the value. */
export interface Summary {
  costUsd: number | null;
  inputTokens: number | null;
  outputTokens: number | null;
  /** Input tokens of the mean model call. */
  meanInputTokens: number | null;
  peakContext: number | null;
  elisions: number | null;
  summaries: number | null;
  recalls: number | null;
  /** Calls that read, write or run something; plans, thoughts and submissions are left out. */
  workspaceCalls: number | null;
  /** Workspace calls made through a shell. */
  bashCalls: number | null;
  fileWrites: number | null;
  /** File writes that create or replace a whole file. */
  wholeFileWrites: number | null;
  /** Edits to a source file that was already edited. Tests, scratch scripts and notes are not source. */
  repatches: number | null;
  /** Lines in the largest edit to a source file. */
  largestEditLines: number | null;
  /** The same two measures for a terminal task, where new files are the solution: all but tests and scratch files. */
  terminalRepatches: number | null;
  terminalLargestEditLines: number | null;
  /** Actions that call a tool for which the rules have no entry. */
  unknownCalls: number | null;
  /** The longest sequence of consecutive actions with equal tool and arguments. */
  longestRepeat: number | null;
  /** Occurrences of credentials in the task text and the turns. The store skips masking only if this is 0. */
  credentials: number | null;
}

export function summariseTrajectory(run: Pick<Trajectory, 'taskText' | 'turns' | 'usage' | 'context'>): Summary {
  const inputs = run.turns.flatMap((turn) => turn.usage?.inputTokens ?? []);
  const { modelCalls } = run.context;
  const meanFromTotal = run.usage.inputTokens && modelCalls ? run.usage.inputTokens / modelCalls : null;
  return {
    costUsd: run.usage.costUsd ?? null,
    inputTokens: run.usage.inputTokens ?? null,
    outputTokens: run.usage.outputTokens ?? null,
    meanInputTokens: inputs.length > 0 ? inputs.reduce((sum, count) => sum + count) / inputs.length : meanFromTotal,
    peakContext:
      run.context.peakTokens ??
      (inputs.length > 0 ? inputs.reduce((maximum, count) => Math.max(maximum, count)) : null),
    elisions: run.context.elisions ?? null,
    summaries: run.context.summaries ?? null,
    recalls: run.context.recalls ?? null,
    ...countWorkspaceCalls(run.turns),
    credentials: countCredentials([run.taskText, run.turns]),
  };
}

/** Accumulates the edit measures of one class of files. */
class EditStatistics {
  repatches = 0;
  largestEditLines: number | null = null;
  readonly #editedFiles = new FileMap<true>();

  /** `writes` are the effects of one action on `path`. */
  recordWrites(path: string, writes: readonly Effect[]): void {
    if (this.#editedFiles.has(path)) this.repatches += 1;
    for (const { kind, text, oldText = '', program } of writes) {
      // An empty new file is not yet edited: some editors create a file in one call and fill it in the next.
      if (path !== '' && (kind === 'edit' || text)) this.#editedFiles.set(path, true);
      if (text === undefined || program) continue;
      this.largestEditLines = Math.max(this.largestEditLines ?? 0, countLines(text), countLines(oldText));
    }
  }
}

function countWorkspaceCalls(turns: readonly Turn[]) {
  const counts = { workspaceCalls: 0, bashCalls: 0, fileWrites: 0, wholeFileWrites: 0, unknownCalls: 0 };
  const [reader, files] = [new EffectReader(), new RepairFileTracker()];
  const [sourceEdits, terminalEdits] = [new EditStatistics(), new EditStatistics()];
  const actions = turns.flatMap((turn) => turn.actions);
  for (const action of actions) {
    const { effects, usesShell } = reader.parseAction(action);
    if (effects.some(({ isUnknownTool }) => isUnknownTool)) counts.unknownCalls += 1;
    if (effects.every(({ kind }) => kind === 'control')) continue;
    counts.workspaceCalls += 1;
    if (usesShell) counts.bashCalls += 1;
    for (const { kind, paths } of effects) {
      if (kind === 'read') for (const path of paths) files.recordRead(path);
      if (kind === 'mkdir' || kind === 'navigate')
        for (const path of paths) files.recordDirectory(path, kind === 'mkdir');
    }
    for (const [path, writes] of groupWritesByPath(effects)) {
      const kind = writes[0]?.kind ?? 'edit';
      counts.fileWrites += 1;
      if (kind === 'create') counts.wholeFileWrites += 1;
      if (isSourceRole(files.recordWrite(path, { kind }))) sourceEdits.recordWrites(path, writes);
      if (!isScratchPath(path) && !isTestPath(path)) terminalEdits.recordWrites(path, writes);
    }
  }
  return {
    ...counts,
    repatches: sourceEdits.repatches,
    largestEditLines: sourceEdits.largestEditLines,
    terminalRepatches: terminalEdits.repatches,
    terminalLargestEditLines: terminalEdits.largestEditLines,
    longestRepeat: measureLongestRepeat(actions),
  };
}

function measureLongestRepeat(actions: readonly Action[]): number {
  let [longest, current] = [0, 0];
  for (const [index, { tool, args }] of actions.entries()) {
    const previous = actions[index - 1];
    current = previous?.tool === tool && isEqual(previous.args, args) ? current + 1 : 1;
    longest = Math.max(longest, current);
  }
  return longest;
}

/** An action counts as one write per file, however many commands it takes. An unnamed file has the path ''. */
function groupWritesByPath(effects: readonly Effect[]): Map<string, Effect[]> {
  const writes = new Map<string, Effect[]>();
  for (const effect of effects) {
    if (effect.kind !== 'create' && effect.kind !== 'edit') continue;
    for (const path of effect.paths.length > 0 ? effect.paths : [''])
      writes.getOrInsertComputed(path, () => []).push(effect);
  }
  return writes;
}

function countLines(text: string): number {
  return text === '' ? 0 : text.split('\n').length - (text.endsWith('\n') ? 1 : 0);
}
