import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createRulesJudge } from '../../../src/judge/rules/index.ts';
import { failureStage, terminalAction, turnPhase } from '../../../src/taxonomies/built-in.ts';
import { countUnits } from '../../../src/taxonomies/taxonomy.ts';
import { formatToolCall } from '../../../src/trajectory/effects/index.ts';
import { countActions, createTrajectory } from '../../../src/trajectory/model.ts';
import { summariseTrajectory } from '../../../src/trajectory/summary.ts';
import { sanitizeText } from '../../../src/util/text.ts';
import { buildHeredoc, buildTurn } from '../../support/steps.ts';

async function expectEveryUnitJudged(turns, text) {
  const evidence = { issueText: text, patch: text, goldPatch: text };
  for (const taxonomy of [turnPhase, terminalAction, failureStage]) {
    const verdicts = await createRulesJudge(taxonomy).label({ taskText: text, turns, evidence });
    expect(verdicts).toHaveLength(
      countUnits(taxonomy, { turns: turns.length, actions: countActions(turns), outcome: 'unresolved' }),
    );
    for (const { label, reason, status } of verdicts) {
      if (taxonomy.unit !== 'run' || status !== 'abstained')
        expect(taxonomy.labels.map(({ symbol }) => symbol)).toContain(label);
      expect(reason).toBe(sanitizeText(reason).slice(0, 200));
    }
  }
  expect(summariseTrajectory(createTrajectory({ turns })).workspaceCalls).toBeLessThanOrEqual(countActions(turns));
  for (const action of turns.flatMap((turn) => turn.actions)) expect(formatToolCall(action)).toBeTypeOf('string');
}

const syntax = [
  '\n',
  ' ',
  '\0',
  '\ud800',
  '--- a/x\n',
  '+++ b/x\n',
  '@@ -1 +1 @@\n',
  'diff --git ',
  '*** Begin Patch\n',
  '*** Add File: ',
];
const words =
  '| && ; & > >> < << <<< $( ) ( { } ${ ` \' " \\ [[ ]] $(( = $a a=b if then fi for in do done case esac EOF cat sed -i python -c -m ' +
  'bash sudo git apply patch tee cd cp edit 1:2 open a/b.py constructor __proto__ ' +
  "Set-Content Select-String -Path @' '@ tools.exec_command( [read] mise run gh rtk -- go test -run";
const fragment = fc.constantFrom(...syntax, ...words.split(' ').flatMap((word) => [word, ` ${word} `]));
const text = fc.oneof(fc.string({ unit: fragment, maxLength: 40, size: 'max' }), fc.string({ unit: 'binary' }));
const action = fc.record({
  tool: fc.oneof(
    fc.constant('bash'),
    fc.constantFrom('shell', 'edit', 'Write', 'apply_patch', 'file_change', 'python', 'PowerShell', 'exec'),
    text,
  ),
  args: fc.oneof(
    fc.record({ command: text }),
    fc.dictionary(
      fc.constantFrom('command', 'path', 'input', 'edits', 'changes', 'content', 'code', 'cwd', 'keystrokes'),
      fc.oneof(text, fc.jsonValue()),
    ),
  ),
  observation: fc.option(text),
});

test('any run gets one storable verdict for each unit', async () => {
  const turns = fc.array(fc.record({ thought: text, actions: fc.array(action, { maxLength: 3 }) }));
  await fc.assert(fc.asyncProperty(turns, text, expectEveryUnitJudged), { seed: 1, numRuns: 400 });
});

// Quadratic time on these inputs would exceed the test timeout.
const pathologicalFragments = [
  '$(',
  '(',
  '{ ',
  '"$(',
  '${a:-',
  '$((',
  '`',
  '<(',
  '[[ ( ',
  'if a; then ',
  'a | ',
  'a && ',
  '! ',
  'sudo ',
  'bash -c ',
  'cat <<A ',
  'a=$a$a;',
  '{a,',
  '[',
  'a/',
  '../',
  'a',
  '1',
  ' ',
  '\n',
  'open(',
  "'a",
  'test_',
  '--- a\n',
  '@Test ',
  '#[test]',
  "@'\n",
  'a+',
];

test.each([5, 20, 100, 250])('a long script inside %i unclosed substitutions is labelled', async (depth) => {
  await expectEveryUnitJudged([buildTurn('', `${'"$('.repeat(depth)}${'a b; '.repeat(30_000)}`)], '');
});

test.each(pathologicalFragments)('%j, repeated to 100,000 characters, is labelled in every field', async (unit) => {
  const longText = unit.repeat(100_000 / unit.length);
  const calls = [
    'sed -i s/a/b/ pkg/a.py',
    longText,
    `cat ${longText}`,
    buildHeredoc('a.py', longText),
    `python <<'EOF'\n${longText}\nEOF`,
    ['edit', { path: longText, old_string: longText, new_string: `print(${longText}` }],
    ['apply_patch', { input: longText }],
    [longText, {}],
    ['PowerShell', { command: longText }],
    ['exec', { input: `tools.a(${longText}1)` }],
    ['read', { keystrokes: `[read] {"a":"${longText}` }],
  ];
  await expectEveryUnitJudged(
    calls.map((call) => buildTurn(longText, call)),
    longText,
  );
});
