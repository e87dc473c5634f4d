import type { Effect, ProgramAnalysis } from './effects/effect.ts';
import { analyseProgram } from './effects/program.ts';
import { parseShellEffects } from './effects/shell-effects.ts';
import {
  FileMap,
  getBaseName,
  getDirectoryName,
  isBackupPath,
  isCodePath,
  isNearRoot,
  isNotesPath,
  isPatchPath,
  isScratchPath,
  isTestPath,
} from './paths.ts';

export type FileRole =
  /** The project's source, docs or configuration. */
  | 'source'
  /** A file that the agent added, and that appears to be part of the fix. */
  | 'new source'
  /** A script, test or fixture that the agent wrote or changed. */
  | 'experiment'
  /** Agent scripts that only patch the source, print it, or print versions. */
  | 'patcher'
  | 'viewer'
  | 'version check'
  /** A diff, a backup, a plan or notes. */
  | 'auxiliary'
  /** Saved output of a command. */
  | 'output';

const maxScriptLength = 20_000;
const scratchProjectPattern = /(?:^|\/)(?:test[_-]?(?:proj|app|doc)|repro)[\w-]{0,40}\//;

export const isSourceRole = (role: FileRole | undefined): boolean => role === 'source' || role === 'new source';

/** Tracks the role of each file in a repair run. */
export class RepairFileTracker {
  /** Paths of the files that the agent created, in order. */
  readonly createdPaths: string[] = [];
  readonly #roles = new FileMap<FileRole>();
  readonly #rolesByBaseName = new Map<string, FileRole>();
  readonly #scratchDirectories = new FileMap<true>();
  readonly #workingDirectories = new Set<string>();

  getRole(path: string): FileRole | undefined {
    // A bare name is relative to a workspace root that the log may not record, such as `/Users/me/project`.
    return this.#roles.get(path) ?? this.#rolesByBaseName.get(path) ?? (isNotesPath(path) ? 'auxiliary' : undefined);
  }

  isAgentFile(path: string): boolean {
    const role = this.getRole(path);
    return role === undefined ? this.#isInScratchDirectory(path) : !isSourceRole(role);
  }

  /** Records that `path` exists, so that a later whole-file write counts as a change to the source. */
  recordRead(path: string): void {
    if (!this.#roles.has(path) && this.#isProjectFile(path)) this.#roles.set(path, 'source');
  }

  recordDirectory(path: string, isCreated: boolean): void {
    if (!isCreated) this.#workingDirectories.add(path);
    else if (!path.includes('/') || isNearRoot(path) || this.#hasScratchSegment(path))
      this.#scratchDirectories.set(path, true);
  }

  /** Records a write and returns the file's role. Without `text`, every agent script is an `experiment`. */
  recordWrite(path: string, { kind, text, program }: Pick<Effect, 'kind' | 'text' | 'program'>): FileRole {
    const previousRole = this.getRole(path);
    if (previousRole === 'source' || previousRole === 'new source') return previousRole;
    let role =
      previousRole ?? (kind === 'edit' && this.#isProjectFile(path) ? 'source' : this.#classifyNewFile(path, kind));
    const isScript = role === 'experiment' || role === 'patcher' || role === 'viewer' || role === 'version check';
    // A small edit says little about what the whole script is for.
    if (isScript && text && !program && (kind === 'create' || role === 'experiment'))
      role = this.#classifyScript(path, text);
    this.setRole(path, role, kind !== 'edit');
    return role;
  }

  setRole(path: string, role: FileRole, isCreated: boolean): void {
    if (isCreated && role !== 'source' && !this.#roles.has(path)) this.createdPaths.push(path);
    this.#roles.set(path, role);
    if (!isSourceRole(role) && path.startsWith('/')) this.#rolesByBaseName.set(getBaseName(path), role);
  }

  /** Whether `path`, found in a program or a command, refers to project source. */
  isSource(path: string): boolean {
    const role = this.#roles.get(path);
    if (role !== undefined) return isSourceRole(role);
    return isCodePath(path) && path.includes('/') && !isNearRoot(path) && this.#isProjectFile(path);
  }

  printsSource({ purpose, paths }: ProgramAnalysis, text: string): boolean {
    return purpose === 'show' && (/getsource|getfile/.test(text) || paths.some((path) => this.isSource(path)));
  }

  #classifyNewFile(path: string, kind: Effect['kind']): FileRole {
    if (isPatchPath(path) || isBackupPath(path)) return 'auxiliary';
    const isTopLevel = !path.includes('/') || isNearRoot(path) || this.#workingDirectories.has(getDirectoryName(path));
    if (kind === 'capture') return 'output';
    if (isTopLevel && /\.md$/i.test(path)) return 'auxiliary';
    return isTopLevel || !this.#isProjectFile(path) || this.#hasScratchSegment(path) ? 'experiment' : 'new source';
  }

  #classifyScript(path: string, text: string): FileRole {
    if (/\.(?:ba)?sh$/.test(path)) {
      const patches = parseShellEffects(text.slice(0, maxScriptLength)).some(
        ({ kind, paths }) => kind === 'edit' && paths.some((target) => this.isSource(target)),
      );
      return patches ? 'patcher' : 'experiment';
    }
    if (!isCodePath(path)) return 'experiment';
    const program = analyseProgram(text);
    const { purpose, written } = program;
    if (written.some((target) => (purpose === 'rewrite' ? this.isSource(target) : this.getRole(target) === 'source')))
      return 'patcher';
    if (this.printsSource(program, text)) return 'viewer';
    return purpose === 'probe' && /version/i.test(text) ? 'version check' : 'experiment';
  }

  #isProjectFile(path: string): boolean {
    const isScratch =
      scratchProjectPattern.test(path) || (isScratchPath(path) && (!path.includes('/') || isNearRoot(path)));
    return (
      !isScratch &&
      !isNotesPath(path) &&
      !isTestPath(path) &&
      !isBackupPath(path) &&
      !isPatchPath(path) &&
      !this.#isInScratchDirectory(path)
    );
  }

  #hasScratchSegment(path: string): boolean {
    return (
      path.startsWith('/tmp/') || path.split('/').some((part) => isScratchPath(part) || /^test[_-]?(?!bed)/.test(part))
    );
  }

  #isInScratchDirectory(path: string): boolean {
    if (this.#scratchDirectories.isEmpty) return false;
    for (let directory = path; directory !== ''; directory = getDirectoryName(directory))
      if (this.#scratchDirectories.has(directory)) return true;
    return false;
  }
}
