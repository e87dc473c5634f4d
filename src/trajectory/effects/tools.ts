import { isObject } from '../../util/json.ts';
import type { Action } from '../model.ts';
import { getStringArgument, normaliseToolName, type ParsedToolCall } from './call.ts';
import { createEffect, type Effect, type EffectKind, indexByName, toNameSet } from './effect.ts';
import { parsePatchEffects } from './patch-effects.ts';

/** Effect kinds of non-shell tools, keyed by `normaliseToolName`. */
const toolEffectKinds = indexByName<EffectKind>([
  ['read readfile readmanyfiles view viewfile viewimage open openfile notebookread filemap', 'read'],
  ['goto gotoline scrollup scrolldown showfile readtextfile readmultiplefiles listcodedefinitionnames', 'read'],
  [
    'ls list listfiles listdir listdirectory directorytree glob globfiles globfilesearch find findfile filesearch lsp',
    'search',
  ],
  ['grep rg greptext grepfiles grepsearch search searchfile searchfiles searchdir searchfilecontent', 'search'],
  ['codesearch codebasesearch semanticsearch websearch websearchcall googlewebsearch', 'search'],
  ['webfetch fetch fetchurl fetchwebpage browse browseinteractive browser fetchcopilotclidocumentation', 'consult'],
  ['write writefile writetofile create createfile', 'create'],
  ['edit editfile multiedit replace strreplace insert append notebookedit editnotebook replaceinfile undoedit', 'edit'],
  ['editfilebyreplace insertcontent insertcontentatline appendfile searchreplace searchandreplace reapply', 'edit'],
  ['replacestringinfile multireplacestringinfile inserteditintofile', 'edit'],
  ['delete deletefile', 'remove'],
  ['createdirectory', 'mkdir'],
  ['runtests', 'test'],
  ['readlints geterrors getdiagnostics', 'lint'],
  ['python ipython runipython executeipythoncell codeexecution codeinterpreter', 'inline'],
  [
    'think sequentialthinking finish submit marktaskcomplete taskcomplete attemptcompletion message reportintent',
    'control',
  ],
  [
    'askuserquestion askuser askquestion askfollowupquestion requestuserinput question wait await awaitshell',
    'control',
  ],
  ['updateplan createplan enterplanmode exitplanmode exitspecmode planmoderespond switchmode', 'control'],
  ['todo todowrite todoread todolist writetodos updatetodo updatetodolist managetodolist', 'control'],
  ['tasktracker taskcreate taskupdate tasklist taskget taskoutput taskstop', 'control'],
  ['recall recallevent savememory storememory updatememory condensation', 'control'],
  ['skill activateskill toolsearch fetchrules slashcommand enterworktree exitworktree', 'control'],
  ['bashoutput killshell killbash bashbackgroundoutput bashbackgroundkill getterminaloutput', 'control'],
  ['readbash stopbash listbash readpowershell stoppowershell listpowershell', 'control'],
  ['waitagent closeagent readagent listagents sendinput sendmessage', 'control'],
]);

/** Fallback for unknown tools: the first pattern that matches the name gives the kind. */
const toolNameHeuristics: [RegExp, EffectKind][] = [
  [/todo|plan|memory|think|agent|task|submit|finish/, 'control'],
  [/browse|fetch|web/, 'consult'],
  [/search|grep|find|list|glob/, 'search'],
  [/edit|replace|patch|insert|modify/, 'edit'],
  [/write|create|save/, 'create'],
  [/read|view|open|show|get/, 'read'],
  [/test/, 'test'],
  [/run|exec/, 'run'],
];

/** A subagent's work is a child run, so the call that starts it is `control`; an annotator may label its purpose instead. */
const delegationTools = toNameSet('task agent subagent runsubagent spawnagent invokeagent newtask');
const stdinTools = toNameSet('writestdin writebash writepowershell');
const patchTools = /^(?:applypatch|patch|applydiff)$/;
const pathArguments = [
  ...toNameSet(
    'path file_path filePath absolute_path filename file target_file relative_path notebook_path target_notebook dir_path dir',
  ),
];
const newTextArguments = [
  ...toNameSet(
    'file_text fileText new_str new_string newString new_text newText new_source replacement_text replace code_edit content contents text',
  ),
];
const oldTextArguments = [...toNameSet('old_str old_string oldString old_text oldText search')];

