import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';
import { createLabelledRun, createStudy } from './study.ts';

const dataset = 'study';
const routes = [];
let service, study, audits, run;

// Everything that an annotator must not learn holds this word.
const secret = /secret/i;

beforeAll(async () => {
  const recordRoutes = ({ fastify }) => fastify.addHook('onRoute', (route) => void routes.push(route));
  subscribe('fastify.initialization', recordRoutes);
  service = await startTestService();
  unsubscribe('fastify.initialization', recordRoutes);

  study = createStudy(service, dataset);
  for (const outcome of ['unresolved', 'resolved']) {
    const log = createLabelledRun(`secret-run-${outcome}`, 'LFV', { outcome, stop_reason: 'secret_reason' });
    log.steps[1].message = `I am Secret-Model, working in /logs/secret-run-${outcome}/`;
    run = await service.importRun(dataset, log, 'model=lab/secret-model', 'secret_key=secret-value', 'tier=T4');
  }
  await study.addJudgeLabels('secret-judge', () => 'OOO');
  const people = ['walker', 'secret-colleague'];
  audits = await Promise.all(
    ['turn-phase', 'failure-stage'].map((taxonomy) =>
      study.audit({ name: `secret ${taxonomy}`, taxonomy, people, overlap: 1 }),
    ),
  );
  for (const { position } of await audits[0].people[1].listItems()) {
    await audits[0].people[1].saveAnswer(position, { label: 'R', note: 'secret note' });
  }
  await audits[1].people[1].saveAnswer(1, { label: 'verification', note: 'secret note' });
  const decision = { trajectory: run.id, taxonomy: 'turn-phase', unit: 1, label: 'R', note: 'secret ruling' };
  await service.request('PUT', `${study.path}/adjudications`, decision);
});
afterAll(() => service.close());

/** The routes that answer an annotator. One that is added here needs the same care. */
const annotatorRoutes = [
  'GET /v1/me',
  'GET /v1/me/audits',
  'GET /v1/me/audits/:audit/items',
  'GET /v1/me/audits/:audit/items/:position',
  'GET /v1/me/audits/:audit/next',
  'GET /v1/me/audits/:audit/sheet',
  'POST /v1/audit-sheets',
  'POST /v1/datasets/:dataset/labels',
  'PUT /v1/me/audits/:audit/items/:position',
];

test("no route shows an annotator a run's name, id, setting or outcome, or another's label", async () => {
  const answered = new Set<string>();
  for (const { audit, people } of audits) {
    for (const { url, method: methods } of routes) {
      for (const method of [methods].flat().filter((one) => one !== 'HEAD')) {
        const values = { dataset, audit: audit.id, position: 1, id: run.id };
        const path = url.replace(/:(\w+)/g, (_, name) => values[name] ?? '1');
        const body = method === 'GET' ? undefined : {};
        const query = url.startsWith('/v1') ? '?count=20&whole=true' : '';
        const { status, text } = await people[0].request(method, path + query, body);
        const where = `${method} ${url}`;
        if (url.startsWith('/v1') && !text.includes('needs an admin token')) answered.add(where);
        // The API's description uses the word in its ordinary sense.
        expect(url.startsWith('/docs') ? text.replace(/\b(its|their) secrets?\b/gi, '') : text, where).not.toMatch(
          secret,
        );
        expect(text, where).not.toContain(run.id);
        expect(status, where).toBeLessThan(500);
        if (url.startsWith('/v1')) expect(text, where).not.toMatch(/"label":"|T4|\bresolved|"outcome"|"setting"/);
      }
    }
  }
  expect(routes.length).toBeGreaterThan(2 * annotatorRoutes.length);
  expect([...answered].sort()).toEqual(annotatorRoutes);
});

test("a log's mentions of its own run and model are hidden", async () => {
  const [annotator] = audits[0].people;
  const { turns } = await annotator.get(`${annotator.path}/items/1`);
  expect(turns[0].thought).toBe('I am [hidden], working in /logs/[hidden]/');
});

test("somebody else's audit or item reads like one that does not exist", async () => {
  const outsider = await service.createUser('outsider');
  const getErrorText = async (id) =>
    (await outsider.request('GET', `/v1/me/audits/${id}/items`)).text.replace(id, 'ID');
  expect(await getErrorText(audits[0].audit.id)).toBe(await getErrorText('au0000000000'));
  expect(await outsider.get('/v1/me/audits')).toEqual({ audits: [] });

  const [annotator, colleague] = audits[0].people;
  const response = await annotator.request('POST', '/v1/audit-sheets', await colleague.get(`${colleague.path}/sheet`));
  expect([response.status, response.json.detail]).toEqual([400, expect.stringContaining('not an item of yours')]);
});

test('which label rows are accepted tells an annotator nothing about a run', async () => {
  const outsider = await service.createUser('outsider');
  const postRow = (user, row) =>
    user.request(
      'POST',
      `${study.path}/labels`,
      JSON.stringify({ taxonomy: 'turn-phase', unit: 1, label: 'L', ...row }),
    );
  const collectResponses = async (user, ...rows) =>
    new Set(await Promise.all(rows.map(async (row) => (await postRow(user, row)).text)));
  const stage = { taxonomy: 'failure-stage', label: 'verification' };
  const [failed, passed] = ['secret-run-unresolved', 'secret-run-resolved'].map((trajectory) => ({ trajectory }));

  expect(await collectResponses(outsider, { ...failed, tier: 'T4' }, { ...failed, tier: 'T0' })).toEqual(
    new Set(['{"stored":1}']),
  );
  expect((await collectResponses(outsider, { ...failed, ...stage }, { ...passed, ...stage })).size).toBe(1);
  expect((await postRow(outsider, { trajectory: run.id, unit: 9 })).text).not.toMatch(secret);
  expect((await collectResponses(audits[0].people[0], failed, { trajectory: 'no-such-run' })).size).toBe(1);
});
