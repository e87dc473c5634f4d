import { clamp, sumBy } from 'es-toolkit';
import { type ClientMiddleware, createModelClient } from '../llm/client.ts';
import type { ProviderConfig } from '../llm/provider.ts';
import { readServerContextTokens } from '../llm/server-context.ts';
import { detectInputTruncation } from '../llm/tokens.ts';
import type {
  Message,
  ModelClient,
  ModelFailure,
  ModelRequest,
  ModelResponse,
  ModelResult,
  TokenUsage,
} from '../llm/types.ts';
import type { HarnessConfig } from './config.ts';
import type { CallCost, RunStop } from './events.ts';

/** A request that leaves fewer output tokens than this counts as a context overflow. */
const minOutputTokens = 1024;
/** Upper bound on endpoint tokens per local token; a larger ratio indicates incorrect usage data. */
const maxTokenRatio = 2;
/** A request this close to the window can exceed it by the endpoint's tokenizer. */
const nearWindowShare = 0.9;
const maxCharsPerEstimatedToken = 4.2;

export interface AgentClient extends ModelClient {
  /** Returns the context length that the server states for `model`, or null. */
  readContextTokens?(model: string): Promise<number | null>;
}

type ModelInput = Pick<ModelRequest, 'messages' | 'tools' | 'cacheAfter'>;
type TimedResult = ModelResult & { attemptMs?: number };

const attemptTimingMiddleware: ClientMiddleware = (next) => ({
  async complete(request, signal): Promise<TimedResult> {
    const start = performance.now();
    return { ...(await next.complete(request, signal)), attemptMs: performance.now() - start };
  },
});

/**
 * Creates the client for one run. It reports the duration of the final attempt, so that backoff and retries are
 * excluded from the agent timeout. After the first success it retries for about a minute.
 */
export function createAgentClient(endpoint: ProviderConfig, middlewares: ClientMiddleware[] = []): AgentClient {
  const options = { middlewares: [...middlewares, attemptTimingMiddleware] };
  const retryingClient = createModelClient(endpoint, { ...options, attempts: 8 });
  let client = createModelClient(endpoint, options);
  return {
    readContextTokens: (model) => readServerContextTokens(endpoint, model),
    async complete(request, signal) {
      const result = await client.complete(request, signal);
      if (result.ok) client = retryingClient;
      return result;
    },
  };
}

/** A model call failed, which ends the run. */
export class ModelStopError extends Error {
  readonly stop: RunStop;

  constructor(stop: RunStop) {
    super(stop.detail);
    this.stop = stop;
  }
}

/** Sends all model requests of one run: turns and summaries. */
export class AgentModelSession {
  /** Time spent on rate limits and failed attempts. */
  waitedMs = 0;
  /** Endpoint tokens per local token in the last call. */
  private tokenRatio = 1;
  private endpointContext: number;
  private firstInputTokens: number | undefined;
  private lastInput: { tokens: number; chars: number } | undefined;
  private readonly client: AgentClient;
  private readonly config: HarnessConfig;
  private readonly signal: AbortSignal | undefined;

  constructor(client: AgentClient, config: HarnessConfig, signal?: AbortSignal) {
    this.client = client;
    this.config = config;
    this.signal = signal;
    this.endpointContext = config.limits.endpoint_context ?? Number.POSITIVE_INFINITY;
  }

  /** Reads the server's context length. Throws `ModelStopError` if it is below a window that the user specified. */
  async checkContextLength(): Promise<void> {
    const statedTokens = await this.client.readContextTokens?.(this.config.model.name);
    this.endpointContext = Math.min(this.endpointContext, statedTokens ?? Number.POSITIVE_INFINITY);
    if (!this.config.isWindowDefault && this.endpointContext < this.config.window) throw this.createSmallContextError();
  }

  toEndpointTokens(localTokens: number): number {
    return Math.ceil(localTokens * this.tokenRatio);
  }

  toLocalTokens(endpointTokens: number): number {
    return Math.floor(endpointTokens / this.tokenRatio);
  }

