import { getBaseName } from '../paths.ts';
import { getLiteralOutput, type OutputRedirect, parseSimpleCommands, type SimpleCommand } from '../shell.ts';
import { commandParsers, getOperands, getOptionValue } from './command-parsers.ts';
import {
  commandEffectKinds,
  developerTools,
  interpreterCodeOptions,
  launcherCommands,
  runnerSubcommands,
  shellNames,
  subcommandEffectKinds,
  testScriptPattern,
  unknownCommandSubcommands,
  wrapperCommands,
} from './command-table.ts';
import { createEffect, type Effect, type EffectKind, toNameSet } from './effect.ts';
import { parsePowerShellCommands } from './powershell.ts';

const maxShellDepth = 2;

/** Returns the effects of `script` in order. Paths are unresolved; `navigate` effects give the working directory. */
export function parseShellEffects(script: string, depth = 0): Effect[] {
  return toEffects(parseSimpleCommands(script), depth);
}

export function parsePowerShellEffects(script: string, depth = 0): Effect[] {
  return toEffects(parsePowerShellCommands(script), depth);
}

function toEffects(commands: readonly SimpleCommand[], depth: number): Effect[] {
  const effects: Effect[] = [];
  for (const command of commands) {
    const words = stripWrappers(command.words);
    for (const effect of parseCommandEffects(words, command, depth)) {
      if (command.afterPipe && isFilter(effect, command)) continue;
      if (effect.kind === 'test') effect.testSelectors ??= getTestSelectors(effect.by, words);
      effects.push(effect);
    }
    if (command.output) effects.push(parseRedirectEffect({ ...command, words }, command.output));
  }
  return effects;
}

const testSelectorOption =
  /^(?:-run|-test\.run|-Dtest|-Dit\.test|--tests?|--filter|--test-name-pattern|--testNamePattern|-[kt])(?:=(.*))?$/s;

/** Returns the test names in `go test -run`, `mvn -Dtest`, `gradle --tests`, `pytest -k`, `cargo test NAME` and the like. */
function getTestSelectors(runner: string, words: string[]): string[] {
  const values = words.flatMap((word, index) => {
    const option = testSelectorOption.exec(word);
    if (option) return option[1] ?? words[index + 1] ?? [];
    const isCargoFilter = runner === 'cargo' && index > 1 && !/^(?:-|run$|test$|nextest$)/.test(word);
    return isCargoFilter && !/^(?:-p|--package|--features)$/.test(words[index - 1] ?? '') ? word : [];
  });
  return values.flatMap((value) => value.slice(0, 300).match(/\w{4,}/g) ?? []).slice(0, 20);
}

function isFilter({ kind, isGuess }: Effect, { words, input }: SimpleCommand): boolean {
  if (kind === 'inline') return input === undefined;
  return (
    words[0] !== 'xargs' &&
    (kind === 'read' || kind === 'search' || (kind === 'run' && isGuess === true && input === undefined))
  );
}

function parseRedirectEffect(command: SimpleCommand, { path, append }: OutputRedirect): Effect {
  const [name = '>'] = command.words;
  const text = name === '>' ? '' : getLiteralOutput(command);
  // `echo $! > pid` captures a value and is not an authored file.
  if (text === undefined || /^\$[!?$]$/.test(text)) return createEffect('capture', name, [path]);
  return createEffect(append ? 'edit' : 'create', name, [path], { text });
}

/** Removes wrappers such as `sudo`, `timeout 5` and `uv run` from the start of `words`. */
function stripWrappers(words: string[]): string[] {
  const [first = '', second = ''] = words;
  if (first === 'command' && /^-[vV]$/.test(second)) return ['which'];
  const isRunner = runnerSubcommands.has(`${first}:${second}`);
  // A bare `:` keeps its redirections. Before a known command it is a typo, so that command is the attempted one.
  if (first === ':' && (second === '' || isKnownCommand(normaliseCommandName(second))))
    return stripWrappers(words.slice(1));
  const valueOptions = wrapperCommands.get(isRunner ? 'npx' : getBaseName(first));
  if (valueOptions === undefined) {
    const nestedIndex = findNestedCommand(words);
    return nestedIndex < 0 ? words : stripWrappers(words.slice(nestedIndex));
  }
  if (first === 'rtk' && second === 'read') return ['cat', ...words.slice(2)];
  const start = isRunner ? 2 : 1;
  const matchIndex = words.findIndex(
    (word, index) =>
      index >= start && !/^(?:-|\d[\d.]*[smh]?$|\w+=)/.test(word) && !valueOptions.has(words[index - 1] ?? ''),
  );
  return matchIndex < 0 ? words : stripWrappers(words.slice(matchIndex));
}

