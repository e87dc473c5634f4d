import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { tryLockDirectory } from '../../src/store/data-directory.ts';
import { runCli, spawnCli, spawnServer } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { reserveRefusingPort } from './refusing-port.ts';

const directory = createTemporaryDirectory({
  'one.json': buildAtifRun('one', phaseCommands),
  'two.json': buildAtifRun('two\u001b[2J', phaseCommands.slice(0, 2)),
  'leaky.json': buildAtifRun('leaky', ['DB_PASSWORD=correcthorse ./migrate']),
  'broken.json': '{"schema_version": "ATIF-v1.6", "steps": [',
  'mine.csv': 'trajectory,taxonomy,unit,label,rater\none,turn-phase,1,L,me\n',
  'wrong.csv': 'trajectory,taxonomy,unit,label,rater\none,turn-phase,9,L,me\n',
});
const env = { TURNMARK_DATA: join(directory.path, 'data') };
const runCommand = (line: string, extraEnv = {}) =>
  runCli(line.split(' '), { env: { ...env, ...extraEnv }, cwd: directory.path });
afterAll(() => directory.remove());

describe('with no service running', () => {
  test('label imports its paths, labels them and prints only theirs', async () => {
    expect(await runCommand('label one.json --taxonomy turn-phase')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/one .* LRFVO\n/),
    });
    const { stdout } = await runCommand('label two.json --taxonomy turn-phase');
    expect(stdout).toMatch(/^run .*\ntwo\uFFFD\[2J .* LR\n$/);
    expect(statSync(join(env.TURNMARK_DATA, 'token')).mode & 0o777).toBe(0o600);
  });

  test('a file that cannot be read is named, and the rest are imported', async () => {
    const { code, stdout, stderr } = await runCommand('import one.json broken.json --dataset mixed --json');
    expect(code).toBe(1);
    expect(stderr).toContain('broken.json');
    expect(JSON.parse(stdout).imported).toMatchObject([{ name: 'one', turns: 5, actions: 5 }]);
  });

  test('labels import stores a sheet, or names the row that is wrong', async () => {
    expect(await runCommand('labels import mine.csv --dataset default')).toMatchObject({
      code: 0,
      stdout: 'Stored 1 label\n',
    });
    const refused = await runCommand('labels import wrong.csv --dataset default');
    expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining('wrong.csv: row 2: unit 9')]);
  });

  test('an empty list of disagreements says when nothing was compared', async () => {
    const stderr = expect.stringContaining('No two raters');
    expect(await runCommand('agreement --dataset mixed --disagreements')).toMatchObject({ code: 0, stderr });
  });

  test.each([
    ['labels import data --dataset default', 'data: expected a file, found a directory'],
    ['restore data', 'data: expected a file, found a directory'],
    ['backup data', 'data is not a file'],
    ['sweep gone.yaml --dataset default', 'gone.yaml: there is no such file or directory'],
  ])('%s names the path that is no file', async (command, message) => {
    expect(await runCommand(command)).toMatchObject({ code: 1, stderr: `turnmark: ${message}\n` });
  });

  test.each(['export', 'labels export', 'agreement'])('%s refuses a --where that matches no run', async (command) => {
    const stderr = expect.stringContaining('has no run with name=eno');
    expect(await runCommand(`${command} --dataset default --where name=eno`)).toMatchObject({
      code: 1,
      stdout: '',
      stderr,
    });
  });

  test('a second command waits for the first, and says so', async () => {
    const lock = tryLockDirectory(env.TURNMARK_DATA);
    const second = spawnCli(['token', 'list'], { env });
    await waitUntil(() => second.output.stderr.includes('Waiting for another'));
    lock?.release();
    expect(await second.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('owner') });
  });

  test.each([
    ['TURNMARK_DATABASE_URL', 'postgres'],
    ['TURNMARK_REDIS_URL', 'redis'],
  ])('a server in %s that is not there is named at once, without its password', async (name, scheme) => {
    const { code, stderr } = await runCommand('label one.json', {
      [name]: `${scheme}://me:secret@127.0.0.1:${await reserveRefusingPort()}`,
    });
    expect([code, stderr]).toEqual([1, expect.stringMatching(new RegExp(`${name}.*ECONNREFUSED`))]);
    expect(stderr).not.toContain('secret');
  });

  test('worker says that it needs PostgreSQL', async () => {
    expect(await runCommand('worker')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('TURNMARK_DATABASE_URL'),
    });
  });
});

test('while serve has locked the data directory, commands use it, a second serve is refused, and no token is logged', async () => {
  const server = await spawnServer(env);
  try {
    expect((await runCommand('import one.json --dataset served')).code).toBe(0);
    expect(await server.runJob({ dataset: 'served', taxonomy: 'turn-phase' })).toMatchObject({ done: 5 });
    expect(await runCommand('serve --port 0')).toMatchObject({ code: 1, stderr: expect.stringContaining(server.url) });
    const samePort = await runCommand(`serve --port ${new URL(server.url).port}`, { TURNMARK_DATA: 'second' });
    expect(samePort).toMatchObject({ code: 1, stderr: expect.stringContaining('Choose another with --port') });

    const token = (await runCommand('token create reader')).stdout.trim();
    const remoteEnv = { TURNMARK_DATA: join(directory.path, 'other'), TURNMARK_URL: server.url };
    expect((await runCommand('token list', remoteEnv)).stderr).toContain('Set TURNMARK_TOKEN');
    expect((await runCommand('token list', { ...remoteEnv, TURNMARK_TOKEN: token })).stderr).toContain(
      'needs an admin',
    );
  } finally {
    await server.stop();
  }
  const { code, stdout, stderr } = await server.exited;
  expect(code).toBe(0);
  expect(stdout + stderr).not.toContain(readFileSync(join(env.TURNMARK_DATA, 'token'), 'utf8').trim());
});

test('import and export report masked credentials, and --show-credentials exports them', async () => {
  const runInOwnStore = (line: string) =>
    runCommand(`${line} -d leaky`, { TURNMARK_DATA: join(directory.path, 'leaky') });
  expect((await runInOwnStore('import leaky.json')).stderr).toContain('Masked 1 credential in the steps of 1 run');
  const masked = await runInOwnStore('export');
  expect([masked.code, masked.stderr]).toEqual([0, expect.stringContaining('Masked 1 credential')]);
  expect(masked.stdout).not.toContain('correcthorse');
  expect((await runInOwnStore('export --show-credentials')).stdout).toContain('correcthorse');
  expect((await runInOwnStore('runs credentials')).stdout).toMatch(/leaky +1\n/);
});
