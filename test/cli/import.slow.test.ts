import { execFile } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { resolvePackagePath } from '../../src/util/package-path.ts';
import { createAtif, createHarborResult, createMiniLog, toJsonLines } from '../formats/logs.ts';
import { runCli, spawnCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const task = 'acme__app-1';
const directory = createTemporaryDirectory({
  [`results/small/T0-32k/${task}.traj.json`]: createMiniLog(task),
  [`results/small/T0-32k/${task}/report.json`]: { resolved: true },
  [`results/large/T4-64k/Zoë's "run" [1].json`]: createMiniLog(task),
  'results/large/T4-64k/resolved.json': { resolved: [] },
  'results/large/run.log': 'started',
  'mixed/good.json': createAtif(),
  'mixed/cut.json': '{"steps": [',
});
symlinkSync(join(directory.path, 'results'), join(directory.path, 'results/latest'));

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(async () => {
  await service.close();
  directory.remove();
});

const runCommand = (command: string, stdin?: Uint8Array) =>
  runCli(command.split(' '), { env: service.env, cwd: directory.path, stdin });

/** Unlike the usual launcher, this leaves stdin open, as a terminal or a pipe does. */
const runWithOpenStdin = (command: string, env) =>
  promisify(execFile)(process.execPath, [resolvePackagePath('dist', 'turnmark.js'), ...command.split(' ')], { env });

test('a results directory becomes runs with settings and outcomes, which export and import again', async () => {
  expect(await runCommand('import results -d study --pattern {model}/{tier}-{window}/** --absent unresolved')).toEqual({
    code: 0,
    stdout: 'Imported 2 runs; 0 duplicates; 2 outcomes joined; 1 other file skipped\n',
    stderr: '',
  });
  expect((await runCommand('runs set window=96k -d study --where tier=T4')).stdout).toBe('Changed 1 of 1 run\n');
  const listed = await runCommand('runs list -d study');
  expect(listed.stdout).toMatch(
    /unresolved +2 +2 +mini-swe-agent +large +T4 +98304\n.* resolved .* small +T0 +32768\n$/,
  );

  const sheet = `Checks\r\nTask;Tier;Taxonomy;Unit;Label;Rater\r\n\r\n${task};t0;Turn-Phase;1;localize;Kim\r\n`;
  expect((await runCommand('labels import - -d study', Buffer.from(`\uFEFF${sheet}`))).code).toBe(0);
  expect((await runCommand('export -d study --out release')).code).toBe(0);
  expect((await runCommand('export -d study --out release')).stderr).toContain('exists already');
  expect((await runCommand('import release -d copy')).stderr).toContain('turnmark labels import');
  await runCommand('labels import release/labels.jsonl -d copy');
  expect(await runCommand('runs list -d copy')).toEqual(listed);
  expect((await runCommand('export -d copy --labels')).stdout).toContain('turn-phase,1,L,Kim,human');

  expect(await runCommand('datasets delete copy')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--delete-labels'),
  });
  expect((await runCommand('datasets delete copy --delete-labels')).stdout).toBe(
    'Deleted 2 runs and 1 label by people\n',
  );
  expect((await runCommand('datasets')).stdout).toMatch(/^dataset .*\nstudy +2 +2 +1 +1 +0\n$/);
});

test("an export carries the user's own taxonomy, so that its labels fit an empty store", async () => {
  await service.importRun('moody', buildAtifRun('one', phaseCommands));
  await service.post('/v1/taxonomies?filename=mood.yaml', 'unit: turn\nlabels: [calm, lost]');
  const sheet = 'trajectory,taxonomy,unit,label,rater\none,mood,1,lost,Kim\none,mood,1,calm,Lee';
  await service.post('/v1/datasets/moody/labels', sheet);
  const out = createTemporaryDirectory({});
  onTestFinished(() => out.remove());
  await runCommand(`export -d moody --rater Kim --out ${out.path}`);

  const empty = await startTestService();
  onTestFinished(() => empty.close());
  const readExportedFile = (name) => readFileSync(join(out.path, name), 'utf8');
  await empty.post('/v1/datasets/moody/trajectories', readExportedFile('runs.jsonl'));
  await empty.post('/v1/taxonomies', readExportedFile('mood.taxonomy.json'));
  expect(await empty.post('/v1/datasets/moody/labels', readExportedFile('labels.jsonl'))).toEqual({ stored: 1 });
});

test('a dash that withdraws an adjudication does not wait for stdin', async () => {
  await service.importRun('dash', buildAtifRun('one', phaseCommands));
  const { stdout } = await runWithOpenStdin('audit adjudicate one 1 - -d dash --taxonomy turn-phase', service.env);
  expect(stdout).toBe('Unit 1 has no adjudication\n');
});

