import { randomBytes } from 'node:crypto';
import { execDefaults, killedExitCode, raceWithTimeout } from './exec.ts';
import { type ExecOptions, quoteShellWords, type Sandbox, SandboxError } from './sandbox.ts';

/**
 * Runs a shell command remotely and returns its output as text. It need not support stdin, binary output, streaming
 * or timeouts, but must allow concurrent calls.
 */
export type RelayCommand = (command: string) => Promise<string>;

/** A command is one process argument, which Linux limits to 128 KiB. */
const maxCommandChars = 100_000;
const uploadChunkBytes = 48_000;
const minRotationBytes = 64 * 1024 ** 2;
const killTimeoutMs = 30_000;

/** Returns the statements that write `content` to the file `name` in the current directory. */
function buildWriteStatements(name: string, content: Buffer): string[] {
  const statements = [`: >${name}`];
  for (let offset = 0; offset < content.length; offset += uploadChunkBytes) {
    statements.push(`printf %s ${content.toString('base64', offset, offset + uploadChunkBytes)} | base64 -d >>${name}`);
  }
  return statements;
}

/**
 * Returns a bash script that runs the file `command` in its own process group, then prints its exit code, output size
 * and truncated output in base64. The output goes to a file, so that background jobs do not delay the result; a
 * watchdog rotates that file and applies a cancellation that arrived before the command started.
 */
function buildRunScript(marker: string, maxBytes: number): string {
  const half = Math.ceil(maxBytes / 2);
  return `set -m; : >output; : >tail; echo 0 >rotated
/bin/sh ./command <input >>output 2>&1 & pid=$!; echo $pid >pid
while sleep 1; do
  [ ! -e cancelled ] || kill -KILL -- -$pid
  size=$(wc -c <output); [ $size -gt ${Math.max(minRotationBytes, maxBytes)} ] || continue
  [ -e head ] || head -c ${half} output >head
  tail -c ${half} output >tail; : >output; echo +$size >>rotated
done </dev/null >/dev/null 2>&1 & watchdog=$!
wait $pid 2>/dev/null; status=$?; kill -KILL -- -$watchdog; wait $watchdog 2>/dev/null
[ -e head ] || head -c ${half} output >head
head -c $(wc -c <output) output >final; total=$(($(cat rotated) + $(wc -c <final)))
rest=$((total - $(wc -c <head))); [ $rest -le ${half} ] || rest=${half}; [ $rest -ge 0 ] || rest=0
body=$({ cat head; cat tail final | tail -c $rest; } | base64 | tr -d '\\n')
rm -rf "$PWD"; echo "${marker} $status $total $body."`;
}

/** Implements `Sandbox.exec` on top of `relay`. The remote side needs bash and base64. */
export function createRelayExec(
  relay: RelayCommand,
  base: { cwd: string; env: Record<string, string> },
): Sandbox['exec'] {
  return async (command, { cwd = base.cwd, input = Buffer.alloc(0), signal, ...options }: ExecOptions = {}) => {
    const marker = randomBytes(12).toString('hex');
    const directory = `/tmp/.turnmark-${marker}`;
    const runInDirectory = (script: string) =>
      relay(`bash -c ${quoteShellWords(`mkdir -p ${directory} && cd ${directory} || exit\n${script}`)}`);
    const commandFile = [
      ...Object.entries({ ...base.env, ...options.env }).map((pair) => `export ${quoteShellWords(pair.join('='))}`),
      `cd ${quoteShellWords(cwd)} && exec /bin/sh -c ${quoteShellWords(command)}`,
    ].join('\n');

    let script = '';
    for (const statement of [
      ...buildWriteStatements('command', Buffer.from(commandFile)),
      ...buildWriteStatements('input', input),
    ]) {
      if (script.length + statement.length > maxCommandChars) {
        const errorText = await runInDirectory(`${script}echo ${marker}`);
        if (!errorText.includes(marker))
          throw new SandboxError(`Cannot write to ${directory}: ${errorText.slice(-500)}`);
        script = '';
      }
      script += `${statement} || exit\n`;
    }

    const response = runInDirectory(script + buildRunScript(marker, options.maxBytes ?? execDefaults.maxBytes));
    const killCommand = () => runInDirectory(`: >cancelled; kill -KILL -- -$(cat pid); echo ${marker}`);
    const isInterrupted =
      (await raceWithTimeout(response, options.timeoutMs ?? execDefaults.timeoutMs, signal)) === 'timeout';
    if (isInterrupted) await killCommand();
    const text = await raceWithTimeout(response, killTimeoutMs);
    const [, status, total, body] = new RegExp(`${marker} (\\d+) (\\d+) (\\S*)\\.`).exec(text) ?? [];
    if (body === undefined) {
      // If the environment still responds, the command killed its wrapper.
      if (!(await killCommand()).includes(marker))
        throw new SandboxError(`The environment is not responding. ${text.slice(-500)}`.trim());
      return { output: Buffer.alloc(0), droppedBytes: 0, exitCode: isInterrupted ? null : killedExitCode };
    }
    const output = Buffer.from(body, 'base64');
    return { output, droppedBytes: Number(total) - output.length, exitCode: isInterrupted ? null : Number(status) };
  };
}
