import type { Json } from '../../util/json.ts';
import type { DocumentFormat } from '../format.ts';
import {
  asIdentifier,
  asNumber,
  asObject,
  asObjects,
  asString,
  extractText,
  getNested,
  omitUndefined,
  parseEmbeddedObject,
} from '../json-fields.ts';
import { createSetting, findInstanceId } from '../run-metadata.ts';
import { createShellCall, setTurnCalls } from '../text-actions.ts';
import { TranscriptBuilder } from '../transcript.ts';
import { createUsage, omitZeroUsage } from '../usage.ts';

const isStep = (step: Json) => typeof step.action === 'string' && ('thought' in step || 'response' in step);

export const sweAgent: DocumentFormat = {
  name: 'SWE-agent',
  layout: 'document',
  matchesRecord: ({ trajectory, history, info }) =>
    asObjects(trajectory).some(isStep) ||
    asObjects(history).some((entry) => 'role' in entry && 'agent' in entry) ||
    (Array.isArray(trajectory) && trajectory.length === 0 && info !== undefined),
  readRuns(document, context) {
    const history = asObjects(document.history).filter((entry) => !entry.is_demo);
    const steps = document.trajectory === undefined ? extractHistorySteps(history) : asObjects(document.trajectory);
    // Each step's `action` is its call. The history and the steps' message lists repeat the calls, and include demos.
    context.audit.exclude([...steps.filter((step) => 'action' in step), document.history, document.replay_config]);
    const transcript = new TranscriptBuilder(context);
    transcript.addUserMessage(extractText(history.find((entry) => entry.role === 'user')?.content));
    for (const step of steps.filter((candidate) => !isForcedExit(candidate))) {
      const turn = transcript.startTurn();
      const command = extractText(step.action).trim();
      transcript.appendThought(turn, asString(step.thought) || asString(step.response));
      if (step.observation !== undefined && step.observation !== null) turn.observation = extractText(step.observation);
      setTurnCalls(turn, command ? [createShellCall(command)] : []);
    }

    const info = asObject(document.info);
    const stats = asObject(info.model_stats);
    const config = parseEmbeddedObject(document.replay_config);
    return [
      transcript.buildTrajectory({
        task: findInstanceId(context.path) ?? asIdentifier(getNested(config, 'problem_statement', 'id')) ?? null,
        issueText: asString(getNested(config, 'problem_statement', 'text')) ?? null,
        setting: createSetting({ harness: 'swe-agent', model: getNested(config, 'agent', 'model', 'name') }),
        patch: asString(info.submission) ?? null,
        stopReason: asString(info.exit_status) ?? null,
        // `total_cost` covers the whole batch.
        usage: omitZeroUsage(createUsage(stats.tokens_sent, stats.tokens_received, undefined, stats.instance_cost)),
        context: omitUndefined({ modelCalls: asNumber(stats.api_calls) || undefined }),
      }),
    ];
  },
};

/** At a limit or an error, the harness appends a synthetic step that is not a model response. */
function isForcedExit(step: Json): boolean {
  return /^(?:exit_\w+)?$/.test(extractText(step.action).trim()) && extractText(step.thought).startsWith('Exit due to');
}

function extractHistorySteps(history: Json[]): Json[] {
  return history.flatMap((entry, index) => {
    if (entry.role !== 'assistant') return [];
    const next = history[index + 1];
    const observation = next?.role === 'assistant' ? undefined : next?.content;
    return { thought: entry.thought ?? extractText(entry.content), action: entry.action, observation };
  });
}
