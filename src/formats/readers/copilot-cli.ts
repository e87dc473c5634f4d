import type { Trajectory } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import type { EventFormat, ReadContext } from '../format.ts';
import { asIdentifier, asObject, asObjects, asString, extractText, getNested } from '../json-fields.ts';
import { createSetting, parseStopReason } from '../run-metadata.ts';
import { TranscriptBuilder } from '../transcript.ts';
import { createUsage, omitZeroUsage, sumUsage } from '../usage.ts';

/** `events.jsonl` of a Copilot CLI session, and `--output-format json` output. */
export const copilotCli: EventFormat = {
  name: 'Copilot CLI',
  layout: 'events',
  allowsPlainText: true,
  copyKeys: ['result', 'toolTelemetry'],
  matchesRecord: ({ type, data }) =>
    (type === 'session.start' || type === 'user.message' || type === 'assistant.message') && isObject(data),
  readRuns(events, context) {
    const eventsByAgent = Map.groupBy(events, (event) =>
      asIdentifier(event.agentId ?? getNested(event, 'data', 'parentToolCallId')),
    );
    const children = [...eventsByAgent].flatMap(([agentId, agentEvents]) =>
      agentId === undefined ? [] : { ...readAgent(agentEvents, context), sessionId: agentId },
    );
    const run = readAgent(eventsByAgent.get(undefined) ?? [], context);
    const findData = (type: string) => events.filter((event) => event.type === type).map(({ data }) => asObject(data));
    const shutdowns = findData('session.shutdown');
    // The totals cover one process, so they are not used for a resumed session.
    const hasTotals = shutdowns.length === 1 && findData('session.resume').length === 0;
    const totals = Object.values(asObject(hasTotals && shutdowns[0]?.modelMetrics)).map((metrics) => {
      const { inputTokens, outputTokens, cacheReadTokens } = asObject(getNested(metrics, 'usage'));
      return createUsage(inputTokens, outputTokens, cacheReadTokens);
    });
    const { shutdownType, errorReason } = shutdowns.at(-1) ?? {};
    const sessionId = findData('session.start')[0]?.sessionId ?? events.find((event) => event.sessionId)?.sessionId;
    return [
      {
        ...run,
        sessionId: asIdentifier(sessionId) ?? null,
        stopReason: parseStopReason(errorReason ?? (shutdownType === 'routine' ? 'completed' : shutdownType)) ?? null,
        usage: { ...run.usage, ...omitZeroUsage(sumUsage(totals)) },
        children: children.filter((child) => child.turns.length > 0),
      },
    ];
  },
};

function readAgent(events: Json[], context: ReadContext): Trajectory {
  const transcript = new TranscriptBuilder(context);
  const userCallIds = new Set<unknown>();
  let respondingModel: unknown;
  let selectedModel: unknown;
  for (const event of events) {
    const data = asObject(event.data);
    selectedModel = data.newModel ?? data.selectedModel ?? selectedModel;
    if (event.type === 'tool.user_requested') userCallIds.add(data.toolCallId);
    else if (event.type === 'user.message') transcript.addUserMessage(extractText(data.content));
    else if (event.type === 'assistant.message') {
      const turn = transcript.startTurn(data.apiCallId);
      respondingModel ??= data.model;
      transcript.appendThought(turn, asString(data.reasoningText), extractText(data.content));
      transcript.setUsage(turn, createUsage(data.inputTokens, data.outputTokens));
      for (const call of asObjects(data.toolRequests)) {
        transcript.addCall(turn, call, { id: call.toolCallId, tool: call.name, args: call.arguments });
      }
    } else if (event.type === 'tool.execution_complete') {
      const output = getNested(data, 'result', 'content') ?? getNested(data, 'error', 'message') ?? data.result;
      transcript.addResult(data.toolCallId, extractText(output));
    }
    // Execution, hook and permission events repeat calls. The user's own shell commands are not the agent's actions.
    const isCopy = transcript.findCall(data.toolCallId) || /^(?:hook|permission)\./.test(asString(event.type) ?? '');
    if (isCopy || userCallIds.has(data.toolCallId)) context.audit.exclude([event]);
  }
  const setting = createSetting({ harness: 'copilot-cli', model: respondingModel ?? selectedModel });
  return transcript.buildTrajectory({ setting });
}
