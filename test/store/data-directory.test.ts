import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createDataDirectory } from '../../src/store/data-directory.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

test.each([
  ['a new directory', {}, []],
  ['an existing directory', { 'data/tokens.txt': '' }, ['data/.gitignore', 'data/tokens.txt']],
  ['a directory with its own .gitignore', { 'data/.gitignore': 'a.log', 'data/a.log': '' }, ['data/.gitignore']],
])("git offers none of Turnmark's files in %s, and all of the user's", (_, files, expected) => {
  const project = createTemporaryDirectory(files);
  onTestFinished(project.remove);
  const runGit = (...args) => execFileSync('git', args, { cwd: project.path, encoding: 'utf8' });
  runGit('init', '--quiet');
  createDataDirectory(join(project.path, 'data'));
  for (const name of ['token', 'lock', 'address', 'database/PG_VERSION']) project.write(`data/${name}`, 'x');
  expect(runGit('ls-files', '--others', '--exclude-standard').split('\n').filter(Boolean)).toEqual(expected);
});
