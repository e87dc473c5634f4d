import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { chatTransport } from '../../src/llm/chat.ts';
import { createModelClient } from '../../src/llm/client.ts';
import { detectProviderCompat } from '../../src/llm/compat.ts';
import { readServerContextTokens } from '../../src/llm/server-context.ts';
import { detectInputTruncation, loadTokenCounter } from '../../src/llm/tokens.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';

const hello = { model: 'm', messages: [{ role: 'user', content: 'Hello' }], parameters: {} };

async function setUpEndpoint(options) {
  const endpoint = await startScriptedEndpoint(options);
  onTestFinished(endpoint.close);
  const client = createModelClient(endpoint, { backoffMs: 1, attempts: 1 });
  return { endpoint, complete: (request = {}) => client.complete({ ...hello, ...request }) };
}

test.each([
  [
    'OpenAI',
    429,
    {
      error: {
        code: 'rate_limit_exceeded',
        message: 'Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 45000.',
      },
    },
    30_000,
  ],
  [
    'vLLM',
    400,
    { error: { message: 'max_completion_tokens=16384 cannot be greater than max_model_len=max_total_tokens=8192.' } },
    8192,
  ],
  ['SGLang', 400, { object: 'error', message: 'max_completion_tokens is too large: 16384.' }, undefined],
  [
    'SGLang',
    400,
    { object: 'error', message: 'Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).' },
    8186,
  ],
  [
    'Gemini',
    400,
    [
      {
        error: {
          code: 400,
          message: 'The input token count (9000) exceeds the maximum number of tokens allowed (8000).',
        },
      },
    ],
    8000,
  ],
  [
    'Ollama',
    400,
    { error: { message: 'the prompt is longer than the context length currently available' } },
    undefined,
  ],
  [
    'OpenRouter',
    400,
    {
      error: {
        message: 'Provider returned error',
        metadata: { raw: '{"message": "prompt is too long: 9 tokens > 7000 maximum"}' },
      },
    },
    7000,
  ],
])("%s's %i is a context overflow, sent once", async (_, status, body, windowTokens) => {
  const { complete, endpoint } = await setUpEndpoint({ handler: () => ({ status, body }) });
  expect((await complete()).failure).toMatchObject({ kind: 'overflow', windowTokens });
  expect(endpoint.counts.calls).toBe(1);
});

test("Mistral's error object is readable", async () => {
  const body = { object: 'error', message: { detail: [{ msg: 'Extra inputs are not permitted' }] } };
  const { complete } = await setUpEndpoint({ handler: () => ({ status: 422, body }) });
  expect((await complete()).failure.message).toContain('Extra inputs are not permitted');
});

test("llama-server's shared context error is retried as a rate limit", async () => {
  const overload = { status: 500, body: { error: { message: 'Context size has been exceeded.' } } };
  const { complete } = await setUpEndpoint({ handler: ({ index }) => (index < 3 ? overload : undefined) });
  expect((await complete()).ok).toBe(true);
});

test('chat reasoning fields and thought signatures are sent back unchanged, and unlisted tokens are output', async () => {
  const message = {
    role: 'assistant',
    reasoning_content: '',
    reasoning_details: [{ type: 'reasoning.encrypted', data: 'abc' }],
    tool_calls: [
      {
        id: 'c1',
        type: 'function',
        function: { name: 'bash', arguments: '{}' },
        extra_content: { google: { thought_signature: 's' } },
      },
    ],
  };
  const body = { choices: [{ message }], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 915 } };
  const { complete, endpoint } = await setUpEndpoint({ handler: () => ({ body }) });
  const { response } = await complete();
  expect(response.usage).toMatchObject({ outputTokens: 905, reasoningTokens: 900 });
  await complete({ messages: [response.message] });
  expect(endpoint.requests[1].body.messages).toEqual([message]);
});

