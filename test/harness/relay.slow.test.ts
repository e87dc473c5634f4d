import { execFile } from 'node:child_process';
import { expect, test } from 'vitest';
import { createRelayExec } from '../../src/harness/sandbox/relay.ts';
import { waitUntil } from '../support/http.ts';
import { createTestDirectory } from './support.ts';

/** Has the limits of Harbor's `exec`: no stdin, lossy decoding, and a result only once the output pipes close. */
const relayCommand = (command) =>
  new Promise((resolve) => {
    const options = { maxBuffer: 2 ** 28, env: { PATH: process.env.PATH } };
    execFile('sh', ['-c', command], options, (_, stdout, stderr) => resolve(stdout + stderr)).stdin.end();
  });
const createExec = () => createRelayExec(relayCommand, { cwd: createTestDirectory(), env: { A: `it's $B` } });

test('binary input and output, long commands, env and exit codes are relayed exactly', async () => {
  const exec = createExec();
  const input = Buffer.from(Array.from({ length: 700_000 }, (_, index) => index % 251));
  expect((await exec('cat', { input })).output.equals(input)).toBe(true);
  const result = await exec(`echo "$A"; echo b >&2; exit 3 # ${"'".repeat(119_000)}`);
  expect(result).toEqual({ output: Buffer.from("it's $B\nb\n"), droppedBytes: 0, exitCode: 3 });
});

test('output is truncated to maxBytes, also after the output file was rotated', async () => {
  const command =
    'printf start; head -c 70000000 /dev/zero; until [ ! -s /proc/$$/fd/1 ]; do sleep 0.1; done; printf end';
  const { output, droppedBytes } = await createExec()(command, { maxBytes: 10 });
  expect([String(output), droppedBytes]).toEqual(['start\0\0end', 70_000_008 - 10]);
});

test('a background job does not block, and an abort kills only the running process group', async () => {
  const exec = createExec();
  const isRunning = async (file) => (await exec(`grep -q 'State:.[RS]' /proc/$(cat ${file})/status`)).exitCode === 0;
  await exec('sleep 60 & echo $! > first');
  const abort = new AbortController();
  const running = exec('echo before; sleep 60 & echo $! > second; wait', { signal: abort.signal });
  await waitUntil(async () => (await exec('test -s second')).exitCode === 0);
  abort.abort();
  expect(await running).toMatchObject({ output: Buffer.from('before\n'), exitCode: null });
  expect([await isRunning('first'), await isRunning('second')]).toEqual([true, false]);
  await exec('kill $(cat first)');
  expect((await exec('sleep 60', { timeoutMs: 0 })).exitCode).toBe(null);
  expect((await exec('kill -KILL 0')).exitCode).toBe(137);
});

test('an environment that has stopped is a SandboxError', async () => {
  const exec = createRelayExec(async () => 'no such container', { cwd: '/', env: {} });
  await expect(exec('true')).rejects.toThrow(/not responding.*no such container/);
});
