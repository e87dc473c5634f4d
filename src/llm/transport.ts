import { z } from 'zod';
import { isObject, parseJson } from '../util/json.ts';
import type { ModelRequest, ModelResponse } from './types.ts';

/** Encoding differences between providers that do not change the meaning of a request. */
export interface ProviderCompat {
  tokenLimitField: 'max_completion_tokens' | 'max_tokens';
  responseSchemas: boolean;
  cacheBreakpoints: boolean;
  extraBody?: Record<string, unknown>;
}

/** One of the two OpenAI APIs. */
export interface Transport {
  path: '/chat/completions' | '/responses';
  encode(request: ModelRequest, compat: ProviderCompat): Record<string, unknown>;
  /** Null when `body` is not a response of this API. */
  decode(body: unknown, outputLimit?: number): ModelResponse | null;
}

export const tokenCount = z.number().nonnegative().catch(0);

/** Encodes a message's text, with a cache breakpoint if requested and supported. Older models reject breakpoints. */
export function encodeMessageContent(
  request: ModelRequest,
  index: number,
  compat: ProviderCompat,
  type: 'text' | 'input_text',
) {
  const text = request.messages[index]?.content.toWellFormed() ?? '';
  const marked =
    request.cacheAfter?.includes(index) && compat.cacheBreakpoints && /gpt-(5\.[6-9]|[6-9])/.test(request.model);
  return marked ? [{ type, text, prompt_cache_breakpoint: { mode: 'explicit' } }] : text;
}

/** Some servers reject a history whose tool arguments are not a JSON object. */
export function sanitizeToolArguments(rawArguments: string): string {
  if (isObject(parseJson(rawArguments))) return rawArguments;
  return JSON.stringify(rawArguments.trim() === '' ? {} : { invalid_arguments: rawArguments });
}
