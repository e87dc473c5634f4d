import { z } from 'zod';
import { chatTransport } from './chat.ts';
import { classifyProviderError } from './failures.ts';
import type { ProviderConfig } from './provider.ts';
import { responsesTransport } from './responses.ts';
import type { ProviderCompat, Transport } from './transport.ts';
import type { ModelRequest, ModelResult } from './types.ts';

export function selectTransport(request: Pick<ModelRequest, 'api'>): Transport {
  return request.api === 'responses' ? responsesTransport : chatTransport;
}

/** Non-default flags, by a pattern on the `host:port` of the base URL. */
const compatByHost: [RegExp, Partial<ProviderCompat>][] = [
  // Ollama silently ignores `max_completion_tokens`.
  [/:11434$/, { tokenLimitField: 'max_tokens' }],
  // OpenRouter would otherwise remove the middle of a long prompt.
  [/^openrouter\.ai$/, { extraBody: { plugins: [{ id: 'context-compression', enabled: false }] } }],
  // OpenAI may otherwise retain chat completions for its dashboard.
  [/(^|\.)api\.openai\.com$/, { extraBody: { store: false } }],
];

/** Flags inferred from `baseUrl`. Others are discovered from parameter errors (see `compatFallbacks`). */
export function detectProviderCompat({ baseUrl, extraBody }: ProviderConfig): ProviderCompat {
  const { host } = new URL(baseUrl);
  const hostCompat = compatByHost.find(([pattern]) => pattern.test(host))?.[1];
  return {
    tokenLimitField: 'max_completion_tokens',
    responseSchemas: true,
    cacheBreakpoints: true,
    ...hostCompat,
    extraBody: { ...hostCompat?.extraBody, ...extraBody },
  };
}

/** The compatibility flags that avoid each rejected parameter. */
export const compatFallbacks: Record<string, Partial<ProviderCompat>> = {
  max_completion_tokens: { tokenLimitField: 'max_tokens' },
  response_format: { responseSchemas: false },
  json_schema: { responseSchemas: false },
  'text.format': { responseSchemas: false },
  prompt_cache_breakpoint: { cacheBreakpoints: false },
};

const errorField = z.object({ error: z.unknown().optional() });

/** Parses a response body of any status, from a live call or a batch output file. */
export function parseModelResult(
  transport: Transport,
  status: number,
  body: unknown,
  outputLimit?: number,
): ModelResult {
  const error = errorField.safeParse(body).data?.error;
  const response = status < 300 && !error ? transport.decode(body, outputLimit) : null;
  if (response) return { ok: true, response };
  if (error || status >= 300) return { ok: false, failure: classifyProviderError(status, error ?? body) };
  return {
    ok: false,
    failure: { kind: 'unavailable', message: 'The response body is not a model response', maybeBilled: true },
  };
}
