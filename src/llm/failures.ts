import { z } from 'zod';
import { isObject } from '../util/json.ts';
import { sanitizeText } from '../util/text.ts';
import type { ModelFailure, ModelResult } from './types.ts';

const text = z.coerce.string().nullish().catch(null);
const errorBody = z.object({
  message: z.unknown().optional(),
  type: text,
  code: text,
  param: text,
  metadata: z.object({ raw: z.unknown().optional() }).nullish().catch(null),
});

interface ErrorRule {
  statuses?: number[];
  /** Matched against the error's type, code and message. */
  pattern?: RegExp;
  failure: Omit<ModelFailure, 'message'>;
}

/** The first rule that matches the status or the text applies. */
const errorRules: ErrorRule[] = [
  {
    statuses: [402],
    pattern:
      /insufficient_quota|credit_balance|(spend|usage)_limit_exceeded|billing_hard_limit|credit balance is too low/i,
    failure: { kind: 'quota' },
  },
  // OpenAI's 429 for one request above the tokens-per-minute limit, which no retry can pass.
  { pattern: /request too large/i, failure: { kind: 'overflow' } },
  { statuses: [429], pattern: /rate_limit_exceeded|slow_down/, failure: { kind: 'rate-limit' } },
  // llama-server's slots share one context, so this passes at a lower concurrency.
  { pattern: /context size has been exceeded/i, failure: { kind: 'rate-limit' } },
  {
    statuses: [413],
    pattern: new RegExp(
      [
        'context_length_exceeded|context window', // OpenAI
        'maximum context length|cannot be greater than max_model_len', // vLLM, Mistral, OpenRouter
        "model's context length|max_(completion_)?tokens is too large|exceeds the maximum allowed length", // SGLang
        'exceed_context_size|available context size', // llama.cpp
        'longer than the context length', // Ollama
        'exceeds the maximum number of tokens allowed', // Gemini
        'prompt is too long', // Anthropic
      ].join('|'),
      'i',
    ),
    failure: { kind: 'overflow' },
  },
  {
    pattern: /content_filter|content management policy|invalid_prompt|moderation|flagged/i,
    failure: { kind: 'rejected', filtered: true },
  },
  // Gemini answers 400 for an invalid key.
  { statuses: [401, 403], pattern: /API key not valid/, failure: { kind: 'auth' } },
];

/** Each captures the token limit that an overflow error states. */
const windowSizePatterns = [
  /(?:context length|context size)(?: is| of)? \(?(\d+)/i,
  /(\d+) maximum/,
  /max_model_len=(?:max_total_tokens=)?(\d+)/,
  /(?:maximum allowed length|tokens allowed) \((\d+)/,
  /request too large.* limit:? (\d+)/i,
];
const unknownModelPattern = /model_not_found|model\b.{0,120}(does not exist|not found)|not a valid model/i;
const parameterNamePattern =
  /\b(temperature|top_p|reasoning[_.]effort|max_(?:completion_|output_)?tokens|response_format|json_schema|text\.format|prompt_cache_breakpoint)\b/;

/** A longer Retry-After is treated as an exhausted quota, which pauses the job. */
const maxRetryAfterMs = 10 * 60_000;

const stringifyDetail = (detail: unknown): string =>
  typeof detail === 'string' ? detail : JSON.stringify(detail ?? '');

/** Gemini wraps its error in an array, Mistral's `message` is an object, and OpenRouter's cause is in `metadata.raw`. */
function parseErrorBody(rawError: unknown) {
  const element: unknown = Array.isArray(rawError) ? rawError[0] : rawError;
  const error = isObject(element) && element.error ? element.error : element;
  const body = errorBody.safeParse(error).data;
  const cause = body?.metadata?.raw ? `: ${stringifyDetail(body.metadata.raw)}` : '';
  return { body, providerMessage: stringifyDetail(body?.message ?? error) + cause };
}

/** Classifies a provider error by its remedy. `status` is 200 for an error inside a successful response. */
export function classifyProviderError(status: number, error: unknown, headers?: Headers): ModelFailure {
  const { body, providerMessage } = parseErrorBody(error);
  const message = sanitizeText(`HTTP ${status}: ${providerMessage}`.slice(0, 600));
  const errorText = `${body?.type} ${body?.code} ${providerMessage}`;
  // OpenRouter gives the real status as the code of an error under 200.
  const code = status === 200 && Number(body?.code) >= 400 ? Number(body?.code) : status;
  const retryAfterMs = headers && readRetryAfter(headers);

  const failure = errorRules.find((rule) => rule.statuses?.includes(code) || rule.pattern?.test(errorText))?.failure;
  if (failure?.kind === 'rate-limit') {
    if (retryAfterMs === undefined || retryAfterMs <= maxRetryAfterMs) return { ...failure, message, retryAfterMs };
    return {
      kind: 'quota',
      message: `${message} (it asks for a wait of ${Math.round(retryAfterMs / 60_000)} minutes)`,
    };
  }
  if (failure?.kind === 'overflow') {
    const statedWindow = windowSizePatterns.map((pattern) => pattern.exec(providerMessage)?.[1]).find(Boolean);
    return { ...failure, message, windowTokens: Number(statedWindow) || undefined };
  }
  if (failure) return { ...failure, message };
  if (code === 200) return { kind: 'unavailable', message, maybeBilled: true };
  if (code >= 500 || code === 408 || code === 409)
    return { kind: 'unavailable', message, retryAfterMs: retryAfterMs && Math.min(retryAfterMs, maxRetryAfterMs) };
  if (code === 404 || unknownModelPattern.test(errorText)) return { kind: 'parameter', message, parameter: 'model' };
  const parameter = parameterNamePattern.exec(`${body?.param} ${providerMessage}`)?.[1];
  return parameter ? { kind: 'parameter', message, parameter } : { kind: 'rejected', message };
}

function readRetryAfter(headers: Headers): number | undefined {
  const after = headers.get('retry-after') ?? '';
  const waits = [
    Number.parseFloat(headers.get('retry-after-ms') ?? ''),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
    readRateLimitReset(headers),
  ];
  return waits.find((wait) => wait !== undefined && wait >= 0);
}

const unitMs: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Milliseconds until an exhausted request or token limit resets. Header values have the form `6m0s`. */
export function readRateLimitReset(headers: Headers): number | undefined {
  const waits = ['requests', 'tokens']
    .filter((allowance) => headers.get(`x-ratelimit-remaining-${allowance}`) === '0')
    .map((allowance) => [...(headers.get(`x-ratelimit-reset-${allowance}`) ?? '').matchAll(/([\d.]+)(ms|s|m|h)/g)])
    .map((parts) => parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (unitMs[unit] ?? 0), 0));
  return Math.min(maxRetryAfterMs, Math.max(0, ...waits)) || undefined;
}

export const abortedResult = {
  ok: false,
  failure: { kind: 'aborted', message: 'The call was stopped' },
} satisfies ModelResult;

/** Whether the same request may succeed when retried. */
export function isRetryableFailure({ kind }: ModelFailure): boolean {
  return kind === 'rate-limit' || kind === 'unavailable' || kind === 'timeout';
}

/** Whether all other requests will also fail until the configuration or quota changes. */
export function isFatalFailure({ kind }: ModelFailure): boolean {
  return kind === 'auth' || kind === 'quota' || kind === 'parameter' || kind === 'budget';
}
