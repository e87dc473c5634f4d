import type { SimpleCommand } from '../shell.ts';
import { subcommandEffectKinds } from './command-table.ts';
import { createEffect, type Effect, indexByName } from './effect.ts';
import { parsePatchEffects } from './patch-effects.ts';
import { editorOperations } from './tools.ts';

export type CommandParser = (name: string, args: string[], command: SimpleCommand) => Effect[];

/** Returns the arguments that are neither options nor integers. */
export function getOperands(args: readonly string[]): string[] {
  return args.filter((arg) => !/^(?:[-+]|\d*$)/.test(arg));
}

export function getOptionValue(args: readonly string[], option: RegExp): string | undefined {
  const index = args.findIndex((arg) => option.test(arg));
  return index < 0 ? undefined : args[index + 1];
}

/** Parses sed, awk and jq: a script followed by the files that it prints or edits in place. */
const parseStreamEditor: CommandParser = (name, args) => {
  const scripts = args.filter((_, index) => /^(?:-[a-zA-Z]{0,3}e|--expression)$/.test(args[index - 1] ?? ''));
  const rest = getOperands(
    args.filter((arg, index) => !scripts.includes(arg) && arg !== 'inplace' && args[index - 1] !== '-v'),
  );
  const text = scripts.length > 0 ? scripts.join('\n') : (rest.shift() ?? '');
  const inPlace = args.some((arg) => /^(?:-[nrEsz]{0,3}i|--in-place)/.test(arg));
  return [
    inPlace
      ? createEffect('edit', name, rest, { text: text.replaceAll('\\n', '\n') })
      : createEffect('read', name, rest),
  ];
};

const parseGrep: CommandParser = (name, args) => [createEffect('search', name, getOperands(args).slice(1))];

