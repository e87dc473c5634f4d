// Measures the latency of /healthz and of saving a label while the service handles one large input at a time.
// Arguments of the form --only=TEXT select the workloads whose name contains TEXT.
import { setTimeout as sleep } from 'node:timers/promises';
import { median, percentile, range } from 'es-toolkit';
import { spawnServer } from '../test/support/cli.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { currentBuild, measureNodeScript } from './support/command.ts';
import { formatDuration, generateLog, getRunCount, measureElapsed, printRow } from './support/measure.ts';
import { generateStudyRun } from './support/study.ts';

const runCount = getRunCount(5_000, 1_000);
const scaleSize = (fullSize: number): number => Math.ceil((fullSize * runCount) / 5_000);
const nameFilters = process.argv.flatMap((argument) => /^--only=(.+)/.exec(argument)?.[1] ?? []);
const probeIntervalMs = 20;

const directory = createTemporaryDirectory();
const env = { TURNMARK_DATA: `${directory.path}/data` };
const server = await spawnServer(env);

/** Large inputs are sent by a separate process, so that they do not delay this process's probes. */
const runCommand = (line: string) => measureNodeScript(currentBuild, line.split(' '), { env, cwd: directory.path });

function writeRun(name: string, turns: { commands: string[]; output: string }[], extra = {}): void {
  const steps = turns.map(({ commands, output }, turn) => ({
    step_id: turn + 2,
    source: 'agent',
    message: '',
    tool_calls: commands.map((command, index) => ({
      tool_call_id: `${turn}-${index}`,
      function_name: 'bash',
      arguments: { command },
    })),
    observation: { results: commands.map((_, index) => ({ source_call_id: `${turn}-${index}`, content: output })) },
  }));
  directory.write(`${name}.json`, {
    schema_version: 'ATIF-v1.6',
    session_id: name,
    agent: { name: 'generated', version: '1' },
    steps: [{ step_id: 1, source: 'user', message: 'Fix the issue.' }, ...steps],
    extra: { kind: 'repair', ...extra },
  });
}

function writeInputs(): void {
  for (const index of range(runCount)) directory.write(`runs/${index}.json`, generateLog(index));
  directory.write(
    'keys.yaml',
    range(scaleSize(80_000))
      .map((index) => `key${index}: 1\n`)
      .join(''),
  );
  const patch = `diff --git ${'a/x '.repeat(scaleSize(50_000))}${' '.repeat(scaleSize(50_000))}x\n`;
  const goldPatch = '--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x\n+y\n';
  writeRun('patch', [{ commands: ['ls'], output: 'ok' }], { outcome: 'unresolved', patch, gold_patch: goldPatch });
  writeRun('output', [{ commands: ['cat log'], output: 'a line of the build log.\n'.repeat(scaleSize(4_000_000)) }]);
  const buildTurn = (turn: number) => ({
    commands: range(20).map((index) => `cat src/${turn}/${index}.py`),
    output: 'ok',
  });
  writeRun('actions', range(scaleSize(10_000)).map(buildTurn));
  directory.write('probe.json', generateLog(0));
}

function writeLabelSheet(): void {
  const rows = range(runCount).flatMap((run) =>
    range(generateStudyRun(run).turns.length).map((turn) => `run-${run},turn-phase,${turn + 1},L,sheet`),
  );
  directory.write(
    'sheet.csv',
    ['trajectory,taxonomy,unit,label,rater', ...rows].slice(0, scaleSize(240_000) + 1).join('\n'),
  );
}

async function uploadInvalidTaxonomy(): Promise<void> {
  const error = await runCommand('taxonomy add keys.yaml').then(() => null, String);
  if (!error?.includes('keys.yaml')) throw new Error(`Expected keys.yaml to be rejected; got ${error}`);
}

async function readBackupSlowly(): Promise<void> {
  const response = await fetch(`${server.url}/v1/backup`, { headers: { authorization: `Bearer ${server.token}` } });
  if (!response.ok || !response.body) throw new Error(`GET /v1/backup returned status ${response.status}`);
  await sleep(5_000);
  await response.body.pipeTo(new WritableStream());
}

async function submitRuns(): Promise<void> {
  const times: number[] = [];
  for (const log of range(scaleSize(100)).map((index) => generateLog(index, { turns: 32 }))) {
    const start = performance.now();
    const [{ id }] = (await server.post('/v1/datasets/live/trajectories', log)).imported;
    const job = await server.post('/v1/jobs', { dataset: 'live', trajectories: [id] });
    while ((await server.get(`/v1/jobs/${job.id}`)).state !== 'done') await sleep(2);
    await server.getLabelRows('live', `job=${job.id}`);
    times.push(performance.now() - start);
  }
  printRow(
    'one run submitted, until its rules labels are read',
    `median ${formatDuration(median(times))}`,
    `p99 ${formatDuration(percentile(times, 99))}`,
  );
}

/** Starts a request at a fixed rate, without awaiting the previous one, so that a stall counts for its whole duration. */
async function probeDuring(
  workload: Promise<unknown>,
  sendRequest: (index: number) => Promise<unknown>,
  intervalMs: number,
) {
  const requests: Promise<number>[] = [];
  const timer = setInterval(() => {
    requests.push(measureElapsed(() => sendRequest(requests.length)).then(({ ms }) => ms));
  }, intervalMs);
  await workload.finally(() => clearInterval(timer));
  return formatDuration(percentile(await Promise.all(requests), 99));
}

const saveLabel = (index: number) =>
  server.post('/v1/datasets/probe/labels', {
    trajectory: 'run-0',
    taxonomy: 'turn-phase',
    unit: 1,
    label: 'LR'[index % 2],
    rater: 'a',
  });

async function measureWorkload(name: string, operation: () => Promise<unknown>): Promise<void> {
  const workload = measureElapsed(operation);
  const latencies = await Promise.all([
    probeDuring(workload, () => server.get('/healthz'), probeIntervalMs),
    probeDuring(workload, saveLabel, 5 * probeIntervalMs),
  ]);
  printRow(name, formatDuration((await workload).ms), ...latencies);
}

const workloads: Record<string, () => Promise<unknown>> = {
  idle: () => sleep(3_000),
  'the rules judge on the study': () => server.runJob({ dataset: 'study' }),
  [`a taxonomy with ${scaleSize(80_000)} keys`]: uploadInvalidTaxonomy,
  'a patch with a very long header, imported and labelled': () => runCommand('label patch.json -d patch'),
  'a backup whose client stops reading for 5 s': readBackupSlowly,
  [`a label sheet of ${scaleSize(240_000)} rows`]: () => runCommand('labels import sheet.csv -d study'),
  [`a run of ${scaleSize(200_000)} actions, imported and labelled`]: () => runCommand('label actions.json -d actions'),
  [`an output of ${scaleSize(100)} MB, imported and exported`]: async () => {
    await runCommand('import output.json -d output');
    await runCommand('export -d output');
  },
  'deleting a quarter of the study': () => runCommand('runs delete -d study --where model=small --delete-labels'),
};

try {
  writeInputs();
  writeLabelSheet();
  await runCommand('import probe.json -d probe');
  await saveLabel(1);
  await submitRuns();
  printRow('', 'time', '/healthz p99', 'label save p99');
  await measureWorkload(`importing a study of ${runCount} runs`, () => runCommand('import runs -d study'));
  for (const [name, operation] of Object.entries(workloads))
    if (nameFilters.length === 0 || nameFilters.some((filter) => name.includes(filter)))
      await measureWorkload(name, operation);
} finally {
  await server.stop();
  directory.remove();
}