/** Returns the effects of a call to a non-shell tool. */
export function parseToolEffects({ tool, args }: ParsedToolCall): Effect[] {
  const key = normaliseToolName(tool);
  const path = getStringArgument(args, ...pathArguments);
  if (patchTools.test(key)) {
    const patch =
      getStringArgument(args, 'patch', 'diff') ?? Object.values(args).find((value) => typeof value === 'string');
    const effects = parsePatchEffects(tool, patch ?? '');
    return effects.map((effect) => (path && effect.paths.length === 0 ? { ...effect, paths: [path] } : effect));
  }
  if (key === 'filechange') return parseFileChangeEffects(tool, args.changes);
  if (delegationTools.has(key)) return [createEffect('control', tool, [], { isGuess: true })];
  if (stdinTools.has(key)) {
    const isGuess = hasWords(args.chars ?? args.input);
    return [createEffect(isGuess ? 'run' : 'control', tool, [], { isGuess })];
  }

  const skill =
    toolEffectKinds.get(key) === 'inline' ? parseSkillEffect(getStringArgument(args, 'code') ?? '') : undefined;
  if (skill) return [skill];

  const knownKind = key === 'memory' ? 'control' : (getEditorOperationKind(args) ?? toolEffectKinds.get(key));
  const kind = knownKind ?? inferToolKind(key, path);
  const isUnknownTool = knownKind === undefined;
  const result = createEffect(kind, tool, path ? [path] : [], { isGuess: isUnknownTool, isUnknownTool });
  if (kind === 'inline') result.text = getStringArgument(args, 'code', 'input') ?? '';
  if (kind === 'create' || kind === 'edit') {
    const edits = Array.isArray(args.edits) ? args.edits.filter(isObject) : [args];
    result.text = edits.map((edit) => getStringArgument(edit, ...newTextArguments) ?? '').join('\n');
    result.oldText = edits.map((edit) => getStringArgument(edit, ...oldTextArguments) ?? '').join('\n');
  }
  return [result];
}

function inferToolKind(key: string, path: string | undefined): EffectKind {
  const kind = toolNameHeuristics.find(([pattern]) => pattern.test(key))?.[1] ?? 'general';
  // Without a path, a tool such as `edit_issue` changes something other than a file.
  return (kind === 'edit' || kind === 'create') && path === undefined ? 'general' : kind;
}

/** The operations of the one-tool editor that OpenHands, SWE-agent and Inspect share. */
export const editorOperations = indexByName<EffectKind>([
  ['view', 'read'],
  ['create write', 'create'],
  ['str_replace insert undo_edit', 'edit'],
]);

function getEditorOperationKind(args: Action['args']): EffectKind | undefined {
  if (typeof args.path !== 'string') return undefined;
  // Early OpenHands logs record the operation only inside the translated Python call.
  const embeddedOperation = /'command': '(\w+)'/.exec(getStringArgument(args, 'translated_ipython_code') ?? '')?.[1];
  return editorOperations.get(getStringArgument(args, 'command') ?? embeddedOperation ?? '');
}

/** Early OpenHands has its file tools as Python functions, such as `open_file('a.py')`. */
function parseSkillEffect(code: string): Effect | undefined {
  const start = code.slice(0, 1000).trimStart();
  const [, name = '', path] = /^(\w+_\w+)\(\s*(?:(?:\w+=)?['"]([^'"]+))?/.exec(start) ?? [];
  const kind = toolEffectKinds.get(normaliseToolName(name));
  return kind && createEffect(kind, name, path === undefined ? [] : [path]);
}

/** `codex exec` reports a patch as a list of `{path, kind}`. */
function parseFileChangeEffects(tool: string, changes: unknown): Effect[] {
  return (Array.isArray(changes) ? changes.filter(isObject) : [{}]).map((change) => {
    const path = getStringArgument(change, 'path');
    const operation = getStringArgument(change, 'kind');
    return createEffect(
      operation === 'add' ? 'create' : operation === 'delete' ? 'remove' : 'edit',
      tool,
      path ? [path] : [],
    );
  });
}

function hasWords(value: unknown): boolean {
  return typeof value === 'string' && /\w\w/.test(value);
}
