import { z } from 'zod';
import { isObject } from '../util/json.ts';
import { encodeMessageContent, sanitizeToolArguments, type Transport, tokenCount } from './transport.ts';
import type { Message } from './types.ts';

const parts = z.array(z.looseObject({ text: z.string().optional(), refusal: z.string().optional() })).nullish();

// A loose object, because reasoning items must be sent back unchanged.
const outputItem = z.looseObject({
  type: z.string(),
  content: parts,
  summary: parts,
  call_id: z.string().optional(),
  name: z.string().optional(),
  arguments: z.string().optional(),
});

type OutputItem = z.output<typeof outputItem>;

const responseBody = z.object({
  status: z.string().nullish(),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  output: z.array(outputItem),
  usage: z
    .object({
      input_tokens: z.number().positive(),
      output_tokens: z.number().nonnegative(),
      input_tokens_details: z.object({ cached_tokens: tokenCount, cache_write_tokens: tokenCount }).nullish(),
      output_tokens_details: z.object({ reasoning_tokens: tokenCount }).nullish(),
    })
    .nullable()
    .catch(null),
});

export const responsesTransport: Transport = {
  path: '/responses',

  encode(request, compat) {
    const { parameters, responseSchema, tools } = request;
    return {
      model: request.model,
      store: false,
      input: request.messages.flatMap((message, index) =>
        encodeMessage(message, encodeMessageContent(request, index, compat, 'input_text')),
      ),
      tools: tools?.length ? tools.map((tool) => ({ type: 'function', ...tool, strict: false })) : undefined,
      include: tools?.length && parameters.reasoningEffort ? ['reasoning.encrypted_content'] : undefined,
      text:
        responseSchema && compat.responseSchemas
          ? { format: { type: 'json_schema', ...responseSchema, strict: true } }
          : undefined,
      temperature: parameters.temperature,
      top_p: parameters.topP,
      reasoning: parameters.reasoningEffort ? { effort: parameters.reasoningEffort } : undefined,
      max_output_tokens: parameters.maxOutputTokens,
      ...compat.extraBody,
    };
  },

  decode(body, outputLimit = Number.POSITIVE_INFINITY) {
    const response = responseBody.safeParse(body).data;
    if (!response || response.status === 'failed') return null;
    const { usage } = response;
    const filterItems = (type: string) => response.output.filter((item) => item.type === type);
    const messageParts = filterItems('message').flatMap((item) => item.content ?? []);
    const thoughts = filterItems('reasoning').flatMap((item) => [...(item.summary ?? []), ...(item.content ?? [])]);
    const refused =
      messageParts.some((part) => part.refusal) || response.incomplete_details?.reason === 'content_filter';
    // llama.cpp reports `completed` for a response that it truncated at the output limit.
    const isTruncated = response.status === 'incomplete' || (usage?.output_tokens ?? 0) >= outputLimit;
    return {
      message: {
        role: 'assistant',
        content: joinParts(messageParts),
        toolCalls: filterItems('function_call').map((call) => ({
          id: call.call_id ?? '',
          name: call.name ?? '',
          arguments: call.arguments ?? '',
        })),
        replay: response.output.flatMap(toReplayItems),
      },
      reasoning: thoughts.map((part) => part.text ?? '').join('\n'),
      finish: refused ? 'refused' : isTruncated ? 'length' : 'stop',
      usage: usage && {
        inputTokens: usage.input_tokens,
        outputTokens: usage.output_tokens,
        cachedTokens: usage.input_tokens_details?.cached_tokens ?? 0,
        cacheWriteTokens: usage.input_tokens_details?.cache_write_tokens || undefined,
        reasoningTokens: usage.output_tokens_details?.reasoning_tokens ?? 0,
      },
    };
  },
};

function encodeMessage(message: Message, content: string | object[]): unknown[] {
  if (message.role === 'tool') return [{ type: 'function_call_output', call_id: message.toolCallId, output: content }];
  if (message.role !== 'assistant') return [{ role: message.role, content }];
  const { replay = [], toolCalls } = message;
  // The API rejects a reasoning item that is not followed by its message or function call.
  if (!content && toolCalls.length === 0) return [];
  const isContentReplayed = replay.some((item) => isObject(item) && item.role === 'assistant');
  return [
    ...replay,
    ...(content && !isContentReplayed ? [{ role: 'assistant', content }] : []),
    ...toolCalls.map(({ id, name, arguments: rawArguments }) => ({
      type: 'function_call',
      call_id: id,
      name,
      arguments: sanitizeToolArguments(rawArguments),
    })),
  ];
}

function joinParts(contentParts: OutputItem['content']): string {
  return (contentParts ?? []).map((part) => part.text ?? part.refusal ?? '').join('');
}

function toReplayItems(item: OutputItem, _index: number, output: OutputItem[]): unknown[] {
  // With `store: false`, the provider cannot resolve an item that lacks its encrypted content.
  if (item.type === 'reasoning') return item.encrypted_content ? [item] : [];
  if (item.type !== 'message' || !output.some(({ phase }) => phase)) return [];
  return [{ role: 'assistant', content: joinParts(item.content).toWellFormed(), phase: item.phase }];
}
