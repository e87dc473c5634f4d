import { posix } from 'node:path';
import { quoteShellWords } from '../sandbox/sandbox.ts';
import { type ToolContext, ToolError } from './tool.ts';

const maxFileBytes = 16 * 1024 ** 2;
const outsideExitCode = 97;

// Resolves symlinks in the existing prefix of $path, and exits unless $real is under $root.
const pathGuardScript = `rest=
while [ ! -e "$path" ] && [ ! -L "$path" ]; do rest=/\${path##*/}$rest; path=\${path%/*}; path=\${path:-/}; done
real=$(realpath "$path" && echo .) || exit ${outsideExitCode}
real=\${real%??}; real=\${real%/}$rest
case $real/ in "\${root%/}"/*) real=\${real:-/} ;; *) exit ${outsideExitCode} ;; esac
printf '%s\\0' "$real"`;

/**
 * Runs `script` with `$real` set to the real path of `path`; throws `ToolError` if that is outside the workspace.
 * The check runs inside the sandbox, so symlinks resolve as they do for the agent's commands.
 */
export async function execAtPath({ sandbox, signal }: ToolContext, path: string, script: string, input?: Buffer) {
  const variables = `root=${quoteShellWords(sandbox.root)} path=${quoteShellWords(posix.resolve(sandbox.root, path))}`;
  const options = { cwd: '/', input, signal, maxBytes: maxFileBytes };
  const { output, exitCode, droppedBytes } = await sandbox.exec(`${variables}\n${pathGuardScript}\n${script}`, options);
  if (exitCode === outsideExitCode) throw new ToolError(`${path} is outside the workspace, ${sandbox.root}.`);
  const end = output.indexOf(0);
  const bytes = output.subarray(end + 1);
  if (exitCode !== 0) throw new ToolError(`${path}: ${bytes.toString().trim() || 'the operation did not finish'}`);
  if (droppedBytes > 0) throw new ToolError(`${path} is too large for this tool. Use bash on a part of it.`);
  return { real: output.toString('utf8', 0, end), bytes };
}

export interface WorkspaceFile {
  real: string;
  /** Null if there is no such file. */
  bytes: Buffer | null;
}

export async function loadFile(context: ToolContext, path: string): Promise<WorkspaceFile> {
  const script = `if [ -f "$real" ]; then printf F; exec head -c ${maxFileBytes + 1} "$real"
elif [ -e "$real" ]; then echo 'is not a regular file'; exit 1; fi`;
  const { real, bytes } = await execAtPath(context, path, script);
  return { real, bytes: bytes.length > 0 ? bytes.subarray(1) : null };
}

export async function loadExistingFile(context: ToolContext, path: string): Promise<{ real: string; bytes: Buffer }> {
  const { real, bytes } = await loadFile(context, path);
  if (!bytes) throw new ToolError(`${path} does not exist.`);
  return { real, bytes };
}

/** Writes in place to preserve the file mode, and records the content as read. */
export async function saveFile(context: ToolContext, path: string, bytes: Buffer): Promise<void> {
  const script = `{ [ -d "\${real%/*}/" ] || mkdir -p "\${real%/*}"; } && cat >"$real"`;
  const { real } = await execAtPath(context, path, script, bytes);
  context.reads.recordWrite(real, bytes);
}
