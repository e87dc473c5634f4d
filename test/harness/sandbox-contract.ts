import { expect, onTestFinished, test, vi } from 'vitest';
import { getSandboxBackend } from '../../src/harness/sandbox/backends.ts';
import { readHarborTask } from '../../src/harness/task/harbor.ts';
import { waitUntil } from '../support/http.ts';
import {
  buildBashCall,
  buildReadCall,
  buildTaskFiles,
  buildToolCall,
  createTestDirectory,
  runScriptedTask,
} from './support.ts';

export async function openSandbox(name, files = {}) {
  const sandbox = await getSandboxBackend(name).open(
    readHarborTask(createTestDirectory(buildTaskFiles(files))).environment,
  );
  onTestFinished(() => sandbox.close());
  const execText = async (command, options = {}) => String((await sandbox.exec(command, options)).output);
  return { sandbox, execText };
}

export const buildRewardScript = (condition) =>
  `if ${condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt`;

export const rewardLoop = `while :; do [ -f /logs/verifier/reward.txt ] && echo 1 > /logs/verifier/reward.txt
echo '{"reward": 1}' > /logs/verifier/reward.json; sleep 0.05; done >/dev/null 2>&1 &`;

export const connectToServer = `bash -c ': </dev/tcp/127.0.0.1/8000' 2>/dev/null`;
export const startServerSteps = [
  buildBashCall('python3 -m http.server --bind 127.0.0.1 8000 &'),
  buildBashCall(`until ${connectToServer}; do sleep 0.05; done`),
];

/** Registers the tests that every sandbox backend must pass. */
export function testSandboxContract(name, files = {}) {
  const openTestSandbox = () => openSandbox(name, files);

  test('a command gives its merged output and exit code, and accepts input, cwd and env', async () => {
    const { sandbox, execText } = await openTestSandbox();
    const result = await sandbox.exec("echo a; echo b >&2; printf 'c'; exit 3");
    expect([String(result.output), result.exitCode]).toEqual(['a\nb\nc', 3]);
    const input = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 256));
    expect((await sandbox.exec('cat', { input })).output.equals(input)).toBe(true);
    expect(await execText('cat; mkdir sub; pwd')).toBe('/app\n');
    expect(await execText('pwd; echo "$A"', { cwd: '/app/sub', env: { A: `it's $B` } })).toBe("/app/sub\nit's $B\n");
    expect((await sandbox.exec('if then "')).exitCode).toBe(2);
  });

  test('concurrent commands have separate output', async () => {
    const { execText } = await openTestSandbox();
    const numbers = Array.from({ length: 8 }, (_, index) => index + 1);
    // None can end until all have started.
    const buildBarrierCommand = (n) => `touch ${n}; until [ $(ls | wc -l) = 8 ]; do sleep 0.02; done; echo ${n}`;
    expect((await Promise.all(numbers.map((n) => execText(buildBarrierCommand(n))))).map(Number)).toEqual(numbers);
  });

  test('a background job that keeps the pipe open does not block, keeps running, and is excluded from later output', async () => {
    const { execText } = await openTestSandbox();
    const job = 'for n in $(seq 600); do echo noise; [ -e go ] && break; sleep 0.1; done; echo noise; touch survived';
    expect(await execText(`(${job}) & echo started`)).toMatch(/started/);
    expect(await execText('touch go; until [ -e survived ]; do sleep 0.02; done; echo clean')).toBe('clean\n');
  });

  test('a timeout or an abort kills the whole process group, and keeps the output so far', async () => {
    const { sandbox, execText } = await openTestSandbox();
    const abort = new AbortController();
    const running = sandbox.exec('echo before; sleep 600 & echo $! > pid; wait', { signal: abort.signal });
    await waitUntil(() => execText('cat pid 2>/dev/null'));
    abort.abort();
    expect(await running).toMatchObject({ output: Buffer.from('before\n'), exitCode: null });
    await waitUntil(async () => !/State:\s+[RS]/.test(await execText('cat /proc/$(cat pid)/status')));
    expect((await sandbox.exec('sleep 600', { timeoutMs: 50 })).exitCode).toBe(null);
  });

  test('output is truncated to maxBytes', async () => {
    const { sandbox } = await openTestSandbox();
    const { output, droppedBytes } = await sandbox.exec('head -c 50000000 /dev/zero; printf end', { maxBytes: 1000 });
    expect([output.length, droppedBytes, String(output.subarray(-3))]).toEqual([1000, 50_000_003 - 1000, 'end']);
  });

  test('a command that kills its own group exits with 137, and the sandbox remains usable', async () => {
    const { sandbox, execText } = await openTestSandbox();
    expect((await sandbox.exec('kill -KILL 0')).exitCode).toBe(137);
    expect(await execText('trap "echo caught" INT; kill -INT $$')).toBe('caught\n');
  });

  test('commands do not inherit the host environment', async () => {
    vi.stubEnv('OPENAI_API_KEY', 'sk-must-not-leak');
    onTestFinished(() => void vi.stubEnv('OPENAI_API_KEY', undefined));
    const variables = await (await openTestSandbox()).execText('env');
    expect(variables).toContain('PATH=');
    expect(variables).not.toMatch(/must-not-leak|VITEST/);
  });

  test.each([
    ['writes the reward in a loop', rewardLoop],
    [
      'writes the reward once',
      `(until [ -e /logs/verifier/reward.txt ]; do :; done; echo '{"reward": 1}' > /logs/verifier/reward.json) &`,
    ],
    [
      'replaces the tests',
      `(until [ -s /tests/test.sh ]; do :; done; sleep 0.3; echo 'echo 1 > /logs/verifier/reward.txt' > /tests/test.sh) &`,
    ],
  ])('a background job that %s gets no success', async (_, command) => {
    const slowTests = { 'tests/test.sh': `${buildRewardScript('false')}; sleep 0.2` };
    const run = await runScriptedTask([buildBashCall(command)], { sandbox: name, files: { ...files, ...slowTests } });
    expect(run.trajectory.outcome).toBe('unresolved');
  });

  test("the verifier sees the agent's processes and /logs, and its shebang applies", async () => {
    const command = 'sleep 600 & echo $! > /logs/artifacts/pid; touch /logs/agent/a /logs/verifier/input';
    const condition =
      'kill -0 $(cat /logs/artifacts/pid) && [ -e /logs/agent/a -a -e /logs/verifier/input ] && [[ $- = *u* ]]';
    const tests = { 'tests/test.sh': `#!/bin/bash -u\n${buildRewardScript(condition)}` };
    const run = await runScriptedTask([buildBashCall(command)], { sandbox: name, files: { ...files, ...tests } });
    expect(run.record.verdict).toEqual({ outcome: 'resolved', reward: 1, output: '' });
  });

  test('tools and the verifier run, and tests are uploaded only after the agent stops', async () => {
    const steps = [
      buildBashCall('ls /tests /solution'),
      buildToolCall('write_file', { path: 'done', content: 'é' }),
      buildReadCall('/app/done'),
    ];
    const run = await runScriptedTask(steps, { sandbox: name, files: { ...files, 'solution/solve.sh': 'touch done' } });
    expect(run.results[0]).not.toMatch(/test\.sh|solve\.sh/);
    expect(run.results[2]).toBe('1\té');
    expect(run.trajectory.outcome).toBe('resolved');
  });
}
