import { parse } from 'csv-parse/sync';
import { stringify } from 'csv-stringify/sync';
import { strToU8, zipSync } from 'fflate';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  applyPendingLabelChunks,
  insertPendingLabelChunks,
  packLabelChunk,
} from '../../src/store/labels/pending-labels.ts';
import { buildAtifRun } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createStudy } from './study.ts';

let service;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const parseRows = (sheet) => parse<Record<string, string>>(sheet, { columns: true, bom: true });
const fillSheet = (sheet) => parseRows(sheet).map((row) => ({ ...row, label: row.step.at(-1) }));
const formatCsv = (rows, options = {}) => stringify(rows, { header: true, ...options });

async function createSmallAudit(dataset) {
  const study = createStudy(service, dataset);
  await study.addRun('run', 'LFV');
  const {
    audit,
    people: [annotator],
  } = await study.audit({ people: ['a'], design: 'runs' });
  return { study, audit, annotator, sheet: await annotator.get(`${annotator.path}/sheet`) };
}

test('a sheet that was sorted, trimmed and saved by a spreadsheet is imported correctly', async () => {
  const { annotator, sheet } = await createSmallAudit('resaved');
  const [first, second, third] = parseRows(sheet).map(({ item }) => item);
  const rows = [
    { Item: third, Label: ' Skip', Note: '=unclear' },
    { Item: second, Label: '', Note: '' },
    { Item: first.toUpperCase(), Label: 'L (Localize)', Note: '' },
  ];
  const saved = `\uFEFFMy labels\r\n${formatCsv(rows, { delimiter: ';', record_delimiter: '\r\n' })}`;
  await annotator.saveAnswer(2, { label: 'F' });
  expect(await annotator.post('/v1/audit-sheets', saved)).toEqual({ stored: 2 });
  expect(parseRows(await annotator.get(`${annotator.path}/sheet`))).toMatchObject([
    { label: 'L' },
    { label: 'F', earlier_steps: '1. bash: echo L' },
    { label: 'skip', note: "'=unclear" },
  ]);
});

test.each([
  ['an unknown label', (row) => ({ ...row, label: 'Q' }), 'row 5: label "Q"'],
  ['two answers for one item', (row) => ({ ...row, label: 'O' }), 'row 5: it contradicts row 2'],
  ['an altered item', (row) => ({ ...row, item: `${row.item}0` }), 'not an item of yours'],
  ['a lost item', (row) => ({ ...row, item: '' }), 'item is empty'],
])('a sheet with %s is rejected whole', async (name, corruptRow, cause) => {
  const { annotator, sheet } = await createSmallAudit(name.replaceAll(' ', '-'));
  const rows = fillSheet(sheet);
  const response = await annotator.request(
    'POST',
    '/v1/audit-sheets?filename=mine.csv',
    formatCsv([...rows, corruptRow(rows[0])]),
  );
  expect([response.status, response.json.detail]).toEqual([400, expect.stringContaining(cause)]);
  expect(response.json.detail).toContain('mine.csv');
  expect((await annotator.listItems()).map(({ label }) => label)).toEqual([null, null, null]);
});

test("an agent's text stays text, and fits a spreadsheet's cell", async () => {
  const run = buildAtifRun('run', [['ls', 'x'.repeat(100_000)]]);
  run.steps[1].message = '=HYPERLINK("x")';
  await service.importRun('cells', run);
  const request = { people: ['a'], design: 'runs', taxonomy: 'terminal-action' };
  const [annotator] = (await createStudy(service, 'cells').audit(request)).people;
  const [first, second] = parseRows(await annotator.get(`${annotator.path}/sheet`));
  expect(first.step).toBe('\'=HYPERLINK("x")\n\nbash: ls');
  expect(second.step.length).toBeLessThan(32_767);
  expect(second.earlier_steps).toBe('1. bash: ls');
});

test('a returned sheet keeps answers that changed after its download, and names conflicts', async () => {
  const { annotator } = await createSmallAudit('versions');
  const readLabels = async () => (await annotator.listItems()).map(({ label, note }) => label + (note ?? '')).join(' ');
  await annotator.saveAnswer(1, { label: 'L', note: 'a\nb' });
  await annotator.saveAnswer(2, { label: 'L' });
  const [first, second, third] = parseRows(await annotator.get(`${annotator.path}/sheet`));
  await annotator.saveAnswer(1, { label: 'F', note: 'newer' });
  await annotator.saveAnswer(2, { label: 'F' });
  const upload = (rows, query = '') => annotator.request('POST', `/v1/audit-sheets?${query}`, formatCsv(rows));

  const unedited = [
    { ...first, note: 'a\r\nb' },
    { ...second, note: '!' },
    { ...third, label: 'V' },
  ];
  expect((await upload(unedited)).json).toEqual({ stored: 1, kept_rows: [2, 3] });
  expect(await readLabels()).toBe('Fnewer F! V');

  const edited = [
    { ...second, label: 'R' },
    { ...third, label: 'V', note: '?' },
  ];
  const { status, json } = await upload(edited);
  expect([status, json.detail]).toEqual([409, expect.stringMatching(/row 2 has "R".*but "F".* is stored/)]);
  expect(await readLabels()).toBe('Fnewer F! V');
  expect((await upload(edited, 'on_conflict=keep')).json).toEqual({ stored: 1, kept_rows: [2] });
  expect(await readLabels()).toBe('Fnewer F! V?');
  await upload(edited, 'on_conflict=overwrite');
  expect(await readLabels()).toBe('Fnewer R! V?');
});

