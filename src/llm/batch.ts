import type { Batch } from 'openai/resources/batches';
import { z } from 'zod';
import { parseJson } from '../util/json.ts';
import { detectProviderCompat, parseModelResult, selectTransport } from './compat.ts';
import { createSdkClient, redactApiKey, toModelFailure } from './connection.ts';
import { getServerModelName, type ProviderConfig } from './provider.ts';
import type { ModelFailure, ModelRequest, ModelResult } from './types.ts';

export class BatchApiError extends Error {
  override name = 'BatchApiError';
  readonly failure: ModelFailure;

  constructor(failure: ModelFailure) {
    super(failure.message);
    this.failure = failure;
  }
}

export type BatchOutcome =
  | { state: 'running' }
  /** No request was executed. `tooLarge`: the batch exceeded the provider's limit on queued tokens. */
  | { state: 'refused'; reason: string; tooLarge: boolean }
  /** `complete` is false after expiry or cancellation; requests without a result were then never executed. */
  | { state: 'ended'; results: Map<string, ModelResult>; complete: boolean; files: string[] };

const resultLine = z.object({
  custom_id: z.string(),
  response: z.object({ status_code: z.number(), body: z.unknown() }).nullish(),
  error: z.unknown().optional(),
});

const timeoutMs = 600_000;

export type BatchApi = ReturnType<typeof createBatchApi>;

/** The provider's Batch API. Its methods throw `BatchApiError`. */
export function createBatchApi(provider: ProviderConfig, api: ModelRequest['api'], stopSignal?: AbortSignal) {
  const sdk = createSdkClient(provider);
  const transport = selectTransport({ api });
  const url = `/v1${transport.path}` as const;
  const encodeRequest = (request: ModelRequest) =>
    transport.encode(
      { ...request, model: getServerModelName(provider, request.model) },
      detectProviderCompat(provider),
    );

  async function callApi<Value>(send: (options: { signal: AbortSignal }) => Promise<Value>): Promise<Value> {
    const signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(stopSignal ? [stopSignal] : [])]);
    try {
      return await send({ signal });
    } catch (error) {
      throw new BatchApiError(redactApiKey(toModelFailure(error), provider).failure);
    }
  }

  async function downloadResults(fileId: string): Promise<[string, ModelResult][]> {
    const text = await callApi(async (options) => (await sdk.files.content(fileId, options)).text());
    return text.split('\n').flatMap((lineText) => {
      // A request whose result line is malformed counts as unanswered and is retried.
      const line = resultLine.safeParse(parseJson(lineText)).data;
      if (!line) return [];
      const { status_code: status = 500, body = { error: line.error } } = line.response ?? {};
      const result = parseModelResult(transport, status, body);
      const redacted = result.ok ? { ...result, exchange: { response: body } } : redactApiKey(result.failure, provider);
      return [[line.custom_id, redacted]];
    });
  }

  return {
    encodeRequest,
    formatRequestLine: (id: string, request: ModelRequest): string =>
      `${JSON.stringify({ custom_id: id, method: 'POST', url, body: encodeRequest(request) })}\n`,

    async uploadRequests(lines: string[]): Promise<string> {
      const file = new File(lines, 'turnmark.jsonl');
      return (await callApi((options) => sdk.files.create({ file, purpose: 'batch' }, options))).id;
    },

    async createBatch(fileId: string): Promise<string> {
      const body = { input_file_id: fileId, endpoint: url, completion_window: '24h' } as const;
      return (await callApi((options) => sdk.batches.create(body, options))).id;
    },

    /** Looks up the batch for `fileId` when the response to its creation was lost. */
    findBatch: (fileId: string): Promise<string | null> =>
      callApi(async (options) => {
        for await (const batch of sdk.batches.list({ limit: 100 }, options)) {
          if (batch.input_file_id === fileId) return batch.id;
        }
        return null;
      }),

    async getBatchOutcome(id: string): Promise<BatchOutcome> {
      const batch = await callApi((options) => sdk.batches.retrieve(id, options));
      if (batch.status === 'failed') return toRefusal(batch);
      if (!['completed', 'expired', 'cancelled'].includes(batch.status)) return { state: 'running' };
      const files = [batch.error_file_id, batch.output_file_id].flatMap((file) => file || []);
      const results = new Map((await Promise.all(files.map(downloadResults))).flat());
      return { state: 'ended', results, complete: batch.status === 'completed', files };
    },

    async cancelBatch(id: string): Promise<void> {
      await callApi((options) => sdk.batches.cancel(id, options));
    },

    /** Deletes trajectory text from the provider. Deletion errors are ignored. */
    async deleteFiles(files: string[]): Promise<void> {
      await Promise.allSettled(files.map((file) => callApi((options) => sdk.files.delete(file, options))));
    },
  };
}

function toRefusal(batch: Batch): BatchOutcome {
  const [error] = batch.errors?.data ?? [];
  const tooLarge = error?.code === 'token_limit_exceeded';
  return { state: 'refused', reason: error?.message ?? 'The provider returned no error message', tooLarge };
}
