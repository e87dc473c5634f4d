import { z } from 'zod';
import { booleanParameter, datasetParams, defineEndpoint, repeatedParameter } from './endpoint.ts';

const fileMessage = z.object({ file: z.string(), message: z.string() });

const importResult = z.object({
  imported: z.array(
    z.object({
      id: z.string(),
      name: z.string(),
      turns: z.int(),
      actions: z.int(),
      parent: z.string().optional().describe("Set on a subagent's run"),
    }),
  ),
  duplicates: z.int().describe('Runs that the dataset already had'),
  duplicate_ids: z.array(z.string()),
  extended_ids: z.array(z.string()).describe('The duplicates whose log had grown, and which now have more steps'),
  updated_ids: z.array(z.string()).describe('Other duplicates that changed, as by gaining a setting or an outcome'),
  errors: z.array(fileMessage),
  skipped: z.int().describe('Files that are plainly something else, such as logs and configuration'),
  joined: z
    .object({ outcomes: z.int(), patches: z.int(), issues: z.int() })
    .describe('Runs that got an outcome, a patch, or an issue text and gold patch from another file'),
  notes: z.array(fileMessage),
  job: z.string().optional().describe('The id of the job that the import started, in a dataset that labels arrivals'),
});
export type ImportResult = z.output<typeof importResult>;

const importQuery = z.object({
  filename: z.string().min(1).optional().describe('The name or path of a body that is one file'),
  set: repeatedParameter.describe('key=value: a setting key, or task, trial, kind or outcome'),
  pattern: z.string().max(500).optional().describe('Takes such values from paths: {model}/{tier}-{window}/**'),
  root: z.string().optional().describe('The directory that pattern is relative to'),
  where: repeatedParameter.describe(
    'key=value: the runs that results and predictions are about, if not those of their directory',
  ),
  absent: z
    .enum(['unresolved', 'unknown'])
    .optional()
    .describe('The outcome of tasks that a file of results does not list'),
  overwrite: booleanParameter.describe(
    'Settles conflicts with stored runs, such as a changed outcome, in favour of the files',
  ),
});
export type ImportQuery = z.output<typeof importQuery>;

/** Whether an entry of an imported directory is omitted. The user can still name it. */
export const isIgnoredEntry = (name: string): boolean => name.startsWith('.') || name === 'node_modules';

const upload =
  "A file's bytes (a log, JSON Lines, results, .gz, .zip or .tar.gz), or multipart/form-data with each file's path as its filename";

export const importFile = defineEndpoint({
  method: 'POST',
  path: '/v1/datasets/:dataset/trajectories',
  tag: 'Runs',
  summary: 'Import runs and their results, and make the dataset if it is new',
  params: datasetParams,
  query: importQuery,
  upload,
  response: importResult,
});

export const importWithProgress = defineEndpoint({
  method: 'POST',
  path: '/v1/datasets/:dataset/imports',
  tag: 'Runs',
  summary: 'Import the same way, and stream JSON Lines: {done, total} as it goes, then {result} or {failure}',
  params: datasetParams,
  query: importQuery,
  upload,
});

/** Progress is counted in bytes. A line with `result` or `failure` is the last. */
export type ImportEvent =
  { done: number; total: number } | { result: ImportResult } | { failure: string; empty?: true };

/** No file of an import held a run or results. */
export class EmptyImportError extends Error {}

/** Reads the event stream of `importWithProgress`, and returns its result. */
export async function readImportEvents(
  response: Response,
  onProgress: (done: number, total: number) => void,
): Promise<ImportResult> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = '';
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = chunk.value.split('\n');
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? '';
    for (const event of lines.map((line) => JSON.parse(line) as ImportEvent)) {
      if ('result' in event) return event.result;
      if ('failure' in event) throw new (event.empty ? EmptyImportError : Error)(event.failure);
      onProgress(event.done, event.total);
    }
  }
  throw new Error('The service stopped before the import ended. Repeat it: stored runs are not added twice');
}

export const examplesDataset = 'examples';

export const loadExamples = defineEndpoint({
  method: 'POST',
  path: '/v1/examples',
  tag: 'Runs',
  summary: `Import the shipped example runs, and a model's labels for them, into the dataset "${examplesDataset}"`,
  response: importFile.response,
});
