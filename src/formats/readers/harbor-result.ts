import { createTrajectory, type Trajectory } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { Json } from '../../util/json.ts';
import type { DocumentFormat } from '../format.ts';
import { asIdentifier, asObject, asString, getNested } from '../json-fields.ts';
import { createSetting, parseOutcomeValue } from '../run-metadata.ts';
import { createUsage, omitZeroUsage } from '../usage.ts';

/** A trial's `result.json` without an agent log. Valid only if the agent produced no output tokens. */
export const harborResult: DocumentFormat = {
  name: 'Harbor trial',
  layout: 'document',
  matchesRecord: (result) => 'trial_name' in result && ('agent_info' in result || 'verifier_result' in result),
  readRuns: (result) => [buildRunWithoutLog(result)],
};

export function buildRunWithoutLog(result: Json): Trajectory {
  const run = applyTrialResult(createTrajectory({}), result);
  if (!run.usage.outputTokens) return run;
  throw new InputError('the agent answered in this Harbor trial, and no log in a known format came with its result');
}

/** Agent options that describe the deployment or contain a secret are excluded from the setting. */
const excludedOptionPattern = /key|secret|passw|credential|auth|token$|url|base$|host|endpoint|path|dir$|file$|id$/i;

/** Merges the metadata of Harbor's `result.json` into `run`. */
export function applyTrialResult(run: Trajectory, result: Json): Trajectory {
  const config = asObject(result.config);
  const agent = asObject(config.agent);
  const totals = asObject(result.agent_result);
  const rewards = asObject(getNested(result, 'verifier_result', 'rewards'));
  const [onlyReward, secondReward] = Object.values(rewards);
  const options = Object.entries(asObject(agent.kwargs)).filter(
    ([key, value]) =>
      /^[a-z]\w{0,63}$/i.test(key) &&
      !excludedOptionPattern.test(key) &&
      /^[\w.+-]{1,24}$/.test(JSON.stringify(value).replaceAll('"', '')),
  );
  // Turnmark's own harness records its complete setting and stop reason, and an outcome only for reward tampering.
  const isOwnRun = run.setting.harness === 'turnmark';
  const exceptionType = asString(getNested(result, 'exception_info', 'exception_type'));
  const ownStopReason = exceptionType === 'AgentTimeoutError' ? 'timeout' : run.stopReason;
  // A reward counts even with an exception, such as an agent timeout, unless Harbor marks it invalid, as for an API error.
  const reward =
    result.reward_valid === false
      ? undefined
      : (rewards.reward ?? (secondReward === undefined ? onlyReward : undefined));
  return {
    ...run,
    task: asIdentifier(result.task_name) ?? run.task,
    trial: asIdentifier(result.trial_name) ?? run.trial,
    setting: {
      ...createSetting(Object.fromEntries(isOwnRun ? [] : options)),
      ...run.setting,
      ...createSetting({ harness: getNested(result, 'agent_info', 'name') ?? agent.name }),
      ...createSetting({ model: agent.model_name ?? getNested(result, 'agent_info', 'model_info', 'name') }),
      ...createSetting({ benchmark: result.source ?? getNested(config, 'task', 'source') }),
    },
    outcome: (isOwnRun ? run.outcome : null) ?? parseOutcomeValue(reward) ?? run.outcome,
    stopReason: (isOwnRun ? ownStopReason : null) ?? exceptionType ?? run.stopReason ?? 'completed',
    usage: {
      ...run.usage,
      ...omitZeroUsage(
        createUsage(totals.n_input_tokens, totals.n_output_tokens, totals.n_cache_tokens, totals.cost_usd),
      ),
    },
  };
}
