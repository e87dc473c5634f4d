import { randomBytes } from 'node:crypto';
import { range } from 'es-toolkit';
import sql from 'sql-template-tag';
import { describe, expect, test, vi } from 'vitest';
import { unpackJson } from '../../src/store/blob.ts';
import { setUpModelFixture } from '../jobs/model-fixture.ts';
import { dumpStore } from '../support/dump.ts';
import { waitUntil } from '../support/http.ts';
import { createLatch, waitForJobStop } from '../support/model-jobs.ts';
import { buildAtifRun } from '../support/runs.ts';

const fixture = setUpModelFixture();

const addRun = (dataset: string, name: string, text: string, extra = {}) =>
  fixture.service.importRun(dataset, buildAtifRun(name, [`cat ${text}`], extra));
const startJob = async (dataset: string, options = {}): Promise<string> =>
  (await fixture.service.post('/v1/jobs', { dataset, taxonomy: 'turn-phase', model: 'm', ...options })).id;
const runJudge = async (dataset: string, options = {}) =>
  waitForJobStop(fixture.service, await startJob(dataset, options));
const sendDelete = async (dataset: string, name?: string) =>
  (await fixture.service.request('DELETE', `/v1/datasets/${dataset}${name ? `/trajectories?where=name=${name}` : ''}`))
    .status;
const readTraceText = async (dataset: string, name: string) =>
  JSON.stringify((await fixture.service.get(`/v1/datasets/${dataset}/trace?trajectory=${name}&unit=1`)).traces[0].call);

async function countCallsContaining(text: string): Promise<number> {
  const calls = await fixture.service.db.query(sql`SELECT * FROM model_call`);
  return calls.filter(({ request }) => JSON.stringify(unpackJson(request)).includes(text)).length;
}

describe("a run's text in the judges' calls", () => {
  test('is still traced and deleted after its table was rebuilt', async () => {
    await addRun('bulky', 'kept', 'brazil');
    await addRun('bulky', 'gone', 'coconut');
    await runJudge('bulky');
    await fixture.service.db.query(sql`
      INSERT INTO model_call (id, job_id, key, request)
      SELECT 'padding-' || n, job_id, key, ${randomBytes(500_000)} FROM call_use JOIN trajectory USING (seq), generate_series(1, 8) n
      WHERE name = 'gone'`);
    await sendDelete('bulky', 'gone');
    expect(await fixture.service.db.query(sql`SELECT pg_table_size('model_call') < 1e6 AS small`)).toEqual([
      { small: true },
    ]);
    expect(await readTraceText('bulky', 'kept')).toContain('brazil');
    await sendDelete('bulky');
    expect(await countCallsContaining('brazil')).toBe(0);
  });

  test('is deleted with the run, for every judge', async () => {
    await addRun('single', 'gone', 'walnut');
    await addRun('single', 'kept', 'hazel');
    for (const options of [{}, { temperature: 0.5 }, { judge: 'cascade', check_share: 1 }])
      await runJudge('single', options);
    expect(await countCallsContaining('walnut')).toBe(3);
    expect(await sendDelete('single', 'gone')).toBe(200);
    expect([await countCallsContaining('walnut'), await countCallsContaining('hazel')]).toEqual([0, 3]);
  });

  test('is retained until the last run that shares the calls is deleted', async () => {
    for (const name of ['first', 'second']) await addRun('twins', name, 'almond');
    await runJudge('twins');
    await sendDelete('twins', 'first');
    expect(await readTraceText('twins', 'second')).toContain('almond');
    await sendDelete('twins', 'second');
    expect(await countCallsContaining('almond')).toBe(0);
  });

  test.each([
    ['payer', 'sharer'],
    ['sharer', 'payer'],
  ])('is retained when the dataset of the %s is deleted, and deleted with that of the %s', async (first, last) => {
    const text = `pecan-${first}`;
    for (const dataset of ['payer', 'sharer']) {
      await addRun(dataset, 'run', text);
      await runJudge(dataset);
    }
    expect(await sendDelete(first)).toBe(200);
    expect(await readTraceText(last, 'run')).toContain(text);
    await sendDelete(last);
    expect(await countCallsContaining(text)).toBe(0);
  });

  test('is deleted with the run, even if the evidence that it quotes was replaced', async () => {
    const task = 'acme__app-1';
    await addRun('patched', 'run', 'cashew', { task, outcome: 'unresolved', issue_text: 'It crashes on chestnuts' });
    await runJudge('patched', { taxonomy: 'failure-stage' });
    const rows = { instance_id: task, problem_statement: 'It crashes', patch: 'diff gold' };
    await fixture.service.post('/v1/datasets/patched/trajectories?filename=rows.json', rows);
    await runJudge('patched', { taxonomy: 'failure-stage' });
    expect([await countCallsContaining('chestnuts'), await countCallsContaining('cashew')]).toEqual([1, 2]);
    await sendDelete('patched', 'run');
    expect(await countCallsContaining('cashew')).toBe(0);
  });

  test('is retained after a dry run only as long as a labelled run needs it', async () => {
    for (const dataset of ['bought', 'priced']) await addRun(dataset, 'run', 'macadamia');
    await runJudge('bought');
    await fixture.service.post('/v1/jobs/estimate', { dataset: 'priced', taxonomy: 'turn-phase', model: 'm' });
    await sendDelete('bought');
    expect(await countCallsContaining('macadamia')).toBe(0);
  });

  test('cannot be stored after the run is deleted', async () => {
    const { service, endpoint } = fixture;
    await addRun('late', 'run', 'acorn');
    const responseLatch = createLatch();
    endpoint.script.handler = () => responseLatch.opened;
    const id = await startJob('late');
    await waitUntil(() => endpoint.requests.length === 1);
    await service.post(`/v1/jobs/${id}/cancel`);
    expect(await sendDelete('late', 'run')).toBe(409);
    responseLatch.open();
    await waitUntil(async () => (await sendDelete('late', 'run')) === 200);
    expect(await countCallsContaining('acorn')).toBe(0);
  });
});

