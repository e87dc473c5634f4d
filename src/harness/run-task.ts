import { scoredStopReasons } from '../api/harness.ts';
import type { Price } from '../llm/prices.ts';
import { loadTokenCounter } from '../llm/tokens.ts';
import type { Setting } from '../settings/setting.ts';
import { buildHarnessSetting, type HarnessConfig } from './config.ts';
import { EventLog, type LoggedEvent, type RunStop } from './events.ts';
import { runAgent } from './loop.ts';
import { type AgentClient, ModelStopError } from './model.ts';
import type { RunRecord } from './record.ts';
import { getSandboxBackend } from './sandbox/backends.ts';
import { type Sandbox, type SandboxBackend, SandboxError } from './sandbox/sandbox.ts';
import { copyRepo, extractPatch, snapshotBaseline } from './task/repo.ts';
import type { Task } from './task/task.ts';
import { prepareVerifier } from './task/verifier.ts';
import type { ToolAccess } from './tools/toolbox.ts';

export interface TaskRun {
  task: Task;
  config: HarnessConfig;
  client: AgentClient;
  sandbox: string;
  /** Defaults to the backend named `sandbox`. */
  backend?: Pick<SandboxBackend, 'open' | 'removeImage'>;
  price?: Price | null;
  trial?: string;
  /** Keeps a built image for later runs. The caller must then call the backend's `removeImage`. */
  keepImage?: boolean;
  /** Additional setting keys, such as `benchmark`. */
  extraKeys?: Setting;
  access?: Omit<ToolAccess, 'web'> & { privateHosts?: string[] };
  signal?: AbortSignal;
  onEvent?: (event: LoggedEvent, record: RunRecord) => void;
}

const isScoredStop = (stop: RunStop) => scoredStopReasons.some((reason) => reason === stop.reason);

/** Opens a sandbox, runs the agent, then the verifier. Endpoint and sandbox errors end the run with no outcome. */
export async function runTask(run: TaskRun): Promise<RunRecord> {
  const { task, signal, backend = getSandboxBackend(run.sandbox) } = run;
  const log = new EventLog();
  const record: RunRecord = {
    task,
    trial: run.trial ?? null,
    setting: buildHarnessSetting(run.config, run.extraKeys),
    sandbox: run.sandbox,
    price: run.price ?? null,
    events: log.events,
  };
  log.addListener((event) => run.onEvent?.(event, record));

  let sandbox: Sandbox | undefined;
  try {
    sandbox = await backend.open(task.environment, signal);
    if (task.environment.repo) await copyRepo(sandbox, task.environment.repo, task.environment);
    const baseline = task.kind === 'repair' ? await snapshotBaseline(sandbox, task.environment) : undefined;
    const runVerifier = task.verifier && (await prepareVerifier(sandbox, task.verifier, task.environment));
    record.stop = await runAgentOnTask(run, sandbox, log);
    if (baseline) record.patch = await extractPatch(sandbox, baseline);
    if (runVerifier && isScoredStop(record.stop)) record.verdict = await runVerifier(signal);
  } catch (error) {
    if (!(error instanceof SandboxError)) throw error;
    record.stop = { reason: 'sandbox_error', detail: error.message };
  } finally {
    await sandbox?.close();
    if (!run.keepImage) await backend.removeImage?.(task.environment);
  }
  if (signal?.aborted && !record.verdict?.outcome) [record.stop, record.verdict] = [{ reason: 'cancelled' }, undefined];
  log.append({ type: 'stop', ...record.stop });
  return record;
}

async function runAgentOnTask(run: TaskRun, sandbox: Sandbox, log: EventLog): Promise<RunStop> {
  const { task, config, client, signal } = run;
  const { agent_seconds: seconds } = config.limits;
  const web = { taskHosts: task.allowedHosts, privateHosts: run.access?.privateHosts ?? [] };
  try {
    return await runAgent({
      config,
      client,
      sandbox,
      log,
      signal,
      task: task.instruction,
      count: await loadTokenCounter(),
      access: { ...run.access, web },
      timeoutMs: seconds ? seconds * 1000 : task.agentTimeoutMs,
    });
  } catch (error) {
    if (error instanceof ModelStopError) return error.stop;
    throw error;
  }
}

/** True if the verifier ran and produced no reward. Such a run has no outcome here; Harbor's mean counts it as 0. */
export const isRewardMissing = ({ verdict }: RunRecord): boolean => verdict?.outcome === null;

/** Returns the infrastructure error that prevents scoring the run, or null. */
export function getRunError({ stop, verdict }: RunRecord): string | null {
  if (stop && !isScoredStop(stop)) return stop.detail ?? 'The run was stopped';
  return verdict?.outcome === null ? `${verdict.error}. Its last output: ${verdict.output.trim().slice(-300)}` : null;
}
