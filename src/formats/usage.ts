import type { Usage } from '../trajectory/model.ts';
import type { Json } from '../util/json.ts';
import { asNumber, asObject, getNested, omitUndefined } from './json-fields.ts';

const usageKeys = ['inputTokens', 'outputTokens', 'cachedTokens', 'costUsd'] as const;

/** Omits non-numeric arguments, so that a missing count stays unknown. */
export function createUsage(input: unknown, output: unknown, cached?: unknown, cost?: unknown): Usage {
  return omitUndefined({
    inputTokens: asNumber(input),
    outputTokens: asNumber(output),
    cachedTokens: asNumber(cached),
    costUsd: asNumber(cost),
  });
}

/** Returns undefined if no argument is a number. */
export function sumDefined(...values: unknown[]): number | undefined {
  const numbers = values.flatMap((count) => asNumber(count) ?? []);
  return numbers.length > 0 ? numbers.reduce((sum, count) => sum + count) : undefined;
}

export function sumUsage(usages: readonly (Usage | undefined)[]): Usage {
  const total: Usage = {};
  for (const usage of usages) {
    for (const key of usageKeys) {
      const count = usage?.[key];
      if (count !== undefined) total[key] = (total[key] ?? 0) + count;
    }
  }
  return total;
}

/** Parses the `usage` object of the Chat Completions API, the Responses API or LiteLLM. */
export function parseOpenAiUsage(value: unknown, cost?: unknown): Usage {
  const usage = asObject(value);
  return createUsage(
    usage.prompt_tokens ?? usage.input_tokens,
    usage.completion_tokens ?? usage.output_tokens,
    getNested(usage.prompt_tokens_details ?? usage.input_tokens_details, 'cached_tokens') ?? usage.cached_input_tokens,
    cost,
  );
}

/** Anthropic's `input_tokens` excludes cached input, so the cache counts are added. */
function parseAnthropicUsage(value: unknown): Usage {
  const usage = asObject(value);
  const input = sumDefined(usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens);
  return createUsage(input, usage.output_tokens, usage.cache_read_input_tokens);
}

/** Parses the usage of a chat message, in the convention of OpenAI, Anthropic, Gemini or pi. */
export function parseMessageUsage(message: Json): Usage {
  const usage = asObject(message.usage ?? message.usageMetadata ?? getNested(message, 'extra', 'response', 'usage'));
  if ('input_tokens' in usage) return parseAnthropicUsage(usage);
  if ('promptTokenCount' in usage) {
    // Through an OpenAI-compatible endpoint, the candidates include the thoughts. The total covers both cases.
    const [input, total] = [asNumber(usage.promptTokenCount), asNumber(usage.totalTokenCount)];
    const output = input && total ? total - input : sumDefined(usage.candidatesTokenCount, usage.thoughtsTokenCount);
    return createUsage(input, output, usage.cachedContentTokenCount);
  }
  if ('cacheRead' in usage) {
    const input = sumDefined(usage.input, usage.cacheRead, usage.cacheWrite);
    return omitZeroUsage(createUsage(input, usage.output, usage.cacheRead, getNested(usage, 'cost', 'total')));
  }
  return parseOpenAiUsage(usage, getNested(message.extra, 'cost'));
}

/** Omits zeros, which harnesses write when the model has no price or usage was not tracked. */
export function omitZeroUsage(usage: Usage): Usage {
  const { cachedTokens, ...rest } = usage;
  const nonZero: Usage = Object.fromEntries(Object.entries(rest).filter(([, count]) => count > 0));
  return nonZero.inputTokens && cachedTokens !== undefined ? { ...nonZero, cachedTokens } : nonZero;
}
