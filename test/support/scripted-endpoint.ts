import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type BatchScript, createScriptedBatchApi } from './scripted-endpoint-batches.ts';
import {
  buildLabelsResponse,
  encodeScriptedResponse,
  parseScriptedRequest,
  type RequestBody,
  type ScriptedRequest,
  type ScriptedResponse,
} from './scripted-responses.ts';

export * from './scripted-responses.ts';

/** Returning undefined selects the default response: a label for each requested unit. */
export type Handler = (
  request: ScriptedRequest,
) => ScriptedResponse | undefined | Promise<ScriptedResponse | undefined>;

export interface ScriptedOptions extends BatchScript {
  handler?: Handler;
  latencyMs?: number;
  /** False keeps only the counts, for long runs. */
  record?: boolean;
}

export type ScriptedEndpoint = Awaited<ReturnType<typeof startScriptedEndpoint>>;

/** An OpenAI-compatible mock server on loopback. It tests the protocol, not the accuracy of a judge. */
export async function startScriptedEndpoint(options: ScriptedOptions = {}) {
  const requests: ScriptedRequest[] = [];
  const counts = { calls: 0, inFlight: 0, peakInFlight: 0 };
  const script = { ...options };

  async function resolveResponse(path: string, body: RequestBody, headers = {}) {
    const request = parseScriptedRequest(path, body, headers, counts.calls++);
    if (script.record !== false) requests.push(request);
    const response = (await script.handler?.(request)) ?? buildLabelsResponse(request);
    return { request, response };
  }

  const batchApi = createScriptedBatchApi(script, async (path, body) => {
    const { request, response } = await resolveResponse(path, body);
    return { status: response.status ?? 200, body: encodeScriptedResponse(request, response) };
  });

  async function serveBatchApi(incoming: IncomingMessage, outgoing: ServerResponse) {
    const refusal = await script.beforeBatchApi?.(`${incoming.method} ${incoming.url}`);
    if (refusal) outgoing.statusCode = refusal.status ?? 200;
    const body = refusal?.body ?? (await batchApi.handleRequest(incoming));
    if (body === null) outgoing.destroy();
    else if (body === undefined) outgoing.writeHead(404).end('Not found');
    else if (typeof body === 'string') outgoing.end(body);
    else outgoing.setHeader('content-type', 'application/json').end(JSON.stringify(body));
  }

  async function handleRequest(incoming: IncomingMessage, outgoing: ServerResponse) {
    const path = incoming.url ?? '';
    if (!/^\/v1\/(chat\/completions|responses)$/.test(path)) return serveBatchApi(incoming, outgoing);
    counts.peakInFlight = Math.max(counts.peakInFlight, ++counts.inFlight);
    outgoing.once('close', () => counts.inFlight--);
    const { request, response } = await resolveResponse(path, JSON.parse(await text(incoming)), incoming.headers);
    const delayMs = (response.delayMs ?? script.latencyMs ?? 0) - (Date.now() - request.at);
    if (delayMs > 0) await sleep(delayMs);
    if (response.fault === 'hang') return;
    if (response.fault === 'drop') return void outgoing.destroy();
    outgoing.writeHead(response.status ?? 200, { 'content-type': 'application/json', ...response.headers });
    const body = encodeScriptedResponse(request, response);
    const bytes = typeof body === 'string' ? body : JSON.stringify(body);
    if (response.fault === 'stall') outgoing.write(bytes.slice(0, 10));
    else outgoing.end(bytes);
  }

  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, outgoing) => {
    handleRequest(incoming, outgoing).catch((error) => {
      if (!outgoing.headersSent) outgoing.writeHead(400);
      outgoing.end(`The script threw: ${error}`);
    });
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  const apiKey = 'sk-scripted-key';

  return {
    baseUrl,
    apiKey,
    env: { OPENAI_BASE_URL: baseUrl, OPENAI_API_KEY: apiKey },
    requests,
    counts,
    batches: batchApi.batches,
    files: batchApi.files,
    /** Change its fields to change what the server does from the next request on. */
    script,
    close: async () => {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
