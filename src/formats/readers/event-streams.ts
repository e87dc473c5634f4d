import type { Turn } from '../../trajectory/model.ts';
import { isObject, type Json } from '../../util/json.ts';
import type { EventFormat } from '../format.ts';
import { asIdentifier, asNumber, asObject, asString, extractText, getNested } from '../json-fields.ts';
import { createSetting, parseStopReason } from '../run-metadata.ts';
import { type LoggedCall, TranscriptBuilder } from '../transcript.ts';
import { createUsage, omitZeroUsage } from '../usage.ts';

type StreamEvent =
  | { kind: 'user' | 'assistant'; text: string; isDelta?: boolean }
  | { kind: 'call'; call: LoggedCall }
  | { kind: 'result'; id: unknown; output: unknown };

/**
 * The `--output-format stream-json` output of Gemini CLI, Factory Droid and Cursor, in which calls are separate events.
 * Responses have no boundaries, so a turn is the model's text and calls up to the next result.
 */
export const callEventStream: EventFormat = {
  name: 'stream-json events',
  layout: 'events',
  isDerived: true,
  allowsPlainText: true,
  matchesRecord: (event) =>
    isGeminiInit(event) ||
    parseStreamEvent(event)?.kind === 'call' ||
    (event.type === 'message' && 'role' in event && typeof event.text === 'string'),
  readRuns(events, context) {
    const transcript = new TranscriptBuilder(context);
    let openTurn: Turn | undefined;
    for (const record of events) {
      const event = parseStreamEvent(record);
      if (event?.kind === 'call') {
        openTurn ??= transcript.startTurn();
        transcript.addCall(openTurn, record, event.call);
      } else if (event?.kind === 'assistant') {
        openTurn ??= transcript.startTurn();
        if (event.isDelta) openTurn.thought += event.text;
        else transcript.appendThought(openTurn, event.text);
      } else if (event) {
        if (event.kind === 'result') {
          transcript.addResult(event.id, extractText(event.output), asNumber(getNested(event.output, 'exitCode')));
        } else transcript.addUserMessage(event.text);
        openTurn = undefined;
      }
    }
    const init = events.find(({ type }) => type === 'init' || type === 'system') ?? {};
    const result = events.findLast(({ type }) => type === 'result' || type === 'completion');
    const stats = asObject(result?.stats);
    const status = getNested(result, 'error', 'message') ?? result?.status ?? result?.subtype ?? 'success';
    return [
      transcript.buildTrajectory({
        sessionId: asIdentifier(init.session_id) ?? null,
        setting: createSetting({ harness: detectHarness(events), model: init.model }),
        stopReason: (result && parseStopReason(status === 'success' ? 'completed' : status)) ?? null,
        usage: omitZeroUsage(createUsage(stats.input_tokens, stats.output_tokens, stats.cached)),
      }),
    ];
  },
};

const isGeminiInit = (event: Json) => event.type === 'init' && 'session_id' in event && 'model' in event;

function detectHarness(events: Json[]): string | undefined {
  if (events.some(isGeminiInit)) return 'gemini-cli';
  if (events.some((event) => isObject(event.tool_call))) return 'cursor';
  return events.some((event) => event.type === 'system' && 'session_id' in event) ? 'droid' : undefined;
}

function parseStreamEvent(event: Json): StreamEvent | undefined {
  const { type } = event;
  if (type === 'tool_call' && isObject(event.tool_call)) return parseCursorCall(event);
  const id = event.tool_id ?? event.toolCallId ?? event.tool_call_id ?? event.id;
  if (type === 'tool_use' || type === 'tool_call') {
    const tool = event.tool_name ?? event.toolName;
    const args = event.parameters ?? event.input ?? event.arguments ?? event.args;
    return tool && args ? { kind: 'call', call: { id, tool, args } } : undefined;
  }
  if (type === 'tool_result') {
    return { kind: 'result', id, output: event.output ?? event.value ?? getNested(event, 'error', 'message') };
  }
  if (type === 'thinking' && event.text) return { kind: 'assistant', text: extractText(event.text), isDelta: true };
  const role = event.role ?? type;
  if (role !== 'user' && role !== 'assistant') return undefined;
  const text = extractText(event.content ?? event.text ?? getNested(event, 'message', 'content'));
  return { kind: role, text, isDelta: event.delta === true };
}

/** Cursor keys a call by its tool, as in `{"readToolCall": {"args": …, "result": …}}`. */
function parseCursorCall(event: Json): StreamEvent | undefined {
  const [key, body] = Object.entries(asObject(event.tool_call)).find(([, value]) => isObject(value)) ?? [];
  const { name, args, arguments: encodedArgs, result } = asObject(body);
  if (event.subtype === 'completed') {
    return { kind: 'result', id: event.call_id, output: getNested(result, 'success') ?? result };
  }
  const tool = asString(name) ?? key?.replace(/ToolCall$/, '');
  return tool ? { kind: 'call', call: { id: event.call_id, tool, args: args ?? encodedArgs } } : undefined;
}
