import { expect, test } from 'vitest';
import { createRulesJudge } from '../../../src/judge/rules/index.ts';
import { failureStage } from '../../../src/taxonomies/built-in.ts';
import { buildDiff, buildNewFileDiff, buildTurns } from '../../support/steps.ts';

const goldLine = 'return rows[:1] or default';
const goldPatch = buildDiff('pkg/a.py', 100, goldLine, 'def parse(text):') + buildDiff('docs/news.rst', 1, 'note');
const nearPatch = buildDiff('pkg/a.py', 103, 'x');
const otherFilePatch = buildDiff('pkg/b.py', 100, 'x') + buildDiff('docs/news.rst', 1, 'note');

const buildEditCall = (old_text, new_text) => ['edit_file', { path: '/repo/pkg/a.py', old_text, new_text }];
const buildResults = (passed: string[], failed: string[], regressions: string[] = []) => ({
  groups: { FAIL_TO_PASS: { passed, failed }, PASS_TO_PASS: { passed: ['old'], failed: regressions } },
});

/** Returns the stage, followed by `?` if it is unsure. */
async function classifyStage({ steps = [], ...evidence }) {
  const [verdict] = await createRulesJudge(failureStage).label({
    taskText: '',
    turns: buildTurns(steps),
    evidence: { issueText: null, patch: '', goldPatch, ...evidence },
  });
  return verdict.status === 'labelled' ? `${verdict.label}${verdict.sure ? '' : '?'}` : verdict.status;
}

test.each([
  ['another file', { patch: otherFilePatch }, 'file_localization'],
  [
    'another file, after reading the right one',
    { patch: otherFilePatch, steps: ['cat pkg/a.py'] },
    'file_localization?',
  ],
  ['a file that the issue proposes', { patch: otherFilePatch, issueText: 'Change pkg/b.py.' }, 'patch_implementation?'],
  ['a file in the traceback', { patch: otherFilePatch, issueText: 'File "pkg/b.py", line 3' }, 'file_localization'],
  [
    'another file that passes a target test',
    { patch: otherFilePatch, testResults: buildResults(['a'], ['b']) },
    'patch_implementation?',
  ],
  ['distant lines', { patch: buildDiff('pkg/a.py', 500, 'x') }, 'line_localization?'],
  ['the next function', { patch: buildDiff('pkg/a.py', 120, 'x', 'def render():') }, 'line_localization?'],
  ['the right function', { patch: buildDiff('pkg/a.py', 180, 'x', 'def parse(text):') }, 'patch_implementation?'],
  ['the right lines, without test results', { patch: nearPatch }, 'patch_implementation?'],
  [
    'the right lines, with a failing target test',
    { patch: nearPatch, testResults: buildResults([], ['a']) },
    'patch_implementation',
  ],
  [
    'passing target tests and a regression',
    { patch: nearPatch, testResults: buildResults(['a'], [], ['b']) },
    'verification?',
  ],
  ['the gold change', { patch: buildDiff('pkg/a.py', 100, ` ${goldLine}`) }, 'verification'],
  ['a fix that was replaced', { patch: nearPatch, steps: [buildEditCall('old', goldLine)] }, 'verification?'],
  ['a fix that was reverted', { steps: [buildEditCall('old', goldLine), 'git checkout .'] }, 'verification?'],
  ['only scratch files', { patch: buildNewFileDiff('reproduce.py'), steps: ['cat pkg/b.py'] }, 'file_localization'],
  ['no change after reading other lines', { steps: ['head pkg/a.py'] }, 'line_localization?'],
  [
    'no change after reading the function',
    { steps: [['bash', { command: 'cat pkg/a.py' }, 'def parse(text):']] },
    'patch_implementation?',
  ],
  ['a reverted edit to another function', { steps: [buildEditCall('def render():', 'x')] }, 'line_localization?'],
  [
    'an unknown patch, from the steps',
    { patch: null, steps: [buildEditCall('def parse(text):', 'x')] },
    'patch_implementation?',
  ],
  ['an unknown patch and no steps', { patch: null }, 'abstained'],
  ['no gold patch', { patch: nearPatch, goldPatch: null }, 'abstained'],
])('%s', async (_, input, expected) => {
  expect(await classifyStage(input)).toBe(expected);
});
