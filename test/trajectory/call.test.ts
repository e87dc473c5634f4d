import { expect, test } from 'vitest';
import { formatToolCall, getShellCommand } from '../../src/trajectory/effects/call.ts';

test.each([
  ['Bash', { command: 'ls', description: 'List' }, 'ls'],
  ['bash_command', { keystrokes: 'ls\n' }, 'ls\n'],
  ['shell', { command: ['/bin/bash', '-lc', 'ls | wc'] }, 'ls | wc'],
  ['shell', { command: ['grep', "it's here", 'a.txt'] }, "grep 'it'\\''s here' a.txt"],
  ['str_replace_editor', { command: 'view', path: 'a' }, null],
])('the shell command of %s %j', (tool, args, command) => {
  expect(getShellCommand({ tool, args })).toBe(command);
});

test('a non-shell call is formatted with its short arguments first', () => {
  const args = { content: 'a\nb', path: 'x.py', range: [1, 2], old: null, security_risk: 'LOW' };
  expect(formatToolCall({ tool: 'write', args })).toBe('write path=x.py range=[1,2] content=a\nb');
});
