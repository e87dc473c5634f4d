import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildSystemPrompt, parseJudgeResponse } from '../../../src/judge/llm/prompt.ts';
import { failureStage, turnPhase } from '../../../src/taxonomies/built-in.ts';
import { parseLabel } from '../../../src/taxonomies/taxonomy.ts';

const parseContent = (content, finish = 'stop') =>
  parseJudgeResponse(turnPhase, [1, 2], { message: { content }, finish });
const parseLabelString = (content, finish?) =>
  parseContent(content, finish)
    .answers.map(({ unit, label }) => `${unit}${label}`)
    .join(' ');
const buildResponse = (...entries) =>
  JSON.stringify({ labels: entries.map(([unit, label, why]) => ({ unit, why, label })) });
const validResponse = buildResponse([1, 'L'], [2, 'F']);

test.each([
  ['plain JSON', validResponse],
  ['a fence', `\`\`\`json\n${validResponse}\n\`\`\``],
  ['reasoning before it', `Turn 1 looks like V {or R} [unsure].\n${validResponse}`],
  ['a draft before it', `First try: ${buildResponse([1, 'O'], [2, 'O'])}. Better: ${validResponse} Done [really].`],
  ['a bare list', '[{"unit":1,"label":"L"},{"unit":2,"label":"F"}]'],
  ['a key for each unit', '{"labels":{"1":{"why":"} ]","label":"L"},"2":{"label":"F"}}}'],
  ['another order', buildResponse([2, 'F'], [1, 'L'])],
  ['names, case and numbers as text', buildResponse(['#1', 'localize'], ['2', ' f '])],
  [
    'reasons that name other labels',
    buildResponse([1, 'L', 'Not F: "labels": [{"unit":1,"label":"V"}]'], [2, 'F', 'label: O ]']),
  ],
  ['a surplus entry', buildResponse([1, 'L'], [2, 'F'], [3, 'V'])],
])('a response with %s is parsed', (_, content) => {
  expect(parseLabelString(content)).toBe('1L 2F');
});

test.each([
  ['a missing unit', buildResponse([2, 'F'])],
  ['an unknown label', buildResponse([1, 'X'], [2, 'F'])],
  ['two labels for one unit', buildResponse([1, 'L'], [1, 'V'], [1, 'L'], [2, 'F'])],
  ['a list as the label', buildResponse([1, ['L']], [2, 'F'])],
])('with %s, the other entries are kept', (_, content) => {
  expect(parseLabelString(content)).toBe('2F');
});

test.each([
  ['prose', 'Unit 1 is L and unit 2 is F.', 'stop'],
  ['numbering from zero', buildResponse([0, 'L'], [1, 'F']), 'stop'],
  ['a draft and then a broken list', `${validResponse} No, wait: ${validResponse.slice(0, 40)}`, 'stop'],
  ['a cut', validResponse, 'length'],
  ['a refusal', validResponse, 'refused'],
])('%s gives no label', (_, content, finish) => {
  expect(parseContent(content, finish)).toEqual({ answers: [], problem: expect.any(String) });
});

test('a corrupted response never throws or yields a label outside the taxonomy', async () => {
  const damaged = fc.tuple(fc.nat(validResponse.length), fc.nat(4), fc.string({ unit: 'binary' }));
  const property = fc.property(damaged, ([offset, length, noise]) => {
    expect(parseLabelString(validResponse.slice(0, offset) + noise + validResponse.slice(offset + length))).toMatch(
      /^(1[LRFVO])? ?(2[LRFVO])?$/,
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each(['patch-implementation', 'Patch Implementation', ' PATCH_IMPLEMENTATION '])(
  'a sheet and a response both accept %j',
  (text) => {
    const response = { message: { content: buildResponse([1, text]) }, finish: 'stop' };
    expect(parseJudgeResponse(failureStage, [1], response).answers[0].label).toBe('patch_implementation');
    expect(parseLabel(failureStage, text)).toBe('patch_implementation');
  },
);

test('a prompt file replaces the built-in rules, or is appended to them', () => {
  const [builtInRule] = turnPhase.guidance;
  expect(buildSystemPrompt(turnPhase, { guidance: 'Own rule.' })).not.toContain(builtInRule);
  const appended = buildSystemPrompt(turnPhase, { extraGuidance: 'Own rule.' });
  expect(appended.indexOf('Own rule.')).toBeGreaterThan(appended.indexOf(builtInRule));
  expect(appended).toContain(builtInRule);
});
