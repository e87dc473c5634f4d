import { isObject, parseJson } from '../../util/json.ts';
import type { Action } from '../model.ts';
import { getBaseName } from '../paths.ts';
import { toNameSet } from './effect.ts';

export type ParsedToolCall = Pick<Action, 'tool' | 'args'>;

/** `formatToolCall` depends on this set, so a change to it changes judge prompts and their cache keys. */
const shellTools = toNameSet(
  'bash sh shell terminal run exec execute cmd executebash bashcommand bashrun bashsession execcommand executecommand ' +
    'runcommand runshellcommand shellcommand localshell localshellcall commandexecution runterminalcmd runinterminal',
);

/** Maps `read_file`, `ReadFile` and `mcp__files__read_file` to the same key. */
export function normaliseToolName(tool: string): string {
  const name = tool.slice(-80).toLowerCase();
  return name.slice(Math.max(name.lastIndexOf('__'), name.lastIndexOf('.')) + 1).replace(/[^a-z]/g, '');
}

/** Returns the value of the first argument in `names` that is a string. */
export function getStringArgument(args: Action['args'], ...names: string[]): string | undefined {
  for (const name of names) {
    const value = args[name];
    if (typeof value === 'string') return value;
  }
  return undefined;
}

/** Returns the action's shell command, or null if `tool` is not a shell. */
export function getShellCommand({ tool, args }: ParsedToolCall): string | null {
  if (typeof args.keystrokes === 'string') return args.keystrokes;
  if (!shellTools.has(tool) && !shellTools.has(normaliseToolName(tool))) return null;
  const command = args.command ?? args.cmd ?? args.commands ?? args.input ?? args.script;
  if (!Array.isArray(command)) return typeof command === 'string' ? command : null;
  const words = command.filter((word) => typeof word === 'string');
  if (command === args.commands) return words.join('\n');
  const [program = '', flag = '', script] = words;
  if (script !== undefined && /^(?:ba|z)?sh$/.test(getBaseName(program)) && /^-l?c$/.test(flag)) return script;
  return words.map((word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}

/** Some log converters store each tool call as the keystrokes `[name] {JSON arguments}`. Returns the original call. */
export function unwrapKeystrokes(call: ParsedToolCall): ParsedToolCall {
  const { keystrokes } = call.args;
  if (typeof keystrokes !== 'string') return call;
  const [prefix, bracketed, bare] =
    /^\s*(?:\[([\w.:-]+)\]:?|([\w.:-]+))?\s{0,9}\(?(?=\{\s*["}]|(?<=\])\s*$)/.exec(keystrokes.slice(0, 200)) ?? [];
  if (prefix === undefined || (bare !== undefined && bare !== call.tool)) return call;
  const json = keystrokes.slice(prefix.length, keystrokes.lastIndexOf('}') + 1);
  const args = parseJson(json);
  if (isObject(args)) return { tool: bracketed ?? call.tool, args };
  if (!bracketed && !bare) return call;
  // The JSON is truncated: keep its string fields, including the unterminated last one.
  const fields = keystrokes.matchAll(/"(\w{1,40})":\s{0,9}"((?:[^"\\]|\\.){0,20000})/g);
  const entries = Array.from(fields, ([, name = '', value]): [string, unknown] => [
    name,
    parseJson(`"${value}"`) ?? value,
  ]);
  return { tool: bracketed ?? call.tool, args: { command: '', ...Object.fromEntries(entries) } };
}

/** Arguments that hold harness metadata or a copy of the thought. */
const metadataArguments = toNameSet(
  'thought security_risk kind impl_source translated_ipython_code confirmation_state hidden yield_time_ms max_output_tokens',
);

/**
 * Formats an action as its shell command, or as the tool name and `key=value` arguments. Short arguments come first,
 * so that truncation removes file content and keeps the path.
 */
export function formatToolCall(action: ParsedToolCall): string {
  const command = getShellCommand(action);
  if (command !== null) return command;
  const formatted = Object.entries(action.args)
    .filter(([key, value]) => value !== null && value !== undefined && value !== '' && !metadataArguments.has(key))
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`);
  const isLong = (argument: string) => argument.length > 160 || argument.includes('\n');
  return [action.tool, ...formatted.filter((argument) => !isLong(argument)), ...formatted.filter(isLong)].join(' ');
}