  /** Throws `ModelStopError` instead of sending a request that exceeds the window. */
  async requestCompletion(
    input: ModelInput,
    localTokens: number,
  ): Promise<{ response: ModelResponse; cost: CallCost }> {
    const { window, limits } = this.config;
    const requestTokens = this.toEndpointTokens(localTokens);
    if (requestTokens > window) {
      const detail = `The next request would take ${requestTokens} tokens, and the window is ${window}`;
      throw new ModelStopError({ reason: 'context_overflow', detail });
    }

    const minAllowance = Math.min(minOutputTokens, limits.max_output_tokens);
    for (let maxAllowance = limits.max_output_tokens; ;) {
      const allowance = clamp(this.endpointContext - requestTokens, minAllowance, maxAllowance);
      const result = await this.sendRequest(input, allowance);
      if (result.ok) {
        const { usage, finish } = result.response;
        if (usage) await this.checkInputTruncation(input, usage);
        const isCutByContext =
          finish === 'length' && allowance < limits.max_output_tokens && this.endpointContext < window;
        if (isCutByContext) throw this.createSmallContextError();
        if (usage)
          this.tokenRatio = clamp(usage.inputTokens / localTokens, getMinTokenRatio(input.messages), maxTokenRatio);
        return { response: result.response, cost: { requestTokens, usage } };
      }
      const { failure } = result;
      if (failure.kind !== 'overflow') throw new ModelStopError(toRunStop(failure));
      this.endpointContext = failure.windowTokens ?? this.endpointContext;
      if (allowance === minAllowance) {
        // Only a request that fills the window is the model's overflow. A smaller one is the server's limit.
        const fillsWindow = Number.isFinite(this.endpointContext)
          ? this.endpointContext >= window
          : requestTokens + allowance >= window * nearWindowShare;
        if (!fillsWindow) throw this.createSmallContextError(failure.message);
        throw new ModelStopError({ reason: 'context_overflow', detail: failure.message });
      }
      // Some endpoints count the output allowance against the context length, so retry with a smaller one.
      maxAllowance = Math.max(minAllowance, Math.floor(allowance / 2));
    }
  }

  /** A response to a truncated request would be attributed to the tier under test, so it ends the run with no outcome. */
  private async checkInputTruncation({ messages }: ModelInput, usage: TokenUsage): Promise<void> {
    const current = { tokens: usage.inputTokens, chars: sumBy(messages, ({ content }) => content.length) };
    const previous = this.lastInput;
    this.lastInput = current;
    // Some gateways report a constant, or an estimate from the character count, instead of the tokens read.
    if (current.tokens === this.firstInputTokens) return;
    this.firstInputTokens ??= current.tokens;
    const hasStoppedGrowing = previous && current.chars > previous.chars && current.tokens <= previous.tokens;
    if (!hasStoppedGrowing && current.tokens * maxCharsPerEstimatedToken >= current.chars) return;

    const truncation = await detectInputTruncation({ messages }, usage);
    if (!truncation) return;
    const message = `The endpoint read only ${truncation.readTokens} of about ${truncation.sentTokens} tokens. Raise its context length to the window`;
    throw new ModelStopError(toRunStop({ kind: 'parameter', message }));
  }

  private createSmallContextError(serverMessage?: string): ModelStopError {
    const { window } = this.config;
    const length = this.endpointContext < window ? ` (${this.endpointContext} tokens)` : '';
    const message = `The server's context length${length} is below window (${window}). Raise the context length, or lower window`;
    return new ModelStopError(
      toRunStop({ kind: 'parameter', message: serverMessage ? `${message}. ${serverMessage}` : message }),
    );
  }

  private async sendRequest(input: ModelInput, maxOutputTokens: number): Promise<ModelResult> {
    const { model, limits } = this.config;
    const parameters = {
      temperature: limits.temperature ?? undefined,
      topP: limits.top_p ?? undefined,
      reasoningEffort: model.reasoningEffort,
      maxOutputTokens,
    };
    const start = performance.now();
    const result: TimedResult = await this.client.complete(
      { model: model.name, api: model.api, ...input, parameters },
      this.signal,
    );
    if (result.attemptMs !== undefined) this.waitedMs += performance.now() - start - result.attemptMs;
    return result;
  }
}

/** The local count is a lower bound, except for echoed reasoning, which some chat templates drop. */
function getMinTokenRatio(messages: Message[]): number {
  const reasoningChars = sumBy(messages, (message) =>
    message.role === 'assistant' && message.reasoningFields ? JSON.stringify(message.reasoningFields).length : 0,
  );
  return reasoningChars === 0 ? 1 : 1 - reasoningChars / JSON.stringify(messages).length;
}

function toRunStop(failure: ModelFailure): RunStop {
  const { kind, message } = failure;
  if (kind === 'aborted') return { reason: 'cancelled' };
  return { reason: kind === 'budget' ? 'budget' : 'model_error', detail: message + getRemedy(failure), failure };
}

function getRemedy({ message, parameter }: ModelFailure): string {
  if (message.includes('/v1/responses')) return ' (set the api to responses)';
  const optional = parameter === 'temperature' || parameter === 'top_p';
  return optional ? ` (set the limit ${parameter} to none, to leave it out)` : '';
}
