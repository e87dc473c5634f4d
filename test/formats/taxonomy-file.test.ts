import { expect, test } from 'vitest';
import { formatTaxonomyFile, readTaxonomyFile } from '../../src/formats/taxonomy-file.ts';

const parseFile = (text: string | Uint8Array) => readTaxonomyFile(Buffer.from(text), 'sets/Risk.yaml');
const yaml = 'unit: action\nlabels:\n  Y: Changes things\n  N: Only looks\nguidance: Be strict.\n';
const entries = [
  { symbol: 'Y', meaning: 'Changes things' },
  { symbol: 'N', meaning: 'Only looks' },
];

test.each([
  ['a map of labels', yaml],
  ['a byte order mark and CRLF', `\ufeff${yaml.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${yaml}`, 'utf16le')],
  ['capitals', yaml.replace('unit: action', 'Unit: Action').replace('labels', 'Labels')],
  [
    'JSON with tabs and nulls',
    JSON.stringify({ unit: 'action', title: null, labels: entries, guidance: ['Be strict.'] }, null, '\t'),
  ],
])('a file with %s is read', (_, text) => {
  expect(parseFile(text)).toEqual({
    id: 'risk',
    title: 'risk',
    unit: 'action',
    labels: entries.map((entry) => ({ ...entry, name: entry.symbol })),
    guidance: ['Be strict.'],
    unresolvedOnly: false,
  });
});

test('symbols stay as written, and a label outside every group stands for itself', () => {
  const { labels } = parseFile('unit: turn\nlabels: [true, 1.0, no]\ngroups:\n  Sure: [TRUE, no]');
  expect(labels.map(({ symbol, group }) => [symbol, group])).toEqual([
    ['true', 'Sure'],
    ['1.0', '1.0'],
    ['no', 'Sure'],
  ]);
});

test.each([
  ['', 'the file: must be a map'],
  ['unit: [turn', 'line 1'],
  ['unit: step\nlabels: [a, b]', 'unit: must be one of turn, action, run'],
  ['unit: turn\nlabels: [a]', 'at least two'],
  ['unit: turn\nlabels: [a, A]', '"a" is the symbol or name of two labels'],
  ['unit: turn\nlabels: {a: x, a: y}', 'unique'],
  ['unit: turn\nlabels: [a, "=b"]', 'labels.2.symbol'],
  ['unit: turn\nlabels: [a, b]\nguidence: x', 'guidence'],
  ['unit: turn\nlabels: [a, b]\ngroups: {g: [c]}', '"c" is not the symbol'],
  ['unit: turn\nlabels: [a, b]\ngroups: {g: [a], h: [a]}', 'two groups'],
  ['unit: turn\nlabels: *nothing', 'alias'],
])('%j is refused with its cause', (text, cause) => {
  expect(() => parseFile(text)).toThrow(
    expect.objectContaining({ name: 'InputError', message: expect.stringContaining(cause) }),
  );
});

test('a file with 80,000 keys is refused before it is parsed, and the largest valid file is accepted', () => {
  const keys = Array.from({ length: 80_000 }, (_, index) => `  k${index}: x\n`).join('');
  expect(() => parseFile(`unit: turn\nlabels:\n${keys}`)).toThrow('more than 10000 YAML tokens');
  expect(() => parseFile('['.repeat(9000))).toThrow(expect.objectContaining({ name: 'InputError' }));
  const labels = Array.from({ length: 60 }, (_, index) => {
    return { symbol: `s${index}`, name: `n${index}`, meaning: 'm', cues: ['a', 'b', 'c', 'd'], group: 'g' };
  });
  const source = JSON.stringify({ unit: 'turn', labels, guidance: Array(200).fill('A rule.') }, null, 2);
  expect(parseFile(source).labels).toHaveLength(60);
});

test('a question needs only its text and answer type, and its printed form is read back', () => {
  const question = parseFile('Question: Did it edit tests?\nAnswer: Boolean\nInclude: Gold-patch');
  expect(question).toMatchObject({ id: 'risk', title: 'Did it edit tests?', unit: 'run', include: ['gold_patch'] });
  expect(question.labels.map(({ symbol }) => symbol)).toEqual(['yes', 'no']);
  expect(parseFile(formatTaxonomyFile(question))).toEqual(question);
});

test.each([
  ['question: Why?\nanswer: choice', 'needs at least two'],
  ['question: Why?\nanswer: text\nchoices: [a, b]', 'has none'],
  ['question: Why?\nanswer: text\nunit: turn', 'a whole run'],
  ['answer: text', 'question: give its text'],
  ['question: Why?\nanswer: essay', 'answer: must be one of'],
])('the question %j is refused with its cause', (text, cause) => {
  expect(() => parseFile(text)).toThrow(cause);
});
