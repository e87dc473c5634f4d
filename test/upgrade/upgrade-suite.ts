import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { mapValues, pick } from 'es-toolkit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createHttpUser } from '../support/http.ts';
import { waitForJobStop } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';

/** Files written by the version 1 release (see the README beside them). */
export const readFixture = (name: string) => readFileSync(join(import.meta.dirname, 'fixtures/v1', name));

export const readFixtureRows = (name: string) =>
  readFixture(name)
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const labelColumns = [
  'trajectory',
  'taxonomy',
  'unit',
  'label',
  'rater',
  'rater_kind',
  'name',
  'task',
  'audit',
  'blind',
  'adjudicated',
  'note',
];

/** Label rows in version 1's columns, in a fixed order. */
export const normalizeLabelRows = (rows) => rows.map((row) => JSON.stringify(pick(row, labelColumns))).sort();

const matchApproximately = (value) => (typeof value === 'number' ? expect.closeTo(value, 12) : value);

/** What must hold for a version 1 store. `openStore` starts a service on it, with the given environment. */
export function defineUpgradeSuite(source: 'embedded' | 'postgres', openStore) {
  const expected = JSON.parse(readFixture(`${source}.expected.json`).toString());
  let endpoint;
  let service;
  let admin;
  beforeAll(async () => {
    endpoint = await startScriptedEndpoint();
    service = await openStore(endpoint.env);
    admin = createHttpUser(service.url, expected.adminToken);
  });
  afterAll(async () => {
    await service?.close();
    await endpoint.close();
  });

  test('every run, label and taxonomy is unchanged', async () => {
    expect(normalizeLabelRows(await admin.getLabelRows('study'))).toEqual(
      normalizeLabelRows(readFixtureRows(`${source}.labels.jsonl`)),
    );
    const exportedRuns = (await admin.get('/v1/datasets/study/export')).trim().split('\n');
    expect(exportedRuns.map((line) => JSON.parse(line).steps)).toEqual(
      readFixtureRows('embedded.runs.jsonl').map(({ steps }) => steps),
    );
    expect(await admin.get('/v1/taxonomies/risk')).toMatchObject({ version: 1 });
    expect((await admin.get('/v1/datasets/study/agreement')).results).toMatchObject(
      expected.agreement.map((result) => mapValues(result, matchApproximately)),
    );
  });

  test.each(['source-runs.jsonl', 'embedded.runs.jsonl'])('the runs in %s are still duplicates', async (name) => {
    const result = await admin.post('/v1/datasets/study/trajectories', readFixture(name));
    expect(result).toMatchObject({ imported: [], duplicates: 8, errors: [] });
  });

  test("an audit's links open its answers and accept new ones", async () => {
    const second = createHttpUser(service.url, expected.annotatorTokens[1]);
    const itemsPath = `/v1/me/audits/${expected.auditId}/items`;
    expect(await second.get(`${itemsPath}/2`)).toMatchObject({ label: 'F', note: 'a note' });
    expect(await second.get(`${itemsPath}/6`)).toMatchObject({ skipped: true, note: 'unclear' });
    expect((await second.request('PUT', `${itemsPath}/7`, { label: 'L' })).status).toBe(200);
    const upload = await second.request(
      'POST',
      '/v1/datasets/other/labels',
      'trajectory,taxonomy,unit,label\nrun,turn-phase,1,L',
    );
    expect(upload.json.detail).toContain("an audit's link can label only that audit's items");
  });

  test('the paused job resumes under the same rater, and pays only for the remaining runs', async () => {
    expect(await admin.get(`/v1/jobs/${expected.job.id}`)).toMatchObject({
      ...expected.job,
      state: 'paused',
      judge: 'llm',
      pause_cause: expect.any(String),
      selection: { sample: null },
    });
    await admin.post(`/v1/jobs/${expected.job.id}/resume`);
    expect(await waitForJobStop(admin, expected.job.id)).toMatchObject({ state: 'done', done: 48, failed: 0 });
    expect(endpoint.counts.calls).toBe(5);
    expect(await admin.getLabelRows('study', 'rater=llm:judge-model&taxonomy=turn-phase')).toHaveLength(48);
  });

  test('cached calls label the same runs in another dataset without a request', async () => {
    await admin.post('/v1/datasets/copy/trajectories', readFixture('source-runs.jsonl'));
    for (const dataset of ['study', 'copy']) {
      const job = await admin.runJob({ dataset, taxonomy: 'turn-phase', model: 'judge-model' });
      expect(job).toMatchObject({ state: 'done', done: 48 });
    }
    expect(endpoint.counts.calls).toBe(5);
  });

  test('the paused sweep keeps its finished run', async () => {
    expect(await admin.get('/v1/datasets/swept/sweep')).toMatchObject({ state: 'paused', done: 1 });
  });

  test('the current rules take the name "rules", and the earlier labels stay under another rater', async () => {
    const readRulesRows = async () =>
      (await admin.getLabelRows('study', 'taxonomy=turn-phase')).filter(({ rater }) => rater.startsWith('rules'));
    const earlierRows = await readRulesRows();
    expect(await admin.runJob({ dataset: 'study', taxonomy: 'turn-phase' })).toMatchObject({ done: 48, reused: 0 });
    const rowsByRater = Object.groupBy(await readRulesRows(), ({ rater }) => rater.replace(/~\w+/, '~'));
    expect(mapValues(rowsByRater, (rows) => rows.length)).toEqual({ rules: 48, 'rules~': earlierRows.length });
  });

  return () => admin;
}