/** Returns the index of the command in `mise exec -- go test` or `unknown-wrapper git commit`, or -1. */
function findNestedCommand(words: string[]): number {
  const [first = '', second = ''] = words;
  if (launcherCommands.has(first)) {
    if (!words.slice(1, 4).some((word) => /^(?:exec|x|run|develop|shell)$/.test(word))) return -1;
    return words.findIndex((word, index) => index > 1 && (words[index - 1] === '--' || developerTools.has(word)));
  }
  if (!/^[a-z][\w-]*$/.test(first) || isKnownCommand(normaliseCommandName(first))) return -1;
  if (words.length > 2 && developerTools.has(second)) return 1;
  return words.findIndex((word, index) => words[index - 1] === '--' && developerTools.has(word));
}

/** Maps `/usr/bin/python3.11` to `python`. */
function normaliseCommandName(word: string): string {
  const name = getBaseName(word.replaceAll('\\', '/')).replace(/\.exe$/i, '');
  if (commandEffectKinds.has(name)) return name;
  return /^(?:python|pypy|pip|gcc|g\+\+|clang|lua|php|ruby)(?=-?[\d.]+$)|^qemu-system/.exec(name)?.[0] ?? name;
}

function isKnownCommand(name: string): boolean {
  return commandEffectKinds.has(name) || commandParsers.has(name) || interpreterCodeOptions.has(name);
}

const commandsWithoutHelpOption = toNameSet('echo printf grep rg ls du df free sort');

function parseCommandEffects([word, ...args]: string[], command: SimpleCommand, depth: number): Effect[] {
  if (word === undefined) return [];
  const name = normaliseCommandName(word);
  const last = args.at(-1) ?? '';
  if (args.length <= 3 && !commandsWithoutHelpOption.has(name)) {
    if (/^--?version$/.test(last) || (args.length === 1 && /^(?:-[vV]|version)$/.test(last)))
      return [createEffect('probe', name)];
    if (/^--list(?:-all)?$/.test(last) && subcommandEffectKinds.has(name)) return [createEffect('probe', name)];
    if (/^(?:--?help|-h)$/.test(last)) return [createEffect('consult', name)];
  }
  const parser = commandParsers.get(name);
  if (parser) return parser(name, args, command);
  if (/^(?:powershell|pwsh|cmd)$/i.test(name)) {
    const scriptIndex = args.findIndex((arg) => /^(?:-c(?:ommand)?|-f(?:ile)?|\/{1,2}c)$/i.test(arg)) + 1;
    const script = (scriptIndex > 0 ? args.slice(scriptIndex) : getOperands(args)).join(' ');
    return depth < maxShellDepth ? parsePowerShellEffects(script, depth + 1) : [];
  }
  const codeOption = interpreterCodeOptions.get(name);
  if (codeOption) return parseInterpreterEffects(name, args, codeOption, command, depth);

  const paths = getOperands(args);
  const isLocal = testScriptPattern.test(word) || /^\.\/(?!configure$|autogen|gradlew$|mvnw$)[^/]+$/.test(word);
  const kind = getSubcommandKind(name, paths) ?? (isLocal ? undefined : commandEffectKinds.get(name));
  if (kind === undefined || kind === 'run' || (kind === 'mkdir' && name !== 'mkdir')) {
    return parseProgramEffects(word, args, command, kind === undefined);
  }
  if (kind === 'serve' && args.includes('-t')) return [createEffect('connect', name)];
  if (kind === 'read' && command.inputFile) return [createEffect(kind, name, [command.inputFile])];
  if (kind === 'read' && command.input !== undefined) return [createEffect('general', name)];
  return [createEffect(kind, name, name === 'pwd' ? [] : paths), ...parseOutputOption(name, kind, args)];
}

