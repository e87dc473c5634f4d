import { appendFileSync, closeSync, existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { waitForLockSync } from 'fs-native-extensions';
import { z } from 'zod';
import { formatAmount } from '../../api/spend.ts';
import { formatCount } from '../../charts/format.ts';
import { decodeText } from '../../formats/records.ts';
import { formatPredictionLine } from '../../formats/to-prediction.ts';
import {
  type HarnessConfig,
  parseExtraSettingKeys,
  parseHarnessComponents,
  parseHarnessLimits,
} from '../../harness/config.ts';
import { connectToHarbor } from '../../harness/harbor-relay.ts';
import { createAgentClient } from '../../harness/model.ts';
import { AtifSaver, type RunRecord, recordToTrajectory } from '../../harness/record.ts';
import { getRunError, isRewardMissing, runTask } from '../../harness/run-task.ts';
import { selectSandbox } from '../../harness/sandbox/backends.ts';
import type { NetworkMode } from '../../harness/sandbox/sandbox.ts';
import { readHarborTask } from '../../harness/task/harbor.ts';
import { createRepoTask } from '../../harness/task/repo.ts';
import { applySandboxOptions, type Task } from '../../harness/task/task.ts';
import { createPermissions } from '../../harness/tools/permissions.ts';
import { createBudget, createMemoryBudgetStore, resolveBudgetLimit } from '../../llm/budget.ts';
import { lookUpModel, parsePrice } from '../../llm/prices.ts';
import { requireProvider } from '../../llm/provider.ts';
import { readConfig } from '../../server/config.ts';
import { splitAssignment } from '../../settings/setting.ts';
import { InputError } from '../../util/input-error.ts';
import { parseJson } from '../../util/json.ts';
import { requireReadable, requireWritable } from '../files/file-io.ts';
import { closeOnSignal } from '../signals.ts';
import { createEventPrinter, createTerminalApprover } from '../terminal/live-run.ts';
import { logMessage, printText } from '../terminal/output.ts';

interface RunOptions {
  repo?: string;
  prompt?: string;
  model: string;
  out: string;
  tier: string;
  window?: string;
  systemPrompt?: string;
  planning: boolean;
  actionSpace: string;
  maxSteps?: number;
  limit?: string[];
  set?: string[];
  budget?: number;
  budgetTokens?: number;
  price?: string;
  reasoningEffort?: string;
  api?: 'chat' | 'responses';
  sandbox?: string;
  image?: string;
  copyIgnored?: string[];
  harborRelay?: boolean;
  network?: NetworkMode;
  skipInstalls?: boolean;
  allowHost?: string[];
  deny?: string[];
  ask?: string[];
  patch?: string;
  predictions?: string;
  events?: string;
}

const parseAssignments = (assignments: string[] = []) => Object.fromEntries(assignments.map(splitAssignment));

function readTask(taskDirectory: string | undefined, options: RunOptions): Task {
  const { repo, prompt, image, copyIgnored } = options;
  if (taskDirectory && (repo ?? prompt ?? image ?? copyIgnored) === undefined) return readHarborTask(taskDirectory);
  if (!taskDirectory && repo !== undefined && prompt !== undefined) return createRepoTask(repo, prompt, options);
  throw new InputError('Pass either a task directory, or --repo DIR with --prompt TEXT');
}

function readSystemPrompt(path: string): string {
  requireReadable(path);
  const text = decodeText(readFileSync(path)).replaceAll('\r\n', '\n').trim();
  if (text === '') throw new InputError(`--system-prompt (${path}) is empty`);
  return text;
}

const predictionsSchema = z.array(z.looseObject({ instance_id: z.string() }));

/** SWE-bench parses a `.json` file as one array, and a `.jsonl` file as one prediction per line. */
const isJsonArrayPath = (path: string) => /\.json$/i.test(path);

function readPredictionArray(path: string): z.output<typeof predictionsSchema> {
  const text = existsSync(path) ? decodeText(readFileSync(path)).trim() : '';
  const { data } = predictionsSchema.safeParse(parseJson(text || '[]'));
  if (data) return data;
  throw new InputError(`--predictions (${path}) is not a JSON array of predictions; for JSON Lines, name it .jsonl`);
}

/** Concurrent runs can share `path`: an append is atomic, and an array is rewritten under a file lock. */
function appendPrediction(path: string, line: string): void {
  if (!isJsonArrayPath(path)) {
    appendFileSync(path, line);
    return;
  }
  const descriptor = openSync(path, 'a');
  try {
    waitForLockSync(descriptor);
    writeFileSync(path, `${JSON.stringify([...readPredictionArray(path), parseJson(line)], null, 2)}\n`);
  } finally {
    closeSync(descriptor);
  }
}

function readHarnessConfig(options: RunOptions): HarnessConfig {
  const { tier, window, planning, actionSpace, maxSteps, api, reasoningEffort } = options;
  return {
    ...parseHarnessComponents({ tier, ...(window !== undefined && { window }), planning, action_space: actionSpace }),
    isWindowDefault: window === undefined,
    systemPrompt: options.systemPrompt === undefined ? undefined : readSystemPrompt(options.systemPrompt),
    model: { name: options.model, api, reasoningEffort },
    limits: parseHarnessLimits({
      ...parseAssignments(options.limit),
      ...(maxSteps !== undefined && { max_steps: maxSteps }),
    }),
  };
}

export async function runHarnessCommand(taskDirectory: string | undefined, options: RunOptions): Promise<void> {
  const { dataDirectory, ...settings } = readConfig(process.env);
  const config = readHarnessConfig(options);
  const extraKeys = parseExtraSettingKeys(parseAssignments(options.set));
  const abortController = new AbortController();
  const cancelRun = () => abortController.abort();
  const relay = options.harborRelay ? await connectToHarbor(process.stdin, process.stdout, cancelRun) : undefined;
  // An open stdin would keep the process alive after an error.
  using _ = relay;
  const task =
    relay?.task ?? applySandboxOptions(readTask(taskDirectory, options), { ...options, hiddenPaths: [dataDirectory] });
  const permissions = createPermissions(
    { deny: options.deny ?? [], ask: options.ask ?? [] },
    createTerminalApprover(abortController.signal),
  );
  if ((options.patch || options.predictions) && task.kind !== 'repair') {
    throw new InputError(`${task.id} is not a repair task and produces no patch; omit --patch and --predictions`);
  }
  const sandbox = relay ? 'harbor' : await selectSandbox([task.environment], options.sandbox);
  const providers = await settings.loadProviders();
  const provider = requireProvider(providers, options.model);
  const price = options.price ? parsePrice(options.price) : (await lookUpModel(options.model, provider)).price;
  const budgetLimit = resolveBudgetLimit(
    { budget: options.budget, budget_tokens: options.budgetTokens },
    options.model,
    price,
  );
  const budget = createBudget(createMemoryBudgetStore(budgetLimit), price);
  for (const path of [options.out, options.patch, options.predictions, options.events]) if (path) requireWritable(path);
  if (options.predictions && isJsonArrayPath(options.predictions)) readPredictionArray(options.predictions);
  if (options.events) writeFileSync(options.events, '');

  const saver = new AtifSaver(options.out);
  const printEvent = process.stderr.isTTY ? createEventPrinter(config.window) : undefined;
  if (printEvent) logMessage(`${task.id}, in the sandbox ${sandbox}`);
  const runPromise = runTask({
    task,
    config,
    sandbox,
    backend: relay?.backend,
    price,
    extraKeys,
    client: createAgentClient(provider, [budget.middleware]),
    access: {
      permissions,
      privateHosts: options.allowHost,
      secrets: [...providers.map(({ apiKey }) => apiKey ?? ''), settings.token ?? ''],
    },
    signal: abortController.signal,
    onEvent(event, record) {
      saver.scheduleSave(record);
      if (options.events) appendFileSync(options.events, `${JSON.stringify(event)}\n`);
      printEvent?.(event);
    },
  }).then(async (record) => {
    await relay?.finishRun(record);
    saver.save(record);
    return record;
  });
  const stopRun = async () => {
    cancelRun();
    await runPromise;
  };
  closeOnSignal(stopRun, { success: false });

  const record = await runPromise;
  if (printEvent) logMessage('');
  if (!relay) reportRunResult(record, options);
}

function reportRunResult(record: RunRecord, options: RunOptions): void {
  const trajectory = recordToTrajectory(record);
  const { usage, context, turns, patch } = trajectory;
  const runError = getRunError(record);
  if (options.patch && patch !== null) writeFileSync(options.patch, patch);
  if (options.predictions && patch !== null && !runError) {
    appendPrediction(options.predictions, formatPredictionLine({ ...trajectory, patch }));
  }

  const tokens = usage.inputTokens === undefined ? 'unknown' : `${usage.inputTokens} in, ${usage.outputTokens} out`;
  const harborOutcome = isRewardMissing(record) ? ' (Harbor counts a missing reward as 0: unresolved)' : '';
  printText(`Outcome   ${trajectory.outcome ?? 'unknown'}${harborOutcome}
Stop      ${trajectory.stopReason} after ${formatCount(turns.length, 'turn')}
Tokens    ${tokens}
Cost      ${usage.costUsd === undefined ? 'unknown' : formatAmount('usd', usage.costUsd)}
Context   peak ${context.peakTokens}; elisions ${context.elisions}, recalls ${context.recalls}, summaries ${context.summaries}
Saved     ${options.out}`);
  if (runError) throw new Error(`The run has no outcome. ${runError}`);
  if ((options.patch || options.predictions) && patch === null)
    throw new Error('Cannot extract the patch: the repository was deleted, or the patch exceeds 16 MB');
  if (record.stop?.detail) logMessage(record.stop.detail);
  if (record.verdict && 'tampering' in record.verdict) logMessage(record.verdict.tampering);
}
