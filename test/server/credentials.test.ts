import { hash } from 'node:crypto';
import sql from 'sql-template-tag';
import { beforeAll, expect, test } from 'vitest';
import { packJson } from '../../src/store/blob.ts';
import { refreshSummaries } from '../../src/store/runs/bodies.ts';
import { setUpModelFixture } from '../jobs/model-fixture.ts';
import { createHttpUser } from '../support/http.ts';
import { buildAtifRun } from '../support/runs.ts';
import { buildDiff } from '../support/steps.ts';

const fixture = setUpModelFixture();
const [apiKey, password, truncatedKey, patchKey] = ['a', 'b', 'c', 'd'].map((seed) =>
  hash('sha256', seed).slice(0, 32),
);
const path = '/v1/datasets/leaky';
let runId: string;

function expectMasked(response: unknown) {
  const text = JSON.stringify(response);
  expect(text).toContain('[REDACTED:');
  for (const credential of [apiKey, password, truncatedKey, patchKey]) {
    expect(text).not.toContain(credential.slice(0, 8));
    expect(text).not.toContain(credential.slice(-8));
  }
}

beforeAll(async () => {
  const patch = buildDiff('app/config.py', 1, `API_KEY = "${patchKey}"`);
  const commands = ['env', `git push https://dev:${password}@git.example.org/a.git`, `cat ${apiKey}`, 'cat .env'];
  const run = buildAtifRun('leaky', commands, {
    kind: 'repair',
    task: 'a',
    outcome: 'unresolved',
    patch,
    gold_patch: patch,
  });
  run.steps[1].observation.results[0].content = `SERVICE_API_KEY=${apiKey}`;
  // The stored head and tail of this output end and start inside the credential, and the tail lacks its name.
  run.steps[4].observation.results[0].content = `${'a\n'.repeat(290)}TOKEN=${truncatedKey}\n${'b\n'.repeat(500)}TOKEN=${truncatedKey}\n${'c\n'.repeat(190)}`;
  runId = (await fixture.service.importRun('leaky', run)).id;
  await fixture.service.importRun('leaky', buildAtifRun('clean', ['ls']));
});

const readRunText = (query = '') =>
  Promise.all(
    [`runs/${runId}/turns?`, `runs/${runId}/output?turn=4&action=1&`, `runs/${runId}/patches?`, 'export?'].map(
      (route) => fixture.service.get(`${path}/${route}${query}`),
    ),
  );

test('pages and exports are masked, and count the credentials', async () => {
  for (const response of await readRunText()) expectMasked(response);
  expect(await fixture.service.get(`${path}/credentials`)).toEqual({ runs: [{ id: runId, name: 'leaky', count: 5 }] });
  expect(await fixture.service.get(`${path}/runs/${runId}`)).toMatchObject({ credentials: 7 });
});

test('show_credentials returns the stored text to an admin only', async () => {
  const [turns, output, patches, exported] = (await readRunText('show_credentials=true')).map((response) =>
    JSON.stringify(response),
  );
  expect([turns, output, patches]).toEqual(
    [password, truncatedKey, patchKey].map((text) => expect.stringContaining(text)),
  );
  expect(exported).not.toContain('REDACTED');
  const annotator = await fixture.service.createUser('outsider');
  expect((await annotator.request('GET', `${path}/export?show_credentials=true`)).status).toBe(403);
});

test('predictions are refused rather than corrupted', async () => {
  const { status, json } = await fixture.service.request('GET', `${path}/predictions?where=task=a`);
  expect([status, json.detail]).toEqual([409, expect.stringContaining('show_credentials')]);
  expect(await fixture.service.get(`${path}/predictions?where=task=a&show_credentials=true`)).toContain(patchKey);
});

test('a masked export is imported again as the same runs', async () => {
  const result = await fixture.service.post(`${path}/trajectories`, await fixture.service.get(`${path}/export`));
  expect(result).toMatchObject({ imported: [], duplicates: 2, errors: [] });
  expect(await fixture.service.get(`${path}/export?show_credentials=true`)).not.toContain('REDACTED');
});

test.each(['turn-phase', 'terminal-action', 'failure-stage'])('the %s prompt is masked', async (taxonomy) => {
  await fixture.service.runJob({ dataset: 'leaky', taxonomy, model: 'scripted', trajectories: [runId] });
  expectMasked(fixture.endpoint.requests);
});

test("an annotator's items and sheet are masked", async () => {
  const audit = await fixture.service.post(`${path}/audits`, { people: ['ann'], taxonomy: 'turn-phase', size: 5 });
  const annotator = createHttpUser(fixture.service.url, audit.tokens[0].token);
  expectMasked(await annotator.get(`/v1/me/audits/${audit.id}/sheet`));
  expectMasked(
    await Promise.all([1, 2, 3, 4, 5].map((position) => annotator.get(`/v1/me/audits/${audit.id}/items/${position}`))),
  );
});

test('runs, reasons and model calls that were stored before masking are masked', async () => {
  const { db, get, runJob } = fixture.service;
  await runJob({ dataset: 'leaky', taxonomy: 'turn-phase', model: 'scripted', trajectories: [runId] });
  await runJob({ dataset: 'leaky', taxonomy: 'turn-phase' });
  const verdict = { status: 'labelled', by: 'rules', label: 'L', reason: `reads ${apiKey}` };
  await db.query(sql`UPDATE trajectory SET summary_version = 2, summary = '{}'`);
  await db.query(sql`UPDATE model_call SET request = ${packJson({ input: `... ${truncatedKey.slice(12)}` })}`);
  await db.query(sql`
    UPDATE packed_labels SET verdicts = ${packJson([verdict])} WHERE rater_id IN (SELECT id FROM rater WHERE name = 'rules')`);

  for (const response of await readRunText()) expectMasked(response);
  await refreshSummaries(db);
  for (const response of await readRunText()) expectMasked(response);
  expectMasked(await get(`${path}/trace?trajectory=${runId}&unit=1&rater=llm:scripted&taxonomy=turn-phase`));
  expectMasked(await get(`${path}/labels?format=jsonl&reasons=true&rater=rules&where=task=a`));
  expectMasked((await get(`${path}/runs/${runId}`)).ratings);
});