test('a broken file and a missing one are named, the rest import, and the exit code says so', async () => {
  const { code, stdout, stderr } = await runCommand('import mixed gone.json -d mixed --json');
  expect(code).toBe(1);
  expect(stderr).toBe(
    'gone.json: there is no such file or directory\nmixed/cut.json: the JSON is cut off before its end\n',
  );
  expect(JSON.parse(stdout)).toMatchObject({ imported: [{ name: 'main-1', turns: 2 }], errors: { length: 2 } });
});

test('a command that runs its own service reads files in place, and gives the same runs', async () => {
  directory.write('own/packed.json.gz', gzipSync(JSON.stringify(createMiniLog('packed'))));
  const args = ['import', 'mixed', 'own', 'results', '--absent', 'unknown', '-d', 'own', '--json'];
  const uploaded = await runCommand(args.join(' '));
  expect(JSON.parse(uploaded.stdout).imported).toHaveLength(3);
  expect(await runCli(args, { cwd: directory.path })).toEqual(uploaded);
});

test('an export pipes into an import, though only one of them can lock the data directory', async () => {
  const options = { env: { TURNMARK_DATA: join(directory.path, '.piped') }, cwd: directory.path };
  await runCli(['import', 'mixed/good.json', '-d', 'from'], options);
  const importing = runWithOpenStdin('import - -d to', options.env);
  // More than a pipe holds, so the import has begun to read by the time the export starts.
  await new Promise((resolve) => importing.child.stdin.write(' '.repeat(4 * 1024 ** 2), resolve));
  importing.child.stdin.end((await runCli(['export', '-d', 'from'], options)).stdout);
  expect((await importing).stdout).toBe('Imported 1 run; 0 duplicates\n');
});

test('globs and stdin are read, and paths with no run in them are an error', async () => {
  expect((await runCommand('import results/**/*.traj.json -d other')).stdout).toMatch(/^Imported 1 run;/);
  expect(
    (await runCommand('import - -d other', gzipSync(toJsonLines([createAtif(), createMiniLog('x')])))).stdout,
  ).toMatch(/^Imported 2 runs;/);
  for (const path of ['results/*.none', 'results/large/run.log']) {
    expect(await runCommand(`import ${path} -d other`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(path),
    });
  }
});

test('--watch imports logs as they appear and grow, labels them, and leaves the data directory to other commands', async () => {
  const live = createTemporaryDirectory({ 'T0/a.json': buildAtifRun('a', ['ls']), 'T0/b.json': '{"steps": [' });
  onTestFinished(() => live.remove());
  const options = { env: { TURNMARK_DATA: join(live.path, '.data') }, cwd: live.path };
  expect((await runCli(['datasets', 'auto-label', 'live', '--taxonomy', 'turn-phase'], options)).stdout).toBe(
    'live labels arrivals with rules\n',
  );
  const watcher = spawnCli(['import', '.', '-d', 'live', '--pattern', '{tier}/**', '--watch'], options);
  onTestFinished(() => void watcher.child.kill('SIGKILL'));
  await waitUntil(() => watcher.output.stdout.includes('Imported 1 run;'));

  live.write('T0/a.json', buildAtifRun('a', phaseCommands.with(0, 'ls')));
  await waitUntil(() => watcher.output.stdout.includes('1 stored run extended'));
  live.write('T0/b.json', buildAtifRun('b', ['ls']));
  live.write('T4/t__x1/agent/trajectory.json', createAtif());
  live.write('T4/t__x1/config.json', { trial_name: 't__x1' });
  await waitUntil(() => watcher.output.stderr.includes('has not finished'));
  // The trial's log is unchanged, and must be sent again with its result.
  const earlierOutput = watcher.output.stdout;
  live.write('T4/t__x1/result.json', createHarborResult('t', 1));
  await waitUntil(() => watcher.output.stdout !== earlierOutput);

  const { trajectories } = JSON.parse((await runCli(['runs', '-d', 'live', '--json'], options)).stdout);
  expect(trajectories).toMatchObject([
    { name: 'a', turns: 5 },
    { name: 'b' },
    { task: 't', turns: 2, outcome: 'resolved', setting: { tier: 'T4' } },
  ]);
  const labels = await runCli(['export', '-d', 'live', '--labels', 'jsonl'], options);
  expect(labels.stdout.trim().split('\n')).toHaveLength(5 + 1 + 2);
  expect((await watcher.stop('SIGINT')).code).toBe(0);
});
