import type { Trajectory } from '../../trajectory/model.ts';
import type { Json } from '../../util/json.ts';
import { extractFunctionOutput } from '../chat-transcript.ts';
import type { DocumentFormat, EventFormat, ReadContext } from '../format.ts';
import { asIdentifier, asObject, asObjects, extractText, getNested } from '../json-fields.ts';
import { createSetting } from '../run-metadata.ts';
import { appendObservation, TranscriptBuilder } from '../transcript.ts';
import { createUsage, sumDefined } from '../usage.ts';

const name = 'Gemini CLI';
const isHeader = (record: Json) => 'sessionId' in record && 'projectHash' in record;

export const geminiSession: DocumentFormat = {
  name,
  layout: 'document',
  matchesRecord: (session) => isHeader(session) && Array.isArray(session.messages),
  readRuns: (session, context) => [readSession(session, asObjects(session.messages), context)],
};

export const geminiLines: EventFormat = {
  name,
  layout: 'events',
  matchesRecord: isHeader,
  readRuns(lines, context) {
    // Each update rewrites the message under the same id.
    const messages = lines.flatMap((line) => asObjects(getNested(line, '$set', 'messages') ?? [line]));
    const latest = new Map(messages.map((message) => [message.id ?? message, message]));
    context.audit.exclude(messages.filter((message) => latest.get(message.id ?? message) !== message));
    return [readSession(lines.find(isHeader) ?? {}, [...latest.values()], context)];
  },
};

function readSession(header: Json, messages: Json[], context: ReadContext): Trajectory {
  const transcript = new TranscriptBuilder(context);
  for (const message of messages) {
    if (message.type === 'user') transcript.addUserMessage(extractContentText(message.content));
    if (message.id && !/^(?:user|gemini|info|warning|error)$/.test(extractText(message.type)))
      transcript.skipRecord(message.type);
    if (message.type !== 'gemini') continue;
    const turn = transcript.startTurn();
    const thoughts = asObjects(message.thoughts).map(({ subject, description }) => extractText([subject, description]));
    transcript.appendThought(turn, extractText(thoughts), extractContentText(message.content));
    const tokens = asObject(message.tokens);
    transcript.setUsage(turn, createUsage(tokens.input, sumDefined(tokens.output, tokens.thoughts), tokens.cached));
    if (asObjects(message.toolCalls).length > 0) context.audit.exclude([message.content]);
    for (const call of asObjects(message.toolCalls)) {
      const action = transcript.addCall(turn, call, { id: call.id, tool: call.name, args: call.args });
      if (call.result) appendObservation(action, extractText([call.result].flat().map(extractFunctionOutput)));
    }
  }
  const model = messages.find((message) => message.model)?.model;
  return transcript.buildTrajectory({
    sessionId: asIdentifier(header.sessionId) ?? null,
    setting: createSetting({ harness: 'gemini-cli', model }),
  });
}

/** Calls and their results may be repeated among a message's parts. */
function extractContentText(content: unknown): string {
  return extractText(Array.isArray(content) ? content.map((part: unknown) => asObject(part).text) : content);
}
