import type { startTestService } from '../support/service.ts';

export type TestService = Awaited<ReturnType<typeof startTestService>>;
export type Files = Record<string, string | Uint8Array | object>;

export const toBytes = (content: Files[string]) =>
  content instanceof Uint8Array
    ? content
    : Buffer.from(typeof content === 'string' ? content : JSON.stringify(content));

let datasetCount = 0;

/** Returns helpers for a new dataset. `upload` sends files as a browser's directory upload does. */
export function createTestDataset(service: TestService) {
  const name = `set-${++datasetCount}`;
  const path = `/v1/datasets/${name}`;
  const listRuns = async (query = '') => (await service.get(`${path}/trajectories?limit=1000&${query}`)).trajectories;
  async function upload(files: Files, query = '') {
    const form = new FormData();
    for (const [file, content] of Object.entries(files)) form.append('file', new Blob([toBytes(content)]), file);
    const { status, json } = await service.request('POST', `${path}/trajectories?${query}`, form);
    return { status, ...json };
  }
  async function exportRuns(query = '') {
    const text: string = await service.get(`${path}/export?${query}`);
    return text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  }
  const listOutcomes = async (query = '') => (await listRuns(query)).map((run) => run.outcome);
  return { name, path, listRuns, upload, exportRuns, listOutcomes };
}
