// A whole study through the CLI and HTTP: on the embedded database at two sizes, and on PostgreSQL and Redis with two
// API processes and two workers. It needs about 25 GB of disk.
import { rmSync } from 'node:fs';
import { isEqual, range } from 'es-toolkit';
import { waitUntil } from '../test/support/http.ts';
import { startScriptedEndpoint } from '../test/support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { currentBuild, measureNodeScript } from './support/command.ts';
import {
  type BenchServer,
  type ServerEnv,
  withPostgresAndRedis,
  withServer,
  withWorkers,
} from './support/deployment.ts';
import { formatDuration, generateLog, getRunCount, measureElapsed, printRow } from './support/measure.ts';
import { studySize } from './support/study.ts';

const size = getRunCount(studySize, 2_000);
const tenth = size / 10;
const directory = createTemporaryDirectory();
const endpoint = await startScriptedEndpoint({ record: false });
const smallHeap = { NODE_OPTIONS: '--max-old-space-size=256' };
const timings = new Map<string, number[]>();

async function measureOperation<Result>(operationName: string, operation: () => Promise<Result>): Promise<Result> {
  const { ms, result } = await measureElapsed(operation);
  timings.set(operationName, [...(timings.get(operationName) ?? []), ms]);
  console.error(`${operationName}: ${formatDuration(ms)}`);
  return result;
}

const runCommand = (env: Record<string, string>, line: string) =>
  measureNodeScript(currentBuild, line.split(' '), { env, cwd: directory.path });

const buildClientEnv = ({ url, token }: BenchServer) => ({ TURNMARK_URL: url, TURNMARK_TOKEN: token });

async function measureCommands(env: Record<string, string>, lines: string[]): Promise<void> {
  for (const line of lines) await measureOperation(line.replace(' -d study', ''), () => runCommand(env, line));
}

const readRoutes = ['overview', 'runs', 'trajectories', 'agreement?by=setting', 'report', 'compare?preset=paper'];
const reads = [
  'datasets',
  'runs -d study',
  'jobs',
  'audit status -d study',
  'audit sheet -d study --person a',
  'agreement -d study --by setting',
  'agreement -d study --disagreements',
  'report -d study',
  'report -d study --out report',
  'compare -d study --preset paper',
  'predictions -d study --where model=small --where tier=T0 --where window=32k --where benchmark=repair-bench',
  'label -d study --model scripted --dry-run',
];
const readsAfterModel = ['agreement -d study --rater rules --rater llm:scripted', 'trace run-7 1 -d study'];
const changes = ['runs set group=a -d study --all', 'runs delete -d study --where model=small --delete-labels'];

async function finishJob(server: BenchServer, id: string) {
  const job = await server.waitForJobEnd(id, 1_800_000);
  if (job.done !== job.total) throw new Error(`The job is ${job.state}: ${job.reason}`);
  return job;
}

async function labelAll(server: BenchServer, other: BenchServer, judge: string, request: object): Promise<void> {
  const startJob = (apiServer: BenchServer, overrides: object) =>
    apiServer.post('/v1/jobs', { dataset: 'study', ...request, ...overrides });
  const { ms, result } = await measureElapsed(() =>
    measureOperation(`the ${judge} judge`, async () => {
      const { id } = await startJob(server, {});
      await waitUntil(async () => (await server.get(`/v1/jobs/${id}`)).done > 0);
      await measureOperation(`  meanwhile, a job of one run (${judge})`, async () =>
        finishJob(other, (await startJob(other, { dataset: 'other' })).id),
      );
      return finishJob(server, id);
    }),
  );
  printRow(`the ${judge} judge`, `${result.done} units`, `${((1000 * result.done) / ms).toFixed(0)} a second`);
}

