import type { Action, Turn } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { parseJson } from '../util/json.ts';
import { asObject, asObjects, asString, parseEmbeddedObject } from './json-fields.ts';
import { createLimitError, importLimits } from './limits.ts';
import { appendObservation } from './transcript.ts';

type TextCall = Pick<Action, 'tool' | 'args'>;

export const createShellCall = (command: string): TextCall => ({ tool: 'bash', args: { command } });

/**
 * Returns the text between each `opening` and the next `closing`, which defaults to the XML end tag of the name that
 * `opening` captures. A lazy regex is quadratic on unclosed blocks.
 */
function findDelimitedBlocks(text: string, opening: RegExp, closing?: string): { name: string; body: string }[] {
  const blocks = [];
  const pattern = new RegExp(opening, 'g');
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const name = match[1] ?? '';
    const delimiter = closing ?? `</${name}>`;
    const end = text.indexOf(delimiter, pattern.lastIndex);
    if (end < 0) break;
    blocks.push({ name, body: text.slice(pattern.lastIndex, end) });
    pattern.lastIndex = end + delimiter.length;
  }
  return blocks;
}

function parseTagArguments(text: string, opening: RegExp, closing?: string): TextCall['args'] {
  const parameters = findDelimitedBlocks(text, opening, closing);
  return Object.fromEntries(parameters.map(({ name, body }) => [name, body.replace(/^\n|\n$/g, '')]));
}

