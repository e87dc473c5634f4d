import { text as readAll } from 'node:stream/consumers';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readLabelSheet } from '../../src/formats/label-sheet.ts';
import { writeSheet } from '../../src/formats/write-sheet.ts';

const clean =
  'trajectory,taxonomy,unit,label,rater,rater_kind\nrun-1,turn-phase,1,L,Zoë,human\nrun-1,turn-phase,2,F,Zoë,\n';
const first = { trajectory: 'run-1', taxonomy: 'turn-phase', unit: '1', label: 'L', rater: 'Zoë' };
const rows = [
  { ...first, rater_kind: 'human' },
  { ...first, unit: '2', label: 'F' },
];
async function readRows(sheet: string | Buffer) {
  const all = [];
  for await (const batch of readLabelSheet(Buffer.from(sheet))) all.push(...batch);
  return all;
}

test.each(
  Object.entries({
    clean,
    'BOM and CRLF': `\uFEFF${clean.replaceAll('\n', '\r\n')}`,
    'CR alone': clean.replaceAll('\n', '\r'),
    semicolons: clean.replaceAll(',', ';'),
    "Excel's separator line": `sep=;\n${clean.replaceAll(',', ';')}`,
    'UTF-16 with tabs': Buffer.from(`\uFEFF${clean.replaceAll(',', '\t')}`, 'utf16le'),
    'headings in capitals': clean.replace(/^.*/, 'Trajectory,TAXONOMY,Unit,Label,Rater,Rater Kind'),
    'blank rows': clean.replaceAll('\n', '\n\n,,,,,\n'),
    'a title row': `"Spot checks, week 2";;\n\n${clean.replaceAll(',', ';')}`,
    'spaces and quotes': clean.replace(/[^,\n]+/g, ' "$&"'),
    'empty columns at the end': clean.replaceAll('\n', ',,\n'),
    'JSON Lines': rows.map((row) => JSON.stringify({ ...row, unit: Number(row.unit), note: null })).join('\r\n\r\n'),
    'a JSON array': JSON.stringify(rows, null, 2),
  }),
)("a sheet with %s gives the clean sheet's rows", async (_name, sheet) => {
  expect((await readRows(sheet)).map(({ cells }) => cells)).toEqual(rows);
});

test('rows are numbered as a spreadsheet shows them', async () => {
  expect((await readRows(`Title\n\n${clean}`)).map(({ line }) => line)).toEqual([4, 5]);
});

test.each([
  ['a,b\n1,2', /no header row/],
  [clean.replace('rater_kind', 'Label'), /row 1: the column "label" appears twice/],
  [`${clean}run-1,turn-phase,3,V,Lee,Sam,human`, /row 4: it has 7 cells/],
  [`${clean}"run-1,turn-phase`, /not valid CSV/],
  [Buffer.from(clean, 'latin1'), /line 2 has bytes that are not valid UTF-8/],
  ['{"label": "L"}\n{"label": ', /line 2: the JSON is cut off/],
  ['{"label": "L"}\nlabel: F', /line 2: not a JSON object/],
])('a faulty sheet is refused with its row and cause: %#', async (sheet, cause) => {
  await expect(readRows(sheet)).rejects.toThrow(cause);
});

test.each(['csv', 'jsonl'] as const)('any note survives %s, and no cell starts a formula', async (format) => {
  const note = fc
    .array(fc.constantFrom(...'=+-@\'",;\t|\n\r aé'.split('')), { minLength: 1 })
    .map((characters) => characters.join('').trim());
  const property = fc.asyncProperty(note.filter(Boolean), async (text) => {
    const row = { note: text, trajectory: 'run-1', label: 'L' };
    const sheet = await readAll(writeSheet(format, Object.keys(row), [[row]]));
    expect((await readRows(sheet)).map(({ cells }) => cells)).toEqual([row]);
    // A spreadsheet with another list separator ignores the quotes around a cell.
    if (format === 'csv') expect(sheet).not.toMatch(/[;|\t\r\n][ "]*[=+\-@]/);
  });
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

test.each(['csv', 'jsonl'] as const)('a long sheet in %s keeps every row and its number', async (format) => {
  const manyRows = Array.from({ length: 45_000 }, (_, index) => ({
    ...first,
    unit: `${index}`,
    note: 'two\nlines 😀',
  }));
  const all = await readRows(await readAll(writeSheet(format, [...Object.keys(first), 'note'], [manyRows])));
  expect(JSON.stringify(all.map(({ cells }) => cells))).toBe(JSON.stringify(manyRows));
  expect(all.at(-1).line).toBe(format === 'csv' ? 45_001 : 45_000);
});