test('Responses messages are sent back with their phase, and one that reaches the output limit is truncated', async () => {
  const messages = [
    { role: 'assistant', content: 'Looking.', phase: 'commentary' },
    { role: 'assistant', content: 'Done.', phase: 'final_answer' },
  ];
  const output = messages.map(({ content, phase }) => ({ type: 'message', phase, content: [{ text: content }] }));
  const body = { status: 'completed', output, usage: { input_tokens: 9, output_tokens: 16 } };
  const { complete, endpoint } = await setUpEndpoint({ handler: () => ({ body }) });
  const { response } = await complete({ api: 'responses', parameters: { maxOutputTokens: 17 } });
  const second = await complete({
    api: 'responses',
    messages: [response.message],
    parameters: { maxOutputTokens: 16 },
  });
  expect(endpoint.requests[1].body.input).toEqual(messages);
  expect([response.finish, second.response.finish]).toEqual(['stop', 'length']);
});

test('only OpenAI is sent `store: false` over chat', () => {
  const encodeRequest = (baseUrl) => chatTransport.encode(hello, detectProviderCompat({ baseUrl }));
  expect(encodeRequest('https://api.openai.com/v1').store).toBe(false);
  expect(encodeRequest('https://api.mistral.ai/v1')).not.toHaveProperty('store');
});

test('HTTP_PROXY carries calls to a remote host, and not those to loopback', async () => {
  const { complete, endpoint } = await setUpEndpoint({});
  const { port } = new URL(endpoint.baseUrl);
  const targets = [];
  // The proxy relays everything to the scripted endpoint, so the reserved name is never resolved.
  const proxy = createServer((request, response) => {
    targets.push(new URL(request.url).host);
    response.setHeader('content-type', 'application/json').end('{"choices": [{"message": {"content": "ok"}}]}');
  }).on('connect', (request, socket) => {
    targets.push(request.url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket
      .on('error', () => {})
      .pipe(connect(Number(port), '127.0.0.1').on('error', () => {}))
      .pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (proxy.close(), vi.unstubAllEnvs()));
  vi.stubEnv('http_proxy', `http://127.0.0.1:${proxy.address().port}`);
  vi.stubEnv('no_proxy', '');
  expect((await complete()).ok).toBe(true);
  expect((await createModelClient({ baseUrl: 'http://models.invalid:8000/v1' }).complete(hello)).ok).toBe(true);
  expect(targets).toEqual(['models.invalid:8000']);
});

test.each([
  [
    [
      { id: 'other', max_model_len: 1 },
      { id: 'm', max_model_len: 8192 },
    ],
    8192,
  ],
  [[{ id: 'file.gguf', meta: { n_ctx: 2048, n_ctx_train: 8192 } }], 2048],
  [[{ id: 'm', meta: { n_ctx_train: 8192 } }], null],
  [undefined, null],
])('the model list %j states a context of %s', async (data, expected) => {
  const { endpoint } = await setUpEndpoint({ beforeBatchApi: () => data && { status: 200, body: { data } } });
  expect(await readServerContextTokens(endpoint, 'm')).toBe(expected);
});

describe.each([
  ['prose', (index) => `The parser should accept an empty list of rows, as in case ${index}. `],
  ['code', (index) => `    if rows[${index}] is None:\n        return self._parse(rows[:${index}])\n`],
  ['hexadecimal', (index) => `${(index * 2654435761).toString(16)} `],
  ['Chinese', () => '解析器应当接受空的输入。'],
])('in %s', (_, buildLine) => {
  const content = Array.from({ length: 600 }, (_, index) => buildLine(index)).join('');
  test('an estimate of four characters a token is no truncation', async () => {
    const usage = { inputTokens: Math.ceil(content.length / 4) };
    expect(await detectInputTruncation({ messages: [{ role: 'user', content }] }, usage)).toBeNull();
  });

  test.each([
    [0.5, true],
    [0.9, false],
    [1.3, false],
  ])('a server that reads %s of the tokens has truncated: %s', async (ratio, expected) => {
    const inputTokens = Math.round((await loadTokenCounter())(content) * ratio);
    expect((await detectInputTruncation({ messages: [{ role: 'user', content }] }, { inputTokens })) !== null).toBe(
      expected,
    );
  });
});
