type MessageContent = string | null | { text: string; prompt_cache_breakpoint?: unknown }[];

interface InputItem {
  role?: string;
  type?: string;
  content?: MessageContent;
  output?: MessageContent;
}

/** A Chat Completions or Responses request. */
export interface RequestBody extends Record<string, unknown> {
  messages?: InputItem[];
  input?: InputItem[];
  tools?: ({ name: string } | { function: { name: string } })[];
}

type EncodedCall = Record<'id' | 'name' | 'arguments', string>;
type EncodedUsage = NonNullable<ScriptedResponse['usage']> & { input: number; output: number };

export interface ScriptedRequest {
  /** Counted from 0, in order of arrival. */
  index: number;
  at: number;
  api: 'chat' | 'responses';
  headers: Record<string, unknown>;
  /** As it was sent. */
  body: RequestBody;
  /** The same for both APIs. A tool's result has the role `tool`. */
  messages: { role: string; content: string; endsCache?: true }[];
  /** The names of the tools on offer. */
  tools: string[];
  /** The units in a judge request, and the allowed label symbols. */
  units: { unit: number; text: string }[];
  symbols: string[];
}

export interface ScriptedResponse {
  content?: string;
  /** Arguments that are a string are sent as they are, so they may be broken JSON. */
  toolCalls?: { name: string; arguments: unknown; id?: string }[];
  reasoning?: string;
  refusal?: string;
  finish?: 'length' | 'content_filter';
  /** A token for every four characters unless given. Null reports none. */
  usage?: { input?: number; output?: number; cached?: number; cacheWrites?: number; reasoning?: number } | null;
  status?: number;
  headers?: Record<string, string>;
  /** Sent in place of a completion. */
  body?: unknown;
  delayMs?: number;
  /** `hang`: no response; `stall`: headers and a partial body; `drop`: destroy the connection. */
  fault?: 'hang' | 'stall' | 'drop';
}

/** The label that the unit's text specifies as `expect:SYMBOL`; otherwise the labels in rotation. */
function getExpectedLabel({ unit, text }: ScriptedRequest['units'][number], symbols: string[]): string {
  return /expect:(\w+)/.exec(text)?.[1] ?? symbols[(unit - 1) % symbols.length] ?? '';
}

export function buildLabelsResponse(request: ScriptedRequest, choose = getExpectedLabel): ScriptedResponse {
  if (request.units.length === 0) return { content: 'Done.' };
  const withReasons = request.messages[0]?.content.includes('"why"');
  const labels = request.units.map((unit) => ({
    unit: unit.unit,
    ...(withReasons && { why: `Scripted reason ${unit.unit}` }),
    label: choose(unit, request.symbols),
  }));
  return { content: JSON.stringify({ labels }) };
}

/** The response to a request about a whole run. */
export const buildEntryResponse = (entry: object): ScriptedResponse => ({
  content: JSON.stringify({ labels: [{ unit: 1, ...entry }] }),
});

const buildErrorResponse = (status: number, fields: object, headers = {}): ScriptedResponse => ({
  status,
  headers,
  body: { error: fields },
});

/** Errors in the shapes that providers give them. */
export const errors = {
  rateLimit: (waitMs = 20) =>
    buildErrorResponse(
      429,
      { code: 'rate_limit_exceeded', message: 'Rate limit reached' },
      { 'retry-after-ms': String(waitMs) },
    ),
  quota: () =>
    buildErrorResponse(429, {
      type: 'insufficient_quota',
      code: 'credit_balance_exhausted',
      message: 'Your quota is used up',
    }),
  badKey: (key = '') =>
    buildErrorResponse(401, { code: 'invalid_api_key', message: `Incorrect API key provided: ${key}` }),
  server: () => buildErrorResponse(500, { type: 'server_error', message: 'The server had an error' }),
  parameter: (param: string) =>
    buildErrorResponse(400, {
      code: 'unsupported_value',
      param,
      message: `Unsupported value: '${param}' with this model`,
    }),
  needsResponses: () =>
    buildErrorResponse(400, {
      param: 'reasoning_effort',
      message: 'Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses',
    }),
  overflow: (window = 8192) =>
    buildErrorResponse(400, {
      code: 'context_length_exceeded',
      message: `This model's maximum context length is ${window} tokens`,
    }),
};

function readContent(content: MessageContent | undefined) {
  if (!Array.isArray(content)) return { content: content ?? '' };
  const endsCache = content.some((part) => part.prompt_cache_breakpoint);
  return { content: content.map((part) => part.text).join(''), ...(endsCache && { endsCache }) } as const;
}

