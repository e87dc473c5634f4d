import { describe, expect, onTestFinished, test } from 'vitest';
import { chatTransport } from '../../src/llm/chat.ts';
import { createModelClient } from '../../src/llm/client.ts';
import { detectProviderCompat } from '../../src/llm/compat.ts';
import { reserveRefusingPort } from '../cli/refusing-port.ts';
import { waitUntil } from '../support/http.ts';
import { errors, startScriptedEndpoint } from '../support/scripted-endpoint.ts';

const hello = { model: 'm', messages: [{ role: 'user', content: 'Hello' }], parameters: {} };

async function setUpClient(handler, options = {}) {
  const endpoint = await startScriptedEndpoint({ handler });
  onTestFinished(endpoint.close);
  const client = createModelClient(endpoint, { backoffMs: 1, attempts: 3, ...options });
  return { endpoint, ask: (request = {}, signal?) => client.complete({ ...hello, ...request }, signal) };
}

describe.each(['chat', 'responses'])('over %s', (api) => {
  test('a tool call, its reasoning and its usage are decoded, and the history is encoded again', async () => {
    const usage = { input: 90, output: 20, cached: 40, cacheWrites: 30, reasoning: 5 };
    const toolCalls = [{ id: 'c1', name: 'bash', arguments: '{"command": "ls' }];
    const { ask, endpoint } = await setUpClient(() => ({ reasoning: 'Look first', toolCalls, usage }));
    const tools = [{ name: 'bash', description: 'Runs a command', parameters: { type: 'object' } }];
    const { response } = await ask({ api, tools });
    expect(response).toMatchObject({
      message: { toolCalls },
      reasoning: 'Look first',
      finish: 'stop',
      usage: { inputTokens: 90, outputTokens: 20, cachedTokens: 40, cacheWriteTokens: 30, reasoningTokens: 5 },
    });

    await ask({ api, tools, messages: [response.message, { role: 'tool', toolCallId: 'c1', content: 'a.py' }] });
    const second = endpoint.requests[1];
    expect(second.tools).toEqual(['bash']);
    expect(second.messages.at(-1)).toEqual({ role: 'tool', content: 'a.py' });
    expect(JSON.stringify(second.body)).toContain('invalid_arguments');
    expect(JSON.stringify(second.body).includes('sealed:Look first')).toBe(api === 'responses');
  });

  test('parameters that were not set are absent', async () => {
    const { ask, endpoint } = await setUpClient(undefined);
    await ask({ api });
    const expected = api === 'chat' ? ['model', 'messages'] : ['model', 'store', 'input'];
    expect(Object.keys(endpoint.requests[0].body)).toEqual(expected);
  });

  test.each([
    [{ content: '{"lab', finish: 'length' }, 'length'],
    [{ content: '{"lab', finish: 'content_filter' }, 'refused'],
    [{ refusal: 'No' }, 'refused'],
  ])('%j finishes as %s', async (response, finish) => {
    const { ask } = await setUpClient(() => ({ ...response, usage: null }));
    expect((await ask({ api })).response).toMatchObject({ finish, usage: null });
  });

  test('the cache ends after the system message, on models that take the marker', async () => {
    const { ask, endpoint } = await setUpClient(undefined);
    const messages = [{ role: 'system', content: 'Rubric' }, ...hello.messages];
    for (const model of ['gpt-5.5', 'gpt-5.6-luna']) await ask({ api, model, messages, cacheAfter: [0] });
    expect(endpoint.requests.map(({ body }) => JSON.stringify(body).includes('breakpoint'))).toEqual([false, true]);
  });

  test('a server that refuses the cache marker is asked without it', async () => {
    const { ask, endpoint } = await setUpClient(({ messages }) =>
      messages[0].endsCache ? errors.parameter('prompt_cache_breakpoint') : undefined,
    );
    expect([(await ask({ api, model: 'gpt-6-sol', cacheAfter: [0] })).ok, endpoint.counts.calls]).toEqual([true, 2]);
  });
});