function getSubcommandKind(name: string, words: string[]): EffectKind | undefined {
  const table = subcommandEffectKinds.get(name);
  if (table === undefined) return undefined;
  // In `npm run test:unit` and `uv pip list`, the second word is more specific than the first.
  const [first = '', second = ''] = words;
  const lookUpKind = (word: string) => table.get(word) ?? lookUpCompoundTask(table, word);
  if (first === 'run' || first === 'task' || first === 'pip') return lookUpKind(second) ?? lookUpKind(first);
  return (
    lookUpKind(first) ??
    (/^(?:install|add|create|remove)$/.test(first)
      ? undefined
      : words.map(lookUpKind).find((kind) => kind === 'test' || kind === 'lint' || kind === 'monitor'))
  );
}

/** Looks up `test:unit`, `lint-go` or `integrationTest` by its first known part. A file name is not a task name. */
function lookUpCompoundTask(table: ReadonlyMap<string, EffectKind>, task: string): EffectKind | undefined {
  if (/[./=]/.test(task)) return undefined;
  if (/^build[:_-]/.test(task)) return 'build';
  const parts = task.split(/[:_-]|(?<=[a-z])(?=[A-Z])/).filter((part) => part.length > 2);
  return parts.map((part) => table.get(part.toLowerCase())).find((kind) => kind !== undefined);
}

function parseOutputOption(name: string, kind: EffectKind, args: string[]): Effect[] {
  const path = kind === 'build' || kind === 'run' ? getOptionValue(args, /^--?o(?:ut[\w-]*)?$/) : undefined;
  return path === undefined ? [] : [createEffect('capture', name, [path])];
}

function parseProgramEffects(
  program: string,
  args: string[],
  { background }: SimpleCommand,
  unknown: boolean,
): Effect[] {
  const name = getBaseName(program);
  const paths = getOperands(args);
  const kind = getSubcommandKind(name, paths) ?? (testScriptPattern.test(program) ? 'test' : 'run');
  if (kind === 'mkdir') return [createEffect('run', name, [program]), createEffect(kind, name, paths.slice(1, 2))];
  if (kind !== 'run') return [createEffect(kind, name, kind === 'test' ? [program, ...paths] : [])];
  // Natural-language text or a truncated line.
  if (!/^[\w./~$][^\s(){}]*$/.test(program) || /[.,:]$/.test(program))
    return [createEffect('general', name, [], { isGuess: true })];
  const isUnknownCommand = unknown && !/[./]/.test(program);
  const inferredKind = isUnknownCommand ? unknownCommandSubcommands.get(paths[0] ?? '') : undefined;
  if (inferredKind) return [createEffect(inferredKind, name, [], { isGuess: true })];
  if (background && /serve|daemon|proxy|app\b/.test(`${name} ${paths[0]}`))
    return [createEffect('serve', name, [program], { isGuess: true })];
  return [
    createEffect('run', name, [program, ...paths], { isGuess: isUnknownCommand }),
    ...parseOutputOption(name, 'run', args),
  ];
}

function parseInterpreterEffects(
  name: string,
  args: string[],
  codeOption: RegExp,
  command: SimpleCommand,
  depth: number,
): Effect[] {
  const matchIndex = args.findIndex(
    (arg, index) =>
      codeOption.test(arg) ||
      arg === '-m' ||
      arg === '-' ||
      !(arg.startsWith('-') || name === 'su' || /^-[WXIr]$/.test(args[index - 1] ?? '')),
  );
  const [first = '-', ...rest] = matchIndex < 0 ? [] : args.slice(matchIndex);
  if (first === '-m') return depth < maxShellDepth ? parseCommandEffects(stripWrappers(rest), command, depth + 1) : [];
  if (args[0] === '--test') return [createEffect('test', name, getOperands(args))];
  if (/^(?:-n|--check|-l)$/.test(args[0] ?? '') && !first.startsWith('-')) return [createEffect('lint', name, [first])];
  if (!first.startsWith('-')) return parseProgramEffects(first, rest, command, false);

  const text = first === '-' ? command.input : rest.shift();
  if (text === undefined)
    return [createEffect(shellNames.has(name) && command.afterPipe ? 'install' : 'run', name, [], { isGuess: true })];
  if (shellNames.has(name)) return depth < maxShellDepth ? parseShellEffects(text, depth + 1) : [];
  const inPlace = (name === 'perl' || name === 'ruby') && args.some((arg) => /^-[0-9pnl]{0,6}i/.test(arg));
  return [createEffect(inPlace ? 'edit' : 'inline', name, getOperands(rest), { text })];
}
