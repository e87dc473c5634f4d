export interface ExecOptions {
  /** Defaults to the workspace root. */
  cwd?: string;
  env?: Record<string, string>;
  input?: Buffer;
  timeoutMs?: number;
  /** Longer output is truncated in the middle. */
  maxBytes?: number;
  /** Aborting kills the command, as a timeout does. */
  signal?: AbortSignal;
}

export interface ExecResult {
  /** Standard output and error, in the order written. */
  output: Buffer;
  /** Bytes removed from the middle of `output`. */
  droppedBytes: number;
  /** Null when the command was killed by a timeout or an abort. */
  exitCode: number | null;
}

/** Execution environment of one task. Tools and the verifier access files and processes only through it. */
export interface Sandbox {
  /** Real path of the workspace inside the sandbox. */
  root: string;
  network: NetworkMode;
  /** Runs `/bin/sh -c command`. Background jobs and files persist. Throws `SandboxError` if the sandbox has exited. */
  exec: (command: string, options?: ExecOptions) => Promise<ExecResult>;
  /** Copies the contents of `hostDirectory` into `target` in the sandbox. */
  upload: (hostDirectory: string, target: string, filter?: (hostPath: string) => Promise<boolean>) => Promise<void>;
  /** Applies the verifier's network mode and user. Call once, after the agent has stopped. */
  enterVerifierPhase(): Promise<VerifierSandbox>;
  /** Kills all processes and removes all files. */
  close(): Promise<void>;
}

/** The verifier's view of a sandbox. It sees the agent's files and servers. */
export interface VerifierSandbox extends Pick<Sandbox, 'exec' | 'upload'> {
  execAsRoot: Sandbox['exec'];
  isOnline: boolean;
  /** True if a process left by the agent may be able to write /tests or /logs/verifier. */
  isExposedToAgent: boolean;
}

/** Harbor creates these before the agent starts, writable by every user. */
export const logDirectories = ['/logs/agent', '/logs/artifacts', '/logs/verifier'];
export const createLogDirectoriesCommand = `mkdir -p ${logDirectories.join(' ')} && chmod 777 ${logDirectories.join(' ')}`;

/** With `allowlist`, commands have no network and `web_fetch` reaches the listed hosts. */
export type NetworkMode = 'public' | 'no-network' | 'allowlist';

/** A task's sandbox requirements. */
export interface TaskEnvironment {
  /** Contains the Dockerfile, or the workspace files if there is none. */
  directory?: string;
  dockerfile?: string;
  image?: string;
  /** User directory that is copied into the workspace. */
  repo?: string;
  /** Git-ignored paths under `repo` that are copied nevertheless. */
  copiedIgnoredPaths?: string[];
  /** Host paths that the agent must not see, such as the task directory. */
  hiddenPaths: string[];
  workdir?: string;
  env: Record<string, string>;
  /** The agent's network mode; undefined if the task does not specify it. */
  network?: NetworkMode;
  /** Undefined for a task with no verifier. */
  verifierNetwork?: NetworkMode;
  /** User name or uid; the image's USER if undefined. */
  agentUser?: string;
  verifierUser?: string;
  cpus?: number;
  memoryMb?: number;
  gpus?: number;
  buildTimeoutMs: number;
  /** Without an image: skip RUN lines that install packages, which the host must provide. */
  skipInstalls?: boolean;
}

export interface SandboxBackend {
  /** Returns null if the backend is available, otherwise the cause and the remedy. */
  probe(): Promise<string | null>;
  /** Throws `InputError` if the backend does not support `environment`. */
  checkEnvironment(environment: TaskEnvironment): void;
  open(environment: TaskEnvironment, signal?: AbortSignal): Promise<Sandbox>;
  /** Removes the image that `open` built for `environment`, unless a container is using it. */
  removeImage?(environment: TaskEnvironment): Promise<void>;
}

/** An infrastructure failure, not attributable to the model. */
export class SandboxError extends Error {
  override name = 'SandboxError';
}

/** Returns the output of `command`, or throws `SandboxError` unless it exits with 0. */
export async function execOrThrow(
  sandbox: Pick<Sandbox, 'exec'>,
  command: string,
  options?: ExecOptions,
): Promise<string> {
  const { output, exitCode } = await sandbox.exec(command, options);
  if (exitCode === 0) return output.toString();
  const exitDescription = exitCode === null ? 'did not finish' : `exited with ${exitCode}`;
  throw new SandboxError(`"${command.slice(0, 200)}" ${exitDescription}: ${output.toString().trim().slice(-1000)}`);
}

/** Returns the PATH that .bashrc sets. SWE-bench images activate their Python environment there; /bin/sh does not read it. */
export async function readLoginEnv(exec: Sandbox['exec']): Promise<Record<string, string>> {
  const { output } = await exec(`bash -ic 'printf "\\nPATH=%s\\n" "$PATH"'`, { timeoutMs: 60_000 });
  const path = /^PATH=(.+)$/m.exec(output.toString())?.[1];
  return path ? { PATH: path } : {};
}

export function quoteShellWords(...words: string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
}
