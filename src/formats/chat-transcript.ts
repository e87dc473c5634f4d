import type { Turn } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { isObject, type Json, parseJson } from '../util/json.ts';
import type { ReadContext } from './format.ts';
import { asNumber, asObject, asObjects, asString, extractText, getNested } from './json-fields.ts';
import { findActionsInText } from './text-actions.ts';
import { isEmptyTurn, type LoggedCall, normalizeRole, TranscriptBuilder } from './transcript.ts';
import { parseMessageUsage } from './usage.ts';

const roleAliases = new Map(
  Object.entries({
    ai: 'assistant',
    gpt: 'assistant',
    model: 'assistant',
    human: 'user',
    function: 'tool',
    toolresult: 'tool',
    observation: 'tool',
  }),
);

function getRole(message: Json): string {
  const role = normalizeRole(message.role ?? message.from);
  return roleAliases.get(role) ?? role;
}

/** Gemini uses `parts`, SWE-agent datasets `text`, and ShareGPT `value`. */
const getContent = (message: Json): unknown => message.content ?? message.parts ?? message.text ?? message.value;

export const isChatMessage = (message: Json): boolean =>
  ['user', 'assistant', 'system'].includes(getRole(message)) && ('role' in message || 'value' in message);

/** Parses a call block of Anthropic, pi, Cursor, the AI SDK, Goose or Gemini. */
function parseCallBlock(block: Json): LoggedCall | undefined {
  const { type, functionCall } = block;
  if (isObject(functionCall)) return { id: functionCall.id, tool: functionCall.name, args: functionCall.args };
  if (type === 'toolRequest') {
    // A call that Goose could not parse has an error instead of a value.
    const { name, arguments: args } = asObject(getNested(block, 'toolCall', 'value'));
    return isObject(block.toolCall) ? { id: block.id, tool: name, args } : undefined;
  }
  if (!/^(?:(?:server_|mcp_)?tool_use|tool[_-]?call)$/i.test(asString(type) ?? '')) return undefined;
  const tool = block.name ?? block.toolName;
  return tool
    ? { id: block.id ?? block.toolCallId, tool, args: block.input ?? block.arguments ?? block.args }
    : undefined;
}

function parseResultBlock(block: Json): { id: unknown; output: unknown } | undefined {
  const { type, functionResponse } = block;
  if (isObject(functionResponse)) return { id: functionResponse.id, output: extractFunctionOutput(block) };
  if (type === 'toolResponse') {
    const { value, error } = asObject(block.toolResult);
    const parts = asObjects(getNested(value, 'content') ?? value);
    // Goose repeats the output for display, with the audience "user".
    const modelParts = parts.filter((part) => extractText(getNested(part, 'annotations', 'audience')) !== 'user');
    return { id: block.id, output: error ?? modelParts };
  }
  if (!/tool[_-]result$/.test(asString(type) ?? '')) return undefined;
  const output = block.content ?? block.result ?? getNested(block, 'output', 'value');
  return { id: block.tool_use_id ?? block.toolCallId, output };
}

/** Extracts the output of a Gemini `functionResponse` part. */
export function extractFunctionOutput(part: unknown): unknown {
  const response = getNested(part, 'functionResponse', 'response');
  return getNested(response, 'output') ?? getNested(response, 'error') ?? response ?? getNested(part, 'text');
}

const isReasoningBlock = (block: Json) =>
  block.thought === true || /^(?:redacted_?)?(?:thinking|reasoning)$/i.test(asString(block.type) ?? '');

/** Builds turns from role messages in the OpenAI, Anthropic or Gemini format, or a framework's variant of them. */
export class ChatTranscriptBuilder extends TranscriptBuilder {
  /** Response text of each turn, excluding reasoning. */
  readonly responseTexts = new Map<Turn, string>();

  addMessage(message: Json, responseId?: unknown): void {
    const role = getRole(message);
    if (role === 'assistant') this.#addResponse(message, this.startTurn(responseId));
    else if (role === 'user') this.addUserMessage(this.#readBlocks(message).text);
    else if (role === 'tool') this.#addToolMessage(message);
    else if (role === 'function_call') this.#addShareGptCalls(message);
    else if (!['system', 'developer', 'exit'].includes(role)) this.skipRecord(role);
  }

  #addResponse(message: Json, turn: Turn): void {
    const { text, reasoning } = this.#readBlocks(message, turn);
    // mini-swe-agent keeps the reasoning only in its copy of the endpoint's response.
    const original = asObject(asObjects(getNested(message, 'extra', 'response', 'choices'))[0]?.message);
    const thinking = message.reasoning_content ?? message.reasoning ?? original.reasoning_content ?? original.reasoning;
    this.appendThought(turn, asString(thinking), reasoning, text);
    this.responseTexts.set(turn, text);
    const calls = message.tool_calls ?? message.function_call;
    for (const call of asObjects([typeof calls === 'string' ? parseJson(calls) : calls].flat())) {
      const { name, arguments: args } = isObject(call.function) ? call.function : call;
      const tool = name ?? asString(call.function);
      if (typeof tool === 'string' || args) this.addCall(turn, call, { id: call.id, tool, args: args ?? call.args });
    }
    this.setUsage(turn, parseMessageUsage(message));
  }

  /** Adds the message's call blocks to `turn` and its result blocks to their calls. Returns the remaining content. */
  #readBlocks(message: Json, turn?: Turn): { text: string; reasoning: string } {
    const content = getContent(message);
    if (!Array.isArray(content)) return { text: extractText(content), reasoning: '' };
    const reasoning: unknown[] = [];
    const textParts = content.filter((part: unknown) => {
      const block = asObject(part);
      const [call, result] = [parseCallBlock(block), parseResultBlock(block)];
      if (call && turn) this.addCall(turn, block, call);
      else if (result) {
        // Some Qwen Code results have an id that matches no call.
        const isUnmatched = 'functionResponse' in block && !this.findCall(result.id);
        this.addResult(isUnmatched ? undefined : result.id, extractText(result.output));
        if (this.turns.at(-1)?.actions.length) this.context.audit.exclude([block]);
      } else if (isReasoningBlock(block)) reasoning.push(asString(block.thinking ?? block.reasoning ?? block.text));
      else return true;
      return false;
    });
    return { text: extractText(textParts), reasoning: reasoning.join('\n') };
  }

  #addToolMessage(message: Json): void {
    const { text } = this.#readBlocks(message);
    if (!text && asObjects(getContent(message)).some(parseResultBlock)) return;
    this.addResult(
      message.tool_call_id ?? message.toolCallId,
      text || extractText(getNested(message, 'error', 'message')),
      asNumber(getNested(message, 'extra', 'returncode')),
    );
  }

  #addShareGptCalls(message: Json): void {
    const content = getContent(message);
    this.#addResponse({ tool_calls: content }, this.startTurn());
    if (this.turns.at(-1)?.actions.length === 0) {
      throw new InputError(`turn ${this.turns.length} is a "function_call" without "name" and "arguments" as JSON`);
    }
  }
}

export function readChat(messages: readonly Json[], context: ReadContext): ChatTranscriptBuilder {
  const chat = new ChatTranscriptBuilder(context);
  for (const message of messages) chat.addMessage(message);
  findActionsInText(chat.turns, chat.responseTexts);
  const unread = messages.find((message) => getRole(message) === 'assistant' && !('content' in message));
  if (unread && chat.turns.every(isEmptyTurn)) {
    const fields = Object.keys(unread).slice(0, 10).join(', ').slice(0, 200);
    throw new InputError(`the assistant messages have no "content" (fields: ${fields}); convert the log to ATIF`);
  }
  return chat;
}
