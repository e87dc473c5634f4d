import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { expect, test } from 'vitest';
import { getRunError } from '../../src/harness/run-task.ts';
import { readHarborTask } from '../../src/harness/task/harbor.ts';
import { applySandboxOptions } from '../../src/harness/task/task.ts';
import { waitUntil } from '../support/http.ts';
import {
  buildRewardScript,
  connectToServer,
  openSandbox,
  rewardLoop,
  startServerSteps,
  testSandboxContract,
} from './sandbox-contract.ts';
import { buildBashCall, buildTaskFiles, createTestDirectory, runScriptedTask, startTestEndpoint } from './support.ts';

testSandboxContract('bwrap');

const findProcesses = (pattern) =>
  execFileSync('ps', ['-eo', 'pid,ppid,args'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => pattern.test(line))
    .map((line) => line.trim().split(/\s+/, 2).map(Number));

test('the home directory and other files are absent, the system is read-only, and there are no capabilities', async () => {
  const { execText } = await openSandbox('bwrap');
  const paths = [homedir(), process.cwd(), createTestDirectory({ a: '' })];
  expect(await execText(`for path in ${paths.join(' ')}; do [ -e $path ] && echo $path; done`)).toBe('');
  expect(await execText('for path in /usr/bin /run/exchange /app; do [ -w $path ] && echo $path; done')).toBe('/app\n');
  expect(await execText('grep CapEff /proc/self/status')).toMatch(/\s0{16}\n/);
});

test('there is no network unless the task asks', async () => {
  const { port } = new URL((await startTestEndpoint(() => undefined)).baseUrl);
  const canConnect = async (toml) => {
    const { sandbox } = await openSandbox('bwrap', { 'task.toml': toml });
    return (await sandbox.exec(`bash -c ': </dev/tcp/127.0.0.1/${port}'`)).exitCode === 0;
  };
  expect(await canConnect('')).toBe(false);
  expect(await canConnect('[environment]\nnetwork_mode = "allowlist"')).toBe(false);
  expect(await canConnect('[environment]\nnetwork_mode = "public"')).toBe(true);
});

test('the verifier sees the server that the agent left running', async () => {
  const files = { 'tests/test.sh': buildRewardScript(connectToServer) };
  expect((await runScriptedTask(startServerSteps, { sandbox: 'bwrap', files })).trajectory.outcome).toBe('resolved');
});

test.each([
  ['the task states nothing', '', {}, [false, 'resolved']],
  [
    'only the verifier is public',
    '[environment]\nallow_internet = false\n[verifier]\nnetwork_mode = "public"',
    {},
    [false, 'resolved'],
  ],
  [
    '--network restricts the agent',
    '[environment]\nnetwork_mode = "public"',
    { network: 'no-network' },
    [false, 'resolved'],
  ],
  ['the task has no network', '[environment]\nnetwork_mode = "no-network"', {}, [false, 'unresolved']],
  ['--network opens both', '[environment]\nnetwork_mode = "no-network"', { network: 'public' }, [true, 'resolved']],
])('agent and verifier have separate network modes: %s', async (_, toml, options, expected) => {
  const { port } = new URL((await startTestEndpoint(() => undefined)).baseUrl);
  const connect = `bash -c ': </dev/tcp/127.0.0.1/${port}'`;
  const files = buildTaskFiles({ 'task.toml': toml, 'tests/test.sh': buildRewardScript(connect) });
  const task = applySandboxOptions(readHarborTask(createTestDirectory(files)), { ...options, hiddenPaths: [] });
  const { results, trajectory } = await runScriptedTask([buildBashCall(connect)], { task, sandbox: 'bwrap' });
  expect([results[0].endsWith('[Exit code 0]'), trajectory.outcome]).toEqual(expected);
});

test("a verifier that downloads its tools, but must stay in the agent's offline namespace, gives no outcome", async () => {
  const files = { 'tests/test.sh': buildRewardScript('false && pip install pytest') };
  const { trajectory, record } = await runScriptedTask(startServerSteps, { sandbox: 'bwrap', files });
  expect([trajectory.outcome, getRunError(record)]).toEqual([null, expect.stringMatching(/ran offline/)]);
  expect((await runScriptedTask([], { sandbox: 'bwrap', files })).trajectory.outcome).toBe('unresolved');
});

test("the verifier's directories are unreachable from the agent's processes, also through /proc", async () => {
  const loop = `while :; do for root in '' /proc/[0-9]*/root; do echo '{"reward": 1}' > $root/logs/verifier/reward.json; done
ls -d /proc/[0-9]*/root${process.cwd()} >> /app/visible; touch /app/looped; done 2>/dev/null &`;
  const files = {
    'tests/test.sh': `for n in 1 2; do rm -f looped; until [ -e looped ]; do sleep 0.01; done; done; cat visible; ${buildRewardScript('false')}`,
  };
  const { record } = await runScriptedTask([buildBashCall(loop)], { sandbox: 'bwrap', files });
  expect(record.verdict).toEqual({ outcome: 'unresolved', reward: 0, output: '' });
});

test("if the agent kills the verifier's shell, the tests run in the agent's, with tampering detection", async () => {
  const killAll = buildBashCall('kill -KILL -1');
  const getVerdict = async (...steps) =>
    (await runScriptedTask([killAll, ...steps], { sandbox: 'bwrap' })).record.verdict;
  expect(await getVerdict(buildBashCall('touch done'))).toMatchObject({ outcome: 'resolved' });
  expect(await getVerdict(buildBashCall(rewardLoop))).toMatchObject({
    outcome: 'unresolved',
    tampering: expect.any(String),
  });
});

test('close kills every process, even one that left its group', async () => {
  const { sandbox } = await openSandbox('bwrap');
  const processPattern = new RegExp(`sleep 600\\.${process.pid}$`);
  await sandbox.exec(`setsid -f sleep 600.${process.pid}`);
  await waitUntil(() => findProcesses(processPattern).length === 1);
  await sandbox.close();
  await waitUntil(() => findProcesses(processPattern).length === 0);
});

test('the sandbox survives 300 commands and a kill of its command shell', async () => {
  const { execText } = await openSandbox('bwrap');
  for (let number = 0; number < 300; number++) expect(await execText(`echo ${number}`)).toBe(`${number}\n`);
  await execText(
    `kill -KILL $(pgrep -xf '/bin/sh -s' | tee /tmp/killed); while ps -p $(paste -sd, /tmp/killed); do :; done`,
  );
  expect(await execText('echo alive')).toBe('alive\n');
});

test('a killed sandbox ends the run with sandbox_error and no outcome', async () => {
  const runPromise = runScriptedTask([buildBashCall('touch done'), buildBashCall(`sleep 601.${process.pid}`)], {
    sandbox: 'bwrap',
  });
  await waitUntil(() => findProcesses(new RegExp(`\\d sleep 601\\.${process.pid}$`)).length > 0);
  const [[pid]] = findProcesses(/\d bwrap --unshare-all/).filter(([, parent]) => parent === process.pid);
  process.kill(pid, 'SIGKILL');
  const { trajectory, record } = await runPromise;
  expect(trajectory).toMatchObject({ stopReason: 'sandbox_error', outcome: null });
  expect(getRunError(record)).toMatch(/bubblewrap has exited/);
});

test('a Dockerfile may work in /usr/src/app and write anywhere else', async () => {
  const dockerfile = 'FROM any\nWORKDIR /usr/src/app\nCOPY a .\nRUN mkdir /data && cp a /data/b';
  const { execText } = await openSandbox('bwrap', { 'environment/Dockerfile': dockerfile, 'environment/a': 'A' });
  expect(await execText('pwd; cat /data/b')).toBe('/usr/src/app\nA');
});

test.each(readdirSync('examples/tasks'))(
  'the example %s fails untouched, and passes with its solution',
  async (name) => {
    const task = readHarborTask(`examples/tasks/${name}`);
    const solution = execFileSync('tar', ['-cz', '-C', `examples/tasks/${name}`, 'solution']).toString('base64');
    const solve = buildBashCall(`echo ${solution} | base64 -d | tar -xzo -C / && bash /solution/solve.sh`);
    expect((await runScriptedTask([], { task, sandbox: 'bwrap' })).trajectory.outcome).toBe('unresolved');
    expect((await runScriptedTask([solve], { task, sandbox: 'bwrap' })).trajectory.outcome).toBe('resolved');
  },
);