test('runs that a paused job has yet to label are deleted only after it is cancelled', async () => {
  await addRun('paused', 'run', 'peanut');
  const job = await runJudge('paused', { price: { input: 1e6, output: 1e6 }, budget: 0.01 });
  expect(job.state).toBe('paused');
  expect(await sendDelete('paused', 'run')).toBe(409);
  await fixture.service.post(`/v1/jobs/${job.id}/cancel`);
  await waitUntil(async () => (await sendDelete('paused', 'run')) === 200);
});

test('deleting runs returns their disk space, and keeps the others and a concurrent write', async () => {
  const { service } = fixture;
  const readSchema = () =>
    service.db.query(sql`
      SELECT indexdef FROM pg_indexes WHERE tablename LIKE 'trajectory_body%'
      UNION SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid = 'trajectory_body'::regclass AND contype <> 'n' ORDER BY 1`);
  const readSize = async () =>
    (await service.db.query(sql`SELECT pg_table_size('trajectory_body')::int AS size`))[0].size;
  const runs = range(40).map((n) =>
    buildAtifRun(`run-${n}`, [randomBytes(200_000).toString('base64')], { task: n < 20 ? 'old' : 'new' }),
  );
  await service.post('/v1/datasets/large/trajectories', runs.map((run) => JSON.stringify(run)).join('\n'));
  const [schema, size] = [await readSchema(), await readSize()];
  const kept = await service.get('/v1/datasets/large/export?where=task=new');

  const query = service.db.query.bind(service.db);
  const spy = vi.spyOn(service.db, 'query').mockImplementation(async (statement) => {
    if (statement.text.startsWith('DROP TABLE trajectory_body;')) await addRun('concurrent', 'run', 'filbert');
    return query(statement);
  });
  expect((await service.request('DELETE', '/v1/datasets/large/trajectories?where=task=old')).json.runs).toBe(20);
  spy.mockRestore();
  expect(await readSize()).toBeLessThan(0.6 * size);
  expect(await readSchema()).toEqual(schema);
  expect(await service.get('/v1/datasets/large/export')).toBe(kept);
  expect(await service.get('/v1/datasets/concurrent/export')).toContain('filbert');
});

test('deleted datasets leave no row behind', async () => {
  const { service } = fixture;
  await addRun('whole', 'run', 'pistachio');
  await runJudge('whole');
  await service.post('/v1/datasets/whole/trajectories?filename=results.json', { later: true });
  await service.post('/v1/datasets/whole/labels', 'trajectory,taxonomy,unit,label,rater\nrun,turn-phase,1,L,p');
  await service.post('/v1/datasets/whole/audits', { people: ['q'], taxonomy: 'turn-phase', size: 1 });
  for (const { name } of (await service.get('/v1/datasets')).datasets) {
    expect(await sendDelete(`${name}?delete_labels=true`)).toBe(200);
  }
  expect(Object.entries(await dumpStore(service.db)).filter(([, rows]) => rows.length > 0)).toEqual([]);
});
