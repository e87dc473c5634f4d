import type { Trajectory, Turn, Usage } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import { isObject, type Json } from '../../util/json.ts';
import type { DocumentFormat, EventFormat, ReadContext } from '../format.ts';
import { asIdentifier, asNumber, asObject, asObjects, asString, extractText, getNested } from '../json-fields.ts';
import { createSetting } from '../run-metadata.ts';
import { appendObservation, TranscriptBuilder } from '../transcript.ts';
import { createUsage, omitZeroUsage, sumDefined } from '../usage.ts';

const name = 'OpenCode';

export const openCodeExport: DocumentFormat = {
  name,
  layout: 'document',
  matchesRecord: ({ messages }) =>
    asObjects(messages).some(({ info, parts }) => isObject(info) && Array.isArray(parts)),
  readRuns: (session, context) => [
    readMessages(asObjects(session.messages), getNested(session, 'info', 'id'), context),
  ],
};

const isStoredMessage = (record: Json) => 'sessionID' in record && 'role' in record && 'id' in record;

/** The `storage` directory, which has one file per message and one per part. */
export const openCodeStorage: EventFormat = {
  name,
  layout: 'events',
  matchesRecord: isStoredMessage,
  readRuns(records, context) {
    const partsByMessage = Map.groupBy(records, (record) => record.messageID);
    // Ids encode the creation time modulo about two years, so the timestamp takes precedence over the file order.
    const getCreationTime = (info: Json) => asNumber(getNested(info, 'time', 'created')) ?? 0;
    const messages = records
      .filter(isStoredMessage)
      .sort((a, b) => getCreationTime(a) - getCreationTime(b))
      .map((info) => ({ info, parts: partsByMessage.get(info.id) ?? [] }));
    const isIncomplete = ({ info, parts }: (typeof messages)[number]) => info.finish && parts.length === 0;
    if (messages.some(isIncomplete) || messages.every(({ parts }) => parts.length === 0)) {
      throw new InputError('the parts of an OpenCode message are missing; import the whole "storage" directory');
    }
    return [readMessages(messages, messages[0]?.info.sessionID, context)];
  },
};

/** Output of `opencode run --format json`. */
export const openCodeStream: EventFormat = {
  name,
  layout: 'events',
  allowsPlainText: true,
  matchesRecord: (event) => 'sessionID' in event && getNested(event, 'part', 'messageID') !== undefined,
  readRuns(events, context) {
    const transcript = new TranscriptBuilder(context);
    for (const event of events) {
      if (!isObject(event.part)) continue;
      addPart(transcript, transcript.startTurn(event.part.messageID), event.part);
      // The event that wraps a call has the type `tool_use`.
      if (event.part.type === 'tool') context.audit.exclude([event]);
    }
    const sessionId = asIdentifier(events[0]?.sessionID) ?? null;
    return [transcript.buildTrajectory({ sessionId, setting: { harness: 'opencode' } })];
  },
};

function readMessages(messages: Json[], sessionId: unknown, context: ReadContext): Trajectory {
  const transcript = new TranscriptBuilder(context);
  let lastResponse: Json = {};
  for (const message of messages) {
    const info = asObject(message.info);
    const parts = asObjects(message.parts);
    if (info.role === 'user') transcript.addUserMessage(extractText(parts.map((part) => asString(part.text))));
    else if (info.role !== 'assistant') transcript.skipRecord(info.role);
    // A failed model call leaves a message without parts; compaction leaves a summary message.
    if (info.role !== 'assistant' || parts.length === 0 || info.summary === true) {
      transcript.addUsageOutsideTurns(parseUsage(info));
      continue;
    }
    const turn = transcript.startTurn();
    for (const part of parts) addPart(transcript, turn, part);
    transcript.setUsage(turn, parseUsage(info));
    lastResponse = info;
  }
  const model = lastResponse.modelID ?? getNested(lastResponse, 'model', 'modelID');
  return transcript.buildTrajectory({
    sessionId: asIdentifier(sessionId) ?? null,
    setting: createSetting({ harness: 'opencode', model }),
    stopReason: asString(lastResponse.finish) ?? null,
  });
}

function addPart(transcript: TranscriptBuilder, turn: Turn, part: Json): void {
  if (part.type === 'reasoning' || part.type === 'text') transcript.appendThought(turn, asString(part.text));
  if (part.type === 'step-finish') transcript.setUsage(turn, parseUsage(part));
  if (part.type !== 'tool') return;
  const state = asObject(part.state);
  const action = transcript.addCall(turn, part, { id: part.callID, tool: part.tool, args: state.input });
  const output = state.output ?? state.error;
  const exitCode = asNumber(getNested(state, 'metadata', 'exit'));
  if (output !== undefined) appendObservation(action, extractText(output), exitCode);
}

function parseUsage({ tokens, cost }: Json): Usage {
  const { input, output, reasoning, cache } = asObject(tokens);
  const { read, write } = asObject(cache);
  return omitZeroUsage(createUsage(sumDefined(input, read, write), sumDefined(output, reasoning), read, cost));
}
