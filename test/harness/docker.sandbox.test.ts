// Checks the arguments of the `docker` command against a stand-in. podman.containers.test.ts uses a real engine.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeEach, expect, test, vi } from 'vitest';
import { getRunError } from '../../src/harness/run-task.ts';
import { selectSandbox } from '../../src/harness/sandbox/backends.ts';
import { readHarborTask } from '../../src/harness/task/harbor.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { buildBashCall, buildTaskFiles, createTestDirectory, runScriptedTask } from './support.ts';

const dockerfile = { 'environment/Dockerfile': 'FROM base' };
let stateDirectory;
const readCalls = (verb) =>
  readFileSync(join(stateDirectory, 'calls'), 'utf8')
    .split('\n')
    .filter((line) => line.startsWith(`${verb} `));
const stopDaemon = () => writeFileSync(join(stateDirectory, 'down'), '');

beforeEach(() => {
  const directory = createTemporaryDirectory();
  stateDirectory = directory.path;
  vi.stubEnv('STAND_IN', stateDirectory);
  vi.stubEnv('PATH', `${resolve('test/harness/fixtures/docker-stand-in')}:${process.env.PATH}`);
  return directory.remove;
});

test("the task's image is run with its limits, and removed afterwards", async () => {
  const toml = '[environment]\ndocker_image = "org/task:1"\ncpus = 2\nmemory = "2G"\nallow_internet = false';
  const run = await runScriptedTask([buildBashCall('echo $PATH')], {
    sandbox: 'docker',
    files: { ...dockerfile, 'task.toml': toml },
  });
  expect(readCalls('build')).toEqual([]);
  expect(readCalls('create')[0]).toMatch(/^create --rm .* --network none --cpus 2 --memory 2048m -- org\/task:1$/);
  expect(readCalls('rm')).toEqual([`rm --force --volumes ${/--name (\S+)/.exec(readCalls('create')[0])[1]}`]);
  expect(run.results[0]).toMatch(/^\/from\/bashrc:/);
});

test("a Dockerfile is built from environment/ alone, and the network is Harbor's default", async () => {
  await runScriptedTask([], { sandbox: 'docker', files: dockerfile });
  const [, tag] = /^build --force-rm --tag (\S+) \S+\/environment$/.exec(readCalls('build')[0]);
  expect(readCalls('create')[0]).toMatch(new RegExp(`/bin/sh -- ${tag}$`));
  expect(readCalls('rmi')).toEqual([`rmi ${tag}`]);
});

test('a daemon that goes away gives no outcome', async () => {
  const stopDaemonThenCall = () => stopDaemon() ?? buildBashCall('true');
  const { trajectory, record } = await runScriptedTask([stopDaemonThenCall], { sandbox: 'docker', files: dockerfile });
  expect(trajectory).toMatchObject({ stopReason: 'sandbox_error', outcome: null });
  expect(getRunError(record)).toMatch(/Cannot connect to the Docker daemon/);
});

test('docker is chosen if it works, then bubblewrap, then podman, and never none', async () => {
  const selectSandboxForFiles = (files) =>
    selectSandbox([readHarborTask(createTestDirectory(buildTaskFiles(files))).environment]);
  expect(await selectSandboxForFiles(dockerfile)).toBe('docker');
  expect(await selectSandboxForFiles({})).toBe('bwrap');
  stopDaemon();
  expect(await selectSandboxForFiles(dockerfile)).toBe('bwrap');
  const imageOnly = { 'task.toml': '[environment]\ndocker_image = "x"' };
  const podmanDirectory = createTestDirectory();
  vi.stubEnv('PATH', `${podmanDirectory}:${process.env.PATH}`);
  writeFileSync(join(podmanDirectory, 'podman'), '#!/bin/sh\n', { mode: 0o755 });
  expect(await selectSandboxForFiles(imageOnly)).toBe('podman');
  writeFileSync(join(podmanDirectory, 'podman'), '#!/bin/sh\necho no storage >&2; exit 1');
  await expect(selectSandboxForFiles(imageOnly)).rejects.toThrow(
    /docker: .*Cannot connect.*\n {2}bwrap: .*in the image x.*\n {2}podman: .*no storage/,
  );
});
