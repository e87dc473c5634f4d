import { setTimeout as sleep } from 'node:timers/promises';
import { createApiClient } from '../../src/api/client.ts';

/** Polls until `check` gives something truthy, and returns that. */
export async function waitUntil<Value>(check: () => Value | Promise<Value>, timeoutMs = 90_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Still waiting for ${check.toString()}`);
}

/** Calls a service as a user's script would. `client` is the typed client that the CLI uses. */
export function createHttpUser(url: string, token: string) {
  async function request(method: string, path: string, body?: string | Uint8Array | object) {
    const raw =
      body === undefined || typeof body === 'string' || body instanceof Uint8Array || body instanceof FormData;
    const response = await fetch(url + path, {
      method,
      headers: { authorization: `Bearer ${token}` },
      body: raw ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = /^application\/(problem\+)?json\b/.test(response.headers.get('content-type') ?? '');
    return { status: response.status, headers: response.headers, text, json: isJson ? JSON.parse(text) : undefined };
  }

  async function requestSuccessfully(method: string, path: string, body?: string | Uint8Array | object) {
    const { status, text, json } = await request(method, path, body);
    if (status >= 300) throw new Error(`${method} ${path}: ${status} ${text}`);
    return json ?? text;
  }

  const get = (path: string) => requestSuccessfully('GET', path);
  const post = (path: string, body?: string | Uint8Array | object) => requestSuccessfully('POST', path, body);
  const waitForJobEnd = (id: string, timeoutMs?: number) =>
    waitUntil(async () => {
      const job = await get(`/v1/jobs/${id}`);
      return !['queued', 'running'].includes(job.state) && job;
    }, timeoutMs);

  return {
    url,
    token,
    client: createApiClient({ url, token }),
    request,
    get,
    post,
    waitForJobEnd,
    /** Returns the stored run's id, name and counts. */
    async importRun(dataset: string, run: object, ...set: string[]) {
      const query = new URLSearchParams(set.map((pair) => ['set', pair]));
      return (await post(`/v1/datasets/${dataset}/trajectories?${query.toString()}`, run)).imported[0];
    },
    /** Starts a job, and returns it once it has stopped. */
    runJob: async (job: object) => waitForJobEnd((await post('/v1/jobs', job)).id),
    async getLabelRows(dataset: string, query = '') {
      const text: string = await get(`/v1/datasets/${dataset}/labels?format=jsonl&${query}`);
      return text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
    },
    /** The same service, called with a new token. */
    createUser: async (name: string, role = 'annotator') =>
      createHttpUser(url, (await post('/v1/tokens', { name, role })).token),
  };
}