const buildFlatError = (message) => ({ status: 400, body: { object: 'error', message } });
const buildNestedError = (status, error, headers?) => ({ status, body: { error }, headers });

test.each([
  ['spent quota', errors.quota(), { kind: 'quota' }, 1],
  ...['organization_spend', 'project_spend', 'organization_usage'].map((limit) => [
    `a limit on ${limit}`,
    buildNestedError(429, { code: `${limit}_limit_exceeded`, message: 'Limit reached' }),
    { kind: 'quota' },
    1,
  ]),
  [
    'a request to slow down',
    buildNestedError(429, { code: 'slow_down' }, { 'retry-after': '0' }),
    { kind: 'rate-limit' },
    30,
  ],
  ['a request timeout', buildNestedError(408, { message: 'Timeout' }), { kind: 'unavailable' }, 3],
  ['a conflict', buildNestedError(409, { message: 'Busy' }), { kind: 'unavailable' }, 3],
  ['a refused effort', errors.parameter('reasoning_effort'), { kind: 'parameter', parameter: 'reasoning_effort' }, 1],
  [
    'overflow in words',
    buildNestedError(400, { message: 'Your input exceeds the context window' }),
    { kind: 'overflow' },
    1,
  ],
  [
    'overflow with the output at SGLang',
    buildFlatError("Requested token count exceeds the model's maximum context length of 8192 tokens."),
    { kind: 'overflow', windowTokens: 8192 },
    1,
  ],
  ['no credit', buildNestedError(402, { message: 'Insufficient credits' }), { kind: 'quota' }, 1],
  ['a wait of a day', buildNestedError(429, { message: 'Slow' }, { 'retry-after': '86400' }), { kind: 'quota' }, 1],
  ['a refused value', errors.parameter('temperature'), { kind: 'parameter', parameter: 'temperature' }, 1],
  [
    'an unknown model',
    buildNestedError(404, { message: 'model "m" not found' }),
    { kind: 'parameter', parameter: 'model' },
    1,
  ],
  ['overflow at OpenAI', errors.overflow(4096), { kind: 'overflow', windowTokens: 4096 }, 1],
  [
    'overflow at SGLang',
    buildFlatError("The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
    { kind: 'overflow', windowTokens: 8192 },
    1,
  ],
  [
    'overflow at llama.cpp',
    buildNestedError(400, {
      type: 'exceed_context_size_error',
      message: 'It exceeds the available context size (4096 tokens)',
    }),
    { kind: 'overflow', windowTokens: 4096 },
    1,
  ],
  [
    'overflow at Anthropic',
    buildNestedError(400, { message: 'prompt is too long: 210000 tokens > 200000 maximum' }),
    { kind: 'overflow', windowTokens: 200000 },
    1,
  ],
  ['a flat error', buildFlatError('Bad template'), { kind: 'rejected', message: 'HTTP 400: Bad template' }, 1],
  ['an error under 200', buildNestedError(200, { code: 502, message: 'Upstream died' }), { kind: 'unavailable' }, 3],
  ['a page from a proxy', { status: 502, body: '<h1>Bad gateway</h1>' }, { kind: 'unavailable' }, 3],
  ['a body that is not JSON', { body: '{"choi' }, { kind: 'unavailable', maybeBilled: true }, 3],
  ['a cut connection', { fault: 'drop' }, { kind: 'unavailable', maybeBilled: true }, 3],
  ['an endless rate limit', errors.rateLimit(1), { kind: 'rate-limit' }, 30],
])('%s is returned as a failure, and retried only if retryable', async (_, response, failure, calls) => {
  const { ask, endpoint } = await setUpClient(() => response);
  expect(await ask()).toMatchObject({ ok: false, failure });
  expect(endpoint.counts.calls).toBe(calls);
});

test.each(['hang', 'stall'])('a %s ends at the timeout', async (fault) => {
  const { ask, endpoint } = await setUpClient(() => ({ fault }), { timeoutMs: 200, attempts: 1 });
  expect((await ask()).failure).toMatchObject({ kind: 'timeout', maybeBilled: true });
  await waitUntil(() => endpoint.counts.inFlight === 0);
});

test('a refused connection was not billed', async () => {
  const client = createModelClient({ baseUrl: `http://127.0.0.1:${await reserveRefusingPort()}/v1` }, { backoffMs: 1 });
  expect((await client.complete(hello)).failure).toMatchObject({ kind: 'unavailable', maybeBilled: false });
});

test('a signal stops a call', async () => {
  const stop = new AbortController();
  const { ask } = await setUpClient(() => {
    stop.abort();
    return { fault: 'hang' };
  });
  expect((await ask({}, stop.signal)).failure.kind).toBe('aborted');
});

test('an echoed API key is redacted', async () => {
  const { ask } = await setUpClient((request) => errors.badKey(request.headers.authorization));
  expect((await ask()).failure).toEqual({
    kind: 'auth',
    message: 'HTTP 401: Incorrect API key provided: Bearer [key]',
  });
});

test('Retry-After is honoured, and middlewares see every attempt', async () => {
  const seen = [];
  const middleware = (next) => ({
    complete: (request) => next.complete(request).finally(() => seen.push(request.model)),
  });
  const { ask, endpoint } = await setUpClient(({ index }) => (index === 0 ? errors.rateLimit(300) : undefined), {
    middlewares: [middleware],
  });
  expect((await ask()).ok).toBe(true);
  expect(endpoint.requests[1].at - endpoint.requests[0].at).toBeGreaterThanOrEqual(295);
  expect(seen).toEqual(['m', 'm']);
});

test.each([
  [{ 'retry-after': '120' }, 120_000],
  [{ 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '6m0s' }, 360_000],
])('a wait of minutes is read from %j', async (headers, retryAfterMs) => {
  const { ask } = await setUpClient(() => buildNestedError(503, { message: 'Overloaded' }, headers), { attempts: 1 });
  expect((await ask()).failure).toMatchObject({ retryAfterMs });
});

test('a response with an unknown incomplete reason counts as truncated', async () => {
  const { ask } = await setUpClient(() => ({ content: '{"lab', finish: 'some_new_reason' }));
  expect((await ask({ api: 'responses' })).response.finish).toBe('length');
});

test('the max_tokens fallback is remembered for later requests', async () => {
  const { ask, endpoint } = await setUpClient(({ body }) =>
    body.max_completion_tokens ? errors.parameter('max_completion_tokens') : undefined,
  );
  for (const maxOutputTokens of [10, 20]) await ask({ parameters: { maxOutputTokens } });
  expect(endpoint.requests.map(({ body }) => body.max_tokens)).toEqual([undefined, 10, 20]);
});

test.each([
  { content: 'Yes', reasoning_content: 'Hm' },
  { content: 'Yes', reasoning: 'Hm' },
  { content: '<think>Hm</think>\nYes' },
])('reasoning is kept apart in %j', async (message) => {
  const { ask } = await setUpClient(() => ({ body: { choices: [{ message }] } }));
  expect((await ask()).response).toMatchObject({ reasoning: 'Hm', message: { content: 'Yes' } });
});

test('an exhausted rate limit is read from the headers of a successful response', async () => {
  const headers = { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '1m0.5s' };
  const { ask } = await setUpClient(() => ({ content: 'Yes', headers }));
  expect((await ask()).rateLimitResetMs).toBe(60_500);
});

test.each([
  ['http://localhost:11434/v1', { max_tokens: 9 }],
  [
    'https://openrouter.ai/api/v1',
    { max_completion_tokens: 9, plugins: [{ id: 'context-compression', enabled: false }] },
  ],
])('a request for %s uses the compatibility flags of that provider', (baseUrl, fields) => {
  expect(
    chatTransport.encode({ ...hello, parameters: { maxOutputTokens: 9 } }, detectProviderCompat({ baseUrl })),
  ).toMatchObject(fields);
});
