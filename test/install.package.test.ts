import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { buildAtifRun, phaseCommands } from './support/runs.ts';
import { createTemporaryDirectory } from './support/temporary-directory.ts';

const directory = createTemporaryDirectory();
afterAll(() => directory.remove());

// npm passes its own project's settings down through the environment.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(TURNMARK_|npm_(package|lifecycle)_|npm_config_local_prefix)/.test(name),
  ),
);
const runProgram = (cwd: string, program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd, env, encoding: 'utf8' });

function installAndLabel(name: string, source: string) {
  const project = join(directory.path, name);
  directory.write(`${name}/package.json`, { private: true });
  directory.write(`${name}/run.json`, buildAtifRun('installed', phaseCommands));
  runProgram(project, 'npm', 'install', '--silent', source);
  const runCli = (...args: string[]) => runProgram(project, join(project, 'node_modules/.bin/turnmark'), ...args);
  expect(runCli('label', 'run.json', '--taxonomy', 'turn-phase')).toMatch(/installed .* LRFVO/);
  return { project, turnmark: runCli };
}

test('the packed tarball installs elsewhere and labels a run', { timeout: 600_000 }, () => {
  runProgram('.', 'npm', 'pack', '--silent', '--pack-destination', directory.path);
  const tarball = readdirSync(directory.path).find((name) => name.endsWith('.tgz')) ?? '';
  const { project } = installAndLabel('from-tarball', join(directory.path, tarball));

  const examples = [...readFileSync('docs/library.md', 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(([, code], index) =>
    directory.write(`from-tarball/example-${index}.mts`, code),
  );
  expect(runProgram(project, process.execPath, examples[0])).toBe('LRFVO\n0.40\n');
  const typeCheck = [
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--types',
    'node',
    '--typeRoots',
    resolve('node_modules/@types'),
  ];
  runProgram(project, resolve('node_modules/.bin/tsc'), ...typeCheck, ...examples);
  const misuse = directory.write(
    'from-tarball/misuse.mts',
    "import { computeKappa } from 'turnmark'; computeKappa('a');",
  );
  expect(() => runProgram(project, resolve('node_modules/.bin/tsc'), ...typeCheck, misuse)).toThrow();
});

test('the last commit installs from a git URL and labels a run', { timeout: 600_000 }, () => {
  installAndLabel('from-git', `git+file://${process.cwd()}`);
});
