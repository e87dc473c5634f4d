import { posix } from 'node:path';

const maxPathLength = 1024;

export function getBaseName(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** Returns '' if `path` has no directory. */
export function getDirectoryName(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

/** Resolves a POSIX or Windows `path` against `directory`; '' is the run's initial working directory. */
export function resolvePath(directory: string, path: string): string {
  const truncated = path
    .slice(0, maxPathLength)
    .replaceAll('\\', '/')
    .replace(/^[A-Za-z]:\//, '/');
  const joined =
    directory === '' || /^[/~$]/.test(truncated) ? truncated : `${directory}/${truncated}`.slice(-maxPathLength);
  return /\.\/|\/\/|[/.]$/.test(joined) ? posix.normalize(joined).replace(/(?<=.)\/$|^\.\/?$/, '') : joined;
}

const testDirectoryPattern = /(?:^|\/)(?:tests?|testing|specs?|__tests__|testdata|e2e|[\w-]{1,40}[_-]tests)\//;
const testNamePattern = /^(?:test[_-]|tests?\.|conftest\.)|[._-](?:tests?|spec)\.\w+$|[a-z](?:Tests?|Spec)\.\w+$/;

export function isTestPath(path: string): boolean {
  if (testNamePattern.test(getBaseName(path))) return true;
  // A `test` or `testing` subpackage of a Python package is distributed source.
  const isPackageSource = /\/test(?:ing)?\/\w+\.py$/.test(path) && !isNearRoot(getDirectoryName(path));
  return testDirectoryPattern.test(isPackageSource ? getDirectoryName(path) : path);
}

const scratchNamePattern =
  /(?:^|[/_-])(?:repro[a-z]{0,8}|debug|scratch|te?mp|demo|verify|minimal|mre|poc|issue|bug)\d{0,8}(?:[/_.-]|$)/i;

const temporaryFilePattern =
  /^(?:\/(?:var\/|private\/)?tmp|\$(?:env:)?\{?TE?MP(?:DIR)?\}?)\/[^/]*$|\/AppData\/Local\/Temp\/|^(?:\/private)?\/var\/folders\//i;

/** Whether `path` follows the naming conventions of agents' temporary files. */
export function isScratchPath(path: string): boolean {
  return temporaryFilePattern.test(path) || scratchNamePattern.test(getBaseName(path));
}

const agentStatePattern =
  /(?:^|\/)\.(?:claude|codex|cursor|gemini|qwen|copilot|opencode|pi|factory|kiro|serena|windsurf|openhands|sisyphus)\/(?:[^/]+\/){0,3}(?:plans?|specs|todos|memory|memories|agent-memory|session-state|brain)\/|\.plan\.md$|^\/memories\//;

/** Whether `path` is a plan, to-do or memory file that a coding agent keeps in its own directory. */
export function isAgentStatePath(path: string): boolean {
  return agentStatePattern.test(path);
}

const notesPattern =
  /(?:^|\/)(?:(?:[\w-]{1,80}[_-])?plan|todos?|notes|memory|progress|scratchpad|claude(?:\.local)?|agents|gemini|qwen|(?:\.?plans|\.planning|memory-bank)\/[^/]+)\.md$/i;

/** Whether `path` has a conventional name for a plan, notes or agent instructions inside a repository. */
export function isNotesPath(path: string): boolean {
  return notesPattern.test(path);
}

export function isBackupPath(path: string): boolean {
  return /[._-](?:bak|backup|orig|original|old|save|rej)\d?(?:\.\w+)?$|~$/.test(path);
}

export function isPatchPath(path: string): boolean {
  return /\.(?:patch|diff)$|(?:^|[/_])(?:patch|diff)\.txt$/.test(path);
}

/** Whether `path` is an output of a build or a package manager. */
export function isGeneratedPath(path: string): boolean {
  return /(?:^|\/)(?:_build|__pycache__|node_modules|\.?venv)(?:\/|$)|\.egg-info\/|\.(?:pyc|o|so|class|log)$/.test(
    path,
  );
}

export function isCodePath(path: string): boolean {
  return /\.(?:pyx?|[cm]?[jt]sx?|(?:ba)?sh|[ch](?:pp)?|cc|rs|go|java|kt|scala|rb|pl|php|lua|r|jl|hs|ml|cs|swift|exs?|v|cob|cbl|s|asm|scm|exp|ps1)$/i.test(
    path,
  );
}

/** Whether `path` is directly under a typical workspace root, such as `/repo` or `/workspace/project`. */
export function isNearRoot(path: string): boolean {
  return /^(?:\.\.|~|\/(?:(?:workspaces?|home|opt|srv|mnt)\/)?[^/]+)\/[^/]+$/.test(path);
}

/**
 * A map keyed by file path that tolerates different working directories, which logs rarely record. Two paths are equal
 * if their last two segments match, or if one is a bare name and the other is directly under a workspace root.
 */
export class FileMap<Value> {
  readonly #values = new Map<string, Value>();

  set(path: string, value: Value): void {
    for (const key of getPathKeys(path)) this.#values.set(key, value);
  }

  get(path: string): Value | undefined {
    const [exact, loose] = getPathKeys(path);
    return this.#values.get(exact) ?? (loose === undefined ? undefined : this.#values.get(loose));
  }

  get isEmpty(): boolean {
    return this.#values.size === 0;
  }

  has(path: string): boolean {
    return this.get(path) !== undefined;
  }
}

function getPathKeys(path: string): [exact: string, ...loose: string[]] {
  const nameIndex = path.lastIndexOf('/');
  if (nameIndex <= 0) return [path.slice(nameIndex + 1)];
  const directoryIndex = path.lastIndexOf('/', nameIndex - 1);
  const tail = path.slice(directoryIndex + 1);
  return isNearRoot(path) ? [tail, path.slice(nameIndex + 1)] : [tail];
}
