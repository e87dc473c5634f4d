import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import {
  type CountTokens,
  countRequestTokens,
  countTokensUpperBound,
  detectInputTruncation,
  type InputTruncation,
  loadTokenCounter,
} from '../../llm/tokens.ts';
import type { ModelRequest, TokenUsage } from '../../llm/types.ts';

export interface TokenLimitOptions {
  model: string;
  /** The context window. Some servers count the input and the output limit against it together. */
  windowTokens?: number;
  /** A fixed output limit instead of one computed per request. */
  maxOutputTokens?: number;
  reasoningEffort?: string;
  rationales?: boolean;
  /** Output tokens of a response that has one answer, whatever its unit count. */
  answerTokens?: number;
}

const defaultWindowTokens = 32_768;
/** Code and prose average about four. */
const minBytesPerToken = 2;
/** Text with more bytes per token of the window is assumed not to fit, which spares tokenizing a huge run. */
const maxBytesPerToken = 16;
/** Allows for tokenizers that produce more tokens than o200k_base. */
const tokenizerMargin = 1.2;
const reasoningTokensByEffort = new Map(
  Object.entries({ none: 128, medium: 8192, high: 16_384, xhigh: 32_768, max: 32_768 }),
);
/** Models that reason by default. */
const reasoningModelPattern = /\b(gpt-[5-9]|o[1-9]\b)/;
/** The part of the window that a computed output limit may take. */
const maxOutputShare = 0.4;
const defaultReasoningTokens = 2048;
const maxReasoningTokens = 65_536;
/** Keeps a schema with a key for each unit within providers' limits on properties and enum values. */
const maxKeyedUnits = 16;

export type TokenLimits = ReturnType<typeof createTokenLimits>;

/** Context and output token limits, adapted from responses so that a job hits each limit only once. */
export function createTokenLimits(options: TokenLimitOptions) {
  let windowTokens = options.windowTokens ?? defaultWindowTokens;
  let isWindowAssumed = options.windowTokens === undefined;
  const effort = options.reasoningEffort ?? (reasoningModelPattern.test(options.model) ? 'medium' : '');
  let reasoningTokens = reasoningTokensByEffort.get(effort) ?? defaultReasoningTokens;
  const coverage = { answered: 0, skipped: 0, incompleteResponses: 0 };
  let isKeyed = false;
  let counter: Promise<CountTokens> | undefined;
  async function countInputTokens(request: ModelRequest): Promise<number> {
    await yieldToEventLoop();
    return countRequestTokens(request, await (counter ??= loadTokenCounter()));
  }
  const estimateAnswerTokens = (unitCount: number): number =>
    options.answerTokens ?? unitCount * (options.rationales ? 70 : 24);
  const getOutputLimit = (request: ModelRequest): number => request.parameters.maxOutputTokens ?? 0;

  return {
    getWindowTokens: () => windowTokens,

    /** Whether the response schema must have a required key per unit. */
    usesKeyedSchema: () => isKeyed,

    /** Changes whenever a limit changes. */
    getVersion: (): string => `${windowTokens} ${isWindowAssumed} ${reasoningTokens} ${isKeyed}`,

    computeOutputLimit: (unitCount: number): number =>
      options.maxOutputTokens ??
      Math.min(reasoningTokens + estimateAnswerTokens(unitCount), Math.floor(windowTokens * maxOutputShare)),

    async fitsWindow(request: ModelRequest, unitCount: number): Promise<boolean> {
      const availableTokens = windowTokens - getOutputLimit(request);
      if (isKeyed && unitCount > maxKeyedUnits) return false;
      if (unitCount > 1 && estimateAnswerTokens(unitCount) > getOutputLimit(request)) return false;
      // An assumed window does not justify loading the tokenizer: an overflow error corrects it.
      const bytes = countRequestTokens(request, countTokensUpperBound);
      if (bytes > availableTokens * maxBytesPerToken) return false;
      const estimatedTokens = bytes / (isWindowAssumed ? minBytesPerToken : 1);
      return (
        estimatedTokens <= availableTokens || (await countInputTokens(request)) * tokenizerMargin <= availableTokens
      );
    },

    async recordOverflow(request: ModelRequest, statedWindow = Number.POSITIVE_INFINITY): Promise<void> {
      const size = (await countInputTokens(request)) * tokenizerMargin + getOutputLimit(request);
      isWindowAssumed = false;
      windowTokens = Math.floor(Math.min(windowTokens, statedWindow < size ? statedWindow : size * 0.7));
    },

    /** A truncated response is billed but unusable, so the output limit stays well above observed usage. */
    recordOutputTokens(outputTokens: number, unitCount: number): void {
      const usedReasoningTokens = outputTokens - estimateAnswerTokens(unitCount);
      while (usedReasoningTokens > reasoningTokens * 0.6 && reasoningTokens < maxReasoningTokens) reasoningTokens *= 2;
    },

    /** The keyed schema costs tokens and prompt cache hits, so only models that omit many units get it. */
    recordCoverage(answered: number, unitCount: number): void {
      coverage.answered += answered;
      coverage.skipped += unitCount - answered;
      if (answered < unitCount) coverage.incompleteResponses++;
      isKeyed ||= coverage.incompleteResponses >= 2 && coverage.skipped > coverage.answered / 2;
    },

    /** Some servers silently drop input that exceeds their window. Lowers the window to what the server read. */
    async detectTruncation(request: ModelRequest, usage: TokenUsage | null): Promise<InputTruncation | null> {
      const truncation = await detectInputTruncation(request, usage);
      if (!truncation) return null;
      isWindowAssumed = false;
      windowTokens = Math.min(
        windowTokens,
        truncation.readTokens + Math.min(getOutputLimit(request), Math.floor(truncation.readTokens * maxOutputShare)),
      );
      return truncation;
    },
  };
}
