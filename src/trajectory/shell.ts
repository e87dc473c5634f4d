import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from 'unbash';

export interface OutputRedirect {
  path: string;
  append: boolean;
}

/** One simple command of a script, with its redirections and pipeline context. */
export interface SimpleCommand {
  /** The command name and arguments, unquoted and with the script's variables expanded. */
  words: string[];
  /** Literal text on standard input, from a heredoc or from an `echo` before the pipe. */
  input: string | undefined;
  /** The file after `<`. */
  inputFile: string | undefined;
  /** The target file of standard output. */
  output: OutputRedirect | undefined;
  afterPipe: boolean;
  background: boolean;
}

type CommandContext = Omit<SimpleCommand, 'words'>;

interface TraversalState {
  commands: SimpleCommand[];
  variables: Map<string, string>;
}

// These limits exceed any realistic tool call, and bound the parsing time for any input.
const limits = { characters: 500_000, rescans: 3_000_000, commands: 500, words: 300, depth: 40, variableLength: 300 };

const emptyContext: CommandContext = {
  input: undefined,
  inputFile: undefined,
  output: undefined,
  afterPipe: false,
  background: false,
};

/** Returns the simple commands of `script` in execution order. After a syntax error, returns those that parsed. */
export function parseSimpleCommands(script: string): SimpleCommand[] {
  const state: TraversalState = { commands: [], variables: new Map() };
  visitNode(parse(truncateScript(script)), emptyContext, state, 0);
  return state.commands;
}

/** Returns the command's standard output if it is a literal in the script. */
export function getLiteralOutput({ words, input }: SimpleCommand): string | undefined {
  const [name, ...args] = words;
  if (name === 'echo' || name === 'printf') return args.join(' ').replaceAll('\\n', '\n');
  return name === 'cat' ? input : undefined;
}

/** Truncates `script` to bound parsing time: the parser may rescan the remainder at each substitution or heredoc. */
function truncateScript(script: string): string {
  if (script.length ** 2 <= limits.rescans) return script;
  let end = limits.characters;
  let substitutions = 0;
  for (const { index } of script.matchAll(/[$<>][({]|<</g)) {
    if (index >= end) break;
    substitutions += 1;
    end = Math.min(end, Math.max(index, Math.floor(limits.rescans / substitutions)));
  }
  return script.slice(0, end);
}

function visitNode(node: SyntaxNode, context: CommandContext, state: TraversalState, depth: number): void {
  if (depth > limits.depth || state.commands.length >= limits.commands) return;
  let inner = context;
  switch (node.type) {
    case 'Command':
      return visitCommand(node, context, state, depth);
    case 'Pipeline':
      for (const [index, command] of node.commands.entries()) {
        const output = index === node.commands.length - 1 ? context.output : undefined;
        visitNode(command, { ...inner, output }, state, depth + 1);
        const previous = state.commands.at(-1);
        const feeds = previous && node.commands[index + 1]?.type === 'Command';
        inner = { ...context, afterPipe: true, input: feeds ? getLiteralOutput(previous) : undefined };
      }
      return;
    case 'Redirected':
      return visitNode(
        node.command,
        { ...applyRedirects(context, node.redirects, state), input: undefined },
        state,
        depth + 1,
      );
    case 'Statement':
      if (node.background) inner = { ...context, background: true };
      break;
    case 'For':
      if (node.wordlist?.[0]) recordVariable(node.name.value, node.wordlist[0].value, state);
      break;
    case 'Assignment':
      if (node.value.type === 'Word') recordVariable(node.name, node.value.value, state);
      break;
    case 'Word':
      // Word parts are parsed lazily, and only a substitution can contain a command.
      if (!/[$<>]\(|`/.test(node.text)) return;
      inner = emptyContext;
      break;
    case 'HereDoc':
      return;
  }
  forEachChild(node, (child) => visitNode(child, inner, state, depth + 1));
}

function visitCommand(node: Command, context: CommandContext, state: TraversalState, depth: number): void {
  forEachChild(node, (child) => visitNode(child, emptyContext, state, depth + 1));
  const words = node.name ? [expandVariables(node.name.value, state)] : [];
  const prints = words[0] === 'echo' || words[0] === 'printf';
  for (const arg of node.args.slice(0, limits.words)) {
    words.push(arg.type !== 'Word' ? arg.text : prints ? arg.value : expandVariables(arg.value, state));
  }
  state.commands.push({ words, ...applyRedirects(context, node.redirects, state) });
}

function applyRedirects(
  context: CommandContext,
  redirects: readonly Redirection[],
  state: TraversalState,
): CommandContext {
  if (redirects.length === 0) return context;
  const result = { ...context };
  for (const redirect of redirects) {
    if (redirect.type === 'HereDoc') {
      result.input = redirect.body.text;
      continue;
    }
    const target = expandVariables(redirect.target?.value ?? '', state);
    const { operator, descriptor } = redirect;
    if (operator === '<<<') result.input = target;
    else if (operator === '<') result.inputFile = target;
    else if (operator.endsWith('&') || (descriptor?.type === 'FileDescriptor' && descriptor.value !== 1)) continue;
    else result.output = target.startsWith('/dev/') ? undefined : { path: target, append: operator.endsWith('>>') };
  }
  return result;
}

function recordVariable(name: string, value: string, state: TraversalState): void {
  const expanded = expandVariables(value, state);
  if (expanded.length <= limits.variableLength) state.variables.set(name, expanded);
}

function expandVariables(word: string, { variables }: TraversalState): string {
  if (variables.size === 0 || word.length > limits.variableLength || !word.includes('$')) return word;
  const expanded = word.replace(/\$\{?(\w+)\}?/g, (reference, name: string) => variables.get(name) ?? reference);
  return expanded.length > limits.variableLength ? word : expanded;
}
