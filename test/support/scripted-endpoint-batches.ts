import type { IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { RequestBody, ScriptedResponse } from './scripted-responses.ts';

/** How a batch ends. With `finished`, only that many of its requests were run. */
export interface BatchEnding {
  status: 'validating' | 'in_progress' | 'finalizing' | 'cancelling' | 'cancelled' | 'completed' | 'expired' | 'failed';
  finished?: number;
  error?: { code: string; message: string };
}

export interface BatchScript {
  /** Called each time a batch that has not ended is read. It completes unless this says otherwise. */
  batch?: (batch: { index: number; size: number }) => BatchEnding | undefined;
  /** Called after a batch is created. Returning true drops the response. */
  loseBatchReply?: (index: number) => boolean;
  /** Called before each Files or Batch API request; it can delay the request or return an error response. */
  beforeBatchApi?: (request: string) => ScriptedResponse | undefined | Promise<ScriptedResponse | undefined>;
}

interface Batch {
  id: string;
  index: number;
  status: BatchEnding['status'];
  input_file_id: string;
  lines: { custom_id: string; url: string; body: RequestBody }[];
}

const activeStatuses = ['validating', 'in_progress', 'finalizing', 'cancelling'];

/** The Files and Batch APIs. `executeRequest` runs one request as the live endpoint would. */
export function createScriptedBatchApi(
  script: BatchScript,
  executeRequest: (url: string, body: RequestBody) => Promise<{ status: number; body: unknown }>,
) {
  const files = new Map<string, string>();
  const batches: Batch[] = [];
  let fileCount = 0;

  function addFile(content: string) {
    files.set(`file_${++fileCount}`, content);
    return `file_${fileCount}`;
  }

  async function finishBatch(batch: Batch, { status, finished, error }: BatchEnding) {
    if (status === 'failed') return Object.assign(batch, { status, errors: { data: [error] } });
    batch.status = 'finalizing';
    const [successLines, errorLines]: [object[], object[]] = [[], []];
    for (const [index, { custom_id, url, body }] of batch.lines.entries()) {
      if (index >= (finished ?? batch.lines.length)) {
        if (status === 'expired')
          errorLines.push({ custom_id, response: null, error: { code: 'batch_expired', message: 'Expired' } });
        continue;
      }
      const response = await executeRequest(url, body);
      (response.status === 200 ? successLines : errorLines).push({
        custom_id,
        response: { status_code: response.status, body: response.body },
        error: null,
      });
    }
    // Providers do not guarantee result order.
    const addResultFile = (lines: object[]) =>
      lines.length > 0
        ? addFile(
            lines
              .toReversed()
              .map((line) => `${JSON.stringify(line)}\n`)
              .join(''),
          )
        : null;
    return Object.assign(batch, {
      status,
      output_file_id: addResultFile(successLines),
      error_file_id: addResultFile(errorLines),
    });
  }

  const toBatchView = ({ lines: _lines, ...batch }: Batch) => batch;

  /** Returns the response body, undefined for an unknown path, or null to destroy the connection. */
  async function handleRequest(incoming: IncomingMessage) {
    const [, kind, id = '', verb] = /^\/v1\/(files|batches)(?:\/(\w+))?(?:\/(\w+))?/.exec(incoming.url ?? '') ?? [];
    const bytes = await buffer(incoming);
    if (kind === 'files') {
      if (verb === 'content') return files.get(id);
      if (id) return { id, deleted: files.delete(id) };
      const form = await new Response(bytes, {
        headers: { 'content-type': incoming.headers['content-type'] ?? '' },
      }).formData();
      return { id: addFile(await (form.get('file') as File).text()) };
    }
    if (kind !== 'batches') return undefined;
    if (!id && incoming.method === 'GET') return { data: batches.map(toBatchView), has_more: false };
    if (!id) {
      const { input_file_id } = JSON.parse(bytes.toString());
      const lines = (files.get(input_file_id) ?? '')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      const index = batches.length;
      const created: Batch = { id: `batch_${index}`, index, status: 'in_progress', input_file_id, lines };
      batches.push(created);
      return script.loseBatchReply?.(index) ? null : toBatchView(created);
    }
    const batch = batches.find((candidate) => candidate.id === id);
    if (batch?.status !== 'in_progress') return batch && toBatchView(batch);
    const ending = script.batch?.({ index: batch.index, size: batch.lines.length }) ?? { status: 'completed' };
    if (verb === 'cancel') await finishBatch(batch, { status: 'cancelled', finished: ending.finished ?? 0 });
    else if (activeStatuses.includes(ending.status)) return { ...toBatchView(batch), status: ending.status };
    else await finishBatch(batch, ending);
    return toBatchView(batch);
  }

  return { files, batches, handleRequest };
}
