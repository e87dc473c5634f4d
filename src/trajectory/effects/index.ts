import type { Action } from '../model.ts';
import { isAgentStatePath, resolvePath } from '../paths.ts';
import {
  getShellCommand,
  getStringArgument,
  normaliseToolName,
  type ParsedToolCall,
  unwrapKeystrokes,
} from './call.ts';
import { parseCodeModeCalls } from './code-mode.ts';
import { createEffect, type Effect, toNameSet } from './effect.ts';
import { isPowerShellScript } from './powershell.ts';
import { analyseProgram } from './program.ts';
import { parsePowerShellEffects, parseShellEffects } from './shell-effects.ts';
import { parseToolEffects } from './tools.ts';

export { formatToolCall } from './call.ts';
export type { Effect, EffectKind } from './effect.ts';

const maxPathCount = 50;

/** SWE-agent commands that operate on the currently open file. */
const openFileCommands = toNameSet('edit insert append goto scroll_up scroll_down');
/** SWE-agent's line editor takes raw text up to an end marker, which is not shell syntax. */
const lineEditPattern = /^\s*edit (?:\d+:\d+|[^\s'"]+) *(?:\n|$)/;
/** Keys sent to a terminal, not commands. */
const keyPressPattern = /^\s*(?:(?:C-[a-z]|\^[A-Z]|Enter|Escape|Tab|Up|Down|:?w?q!?|[yn]|yes|no)\s*)?$/;

/** mini-swe-agent ends a run by printing one of these, and then the patch. */
const submissionPattern = /^\s*echo ["']?(?:COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT/;
const editorCommands = toNameSet('open create search_file search_dir find_file filemap str_replace_editor');

const powerShellTools = toNameSet('powershell pwsh runpowershell executepowershell');
const codeModeTools = toNameSet('exec js jsrepl codemode runcode executecode');
const codeModeCallPattern = /\btools\.\w+\(/;

export interface ParsedAction {
  /** Never empty. */
  effects: Effect[];
  /** Whether the action runs a shell. SWE-agent's file tools have shell syntax, but count as tool calls. */
  usesShell: boolean;
}

/** Parses the actions of one run in order, tracking the working directory and the open file. */
export class EffectReader {
  #directory = '';
  #openFile: string | undefined;

  /** Returns the effects of the next action, with resolved paths. Never empty. */
  read(action: Action): Effect[] {
    return this.parseAction(action).effects;
  }

  parseAction(action: Action): ParsedAction {
    const call = unwrapKeystrokes(action);
    const source = getStringArgument(call.args, 'input', 'code');
    if (source === undefined || !codeModeTools.has(normaliseToolName(call.tool)))
      return this.#parseCall(call, action.observation);

    const nestedCalls = parseCodeModeCalls(source);
    if (nestedCalls === undefined && !codeModeCallPattern.test(source))
      return this.#parseCall(call, action.observation);
    const parsed = nestedCalls?.map((nested) => this.#parseCall(nested, action.observation)) ?? [];
    // A program without a tool call cannot access the workspace. One with a syntax error is not executed.
    const fallback = createEffect(nestedCalls ? 'control' : 'general', call.tool, [], { isGuess: true });
    return {
      effects: parsed.length > 0 ? parsed.flatMap(({ effects }) => effects) : [fallback],
      usesShell: parsed.some(({ usesShell }) => usesShell),
    };
  }

  #parseCall(call: ParsedToolCall, observation: string | null): ParsedAction {
    const workingDirectory = getStringArgument(call.args, 'workdir', 'cwd', 'working_directory', 'directory') ?? '';
    const isPowerShellTool = powerShellTools.has(normaliseToolName(call.tool));
    const command = getShellCommand(isPowerShellTool ? { tool: 'shell', args: call.args } : call);
    const effects =
      command === null
        ? parseToolEffects(call)
        : parseShellInput(command, isPowerShellTool || /^[A-Z]:\\/i.test(workingDirectory));
    if (effects.length === 0) effects.push(createEffect('general', call.tool));

    let directory = resolvePath(this.#directory, workingDirectory);
    for (const effect of effects) {
      if (effect.kind === 'inline') analyseInlineProgram(effect);
      effect.paths = effect.paths.slice(0, maxPathCount).map((path) => resolvePath(directory, path));
      if (effect.kind === 'navigate' && effect.by !== 'pwd') directory = effect.paths[0] ?? '';
      this.#followOpenFile(effect, observation);
      const accessesFiles = effect.kind === 'create' || effect.kind === 'edit' || effect.kind === 'read';
      if (accessesFiles && effect.paths.length > 0 && effect.paths.every(isAgentStatePath)) effect.kind = 'control';
    }
    // Many harnesses start a new shell for each call. A call with only `cd` implies a persistent shell.
    if (effects.every((effect) => effect.kind === 'navigate')) this.#directory = directory;
    const isEditorCall = effects.every(({ by }) => openFileCommands.has(by) || editorCommands.has(by));
    return { effects, usesShell: command !== null && !isEditorCall };
  }

  #followOpenFile(effect: Effect, observation: string | null): void {
    if (effect.by === 'open' || effect.by === 'create') {
      if (!/^(?:Error|File .{0,300} not found)/.test(observation ?? '')) this.#openFile = effect.paths[0];
    } else if (openFileCommands.has(effect.by) && effect.paths.length === 0 && this.#openFile !== undefined) {
      effect.paths = [this.#openFile];
    }
  }
}

function parseShellInput(command: string, isPowerShell: boolean): Effect[] {
  const start = command.slice(0, 400);
  if (command.length < 20 && keyPressPattern.test(command)) return [createEffect('control', 'keys')];
  if (submissionPattern.test(start)) return [createEffect('control', 'submit')];
  const header = lineEditPattern.exec(start)?.[0];
  if (header === undefined) {
    const hasHeredoc = isPowerShell && /<<-?\s?['"]?\w/.test(start);
    return (isPowerShell && !hasHeredoc) || isPowerShellScript(start)
      ? parsePowerShellEffects(command)
      : parseShellEffects(command);
  }
  const target = header.trim().slice('edit '.length);
  const end = command.lastIndexOf('\nend_of_edit');
  const text = command.slice(header.length, end < 0 ? undefined : end);
  return [createEffect('edit', 'edit', /^\d+:\d+$/.test(target) ? [] : [target], { text })];
}

/** Sets `inline.program`, and converts a program that only writes a file to a `create` or `edit` effect. */
function analyseInlineProgram(inline: Effect): void {
  const program = analyseProgram(inline.text ?? '');
  const writes = (program.purpose === 'rewrite' || program.purpose === 'write') && program.written.length > 0;
  if (writes) inline.kind = program.purpose === 'rewrite' ? 'edit' : 'create';
  inline.paths = writes ? program.written : [...inline.paths, ...program.paths];
  inline.program = program;
}
