import sql from 'sql-template-tag';
import { describe, expect, test } from 'vitest';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import type { startTestService } from '../support/service.ts';

const header = 'trajectory,taxonomy,unit,label,rater,rater_kind';
const buildSheet = (...rows: string[]) => [header, ...rows].join('\n');

/** What must hold on every kind of store and queue. */
export function defineServiceSuite(getService: () => Awaited<ReturnType<typeof startTestService>>) {
  const getLabelString = async (dataset, query) =>
    (await getService().getLabelRows(dataset, query)).map((row) => row.label).join('');

  describe('runs', () => {
    test('the same run twice is stored once, and under another setting it is another run', async () => {
      const service = getService();
      const run = buildAtifRun('twice', [...phaseCommands, ['ls', 'pwd']]);
      const first = await service.post('/v1/datasets/identity/trajectories?set=window=32k', run);
      expect(first).toMatchObject({ imported: [{ name: 'twice', turns: 6, actions: 7 }], duplicates: 0, errors: [] });
      const again = await service.post('/v1/datasets/identity/trajectories?set=Window=32768', run);
      expect(again).toMatchObject({ imported: [], duplicates: 1 });
      expect((await service.importRun('identity', run, 'window=64k')).id).not.toBe(first.imported[0].id);
    });

    test('many imports at once of the same runs into a new dataset store each once', async () => {
      const post = (n) =>
        getService().post('/v1/datasets/race/trajectories?set=tier=T1', buildAtifRun(`run-${n % 5}`, ['ls']));
      const responses = await Promise.all(Array.from({ length: 20 }, (_, n) => post(n)));
      expect(responses.flatMap((reply) => reply.imported)).toHaveLength(5);
    });

    test.each([
      ['cut-off JSON', '{"schema_version": "ATIF-v1.6", "steps": [{'],
      ['an unknown layout', '{"weather": "mild"}'],
    ])('%s is refused by name, and stores nothing', async (_, body) => {
      const errorResponse = await getService().request(
        'POST',
        '/v1/datasets/unmade/trajectories?filename=broken.json',
        body,
      );
      expect(errorResponse.status).toBe(400);
      expect(errorResponse.headers.get('content-type')).toContain('application/problem+json');
      expect(errorResponse.json.detail).toContain('broken.json');
      expect((await getService().request('GET', '/v1/datasets/unmade/labels')).status).toBe(404);
    });

    test('NUL and lone surrogates are stored and labelled', async () => {
      const service = getService();
      const run = await service.importRun('odd', buildAtifRun('a\0\ud800', ['cat "\0\udc00"']), 'model=m\0');
      expect(await service.runJob({ dataset: 'odd', taxonomy: 'turn-phase' })).toMatchObject({
        state: 'done',
        done: 1,
      });
      const row = { trajectory: run.id, taxonomy: 'turn-phase', unit: 1, label: 'L', rater: 'p', note: 'x\0\ud800' };
      await service.post('/v1/datasets/odd/labels', JSON.stringify(row));
      expect(await service.getLabelRows('odd', 'rater=p')).toMatchObject([
        { name: 'a\uFFFD\uFFFD', note: 'x\uFFFD\uFFFD' },
      ]);
    });
  });

  describe('jobs', () => {
    test('a job labels each unit once, and a second job reuses its labels', async () => {
      const service = getService();
      await service.importRun('jobs', buildAtifRun('one', phaseCommands));
      const job = { dataset: 'jobs', taxonomy: 'turn-phase' };
      expect((await service.request('POST', '/v1/jobs', job)).status).toBe(202);
      expect(await service.runJob(job)).toMatchObject({ state: 'done', total: 5, done: 5, failed: 0 });
      expect(await service.runJob(job)).toMatchObject({ state: 'done', total: 5, done: 5, reused: 5 });
      expect(await getLabelString('jobs', '')).toBe('LRFVO');
    });

    test('a job covers only the runs that it selects', async () => {
      const service = getService();
      for (const tier of ['T0', 'T4'])
        await service.importRun('where', buildAtifRun(tier, phaseCommands), `tier=${tier}`);
      await service.runJob({ dataset: 'where', taxonomy: 'turn-phase', where: ['tier=t4'] });
      expect(new Set((await service.getLabelRows('where')).map((row) => row.name))).toEqual(new Set(['T4']));
    });

    test('a run of unknown kind gets both step taxonomies', async () => {
      const service = getService();
      await service.importRun('kinds', buildAtifRun('plain', ['ls']));
      await service.runJob({ dataset: 'kinds' });
      const taxonomies = (await service.getLabelRows('kinds')).map((row) => row.taxonomy);
      expect(taxonomies).toEqual(['turn-phase', 'terminal-action']);
    });

    test.each([
      [{ dataset: 'absent' }, 404, 'absent'],
      [{ dataset: 'refusals', taxonomy: 'moods' }, 400, 'moods'],
      [{ dataset: 'refusals', judge: 'oracle' }, 400, 'judge'],
      [{ dataset: 'refusals', where: ['teir=T0'] }, 400, 'teir'],
      [{ dataset: 'refusals', baseUrl: 'http://127.0.0.1' }, 400, 'baseUrl'],
      ['{"dataset":', 400, 'JSON'],
    ])('the request %j is refused', async (body, status, cause) => {
      await getService().importRun('refusals', buildAtifRun('one', ['ls']));
      const errorResponse = await getService().request('POST', '/v1/jobs', body);
      expect([errorResponse.status, errorResponse.json.detail]).toEqual([status, expect.stringContaining(cause)]);
    });
  });

  describe('labels', () => {
    test('people and models keep their kinds, and a change replaces a label', async () => {
      const service = getService();
      await service.importRun('kept', buildAtifRun('one', phaseCommands));
      const rows = buildSheet(
        'one,turn-phase,1,L,first,',
        'one,Turn-Phase,2,fix,first,',
        'one,turn-phase,3,v,other,model',
      );
      expect(await service.post('/v1/datasets/kept/labels', rows)).toEqual({ stored: 3 });
      await service.post(
        '/v1/datasets/kept/labels',
        buildSheet('one,turn-phase,2,R,first,', 'one,turn-phase,1,O,other,'),
      );
      const stored = (await service.getLabelRows('kept')).map((row) => [
        row.rater,
        row.rater_kind,
        row.unit,
        row.label,
      ]);
      expect(stored).toEqual([
        ['first', 'human', 1, 'L'],
        ['first', 'human', 2, 'R'],
        ['other', 'model', 1, 'O'],
        ['other', 'model', 3, 'V'],
      ]);
      const replaced = sql`SELECT FROM human_label l JOIN rater r ON r.id = rater_id WHERE label = 'F' AND name = 'first'`;
      expect(await service.db.query(replaced)).toHaveLength(1);
    });

    test.each([
      ['one,turn-phase,2,Q,p,', 'label "Q"'],
      ['one,turn-phase,6,L,p,', 'unit 6 is out of range'],
      ['one,turn-phase,0,L,p,', 'unit 0 is out of range'],
      ['one,turn-phase,1.5,L,p,', 'unit "1.5"'],
      ['one,turn-phase,1,F,p,', 'contradicts "L" in row 2'],
      ['one,moods,1,L,p,', 'moods'],
      ['none,turn-phase,1,L,p,', '"none" matches no run'],
      ['twin,turn-phase,1,L,p,', '"twin" matches 2 runs'],
      ['one,turn-phase,2,L,,', 'rater is empty'],
      ['one,turn-phase,2,L,q,robot', 'rater_kind "robot"'],
      ['one,failure-stage,1,verification,p,', 'unresolved'],
    ])('the row %s is refused, and its sheet stores nothing', async (row, cause) => {
      const service = getService();
      await service.importRun('bad-rows', buildAtifRun('one', phaseCommands));
      for (const tier of ['T0', 'T1'])
        await service.importRun('bad-rows', buildAtifRun('twin', ['ls']), `tier=${tier}`);
      const path = '/v1/datasets/bad-rows/labels?filename=mine.csv';
      const { status, json } = await service.request('POST', path, buildSheet('one,turn-phase,1,L,p,', row));
      expect(status).toBe(400);
      expect(json.detail).toContain('mine.csv: row 3');
      expect(json.detail).toContain(cause);
      expect(await service.getLabelRows('bad-rows')).toEqual([]);
    });

    test('a setting column tells apart runs of one name', async () => {
      const service = getService();
      await service.importRun('twins', buildAtifRun('twin', ['ls']), 'window=32k');
      const expected = await service.importRun('twins', buildAtifRun('twin', ['ls']), 'window=64k');
      await service.post(
        '/v1/datasets/twins/labels',
        'trajectory,window,taxonomy,unit,label,rater\ntwin,64K,turn-phase,1,L,p',
      );
      expect(await service.getLabelRows('twins')).toMatchObject([{ trajectory: expected.id }]);
    });

    test('a task column tells apart runs of one name, and must not contradict the name', async () => {
      const service = getService();
      await service.importRun('tasks', buildAtifRun('twin', ['ls']), 'task=a');
      const expected = await service.importRun('tasks', buildAtifRun('twin', ['ls']), 'task=b');
      const send = (task) =>
        service.request(
          'POST',
          '/v1/datasets/tasks/labels',
          `trajectory,task,taxonomy,unit,label,rater\ntwin,${task},turn-phase,1,L,p`,
        );
      expect([(await send('b')).status, (await send('c')).status]).toEqual([200, 400]);
      expect(await service.getLabelRows('tasks')).toMatchObject([{ trajectory: expected.id }]);
    });

    test("an export imports again unchanged, but no import alters a judge's labels", async () => {
      const service = getService();
      await service.importRun('round', buildAtifRun('one', phaseCommands));
      await service.runJob({ dataset: 'round', taxonomy: 'turn-phase' });
      await service.post('/v1/datasets/round/labels', buildSheet('one,turn-phase,1,O,=cmd(),'));
      const exported = await service.get('/v1/datasets/round/labels?format=csv');
      expect(exported).toContain("'=cmd()");
      await service.post('/v1/datasets/round/labels', exported);
      const forged = await service.request(
        'POST',
        '/v1/datasets/round/labels',
        buildSheet('one,turn-phase,1,O,rules,'),
      );
      expect(forged.status).toBe(400);
      expect(await service.get('/v1/datasets/round/labels?format=csv')).toBe(exported);
    });

    test("a person's failure stage survives export and import after the outcome was corrected", async () => {
      const service = getService();
      await service.importRun('corrected', buildAtifRun('one', phaseCommands), 'outcome=unresolved');
      await service.post('/v1/datasets/corrected/labels', buildSheet('one,failure-stage,1,verification,p,'));
      await service.request('PATCH', '/v1/datasets/corrected/trajectories', { all: true, set: ['outcome=resolved'] });
      await service.post('/v1/datasets/copy/trajectories', await service.get('/v1/datasets/corrected/export'));
      await service.post('/v1/datasets/copy/labels', await service.get('/v1/datasets/corrected/labels'));
      expect(await getLabelString('copy', '')).toBe('verification');
    });

    test('saves that race for one unit leave one current label', async () => {
      const service = getService();
      await service.importRun('racing', buildAtifRun('one', phaseCommands));
      const save = (label) => service.post('/v1/datasets/racing/labels', buildSheet(`one,turn-phase,1,${label},p,`));
      await Promise.all('LRFVOLRFVO'.split('').map(save));
      expect(await getLabelString('racing', '')).toHaveLength(1);
    });
  });

  describe('access', () => {
    test('a call needs a live token, whose secret is not stored', async () => {
      const service = getService();
      expect((await fetch(`${service.url}/v1/tokens`)).status).toBe(401);
      expect((await fetch(`${service.url}/%761/tokens`)).status).not.toBe(200);
      const second = await service.createUser('second', 'admin');
      const { tokens } = await second.get('/v1/tokens');
      expect(JSON.stringify(await service.db.query(sql`SELECT * FROM token`))).not.toContain(second.token);
      await service.request('DELETE', `/v1/tokens/${tokens.find(({ name }) => name === 'second').id}`);
      expect((await second.request('GET', '/v1/tokens')).status).toBe(401);
    });

    test("an annotator's labels carry the token's name, and it reads nobody's", async () => {
      const service = getService();
      const { id } = await service.importRun('roles', buildAtifRun('one', phaseCommands));
      const annotator = await service.createUser('annotator-1');
      await annotator.post('/v1/datasets/roles/labels', buildSheet(`${id},turn-phase,1,L,,`));
      expect(
        (await annotator.request('POST', '/v1/datasets/roles/labels', buildSheet(`${id},turn-phase,2,L,x,`))).status,
      ).toBe(403);
      expect((await annotator.request('GET', '/v1/datasets/roles/labels')).status).toBe(403);
      expect(await service.getLabelRows('roles')).toMatchObject([{ rater: 'annotator-1', rater_kind: 'human' }]);
    });

    test('health, metrics and docs need no token', async () => {
      const open = (path) => fetch(getService().url + path);
      for (const path of ['/healthz', '/readyz', '/docs']) expect((await open(path)).status).toBe(200);
      expect(await (await open('/metrics')).text()).toContain('turnmark_database_up 1');
      const { paths } = await (await open('/docs/json')).json();
      expect(paths['/v1/jobs'].post.requestBody.content['application/json'].schema.required).toEqual(['dataset']);
      expect(paths['/v1/datasets/{dataset}/labels'].post.requestBody.required).toBe(true);
    });
  });
}
