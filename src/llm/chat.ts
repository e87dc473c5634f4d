import { isNil, omitBy, pick } from 'es-toolkit';
import { z } from 'zod';
import { encodeMessageContent, sanitizeToolArguments, type Transport, tokenCount } from './transport.ts';
import type { Message, ModelResponse } from './types.ts';

const optionalText = z.string().nullish().catch(null);
const textParts = z
  .array(z.object({ text: z.string().catch('') }))
  .transform((parts) => parts.map((p) => p.text).join(''));
const toolCall = z.object({
  id: optionalText,
  extra_content: z.unknown().optional(),
  function: z.object({ name: z.string(), arguments: z.unknown().optional() }),
});

const completion = z.object({
  choices: z.array(
    z.object({
      finish_reason: optionalText,
      message: z.object({
        content: z.union([z.string(), textParts]).nullish(),
        refusal: optionalText,
        reasoning: optionalText,
        reasoning_content: optionalText,
        reasoning_details: z.unknown().optional(),
        tool_calls: z.array(toolCall).nullish(),
      }),
    }),
  ),
  usage: z
    .object({
      prompt_tokens: z.number().positive(),
      completion_tokens: z.number().nonnegative(),
      total_tokens: tokenCount,
      prompt_tokens_details: z.object({ cached_tokens: tokenCount, cache_write_tokens: tokenCount }).nullish(),
      completion_tokens_details: z.object({ reasoning_tokens: tokenCount }).nullish(),
    })
    .nullable()
    .catch(null),
});

const finishReasons: Record<string, ModelResponse['finish']> = { length: 'length', content_filter: 'refused' };

export const chatTransport: Transport = {
  path: '/chat/completions',

  encode(request, compat) {
    const { parameters, responseSchema, tools } = request;
    return {
      model: request.model,
      messages: request.messages.map((message, index) =>
        encodeMessage(message, encodeMessageContent(request, index, compat, 'text')),
      ),
      tools: tools?.length ? tools.map((tool) => ({ type: 'function', function: tool })) : undefined,
      response_format:
        responseSchema && compat.responseSchemas
          ? { type: 'json_schema', json_schema: { ...responseSchema, strict: true } }
          : undefined,
      temperature: parameters.temperature,
      top_p: parameters.topP,
      reasoning_effort: parameters.reasoningEffort,
      [compat.tokenLimitField]: parameters.maxOutputTokens,
      ...compat.extraBody,
    };
  },

  decode(body) {
    const { choices: [choice] = [], usage } = completion.safeParse(body).data ?? {};
    if (!choice || choice.finish_reason === 'error') return null;
    const { message } = choice;
    // A server without a reasoning parser leaves the reasoning at the start of the message.
    const [prefix = '', thought] = /^\s*<think>(.*?)(?:<\/think>\s*|$)/s.exec(message.content ?? '') ?? [];
    const reasoningFields = omitBy(pick(message, ['reasoning', 'reasoning_content', 'reasoning_details']), isNil);
    // Gemini bills thinking tokens as output, but reports them only in `total_tokens`.
    const unlistedTokens = usage ? Math.max(0, usage.total_tokens - usage.prompt_tokens - usage.completion_tokens) : 0;
    return {
      message: {
        role: 'assistant',
        content: message.content?.slice(prefix.length) || message.refusal || '',
        toolCalls: (message.tool_calls ?? []).map(
          ({ id, extra_content, function: { name, arguments: rawArguments } }) => ({
            id: id || `call_${crypto.randomUUID().slice(0, 8)}`,
            name,
            arguments: typeof rawArguments === 'string' ? rawArguments : JSON.stringify(rawArguments ?? {}),
            ...(!isNil(extra_content) && { extraContent: extra_content }),
          }),
        ),
        ...(Object.keys(reasoningFields).length > 0 && { reasoningFields }),
      },
      reasoning: message.reasoning ?? message.reasoning_content ?? thought ?? '',
      finish: message.refusal ? 'refused' : (finishReasons[choice.finish_reason ?? ''] ?? 'stop'),
      usage: usage
        ? {
            inputTokens: usage.prompt_tokens,
            outputTokens: usage.completion_tokens + unlistedTokens,
            cachedTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
            cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens || undefined,
            reasoningTokens: usage.completion_tokens_details?.reasoning_tokens || unlistedTokens,
          }
        : null,
    };
  },
};

function encodeMessage(message: Message, content: string | object[]): object {
  if (message.role === 'tool') return { role: 'tool', tool_call_id: message.toolCallId, content };
  if (message.role !== 'assistant') return { role: message.role, content };
  const assistantFields = { role: 'assistant', ...message.reasoningFields };
  if (message.toolCalls.length === 0) return { ...assistantFields, content };
  return {
    ...assistantFields,
    content: content || undefined,
    tool_calls: message.toolCalls.map(({ id, name, arguments: rawArguments, extraContent }) => ({
      id,
      type: 'function',
      function: { name, arguments: sanitizeToolArguments(rawArguments) },
      extra_content: extraContent,
    })),
  };
}