async function answerAudit(server: BenchServer): Promise<void> {
  const audit = { people: ['a'], taxonomy: 'turn-phase', size: 1_000 };
  const { id } = await measureOperation('POST an audit', () => server.post('/v1/datasets/study/audits', audit));
  const sheet: string = await server.get(`/v1/datasets/study/audits/${id}/sheet?person=a`);
  const answers = (sheet.match(/^au\w+-\d+-\d+(?=,)/gm) ?? []).map((item, index) => `${item},${'LLLFV'[index % 5]}`);
  await measureOperation('POST its sheet', () =>
    server.post('/v1/audit-sheets', ['item,label', ...answers].join('\n')),
  );
}

/** Passes two API processes to `operation`; with the embedded database, the same process twice. */
function withDeployment<Result>(
  env: ServerEnv,
  operation: (first: BenchServer, second: BenchServer) => Promise<Result>,
): Promise<Result> {
  return withServer(env, (first) =>
    'TURNMARK_DATABASE_URL' in env
      ? withServer({ ...env, TURNMARK_DATA: `${env.TURNMARK_DATA}-2` }, (second) =>
          withWorkers(first, env, 2, () => operation(first, second)),
        )
      : operation(first, first),
  );
}

/** Returns the report as it was when `study.backup` was made. */
async function runStudy(name: string, path: string, stores = {}): Promise<unknown> {
  const env = { TURNMARK_DATA: `${directory.path}/${name}`, ...endpoint.env, ...stores };
  const report = await withDeployment(env, async (first, second) => {
    await measureOperation('import', () => runCommand(buildClientEnv(first), `import ${path} -d study`));
    await runCommand(buildClientEnv(second), 'import runs/0/0.json -d other');
    await labelAll(first, second, 'rules', {});
    await answerAudit(second);
    for (const route of readRoutes)
      await measureOperation(`GET ${route}`, () => second.get(`/v1/datasets/study/${route}`));
    await measureCommands(buildClientEnv(second), reads);
    return second.get('/v1/datasets/study/report');
  });
  await withServer({ ...env, ...smallHeap }, async (server) => {
    const client = { ...buildClientEnv(server), ...smallHeap };
    await measureCommands(client, ['labels export -d study', 'export -d study']);
    await measureOperation('backup', () => runCommand(client, `backup ${name}.backup`));
  });
  await measureCommands(env, ['--help', 'datasets list']);
  await withDeployment(env, async (first, second) => {
    await labelAll(first, second, 'llm', { model: 'scripted', concurrency: 64, budget_tokens: 1e12 });
    await measureCommands(buildClientEnv(second), [
      ...readsAfterModel,
      ...changes,
      'datasets delete study --delete-labels',
    ]);
  });
  rmSync(env.TURNMARK_DATA, { recursive: true });
  return report;
}

async function restoreBackup(name: string, report: unknown, stores = {}): Promise<void> {
  const env = { TURNMARK_DATA: `${directory.path}/restored`, ...stores };
  await measureOperation('restore', () => runCommand(env, `restore ${name}.backup`));
  const restored = await withServer(env, (server) => server.get('/v1/datasets/study/report'));
  if (!isEqual(restored, report)) throw new Error('The restored store gives another report');
  rmSync(env.TURNMARK_DATA, { recursive: true });
}

try {
  for (const index of range(size))
    directory.write(`runs/${Math.floor(index / tenth)}/${index}.json`, generateLog(index));
  await restoreBackup('tenth', await runStudy('tenth', 'runs/0'));
  const report = await runStudy('whole', 'runs');
  await restoreBackup('whole', report);
  // The embedded study moves to PostgreSQL.
  await withPostgresAndRedis((stores) => restoreBackup('whole', report, stores));
  await withPostgresAndRedis((stores) => runStudy('spread', 'runs', stores));
} finally {
  printRow('', `${tenth} runs`, `${size} runs`, 'ratio, 10: linear', 'on PostgreSQL');
  for (const [operationName, [tenthMs = 0, fullMs = 0, postgresMs = 0]] of timings)
    printRow(
      operationName.slice(0, 57),
      formatDuration(tenthMs),
      formatDuration(fullMs),
      (fullMs / tenthMs).toFixed(1),
      formatDuration(postgresMs),
    );
  await endpoint.close();
  directory.remove();
}