test('an old label export reverts neither a changed nor a cleared answer', async () => {
  const { study, annotator } = await createSmallAudit('old-export');
  await annotator.labelItems();
  const rows = parseRows(await service.get(`${study.path}/labels?format=csv`));
  await annotator.saveAnswer(1, { label: 'O' });
  await annotator.saveAnswer(2, {});
  expect(await service.post(`${study.path}/labels`, formatCsv(rows))).toEqual({ stored: 1, kept_rows: [2, 3] });
  expect((await annotator.listItems()).map(({ label }) => label)).toEqual(['O', null, 'V']);
  expect((await service.request('POST', `${study.path}/labels`, formatCsv([{ ...rows[0], label: 'R' }]))).status).toBe(
    409,
  );
});

test('deleting an audit with a downloaded sheet requires force, and importing the sheet restores it', async () => {
  const { study, audit, annotator, sheet } = await createSmallAudit('deleted');
  const path = `${study.path}/audits/${audit.id}`;
  expect((await service.request('DELETE', path)).status).toBe(409);
  expect((await service.request('DELETE', `${path}?force=true`)).status).toBe(200);
  expect(await service.get(`${study.path}/audits`)).toEqual({ audits: [] });
  expect((await annotator.saveAnswer(1, { label: 'L' })).status).toBe(404);

  expect(await service.post('/v1/audit-sheets', formatCsv(fillSheet(sheet)))).toEqual({ stored: 3 });
  expect(await service.get(path)).toMatchObject({ labelled: 3 });
});

test('a sheet in Windows-1252 is rejected with the remedy', async () => {
  const { annotator, sheet } = await createSmallAudit('encoding');
  const bytes = Buffer.from(`item,label,note\n${parseRows(sheet)[0].item},L,café`, 'latin1');
  const { status, json } = await annotator.request('POST', '/v1/audit-sheets', bytes);
  expect([status, json.detail]).toEqual([400, expect.stringContaining('UTF-8')]);
  expect((await annotator.listItems())[0]).toMatchObject({ label: null, note: null });
});

test('an interrupted import is completed from its pending chunks, except for deleted runs', async () => {
  const { annotator } = await createSmallAudit('interrupted');
  await annotator.saveAnswer(1, { label: 'L' });
  const [{ raterId, seq }] = await service.db.query(
    sql`SELECT rater_id AS "raterId", seq FROM human_label ORDER BY id DESC`,
  );
  const label = { seq, unit: 2, label: 'R', note: null, audit: null, blind: false, adjudicated: false };
  await insertPendingLabelChunks(service.db, raterId, [packLabelChunk({ human: [label, { ...label, seq: -1 }] })]);
  await applyPendingLabelChunks(service.db);
  expect(await service.getLabelRows('interrupted')).toMatchObject([{ label: 'L' }, { label: 'R' }]);
});

/** A minimal workbook with one worksheet of inline strings and numbers. */
function buildWorkbook(rows: (string | number)[][]): Uint8Array {
  const namespace = 'http://schemas.openxmlformats.org';
  const formatCell = (value, column, row) => {
    const reference = `${'ABCDEF'[column]}${row + 1}`;
    return typeof value === 'number'
      ? `<c r="${reference}"><v>${value}</v></c>`
      : `<c r="${reference}" t="inlineStr"><is><t>${value}</t></is></c>`;
  };
  const sheetData = rows.map(
    (cells, row) =>
      `<row r="${row + 1}">${cells.map((value, column) => formatCell(value, column, row)).join('')}</row>`,
  );
  return zipSync({
    'xl/workbook.xml': strToU8(
      `<workbook xmlns="${namespace}/spreadsheetml/2006/main" xmlns:r="${namespace}/officeDocument/2006/relationships"><sheets><sheet name="A" sheetId="1" r:id="rId1"/></sheets></workbook>`,
    ),
    'xl/_rels/workbook.xml.rels': strToU8(
      `<Relationships xmlns="${namespace}/package/2006/relationships"><Relationship Id="rId1" Type="${namespace}/officeDocument/2006/relationships/worksheet" Target="worksheets/sheet1.xml"/></Relationships>`,
    ),
    'xl/worksheets/sheet1.xml': strToU8(
      `<worksheet xmlns="${namespace}/spreadsheetml/2006/main"><sheetData>${sheetData.join('')}</sheetData></worksheet>`,
    ),
  });
}

test('audit and label sheets are read from .xlsx', async () => {
  const { study, annotator, sheet } = await createSmallAudit('workbook');
  const answers = buildWorkbook([['Week 2'], ['Item', 'Label', 'Note'], [parseRows(sheet)[0].item, 'L', 'café']]);
  expect(await annotator.post('/v1/audit-sheets', Buffer.from(answers))).toEqual({ stored: 1 });
  const uploadLabel = (label) =>
    service.request(
      'POST',
      `${study.path}/labels`,
      Buffer.from(
        buildWorkbook([
          ['trajectory', 'taxonomy', 'unit', 'label', 'rater'],
          ['run', 'turn-phase', 2, label, 'b'],
        ]),
      ),
    );
  expect((await uploadLabel('Q')).json.detail).toContain('row 2: label "Q"');
  await uploadLabel('F');
  expect(await service.getLabelRows('workbook')).toMatchObject([
    { unit: 1, note: 'café' },
    { unit: 2, label: 'F' },
  ]);
});