/** Harnesses that require one fenced command reject a response with several, so that response has no action. */
export function parseFencedCommand(text: string): TextCall[] {
  const blocks = findDelimitedBlocks(text, /```(?:bash|mswea_bash_command)[ \t\r]*\n/, '\n```');
  return blocks.length === 1 ? blocks.map(({ body }) => createShellCall(body.trim())) : [];
}

/** SWE-agent executes the last top-level fenced block. Blocks nest, because an edited file may contain fences. */
function parseFinalPlainFence(text: string): TextCall[] {
  const openings: RegExpExecArray[] = [];
  let command: string | undefined;
  for (const fence of text.matchAll(/^```(\S*)[ \t\r]*$/gm)) {
    const opening = fence[1] === '' ? openings.pop() : undefined;
    if (!opening) openings.push(fence);
    else if (openings.length === 0) {
      command = opening[1] === '' ? text.slice(opening.index + opening[0].length, fence.index).trim() : undefined;
    }
  }
  return command ? [createShellCall(command)] : [];
}

function parseFunctionTags(text: string): TextCall[] {
  // The closing tag is a stop sequence, so the last one may be missing.
  return findDelimitedBlocks(`${text}</function>`, /<function=([\w.-]{1,100})>/, '</function>').map(
    ({ name, body }) => ({ tool: name, args: parseTagArguments(body, /<parameter=([\w.-]{1,100})>/, '</parameter>') }),
  );
}

function parseInvokeTags(text: string): TextCall[] {
  return findDelimitedBlocks(text, /<invoke name="([\w.-]{1,100})">/, '</invoke>').map(({ name, body }) => ({
    tool: name,
    args: parseTagArguments(body, /<parameter name="([\w.-]{1,100})"[^<>]{0,100}>/, '</parameter>'),
  }));
}

function parseToolCallTags(text: string): TextCall[] {
  return findDelimitedBlocks(text, /<tool_call>/, '</tool_call>').flatMap(({ body }) => {
    const { name, arguments: args } = asObject(parseJson(body));
    return typeof name === 'string' ? [{ tool: name, args: parseEmbeddedObject(args) }] : [];
  });
}

const clineToolPattern = new RegExp(
  `<(${[
    'execute_command|read_file|write_to_file|replace_in_file|apply_diff|apply_patch|edit_file|insert_content',
    'search_and_replace|search_files|list_files|list_code_definition_names|codebase_search|browser_action',
    'web_fetch|web_search|use_mcp_tool|access_mcp_resource|ask_followup_question|attempt_completion|new_task',
    'plan_mode_respond|switch_mode|update_todo_list|fetch_instructions|run_slash_command',
  ].join('|')})>`,
);

/** Cline and Roo Code name the element after the tool, and each child element after a parameter. */
function parseClineTags(text: string): TextCall[] {
  return findDelimitedBlocks(text, clineToolPattern).map(({ name, body }) => {
    const args = parseTagArguments(body, /<([a-z_]{1,40})>/);
    // Roo Code nests the path in `<args><file>`.
    return { tool: name, args: { ...parseTagArguments(asString(args.args) ?? '', /<(path)>/), ...args } };
  });
}

/** The CodeAct tags of OpenHands before it had function calling. */
function parseCodeActTags(text: string): TextCall[] {
  return findDelimitedBlocks(text, /<(execute_bash|execute_ipython)>/).map(({ name, body }) =>
    name === 'execute_bash'
      ? createShellCall(body.trim())
      : { tool: 'execute_ipython_cell', args: { code: body.trim() } },
  );
}

function buildTerminusCalls(keystrokes: string[], isComplete: boolean): TextCall[] {
  return [...keystrokes.map(createShellCall), ...(isComplete ? [{ tool: 'mark_task_complete', args: {} }] : [])];
}

function parseTerminusJson(text: string): TextCall[] {
  const start = text.search(/\{\s*"(?:analysis|state_analysis|plan|commands)"/);
  const response = start < 0 ? {} : asObject(parseJson(text.slice(start, text.lastIndexOf('}') + 1)));
  // Terminus rejects a response without an analysis field.
  if (!('analysis' in response || 'state_analysis' in response)) return [];
  const keystrokes = asObjects(response.commands).flatMap((command) => asString(command.keystrokes) ?? []);
  return buildTerminusCalls(keystrokes, (response.task_complete ?? response.is_task_complete) === true);
}

function parseTerminusXml(text: string): TextCall[] {
  const blocks = findDelimitedBlocks(text, /<keystrokes[^<>]{0,100}>/, '</keystrokes>');
  return buildTerminusCalls(
    blocks.map(({ body }) => body),
    /<task_complete>\s*true/.test(text),
  );
}

/** In order of precedence. */
const callParsers = [
  parseFunctionTags,
  parseToolCallTags,
  parseTerminusJson,
  parseTerminusXml,
  parseInvokeTags,
  parseClineTags,
  parseCodeActTags,
  parseFencedCommand,
  parseFinalPlainFence,
];

/**
 * Parses calls from response text in a run without native tool calls. One parser applies to the whole run: the one
 * that matches the most turns. A fenced command counts toward that choice only if an observation follows it.
 */
export function findActionsInText(turns: readonly Turn[], responseTexts: ReadonlyMap<Turn, string>): void {
  if (turns.some((turn) => turn.actions.length > 0)) return;
  const candidates = callParsers.map((parseCalls) => {
    const calls = turns.map((turn) => parseCalls(responseTexts.get(turn) ?? ''));
    const needsObservation = parseCalls === parseFencedCommand || parseCalls === parseFinalPlainFence;
    const matches = turns.filter((turn, index) => calls[index]?.length && (!needsObservation || 'observation' in turn));
    // Prose also has plain fences, so they are commands only if at least half of the responses have one.
    const isRare = parseCalls === parseFinalPlainFence && matches.length * 2 < turns.length;
    return { calls, turnCount: isRare ? 0 : matches.length };
  });
  const best = candidates.reduce((current, other) => (other.turnCount > current.turnCount ? other : current));
  for (const [index, turn] of turns.entries()) {
    if (best.turnCount > 0) setTurnCalls(turn, best.calls[index] ?? []);
    else rejectUnknownCallSyntax(responseTexts.get(turn) ?? '', turn.observation, index);
  }
}

const callSyntaxPattern =
  /<(?:\w{1,20}:)?(?:tool_?(?:call|use|code)s?|function(?:_calls?)?|invoke|execute\w{0,20}|bash|command|action)[ >=]|<[a-z]{1,20}_[a-z_]{1,30}>\s{0,20}<[a-z_]{1,30}>|<[|｜]tool|\[TOOL_CALLS\]|^(?:Action|Act|Tool call):|"(?:tool|tool_name|action|name)":\s{0,5}"[^"]{1,60}",\s{0,20}"(?:args|arguments|parameters|input|action_input)":/im;
const toolOutputPattern = /^\W{0,10}(?:observation|execution (?:result|output)|output|returncode|exit ?code)/i;
const formatErrorPattern = /format|pars(?:e|ing)|invalid|malformed|did not use a tool/i;

/** Throws for a call that no parser reads, unless the harness also rejected it or never answered it. */
function rejectUnknownCallSyntax(response: string, observation: string | undefined, turnIndex: number): void {
  if (observation === undefined || formatErrorPattern.test(observation.slice(0, 200))) return;
  const syntax =
    (callSyntaxPattern.exec(response) ?? (toolOutputPattern.test(observation) && /```\w*/.exec(response))) || [];
  if (!syntax[0]) return;
  throw new InputError(
    `response ${turnIndex + 1} has a tool call in an unknown text syntax (${JSON.stringify(syntax[0].slice(0, 40))}), ` +
      'so the run would have no actions; convert the log to ATIF with "tool_calls"',
  );
}

/** Sets the turn's actions. With exactly one call, the turn's observation becomes that call's result. */
export function setTurnCalls(turn: Turn, calls: TextCall[]): void {
  if (calls.length > importLimits.turnActions) throw createLimitError('one turn', importLimits.turnActions, 'actions');
  turn.actions = calls.map((call) => ({ ...call, observation: null }));
  const [only, second] = turn.actions;
  if (!only || second || turn.observation === undefined) return;
  appendObservation(only, turn.observation);
  delete turn.observation;
}
