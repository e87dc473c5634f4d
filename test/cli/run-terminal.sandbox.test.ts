import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { quoteShellWords } from '../../src/harness/sandbox/sandbox.ts';
import { resolvePackagePath } from '../../src/util/package-path.ts';
import {
  buildBashCall,
  buildTaskFiles,
  createScriptHandler,
  createTestDirectory,
  startTestEndpoint,
} from '../harness/support.ts';
import { waitUntil } from '../support/http.ts';

test('at a terminal the turns show live and as plain text, and "ask" puts the question', async () => {
  const { env } = await startTestEndpoint(
    createScriptHandler([
      buildBashCall("printf '\\033]0;title\\007'"),
      buildBashCall('touch other'),
      buildBashCall('touch done'),
    ]),
  );
  const args = [
    'run',
    createTestDirectory(buildTaskFiles()),
    '--model',
    'm',
    '--out',
    'run.json',
    '--ask',
    'bash:touch *',
  ];
  const command = quoteShellWords(process.execPath, resolvePackagePath('dist', 'turnmark.js'), ...args);
  // util-linux's `script` gives the command a terminal.
  const terminal = spawn('script', ['-qec', command, '/dev/null'], {
    cwd: createTestDirectory(),
    env: { ...process.env, ...env },
  });
  const closed = once(terminal, 'close');
  let screen = '';
  terminal.stdout.on('data', (text) => {
    screen += text;
  });

  await waitUntil(() => screen.includes('Allow bash {"command":"touch other"}? [y/N]'));
  expect(screen).toMatch(/in the sandbox bwrap[^]*Turn 1[^]*\| \uFFFD\]0;title[^]*Turn 2/);
  terminal.stdin.write('\n');
  await waitUntil(() => screen.includes('Allow bash {"command":"touch done"}'));
  terminal.stdin.write('y\n');
  expect(await closed).toEqual([0, null]);
  expect(screen).toMatch(/Permission denied[^]*Outcome +resolved/);
});