export function parseScriptedRequest(
  path: string,
  body: RequestBody,
  headers: ScriptedRequest['headers'],
  index: number,
): ScriptedRequest {
  const messages = (body.messages ?? body.input ?? [])
    .filter((item) => item.role || item.type === 'function_call_output')
    .map((item) => ({ role: item.role ?? 'tool', ...readContent(item.content ?? item.output) }));
  const labelList = /^Labels:\n((?:.+\n)+)/m.exec(messages[0]?.content ?? '')?.[1] ?? '';
  const symbols = [...labelList.matchAll(/^(.+?) = /gm)].map(([, symbol = '']) => symbol);
  const units = symbols.length === 0 ? [] : [...(messages[1]?.content ?? '').matchAll(/^#(\d+)\n((?:[^#\n].*\n?)*)/gm)];
  return {
    index,
    at: Date.now(),
    api: path.endsWith('/responses') ? 'responses' : 'chat',
    headers,
    body,
    messages,
    tools: (body.tools ?? []).map((tool) => ('name' in tool ? tool : tool.function).name),
    units: units.map(([, unit, text = '']) => ({ unit: Number(unit), text })),
    symbols,
  };
}

export function encodeScriptedResponse(request: ScriptedRequest, scripted: ScriptedResponse): unknown {
  if (scripted.body !== undefined) return scripted.body;
  const calls = (scripted.toolCalls ?? []).map((call, index) => ({
    id: call.id ?? `call_${request.index}_${index}`,
    name: call.name,
    arguments: typeof call.arguments === 'string' ? call.arguments : JSON.stringify(call.arguments),
  }));
  const estimateTokens = (texts: string[]) => Math.ceil(texts.reduce((sum, text) => sum + text.length, 0) / 4);
  const usage = scripted.usage !== null && {
    input: estimateTokens(request.messages.map((message) => message.content)),
    output: estimateTokens([scripted.content ?? '', ...calls.map((call) => call.arguments)]),
    cached: 0,
    reasoning: 0,
    ...scripted.usage,
  };
  const encodeBody = request.api === 'chat' ? encodeCompletion : encodeResponsesBody;
  return { id: `reply_${request.index}`, model: request.body.model, ...encodeBody(scripted, calls, usage) };
}

function encodeCompletion(
  { content, reasoning, refusal, finish }: ScriptedResponse,
  calls: EncodedCall[],
  usage: EncodedUsage | false,
) {
  const toolCalls = calls.map(({ id, ...call }) => ({ id, type: 'function', function: call }));
  const message = { role: 'assistant', content: content ?? null, reasoning, refusal };
  return {
    object: 'chat.completion',
    choices: [
      {
        index: 0,
        finish_reason: finish ?? (calls.length > 0 ? 'tool_calls' : 'stop'),
        message: calls.length > 0 ? { ...message, tool_calls: toolCalls } : message,
      },
    ],
    ...(usage && {
      usage: {
        prompt_tokens: usage.input,
        completion_tokens: usage.output,
        total_tokens: usage.input + usage.output,
        prompt_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrites },
        completion_tokens_details: { reasoning_tokens: usage.reasoning },
      },
    }),
  };
}

function encodeResponsesBody(
  { content, reasoning, refusal, finish }: ScriptedResponse,
  calls: EncodedCall[],
  usage: EncodedUsage | false,
) {
  const summary = [{ type: 'summary_text', text: reasoning }];
  const part = refusal ? { type: 'refusal', refusal } : { type: 'output_text', text: content };
  return {
    object: 'response',
    created_at: 1_800_000_000,
    status: finish ? 'incomplete' : 'completed',
    error: null,
    incomplete_details: finish ? { reason: finish === 'length' ? 'max_output_tokens' : finish } : null,
    output: [
      ...(reasoning ? [{ type: 'reasoning', id: 'rs_1', summary, encrypted_content: `sealed:${reasoning}` }] : []),
      ...(content || refusal ? [{ type: 'message', role: 'assistant', content: [part] }] : []),
      ...calls.map(({ id, ...call }) => ({ type: 'function_call', call_id: id, ...call })),
    ],
    ...(usage && {
      usage: {
        input_tokens: usage.input,
        output_tokens: usage.output,
        total_tokens: usage.input + usage.output,
        input_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrites },
        output_tokens_details: { reasoning_tokens: usage.reasoning },
      },
    }),
  };
}
