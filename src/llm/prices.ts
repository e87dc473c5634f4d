import type { TieredPrices } from '@pydantic/genai-prices';
import { InputError } from '../util/input-error.ts';
import { getServerModelName, type ProviderConfig } from './provider.ts';
import type { TokenUsage } from './types.ts';

/** US dollars for a million tokens. Cache reads and writes cost the same as other input unless given. */
export interface Rates {
  input: number;
  output: number;
  cached?: number;
  cacheWrite?: number;
}

export interface Price extends Rates {
  /** The rates for a whole request whose input is longer than `above` tokens. */
  long?: Rates & { above: number };
}

/** Null means unknown. */
export interface ModelMetadata {
  price: Price | null;
  windowTokens: number | null;
}

/** Their hosted-only models cost the same behind a gateway. Any other model may be running on the user's own server. */
const proprietaryProviders = ['openai', 'anthropic', 'google', 'x-ai'];
const openWeightsPattern = /gpt-oss|gemma|llama|qwen|mistral|deepseek/i;

/** From the list bundled with `@pydantic/genai-prices`; nothing is fetched. */
export async function lookUpModel(name: string, provider: ProviderConfig | null = null): Promise<ModelMetadata> {
  const model = getServerModelName(provider, name);
  const baseUrl = provider?.baseUrl;
  const { calcPrice } = await import('@pydantic/genai-prices');
  const byName = calcPrice({}, model);
  const isProprietary = proprietaryProviders.includes(byName?.provider.id ?? '') && !openWeightsPattern.test(model);
  const listed = (baseUrl && calcPrice({}, model, { providerApiUrl: baseUrl })) || (isProprietary ? byName : null);
  if (!listed) return { price: null, windowTokens: null };
  const { input_mtok, output_mtok, cache_read_mtok, cache_write_mtok } = listed.model_price;
  const windowTokens = listed.model.context_window ?? null;
  if (input_mtok === undefined || output_mtok === undefined) return { price: null, windowTokens };

  const rates = (pick: (rate: TieredPrices) => number): Rates => {
    const readRate = (rate: number | TieredPrices) => (typeof rate === 'number' ? rate : pick(rate));
    return {
      input: readRate(input_mtok),
      output: readRate(output_mtok),
      cached: readRate(cache_read_mtok ?? input_mtok),
      cacheWrite: readRate(cache_write_mtok ?? input_mtok),
    };
  };
  const above = typeof input_mtok === 'number' ? undefined : input_mtok.tiers[0]?.start;
  const long = above === undefined ? undefined : { above, ...rates((rate) => rate.tiers.at(-1)?.price ?? rate.base) };
  return { price: { ...rates((rate) => rate.base), long }, windowTokens };
}

/** Reads `--price`: `INPUT,OUTPUT` or `INPUT,OUTPUT,CACHED`, also with slashes. */
export function parsePrice(text: string): Price {
  const rates = text
    .split(/[,/]/)
    .map((part) => (/^\s*\$?\d*\.?\d+\s*$/.test(part) ? Number(part.replace('$', '')) : -1));
  const [input, output, cached] = rates;
  if (input === undefined || output === undefined || rates.length > 3 || rates.includes(-1)) {
    throw new InputError(`"${text}" is not a price: give dollars per million tokens as INPUT,OUTPUT, such as 0.5,2.2`);
  }
  return { input, output, cached };
}

function selectRates(price: Price, inputTokens: number): Rates {
  return price.long && inputTokens > price.long.above ? price.long : price;
}

/** The cost of one call. */
export function computeCostUsd(price: Price, usage: Omit<TokenUsage, 'reasoningTokens'>): number {
  const { input, output, cached = input, cacheWrite = input } = selectRates(price, usage.inputTokens);
  const cacheWriteTokens = usage.cacheWriteTokens ?? 0;
  const uncachedTokens = Math.max(0, usage.inputTokens - usage.cachedTokens - cacheWriteTokens);
  return (
    (uncachedTokens * input +
      usage.cachedTokens * cached +
      cacheWriteTokens * cacheWrite +
      usage.outputTokens * output) /
    1e6
  );
}

/** Upper bound on the cost of a call with these token counts. */
export function computeMaxCostUsd(price: Price, inputTokens: number, outputTokens: number): number {
  const { input, output, cached = 0, cacheWrite = 0 } = selectRates(price, inputTokens);
  return (inputTokens * Math.max(input, cached, cacheWrite) + outputTokens * output) / 1e6;
}
