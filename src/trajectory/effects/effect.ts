export type EffectKind =
  /** Shows the content of named files. */
  | 'read'
  /** Shows a manual, a help text or a web page. */
  | 'consult'
  /** Finds files, or text in them. */
  | 'search'
  /** Queries the system or its installed packages. */
  | 'probe'
  /** Lists running processes or open sockets. */
  | 'monitor'
  /** Connects to a local service. */
  | 'connect'
  /** Compares or checksums files. */
  | 'compare'
  /** Writes a whole file. */
  | 'create'
  /** Changes part of a file. */
  | 'edit'
  /** Saves a command's output in a file. */
  | 'capture'
  /** Copies, moves or links. The last path is the destination. */
  | 'copy'
  | 'remove'
  | 'mkdir'
  /** Installs, downloads, unpacks or configures. */
  | 'install'
  /** Compiles. Its paths are the sources, where it names them. */
  | 'build'
  /** Starts a service. */
  | 'serve'
  /** Runs a program. The first path is the program, and the rest are its arguments. */
  | 'run'
  /** Runs program text contained in the call. */
  | 'inline'
  | 'test'
  /** Runs a linter, a type checker or a syntax check. */
  | 'lint'
  /** Reads version history. */
  | 'history'
  /** Restores files from version control. */
  | 'revert'
  | 'navigate'
  /** Any other shell command, including the remaining git subcommands. */
  | 'general'
  /** Does not access the workspace: a plan, a thought, a wait or a submission. */
  | 'control';

export type ProgramPurpose =
  /** Reads a file and writes it back changed. */
  | 'rewrite'
  /** Only writes files from literals. */
  | 'write'
  /** Only prints the content or shape of files. */
  | 'show'
  /** Only reports what is installed. */
  | 'probe'
  /** Connects to a local service. */
  | 'connect'
  | 'compute';

export interface ProgramAnalysis {
  purpose: ProgramPurpose;
  /** File paths that occur as string literals. */
  paths: string[];
  /** The subset of `paths` that the program appears to write. */
  written: string[];
}

/** One operation that an action attempts, whether or not it succeeds. */
export interface Effect {
  kind: EffectKind;
  /** The command or tool name. */
  by: string;
  paths: string[];
  /** The text that is written, or the inline program. */
  text?: string;
  /** The text that an edit replaces. */
  oldText?: string;
  /** Analysis of the inline program in `text`. */
  program?: ProgramAnalysis;
  /** The command or tool is unknown or ambiguous. */
  isGuess?: boolean;
  /** The tool is in no table, so `kind` is inferred from its name. */
  isUnknownTool?: boolean;
  /** The names or name prefixes by which a test runner selects tests. */
  testSelectors?: string[];
}

export function createEffect(kind: EffectKind, by: string, paths: string[] = [], overrides?: Partial<Effect>): Effect {
  return { kind, by, paths, ...overrides };
}

/** Builds a map from rows of space-separated names and their shared value. */
export function indexByName<Value>(
  rows: readonly (readonly [names: string, value: Value])[],
): ReadonlyMap<string, Value> {
  return new Map(rows.flatMap(([names, value]) => names.split(' ').map((name) => [name, value] as const)));
}

export function toNameSet(names: string): ReadonlySet<string> {
  return new Set(names.split(' '));
}
