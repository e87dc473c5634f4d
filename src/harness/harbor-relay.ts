// The TypeScript side of integrations/harbor. The two processes exchange JSON Lines:
//   Harbor to us: `start` once, `output` for each `exec`, and `cancel` when the agent timeout expires.
//   Us to Harbor: `exec` for each command, and `result` once.
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { z } from 'zod';
import { InputError } from '../util/input-error.ts';
import { type RunRecord, recordToTrajectory } from './record.ts';
import { getRunError } from './run-task.ts';
import { createRelayExec } from './sandbox/relay.ts';
import { execOrThrow, readLoginEnv, type SandboxBackend, SandboxError } from './sandbox/sandbox.ts';
import { readTaskMetadata } from './task/harbor.ts';
import type { Task } from './task/task.ts';
import { isRewardOverwritten, rewardTamperingMessage } from './task/verifier.ts';

const startMessageSchema = z.object({
  type: z.literal('start'),
  instruction: z.string(),
  task_directory: z.string(),
  network_mode: z.enum(['public', 'no-network', 'allowlist']),
  allowed_hosts: z.array(z.string()),
});
const messageSchema = z.discriminatedUnion('type', [
  startMessageSchema,
  z.object({ type: z.literal('output'), id: z.int(), text: z.string(), failed: z.boolean() }),
  z.object({ type: z.literal('cancel') }),
]);

export interface HarborRelay extends Disposable {
  /** Has no verifier: Harbor runs it. */
  task: Task;
  backend: Pick<SandboxBackend, 'open'>;
  /** Checks for reward tampering, records it in `record`, and sends the result to Harbor. */
  finishRun(record: RunRecord): Promise<void>;
}

/** Waits for Harbor's `start` message. Calls `cancelRun` on `cancel`, or when `input` ends. */
export async function connectToHarbor(input: Readable, output: Writable, cancelRun: () => void): Promise<HarborRelay> {
  const start = Promise.withResolvers<z.output<typeof startMessageSchema>>();
  const pendingCommands = new Map<number, PromiseWithResolvers<string>>();
  const disconnected = Promise.withResolvers<never>();
  disconnected.promise.catch(() => {});
  const sendMessage = (message: object) => output.write(`${JSON.stringify(message)}\n`);
  let nextId = 0;

  const lines = createInterface({ input });
  lines.on('line', (line) => {
    const message = messageSchema.parse(JSON.parse(line));
    if (message.type === 'start') return start.resolve(message);
    if (message.type === 'cancel') return cancelRun();
    const pending = pendingCommands.get(message.id);
    pendingCommands.delete(message.id);
    return message.failed ? pending?.reject(new SandboxError(message.text)) : pending?.resolve(message.text);
  });
  lines.on('close', () => {
    start.reject(new InputError('--harbor-relay expects the Harbor adapter on stdin'));
    disconnected.reject(new SandboxError('Harbor has closed the connection'));
    cancelRun();
  });

  function createExec(cwd: string, env: Record<string, string>, asRoot = false) {
    const relayCommand = (command: string) => {
      const [id, pending] = [nextId++, Promise.withResolvers<string>()];
      pendingCommands.set(id, pending);
      sendMessage({ type: 'exec', id, command, as_root: asRoot });
      return Promise.race([pending.promise, disconnected.promise]);
    };
    return { relayCommand, exec: createRelayExec(relayCommand, { cwd, env }) };
  }

  const { instruction, task_directory, network_mode: network, allowed_hosts: allowedHosts } = await start.promise;
  const rejectCall = () => Promise.reject(new SandboxError('Harbor uploads the files and runs the verifier'));
  return {
    task: {
      ...readTaskMetadata(task_directory),
      instruction,
      allowedHosts,
      environment: { hiddenPaths: [], env: {}, network, buildTimeoutMs: 0 },
    },
    backend: {
      async open() {
        const { relayCommand } = createExec('/', {});
        const pwdOutput = await relayCommand(`printf '\\nworkdir=%s\\n' "$(pwd -P)"`);
        const root = /^workdir=(\/.*?)\r?$/m.exec(pwdOutput)?.[1];
        if (!root) throw new SandboxError(`Cannot determine the working directory: ${pwdOutput.slice(-500)}`);
        const baseExec = createExec(root, {}).exec;
        await execOrThrow({ exec: baseExec }, 'true');
        const { exec } = createExec(root, await readLoginEnv(baseExec));
        return { root, network, exec, upload: rejectCall, enterVerifierPhase: rejectCall, close: async () => {} };
      },
    },
    async finishRun(record) {
      // An environment that fails here also fails in Harbor's verifier phase, which reports it.
      if (await isRewardOverwritten(createExec('/', {}, true)).catch(() => false)) {
        record.verdict = { output: '', outcome: 'unresolved', reward: 0, tampering: rewardTamperingMessage };
      }
      const { usage, stopReason } = recordToTrajectory(record);
      sendMessage({
        type: 'result',
        stop_reason: stopReason,
        error: getRunError(record),
        input_tokens: usage.inputTokens ?? null,
        cached_tokens: usage.cachedTokens ?? null,
        output_tokens: usage.outputTokens ?? null,
        cost_usd: usage.costUsd ?? null,
      });
    },
    [Symbol.dispose]() {
      input.destroy();
    },
  };
}
