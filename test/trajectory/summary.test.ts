import { expect, test } from 'vitest';
import { createTrajectory } from '../../src/trajectory/model.ts';
import { summariseTrajectory } from '../../src/trajectory/summary.ts';
import { buildHeredoc, buildTurns } from '../support/steps.ts';

const summariseSteps = (steps) => summariseTrajectory(createTrajectory({ turns: buildTurns(steps) }));

test('counts writes made by tools and through the shell alike', () => {
  const steps = [
    ['update_plan', { plan: [] }],
    ['read_file', { path: 'pkg/a.py' }],
    ['edit_file', { path: 'pkg/a.py', old_text: 'a', new_text: 'b\nc' }],
    'cd /repo && sed -i s/b/d/ pkg/a.py',
    buildHeredoc('show.py', '1\n2\n3'),
    'pytest > log.txt',
    'echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT',
  ];
  expect(summariseSteps(steps)).toMatchObject({
    workspaceCalls: 5,
    bashCalls: 3,
    fileWrites: 3,
    wholeFileWrites: 1,
    repatches: 1,
    largestEditLines: 2,
  });
});

test("SWE-agent's file commands are not shell calls, and filling a new file is no re-patch", () => {
  const steps = ['create a.py', 'edit 1:1\nx\nend_of_edit', 'python a.py', 'submit'];
  expect(summariseSteps(steps)).toMatchObject({
    workspaceCalls: 3,
    bashCalls: 1,
    terminalRepatches: 0,
    terminalLargestEditLines: 1,
  });
});

test('emptying a file with a bare redirection is a write', () => {
  expect(summariseSteps([': > pkg/a.py'])).toMatchObject({ fileWrites: 1 });
});

test('a run without an edit has no largest edit', () => {
  expect(summariseSteps(['ls'])).toMatchObject({ fileWrites: 0, largestEditLines: null });
});

test('the largest edit and re-patches ignore scratch scripts, tests and plans', () => {
  const longText = 'x\n'.repeat(40);
  const otherWrites = ['reproduce.py', '/tmp/check.py', 'tests/test_a.py', '/home/dev/.claude/plans/a.md'].flatMap(
    (path) => [buildHeredoc(path, longText), ['edit_file', { path, old_text: 'x', new_text: longText }]],
  );
  const sourceEdit = ['edit_file', { path: 'pkg/a.py', old_text: 'a', new_text: 'b\nc' }];
  expect(summariseSteps(otherWrites)).toMatchObject({ repatches: 0, largestEditLines: null, terminalRepatches: 0 });
  expect(summariseSteps([...otherWrites, sourceEdit, sourceEdit])).toMatchObject({ repatches: 1, largestEditLines: 2 });
});

test('a new top-level file is the solution of a terminal task', () => {
  const steps = [buildHeredoc('/app/solve.py', '1\n2\n3'), 'sed -i s/1/2/ /app/solve.py'];
  expect(summariseSteps(steps)).toMatchObject({
    terminalRepatches: 1,
    terminalLargestEditLines: 3,
    largestEditLines: null,
  });
});

test('counts calls to unknown tools, and the longest repetition', () => {
  const steps = [
    'ls',
    'frobnicate',
    'frobnicate',
    'frobnicate',
    ['deploy', {}],
    ['Task', {}],
    ['deploy', {}],
    'frobnicate',
  ];
  expect(summariseSteps(steps)).toMatchObject({ unknownCalls: 2, longestRepeat: 3 });
  expect(summariseSteps([])).toMatchObject({ unknownCalls: 0, longestRepeat: 0 });
});

test('a wrapped or nested call is a shell call only if its tool is a shell', () => {
  const steps = [
    ['read', { keystrokes: '[read] {"path":"a.py"}' }],
    ['exec', { input: 'await tools.view_image({ path: "a.png" })' }],
    ['exec', { input: 'await tools.exec_command({ cmd: "ls" })' }],
    ['PowerShell', { command: 'dir' }],
  ];
  expect(summariseSteps(steps)).toMatchObject({ workspaceCalls: 4, bashCalls: 2, unknownCalls: 0 });
});
