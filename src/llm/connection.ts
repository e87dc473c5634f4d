import OpenAI, { APIError } from 'openai';
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from 'undici';
import { isObject, parseJson } from '../util/json.ts';
import { compatFallbacks, detectProviderCompat, parseModelResult, selectTransport } from './compat.ts';
import { abortedResult, classifyProviderError, readRateLimitReset } from './failures.ts';
import { getServerModelName, type ProviderConfig } from './provider.ts';
import type { ProviderCompat } from './transport.ts';
import type { ModelClient, ModelFailure, ModelRequest, ModelResult } from './types.ts';

/** Far above any valid response size; bounds memory use when a server misbehaves. */
const maxBodyBytes = 400 * 1024 ** 2;

/** Honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY. A proxy cannot reach this machine's loopback interface. */
function createDispatcher(baseUrl: string): Dispatcher {
  // Callers set the timeout. The default five-minute timeouts would abort long reasoning.
  const options = { headersTimeout: 0, bodyTimeout: 0, maxResponseSize: maxBodyBytes };
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\]|0\.0\.0\.0)$/.test(new URL(baseUrl).hostname);
  return isLoopback ? new Agent(options) : new EnvHttpProxyAgent(options);
}

/** Disables the SDK's retries, which repeat permanent errors, and its timeout, which misses stalled bodies. */
export function createSdkClient({ baseUrl, apiKey }: ProviderConfig): OpenAI {
  return new OpenAI({
    baseURL: baseUrl,
    apiKey: apiKey ?? 'none',
    adminAPIKey: null,
    maxRetries: 0,
    timeout: 2 ** 31 - 1,
    logLevel: 'off',
    fetch: Object.assign(fetchBuffered.bind(null, createDispatcher(baseUrl)), { Response }),
  });
}

/** Buffers the body before returning, so that `init.signal` also covers a response that stalls. */
async function fetchBuffered(
  dispatcher: Dispatcher,
  url: string | URL | Request,
  init: RequestInit = {},
): Promise<Response> {
  // undici rejects Node's own FormData, so a file upload is encoded first.
  const form = init.body instanceof FormData ? new Response(init.body) : undefined;
  const response = await request(url instanceof Request ? url.url : url, {
    dispatcher,
    method: init.method as Dispatcher.HttpMethod,
    headers: Object.fromEntries([...new Headers(init.headers), ...(form?.headers ?? [])]),
    body: form ? await form.bytes() : (init.body as Dispatcher.DispatchOptions['body']),
    signal: init.signal,
  });
  const text = await response.body.text();
  const headers = Object.entries(response.headers).map(([name, value]): [string, string] => [name, String(value)]);
  const body = response.statusCode < 300 ? text : nestError(text);
  // A body given to `Response` would go through a web stream, which costs as much as the rest of the call.
  const readers = { text: async () => body, json: async (): Promise<unknown> => JSON.parse(body) };
  return Object.assign(new Response(null, { status: response.statusCode, headers }), readers);
}

/** The SDK reads error details only from the `error` field, which vLLM and SGLang omit. */
function nestError(text: string): string {
  const body = parseJson(text) ?? { message: text };
  return isObject(body) && 'error' in body ? text : JSON.stringify({ error: body });
}

const connectionErrorPattern = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|Connect Timeout|certificate/i;

/** A client that makes one attempt per request. `timeoutMs` covers the whole response body. */
export function createModelConnection(provider: ProviderConfig, timeoutMs: number): ModelClient {
  const sdk = createSdkClient(provider);
  const compatByModel = new Map<string, ProviderCompat>();
  const initial = detectProviderCompat(provider);

  async function sendRequest(
    request: ModelRequest,
    compat: ProviderCompat,
    signal?: AbortSignal,
  ): Promise<ModelResult> {
    if (signal?.aborted) return abortedResult;
    const transport = selectTransport(request);
    const body = Buffer.from(
      JSON.stringify(transport.encode({ ...request, model: getServerModelName(provider, request.model) }, compat)),
    );
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal?.addEventListener('abort', abort);
    try {
      const options = { body, headers: { 'content-type': 'application/json' }, signal: controller.signal };
      const { data, response } = await sdk.post<unknown>(transport.path, options).withResponse();
      return {
        ...parseModelResult(transport, 200, data, request.parameters.maxOutputTokens),
        exchange: { request: body, response: data },
        rateLimitResetMs: readRateLimitReset(response.headers),
      };
    } catch (error) {
      if (!controller.signal.aborted) return { ok: false, failure: toModelFailure(error) };
      const failure: ModelFailure = signal?.aborted
        ? abortedResult.failure
        : { kind: 'timeout', message: `The request timed out after ${timeoutMs / 1000} s` };
      return { ok: false, failure: { ...failure, maybeBilled: true } };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }

  return {
    async complete(request, signal) {
      let compat = compatByModel.get(request.model) ?? initial;
      for (;;) {
        const result = await sendRequest(request, compat, signal);
        if (result.ok) {
          // Remember compatibility flags only after they succeed.
          if (compat !== initial) compatByModel.set(request.model, compat);
          return result;
        }
        const next = { ...compat, ...compatFallbacks[result.failure.parameter ?? ''] };
        if (JSON.stringify(next) === JSON.stringify(compat)) return redactApiKey(result.failure, provider);
        compat = next;
      }
    },
  };
}

export function toModelFailure(error: unknown): ModelFailure {
  if (error instanceof APIError && typeof error.status === 'number') {
    return classifyProviderError(error.status, error.error, error.headers as Headers);
  }
  const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  // An address with both IPv4 and IPv6 fails with one error for each.
  const detail = String(cause instanceof AggregateError ? cause.errors[0] : cause);
  const unreachable = connectionErrorPattern.test(detail);
  return { kind: 'unavailable', message: `The call failed: ${detail}`, unreachable, maybeBilled: !unreachable };
}

export function redactApiKey(failure: ModelFailure, { apiKey }: ProviderConfig): ModelResult & { ok: false } {
  // Short placeholder keys such as "x" are not secret, and redacting them would corrupt the message.
  const message = apiKey && apiKey.length >= 8 ? failure.message.replaceAll(apiKey, '[key]') : failure.message;
  return { ok: false, failure: { ...failure, message } };
}
