import type { Action, Turn, Usage } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import { ChatTranscriptBuilder } from '../chat-transcript.ts';
import type { EventFormat } from '../format.ts';
import { asIdentifier, asNumber, asObject, asString, extractText, getNested } from '../json-fields.ts';
import { createSetting, parseStopReason } from '../run-metadata.ts';
import { appendObservation, TranscriptBuilder } from '../transcript.ts';
import { parseOpenAiUsage, sumUsage } from '../usage.ts';
import { addResponseItems } from './responses.ts';

export const codexRollout: EventFormat = {
  name: 'Codex rollout',
  layout: 'events',
  matchesRecord: ({ type, payload }) => (type === 'session_meta' || type === 'response_item') && isObject(payload),
  readRuns(allEvents, context) {
    const sessionId = asIdentifier(getNested(allEvents.find(({ type }) => type === 'session_meta')?.payload, 'id'));
    const events = omitParentEvents(allEvents, sessionId);
    context.audit.exclude(allEvents.slice(0, allEvents.length - events.length));
    // If the log has `user_message` events, other user-role messages are context injected by Codex.
    const hasUserEvents = events.some(({ payload }) => getNested(payload, 'type') === 'user_message');
    const chat = new ChatTranscriptBuilder(context);
    const exitCodes = new Map<Action | undefined, number | undefined>();
    // Codex repeats a call's token count, and also reports calls that left no item, such as a compaction.
    const usageByCumulativeTotal = new Map<string, Usage>();
    let openTurn: Turn | undefined;
    for (const event of events) {
      const payload = asObject(event.payload);
      const lastTurn = chat.turns.at(-1);
      if (event.type === 'response_item') {
        if (!(hasUserEvents && payload.role === 'user')) openTurn = addResponseItems(chat, [payload], openTurn);
      } else if (payload.type === 'user_message') {
        openTurn = addResponseItems(chat, [{ role: 'user', content: payload.message }]);
      } else if (payload.type === 'exec_command_end') {
        exitCodes.set(chat.findCall(payload.call_id), asNumber(payload.exit_code));
      } else if (payload.type === 'token_count' && lastTurn) {
        const { last_token_usage, total_token_usage } = asObject(payload.info);
        const usage = parseOpenAiUsage(last_token_usage);
        chat.setUsage(lastTurn, usage);
        if (total_token_usage) usageByCumulativeTotal.getOrInsert(JSON.stringify(total_token_usage), usage);
      }
    }
    // Other events repeat the calls, or report those that a code mode script made.
    if (chat.turns.some((turn) => turn.actions.length > 0)) {
      context.audit.exclude(events.filter(({ type }) => type === 'event_msg' || type === 'compacted'));
    }
    for (const [action, code] of exitCodes) if (action && code !== undefined) action.exitCode = code;
    const model = getNested(events.find(({ type }) => type === 'turn_context')?.payload, 'model');
    return [
      chat.buildTrajectory({
        sessionId: sessionId ?? null,
        setting: createSetting({ harness: 'codex', model }),
        usage: sumUsage([...usageByCumulativeTotal.values()]),
      }),
    ];
  },
};

/** A fork starts with a copy of its parent's events. Ids are time-ordered, so its own turn ids exceed `sessionId`. */
function omitParentEvents(events: Json[], sessionId = ''): Json[] {
  const isFork = events.some(({ type, payload }) => type === 'session_meta' && getNested(payload, 'id') !== sessionId);
  const turnIds = events.map(({ payload }) => asString(getNested(payload, 'turn_id')));
  if (!isFork || !turnIds.some(Boolean)) return events;
  const start = turnIds.findIndex((id) => id !== undefined && id > sessionId);
  return start < 0 ? [] : events.slice(start);
}

const callTypes = new Set(['command_execution', 'file_change', 'mcp_tool_call', 'collab_tool_call', 'web_search']);

/** The stream has no response boundaries. Model text after a call starts a turn, which includes the following calls. */
export const codexExec: EventFormat = {
  name: 'Codex exec',
  layout: 'events',
  isDerived: true,
  allowsPlainText: true,
  matchesRecord: ({ type, item }) => type === 'thread.started' || (type === 'item.completed' && isObject(item)),
  readRuns(events, context) {
    const transcript = new TranscriptBuilder(context);
    const totals: Usage[] = [];
    let round = 0;
    let openTurn: Turn | undefined;
    let hasMessage = false;
    for (const event of events) {
      const item = asObject(event.item);
      const type = asString(item.type) ?? '';
      if (event.type === 'turn.started') [round, openTurn] = [round + 1, undefined];
      else if (event.type === 'turn.completed') totals.push(parseOpenAiUsage(event.usage));
      else if (event.type === 'item.completed' && (type === 'agent_message' || type === 'reasoning')) {
        if (!openTurn || hasMessage || openTurn.actions.length > 0) openTurn = transcript.startTurn();
        transcript.appendThought(openTurn, asString(item.text));
        hasMessage = type === 'agent_message';
      } else if (callTypes.has(type)) {
        openTurn ??= transcript.startTurn();
        const id = `${round}/${asIdentifier(item.id)}`;
        const { id: _id, type: _type, status, aggregated_output, exit_code, result, error, ...args } = item;
        const call = { id, tool: item.tool ?? type, args: item.arguments ?? args };
        const action = transcript.findCall(id) ?? transcript.addCall(openTurn, item, call);
        context.audit.exclude([item]);
        const output = aggregated_output ?? getNested(result, 'content') ?? error ?? status;
        if (event.type === 'item.completed') appendObservation(action, extractText(output), asNumber(exit_code));
      } else if (event.type === 'item.completed' && type !== 'error' && type !== 'todo_list')
        transcript.skipRecord(type);
    }
    const finalEvent = events.findLast(({ type }) => type === 'turn.completed' || type === 'turn.failed');
    return [
      transcript.buildTrajectory({
        sessionId: asIdentifier(events.find(({ type }) => type === 'thread.started')?.thread_id) ?? null,
        setting: { harness: 'codex' },
        stopReason:
          parseStopReason(getNested(finalEvent, 'error', 'message')) ??
          asString(finalEvent?.type)?.replace('turn.', '') ??
          null,
        usage: sumUsage(totals),
      }),
    ];
  },
};