const parseFind: CommandParser = (name, args) => {
  const firstTest = args.findIndex((arg) => /^[-(!]/.test(arg));
  const directories = firstTest < 0 ? args : args.slice(0, firstTest);
  const action = args.includes('-delete') ? 'rm' : getOptionValue(args, /^-exec(?:dir)?$/);
  if (action === 'rm') return [createEffect('remove', name)];
  return [
    action === 'sed' && args.includes('-i') ? createEffect('edit', name) : createEffect('search', name, directories),
  ];
};

const parseTee: CommandParser = (name, args, { input, afterPipe }) => {
  if (input === undefined && afterPipe) return [createEffect('capture', name, getOperands(args))];
  return [createEffect(args.includes('-a') ? 'edit' : 'create', name, getOperands(args), { text: input })];
};

export const loopbackAddressPattern = /\b(?:localhost|127\.0\.0\.1|0\.0\.0\.0)\b/;

function savesDownload(name: string, args: string[], redirected: boolean): boolean {
  const target = getOptionValue(args, name === 'wget' ? /^-[a-z]{0,4}O$/ : /^(?:-[a-zA-Z]{0,5}o|--output)$/);
  if (target !== undefined) return target !== '-' && target !== '/dev/null';
  if (redirected) return true;
  // wget writes a file by default; curl writes to standard output by default.
  return name === 'wget' ? !args.some((arg) => arg.endsWith('O-')) : args.some((arg) => /^-[a-zA-Z]{0,5}O/.test(arg));
}

const parseDownload: CommandParser = (name, args, { output }) => {
  if (args.some((arg) => loopbackAddressPattern.test(arg))) return [createEffect('connect', name)];
  if (savesDownload(name, args, output !== undefined)) return [createEffect('install', name)];
  const headersOnly = args.some((arg) => /^(?:-[a-zA-Z]{0,4}I|--head)/.test(arg));
  return [createEffect(headersOnly ? 'probe' : 'consult', name, [], { isGuess: true })];
};

const parseArchive: CommandParser = (name, [mode = '', ...rest]) => {
  const paths = getOperands(rest);
  if (name === 'unzip') return [mode === '-l' ? createEffect('search', name, paths) : createEffect('install', name)];
  if (/^(?:-?[a-zA-Z]{0,4}x|e$|--extract)/.test(mode)) return [createEffect('install', name)];
  return [
    /^(?:-?[a-z]{0,4}t|l$|--list)/.test(mode)
      ? createEffect('search', name, paths, { isGuess: true })
      : createEffect('general', name),
  ];
};

const parseApplyPatch: CommandParser = (name, args, { input, inputFile }) => {
  if (args.some((arg) => /^--(?:check|dry-run|stat)$/.test(arg)))
    return [createEffect('general', name, [], { isGuess: true })];
  return parsePatchEffects(name, input ?? (inputFile === undefined ? args.at(-1) : '') ?? '');
};

/** `checkout` also changes branch, and `reset` mostly unstages. */
function undoesEdits(subcommand: string, args: string[], files: string[]): boolean {
  if (subcommand === 'reset') return args.includes('--hard');
  if (subcommand === 'checkout') return files.length > 0 || args.includes('--');
  return !args.includes('--staged');
}

const parseGit: CommandParser = (name, args, command) => {
  const [subcommand = '', ...paths] = getOperands(args.filter((_, index) => !/^-[cC]$/.test(args[index - 1] ?? '')));
  const by = `git ${subcommand}`;
  if (subcommand === 'apply') return parseApplyPatch(by, args, command);
  const kind = subcommandEffectKinds.get(name)?.get(subcommand) ?? 'general';
  if (kind !== 'revert') return [createEffect(kind, by)];

  const files = paths.filter((path) => /^\.$|\/$|\.[a-zA-Z]\w*$/.test(path));
  return [createEffect(undoesEdits(subcommand, args, files) ? 'revert' : 'general', by, files)];
};

/** Parses the GitHub and GitLab clients: reading an issue or a pull request is `consult`, and publishing is `general`. */
const parseForgeClient: CommandParser = (name, args) => {
  const [resource = '', operation = ''] = getOperands(args);
  const by = `${name} ${resource}`;
  if (operation === 'clone') return [createEffect('install', by)];
  const method =
    getOptionValue(args, /^(?:-X|--method)$/) ??
    (args.some((arg) => /^(?:-[fF]|--(?:raw-)?field|--input)$/.test(arg)) ? 'POST' : 'GET');
  const isQuery =
    resource === 'api'
      ? /^get$/i.test(method)
      : resource === 'search' || (/^(?:issue|pr|mr|repo)$/.test(resource) && /^(?:view|list|diff)$/.test(operation));
  return [createEffect(isQuery ? 'consult' : 'general', by)];
};

/** SWE-agent logs its editor tool as a command line. */
const parseEditorCommand: CommandParser = (name, args) => {
  const [operation = '', path = ''] = args;
  const text = getOptionValue(args, /^--(?:file_text|new_str)$/);
  return [
    createEffect(editorOperations.get(operation) ?? 'general', name, [path], {
      text,
      oldText: getOptionValue(args, /^--old_str$/),
    }),
  ];
};

/** Parsers for commands whose effect depends on their arguments. */
export const commandParsers = indexByName<CommandParser>([
  ['sed awk gawk jq yq', parseStreamEditor],
  ['grep egrep fgrep zgrep rg ag ack search_file search_dir find_file', parseGrep],
  ['find', parseFind],
  ['git', parseGit],
  ['gh glab', parseForgeClient],
  ['tee', parseTee],
  ['curl wget', parseDownload],
  ['tar unzip 7z', parseArchive],
  ['patch apply_patch applypatch', parseApplyPatch],
  ['str_replace_editor', parseEditorCommand],
  ['edit', (name, [oldText, text]) => [createEffect('edit', name, [], { text, oldText })]],
  ['insert append', (name, [text]) => [createEffect('edit', name, [], { text })]],
  [
    'dpkg rpm',
    (name, [mode = '']) => [
      createEffect(/^(?:-[lLsSq]|--(?:list|status|get|print))/.test(mode) ? 'probe' : 'install', name),
    ],
  ],
]);
