// Measures the llm judge's throughput against the endpoint ceiling, from POST /v1/jobs until the job is done.
// Arguments select cases: instant, fast, slow, workers.
import { setTimeout as sleep } from 'node:timers/promises';
import { toAtif } from '../src/formats/to-atif.ts';
import { startScriptedEndpoint } from '../test/support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import {
  type BenchServer,
  readMetric,
  type ServerEnv,
  withPostgresAndRedis,
  withServer,
  withWorkers,
} from './support/deployment.ts';
import { getRunCount } from './support/measure.ts';
import { generateStudyRun } from './support/study.ts';

const args = process.argv.slice(2);
const scale = getRunCount(5_000, 1_250) / 5_000;
const caseNames = args.filter((argument) => !argument.startsWith('--'));
const isSelected = (name: string): boolean => caseNames.length === 0 || caseNames.includes(name);

const cases = [
  { name: 'instant', latencyMs: 0, concurrency: 64, runs: 5_000 * scale },
  { name: 'fast', latencyMs: 500, concurrency: 64, runs: 5_000 * scale },
  { name: 'slow', latencyMs: 5_000, concurrency: 512, runs: 10_000 * scale },
].filter(({ name }) => isSelected(name));

const endpoint = await startScriptedEndpoint({ record: false });
const rows: object[] = [];

async function importRuns(server: BenchServer, count: number): Promise<string[]> {
  const ids: string[] = [];
  for (let first = 0; first < count; first += 50) {
    const runs = Array.from({ length: Math.min(50, count - first) }, (_, index) =>
      generateStudyRun(first + index, { turns: 32, observation: 300 }),
    );
    const lines = runs.map((run) => JSON.stringify(toAtif(run))).join('\n');
    const { imported } = await server.post('/v1/datasets/study/trajectories?filename=runs.jsonl', lines);
    ids.push(...imported.map(({ id }: { id: string }) => id));
  }
  return ids;
}

/** Returns requests per second. `name` is used as the model name, so that no case reuses cached responses. */
async function timeJob(
  server: BenchServer,
  name: string,
  trajectories: string[],
  { latencyMs, concurrency, processes = 1 }: { latencyMs: number; concurrency: number; processes?: number },
) {
  endpoint.script.latencyMs = latencyMs;
  const [callsBefore, cpuBefore] = [endpoint.counts.calls, await readMetric(server, 'process_cpu_seconds_total')];
  const start = performance.now();
  const request = { dataset: 'study', taxonomy: 'turn-phase', model: name, window: 128_000, budget_tokens: 1e12 };
  const { id } = await server.post('/v1/jobs', { ...request, trajectories, concurrency });
  let job = await server.get(`/v1/jobs/${id}`);
  for (; ['queued', 'running'].includes(job.state); job = await server.get(`/v1/jobs/${id}`)) await sleep(200);
  if (job.done !== job.total) throw new Error(`The job is ${job.state}: ${job.reason}`);

  const seconds = (performance.now() - start) / 1000;
  const requests = endpoint.counts.calls - callsBefore;
  const cpuMs = ((await readMetric(server, 'process_cpu_seconds_total')) - cpuBefore) * 1000;
  const ceiling = (processes * concurrency * 1000) / latencyMs;
  rows.push({
    case: `${name}: ${latencyMs} ms x ${concurrency}`,
    requests,
    seconds: Number(seconds.toFixed(1)),
    'requests/s': Math.round(requests / seconds),
    'turns/s': Math.round(job.total / seconds),
    'of ceiling': latencyMs > 0 ? `${((100 * requests) / seconds / ceiling).toFixed(1)}%` : '',
    'CPU ms a request': processes === 1 ? Number((cpuMs / requests).toFixed(2)) : '',
  });
  return requests / seconds;
}

async function withEmptyStore(settings: object, operation: (server: BenchServer, env: ServerEnv) => Promise<void>) {
  const directory = createTemporaryDirectory();
  const env = { TURNMARK_DATA: directory.path, ...endpoint.env, ...settings };
  await withServer(env, (server) => operation(server, env)).finally(() => directory.remove());
}

async function compareWorkers(server: BenchServer, env: ServerEnv): Promise<void> {
  const load = { latencyMs: 1_000, concurrency: 16 };
  const ids = await importRuns(server, 3_200 * scale);
  const one = await timeJob(server, '1 process', ids.slice(0, ids.length / 4), load);
  const four = await withWorkers(server, env, 3, () => timeJob(server, '4 processes', ids, { ...load, processes: 4 }));
  console.log(`4 processes label ${(four / one).toFixed(2)} times as fast as one`);
}

if (cases.length > 0) {
  await withEmptyStore({}, async (server) => {
    const ids = await importRuns(server, Math.max(...cases.map(({ runs }) => runs)));
    for (const { name, runs, ...load } of cases) await timeJob(server, name, ids.slice(0, runs), load);
  });
}
if (isSelected('workers')) await withPostgresAndRedis((stores) => withEmptyStore(stores, compareWorkers));
await endpoint.close();
console.table(rows);
