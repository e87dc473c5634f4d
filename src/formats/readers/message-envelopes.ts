import { isObject, type Json } from '../../util/json.ts';
import { ChatTranscriptBuilder, isChatMessage } from '../chat-transcript.ts';
import type { EventFormat } from '../format.ts';
import { asIdentifier, asObject, asObjects, asString, getNested } from '../json-fields.ts';
import { createSetting, getFileStem, isUuid, parseStopReason } from '../run-metadata.ts';
import { parseMessageUsage } from '../usage.ts';

// Formats with one chat message per line, nested under `message`.

const piMessageEvents = new Set<unknown>(['message', 'message_start', 'message_update', 'message_end', 'turn_end']);
const isPiHeader = (event: Json) => event.type === 'session' && 'id' in event && 'cwd' in event;

/** Session files and `--mode json` output. */
export const pi: EventFormat = {
  name: 'pi',
  layout: 'events',
  allowsPlainText: true,
  copyKeys: ['details', 'assistantMessageEvent', 'data'],
  matchesRecord: (event) =>
    isPiHeader(event) || (isObject(event.message) && 'stopReason' in event.message && 'provider' in event.message),
  readRuns(events, context) {
    const header = events.find(isPiHeader) ?? {};
    // A fork copies its parent's entries with their timestamps.
    const forkTime = (header.parentSession ?? header.branchedFrom) ? (asString(header.timestamp) ?? '') : '';
    const chat = new ChatTranscriptBuilder(context);
    let firstModel: unknown;
    let lastResponse: Json = {};
    for (const event of events) {
      const message = asObject(event.message);
      const isCopied = (asString(event.timestamp) ?? forkTime) < forkTime;
      if (isCopied || event.type === 'message_start' || event.type === 'message_update') context.audit.exclude([event]);
      if (message.role && !piMessageEvents.has(event.type)) chat.skipRecord(event.type);
      if (isCopied || (event.type !== 'message' && event.type !== 'message_end')) continue;
      if (message.role === 'assistant') [firstModel, lastResponse] = [firstModel ?? message.model, message];
      // A request that failed or was aborted leaves a message without content.
      const isFailedRequest = message.errorMessage && asObjects(message.content).length === 0;
      if (isFailedRequest) chat.addUsageOutsideTurns(parseMessageUsage(message));
      else if (!/^(?:bashExecution|custom|\w+Summary)$/.test(asString(message.role) ?? '')) {
        chat.addMessage(message);
      }
    }
    const { errorMessage, stopReason } = lastResponse;
    return [
      chat.buildTrajectory({
        sessionId: asIdentifier(header.id) ?? null,
        setting: createSetting({ harness: 'pi', model: firstModel }),
        stopReason: stopReason === 'toolUse' ? null : (parseStopReason(errorMessage ?? stopReason) ?? null),
      }),
    ];
  },
};

/** Agent transcripts, which have no tool results, usage or model name. */
export const cursorTranscript: EventFormat = {
  name: 'Cursor',
  layout: 'events',
  matchesRecord: (event) => isChatMessage(event) && getNested(event, 'message', 'content') !== undefined,
  readRuns(events, context) {
    const chat = new ChatTranscriptBuilder(context);
    for (const event of events) {
      if (event.role) chat.addMessage({ ...event, ...asObject(event.message) });
    }
    const stem = getFileStem(context.path);
    return [chat.buildTrajectory({ sessionId: isUuid(stem) ? stem : null, setting: { harness: 'cursor' } })];
  },
};

/** Factory Droid's session files and Goose's `--output-format stream-json` output. */
export const messageEvents: EventFormat = {
  name: 'message events',
  layout: 'events',
  allowsPlainText: true,
  matchesRecord: ({ type, message }) => type === 'message' && isChatMessage(asObject(message)),
  readRuns(events, context) {
    const messages = asObjects(events.map((event) => event.type === 'message' && event.message));
    const chat = new ChatTranscriptBuilder(context);
    // Goose streams a response as several messages with the same id.
    for (const message of messages) chat.addMessage(message, message.id);
    const header = events.find(({ type }) => type === 'session_start');
    const isGoose = messages.some((message) => 'created' in message || 'metadata' in message);
    const setting = createSetting({ harness: header ? 'droid' : isGoose ? 'goose' : undefined });
    return [chat.buildTrajectory({ sessionId: asIdentifier(header?.id) ?? null, setting })];
  },
};
