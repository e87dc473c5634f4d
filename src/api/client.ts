import type { z } from 'zod';
import type { Endpoint, EndpointResponse, Problem } from './endpoint.ts';

type Part<E, Key extends string> =
  E extends Record<Key, z.ZodType>
    ? object extends z.input<E[Key]>
      ? { [K in Key]?: z.input<E[Key]> }
      : { [K in Key]: z.input<E[Key]> }
    : unknown;

export type EndpointInput<E extends Endpoint> = Part<E, 'params'> &
  Part<E, 'query'> &
  Part<E, 'body'> &
  (E extends { upload: string } ? { upload: RequestInit['body'] } : unknown) & {
    headers?: Record<string, string>;
    signal?: AbortSignal;
  };

interface AnyInput {
  params?: Record<string, string | number>;
  query?: Record<string, string | number | boolean | (string | number)[] | undefined>;
  body?: unknown;
  upload?: RequestInit['body'];
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class ApiError extends Error {
  override name = 'ApiError';

  /** The HTTP status; 0 if there was no response. */
  readonly status: number;
  readonly remedy: Problem['remedy'];

  constructor(message: string, status: number, remedy?: Problem['remedy']) {
    super(message);
    this.status = status;
    this.remedy = remedy;
  }
}

export interface ApiClient {
  /** The service runs in this process. */
  inProcess?: true;
  call<E extends Endpoint>(endpoint: E, input: EndpointInput<E>): Promise<EndpointResponse<E>>;
  /** For responses that are files or streams. */
  send<E extends Endpoint>(endpoint: E, input: EndpointInput<E>): Promise<Response>;
}

/** URL normalization removes an empty, "." or ".." segment, which would select another endpoint. */
function encodePathSegment(name: string, value: string | number = ''): string {
  if (/^\.{0,2}$/.test(String(value))) throw new ApiError(`${name}: must not be empty, "." or ".."`, 400);
  return encodeURIComponent(value);
}

function buildRequestPath(endpoint: Endpoint, { params = {}, query = {} }: AnyInput): string {
  const path = endpoint.path.replace(/:(\w+)/g, (_, name: string) => encodePathSegment(name, params[name]));
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, String(item)]),
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs as [string, string][]).toString()}` : path;
}

export function createApiClient({ url, token }: { url: string; token: string }): ApiClient {
  async function send(endpoint: Endpoint, rawInput: unknown): Promise<Response> {
    const input = rawInput as AnyInput;
    const request = {
      method: endpoint.method,
      headers: {
        authorization: `Bearer ${token}`,
        ...(endpoint.body && { 'content-type': 'application/json' }),
        ...input.headers,
      },
      body: endpoint.body ? JSON.stringify(input.body ?? {}) : input.upload,
      // Required for a streamed body.
      duplex: 'half' as const,
      // Otherwise Node buffers the whole body to replay it after a redirect.
      redirect: 'error' as const,
      signal: input.signal,
    };
    const response = await fetch(url.replace(/\/+$/, '') + buildRequestPath(endpoint, input), request).catch(
      (error: Error) => {
        if (input.signal?.aborted) throw error;
        const cause = error.cause instanceof Error ? ` (${error.cause.message})` : '';
        throw new ApiError(`The service${url && ` at ${url}`} did not answer${cause}`, 0);
      },
    );
    if (response.ok) return response;
    const problem = (await response.json().catch(() => ({}))) as Partial<Problem>;
    throw new ApiError(problem.detail ?? `The service answered ${response.status}`, response.status, problem.remedy);
  }

  return {
    send,
    call: async <E extends Endpoint>(endpoint: E, input: EndpointInput<E>) =>
      (await (await send(endpoint, input)).json()) as EndpointResponse<E>,
  };
}
