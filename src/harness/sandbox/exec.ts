import { randomBytes } from 'node:crypto';
import type { Readable } from 'node:stream';
import { type ExecOptions, type ExecResult, quoteShellWords, type Sandbox, SandboxError } from './sandbox.ts';

/** Starts `/bin/sh -c script ...args` as a process group leader in the sandbox and returns its stdout. */
export type LaunchProcess = (script: string, args: string[], input?: Buffer) => Readable;

export const execDefaults = { timeoutMs: 300_000, maxBytes: 1024 ** 2 };
const probeTimeoutMs = 30_000;
export const killedExitCode = 137;

/**
 * Implements `exec` on top of `launch`. Output is delimited by two markers, which carry the process group id and the
 * exit code. A command therefore completes when its shell exits, even if a background job keeps the pipe open.
 */
export function createExecFunction(
  launch: LaunchProcess,
  base: { cwd: string; env: Record<string, string> },
): Sandbox['exec'] {
  function startCommand(command: string, options: ExecOptions) {
    const marker = randomBytes(12).toString('hex');
    // Printed in two halves, so that `ps` output, which includes this wrapper, never contains a complete marker.
    const printMarker = `printf '%s%s%010d' ${marker.slice(0, 12)} ${marker.slice(12)}`;
    const exports = Object.entries({ ...base.env, ...options.env }).map(([name, value]) => `${name}=${value}`);
    const wrapper = [
      `${printMarker} $$`,
      ...exports.map((assignment) => `export ${quoteShellWords(assignment)}`),
      `{ cd ${quoteShellWords(options.cwd ?? base.cwd)} && /bin/sh -c "$1"; } 2>&1`,
      `${printMarker} $?`,
    ].join('\n');
    const stream = launch(wrapper, ['sh', command], options.input);
    return readDelimitedOutput(stream, Buffer.from(marker), options.maxBytes ?? execDefaults.maxBytes);
  }

  /** Throws `SandboxError` if the sandbox does not respond. */
  async function killGroup(group: number): Promise<void> {
    const kill = startCommand(`kill -s KILL -- -${group}`, { cwd: '/' });
    const ending = await raceWithTimeout(kill.ending, probeTimeoutMs);
    if (typeof ending !== 'number')
      throw new SandboxError(`The sandbox is not responding. ${kill.getErrorMessage()}`.trim());
  }

  return async (command, options = {}): Promise<ExecResult> => {
    const running = startCommand(command, options);
    const ending = await raceWithTimeout(running.ending, options.timeoutMs ?? execDefaults.timeoutMs, options.signal);
    if (typeof ending === 'number') return { ...running.capture.getResult(), exitCode: ending };

    const group = await raceWithTimeout(running.group, probeTimeoutMs);
    if (typeof group !== 'number')
      throw new SandboxError(`The sandbox could not start a command. ${running.getErrorMessage()}`);
    await killGroup(group);
    running.flush();
    // The stream closed early while the sandbox still responds: the command killed its own shell.
    return { ...running.capture.getResult(), exitCode: ending === 'broken' ? killedExitCode : null };
  };
}

function readDelimitedOutput(stream: Readable, marker: Buffer, maxBytes: number) {
  const markerLength = marker.length + 10;
  const capture = new OutputCapture(maxBytes);
  const [group, ending] = [Promise.withResolvers<number | 'broken'>(), Promise.withResolvers<number | 'broken'>()];
  let state: 'before' | 'running' | 'over' = 'before';
  let pending: Buffer = Buffer.alloc(0);
  let errorMessage = '';

  // Output after the last marker is discarded, so that a background job neither blocks nor receives SIGPIPE.
  stream.on('data', (chunk: Buffer) => {
    if (state === 'over') return;
    pending = Buffer.concat([pending, chunk]);
    for (
      let markerIndex = pending.indexOf(marker);
      markerIndex >= 0 && markerIndex + markerLength <= pending.length;
      markerIndex = pending.indexOf(marker)
    ) {
      const value = Number(pending.toString('latin1', markerIndex + marker.length, markerIndex + markerLength));
      const before = pending.subarray(0, markerIndex);
      pending = pending.subarray(markerIndex + markerLength);
      if (state === 'before') {
        state = 'running';
        group.resolve(value);
      } else {
        state = 'over';
        capture.addChunk(before);
        ending.resolve(value);
        return;
      }
    }
    if (state === 'before' || pending.length < markerLength) return;
    capture.addChunk(pending.subarray(0, 1 - markerLength));
    pending = pending.subarray(1 - markerLength);
  });
  stream.on('error', (error) => {
    errorMessage = error.message;
  });
  stream.on('close', () => {
    group.resolve('broken');
    ending.resolve('broken');
  });

  return {
    capture,
    group: group.promise,
    ending: ending.promise,
    getErrorMessage: () => errorMessage || pending.toString().trim(),
    flush() {
      if (state === 'running') capture.addChunk(pending);
      state = 'over';
    },
  };
}

/** Resolves with `'timeout'` after `ms`, or when `signal` aborts. */
export async function raceWithTimeout<Value>(
  work: Promise<Value>,
  ms: number,
  signal?: AbortSignal,
): Promise<Value | 'timeout'> {
  const timeout = Promise.withResolvers<'timeout'>();
  const onTimeout = () => timeout.resolve('timeout');
  const timer = setTimeout(onTimeout, signal?.aborted ? 0 : Math.min(ms, 2 ** 31 - 1));
  signal?.addEventListener('abort', onTimeout);
  try {
    return await Promise.race([work, timeout.promise]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', onTimeout);
  }
}

/** Retains the head and tail of a stream, `maxBytes` in total. */
class OutputCapture {
  private readonly head: Buffer[] = [];
  private readonly tail: Buffer[] = [];
  private headBytes = 0;
  private tailBytes = 0;
  private totalBytes = 0;
  private readonly half: number;

  constructor(maxBytes: number) {
    this.half = Math.ceil(maxBytes / 2);
  }

  addChunk(chunk: Buffer): void {
    this.totalBytes += chunk.length;
    const first = chunk.subarray(0, this.half - this.headBytes);
    const rest = chunk.subarray(first.length);
    if (first.length > 0) this.head.push(first);
    if (rest.length > 0) this.tail.push(rest);
    this.headBytes += first.length;
    this.tailBytes += rest.length;
    while (this.tail[0] && this.tailBytes - this.tail[0].length >= this.half) {
      this.tailBytes -= this.tail[0].length;
      this.tail.shift();
    }
  }

  getResult(): { output: Buffer; droppedBytes: number } {
    const output = Buffer.concat([...this.head, Buffer.concat(this.tail).subarray(-this.half)]);
    return { output, droppedBytes: this.totalBytes - output.length };
  }
}
