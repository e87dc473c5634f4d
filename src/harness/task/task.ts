import type { RunKind } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { TaskEnvironment } from '../sandbox/sandbox.ts';

export interface Task {
  id: string;
  kind: RunKind;
  instruction: string;
  environment: TaskEnvironment;
  /** Hosts that `web_fetch` may access in the `allowlist` network mode. */
  allowedHosts: string[];
  agentTimeoutMs?: number;
  /** Undefined for a task with no tests. */
  verifier?: Verifier;
  /** Inputs of the failure-stage judge; never sent to the agent. */
  issueText?: string;
  goldPatch?: string;
}

export interface Verifier {
  /** Host directory that contains test.sh. */
  directory: string;
  timeoutMs: number;
  env: Record<string, string>;
}

export function createUnsupportedTaskError(task: string, feature: string, alternative = ''): InputError {
  return new InputError(
    `${task} uses ${feature}, which Turnmark's sandboxes do not support. Run it under Harbor with the adapter (docs/harbor.md)${alternative}`,
  );
}

/**
 * Returns a copy of `task` with the user's sandbox options applied. `network` replaces the agent's mode. It restricts
 * only the agent: a verifier that cannot download its tools would fail a correct solution.
 */
export function applySandboxOptions(
  task: Task,
  options: Pick<TaskEnvironment, 'network' | 'skipInstalls' | 'hiddenPaths'>,
): Task {
  const { environment } = task;
  if (!options.network && [environment.network, environment.verifierNetwork].includes('allowlist')) {
    const alternative = ', or set network to allowlist to run its commands offline';
    throw createUnsupportedTaskError(task.id, 'network_mode = "allowlist"', alternative);
  }
  const { network = environment.network, skipInstalls } = options;
  const verifierNetwork = task.verifier && (options.network === 'public' ? 'public' : environment.verifierNetwork);
  const hiddenPaths = [...environment.hiddenPaths, ...options.hiddenPaths];
  return { ...task, environment: { ...environment, network, verifierNetwork, skipInstalls, hiddenPaths } };
}
