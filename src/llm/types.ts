export interface ToolCall {
  id: string;
  name: string;
  /** Raw model output, which may not be valid JSON. */
  arguments: string;
  /** Gemini's thought signature, which must be sent back with the call. */
  extraContent?: unknown;
}

export interface AssistantMessage {
  role: 'assistant';
  content: string;
  toolCalls: ToolCall[];
  /** Responses API items that must be sent back unchanged: encrypted reasoning, and messages with a `phase`. */
  replay?: unknown[];
  /** Chat Completions reasoning fields, which must be sent back under the names that the server used. */
  reasoningFields?: Record<string, unknown>;
}

export type Message =
  | { role: 'system' | 'user'; content: string }
  | AssistantMessage
  | { role: 'tool'; toolCallId: string; content: string };

export interface ToolDefinition {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: Record<string, unknown>;
}

/** A parameter that is absent here is absent from the request. */
export interface ModelParameters {
  temperature?: number;
  topP?: number;
  reasoningEffort?: string;
  maxOutputTokens?: number;
}

export interface ModelRequest {
  model: string;
  /** Chat Completions unless set. */
  api?: 'chat' | 'responses';
  messages: Message[];
  tools?: ToolDefinition[];
  responseSchema?: { name: string; schema: Record<string, unknown> };
  parameters: ModelParameters;
  /** Indexes of the messages after which to set a cache breakpoint. */
  cacheAfter?: number[];
}

/** Cached and reasoning tokens are parts of the two totals. */
export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
  reasoningTokens: number;
  /** Input that was written to the provider's cache, which some bill at a higher rate. */
  cacheWriteTokens?: number;
}

export interface ModelResponse {
  message: AssistantMessage;
  reasoning: string;
  finish: 'stop' | 'length' | 'refused';
  /** Null when the endpoint reports none. */
  usage: TokenUsage | null;
}

export interface ModelFailure {
  kind:
    | 'rate-limit'
    | 'unavailable'
    | 'timeout'
    | 'overflow'
    | 'parameter'
    | 'auth'
    | 'quota'
    /** The provider rejected this request for any other reason. */
    | 'rejected'
    /** Not sent, because its maximum cost exceeds the remaining budget. */
    | 'budget'
    | 'aborted';
  /** The API key is redacted. */
  message: string;
  retryAfterMs?: number;
  /** The parameter that the endpoint refused. */
  parameter?: string;
  /** The context window, when an overflow error states it. */
  windowTokens?: number;
  /** Rejected by a content filter, so other requests may succeed. */
  filtered?: boolean;
  /** No connection could be made. */
  unreachable?: boolean;
  /** The request may have been billed although no usable response arrived. */
  maybeBilled?: boolean;
}

/** The raw request and response bodies. */
export interface Exchange {
  /** Absent from a batch's results. */
  request?: Uint8Array;
  response: unknown;
}

export type ModelResult = ({ ok: true; response: ModelResponse } | { ok: false; failure: ModelFailure }) & {
  exchange?: Exchange;
  /** Milliseconds until the rate limit resets, when the headers report it exhausted. */
  rateLimitResetMs?: number;
};

export interface ModelClient {
  /** Retries retryable failures a bounded number of times. Provider failures are returned, not thrown. */
  complete(request: ModelRequest, signal?: AbortSignal): Promise<ModelResult>;
}
