import * as fc from 'fast-check';
import sql from 'sql-template-tag';
import { describe, expect, test } from 'vitest';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { createTestDataset, type TestService } from './support.ts';

/** The first `turnCount` turns of one execution. An empty `session` gives a log with no session id. */
function buildSnapshot(session: string, turnCount: number, extra: object = {}) {
  return { ...buildAtifRun(session, phaseCommands.slice(0, turnCount), extra), session_id: session || undefined };
}

const matchConflict = (cause: RegExp) => ({ status: 409, detail: expect.stringMatching(cause) });

/** One execution is one run. It runs on the embedded database and on PostgreSQL. */
export function defineRunIdentitySuite(getService: () => TestService) {
  function createDataset() {
    const service = getService();
    const dataset = createTestDataset(service);
    const selectRuns = sql`SELECT seq FROM trajectory t JOIN dataset d ON d.id = t.dataset_id WHERE d.name = ${dataset.name}`;
    return {
      ...dataset,
      correct: (body: object) => service.request('PATCH', `${dataset.path}/trajectories`, { all: true, ...body }),
      addLabels: (...rows: string[]) =>
        service.post(`${dataset.path}/labels`, `trajectory,taxonomy,unit,label,rater,rater_kind\n${rows.join('\n')}`),
      listLabels: async () =>
        (await service.getLabelRows(dataset.name)).map((row) => `${row.rater} ${row.unit} ${row.label}`).sort(),
      /** Leaves the runs as the migration leaves those of version 1. */
      eraseSources: () =>
        service.db.query(sql`UPDATE run_source SET match_key = NULL, json = NULL WHERE seq IN (${selectRuns})`),
      /** Hides the stored runs from the next import, which then duplicates them as version 1 did. */
      hideRuns: () => service.db.query(sql`UPDATE run_source SET match_key = -1 WHERE seq IN (${selectRuns})`),
      findDuplicates: async () => (await service.get(`${dataset.path}/duplicates`)).duplicates,
      merge: (query = '') => service.post(`${dataset.path}/duplicates/merge?${query}`),
    };
  }

  describe.each([false, true])('a stored run (from version 1: %s)', (isLegacy) => {
    async function importFirst(files: Record<string, object>, query = '') {
      const dataset = createDataset();
      const { imported } = await dataset.upload(files, query);
      if (isLegacy) await dataset.eraseSources();
      return { dataset, id: imported[0].id };
    }

    test.each(['session', ''])('is extended by its grown log, and keeps its id and labels (%j)', async (session) => {
      const { dataset, id } = await importFirst({ 'monday/a.json': buildSnapshot(session, 2) });
      await dataset.addLabels(`${id},turn-phase,2,R,Kim,human`, `${id},turn-phase,1,O,other,model`);
      const final = { 'tuesday/a.json': buildSnapshot(session, 5, { outcome: 'resolved', patch: 'diff' }) };
      expect(await dataset.upload(final)).toMatchObject({ imported: [], duplicate_ids: [id], extended_ids: [id] });
      expect(await dataset.upload({ 'monday/a.json': buildSnapshot(session, 2) })).toMatchObject({
        duplicates: 1,
        extended_ids: [],
        updated_ids: [],
      });
      expect(await dataset.listRuns()).toMatchObject([{ id, turns: 5, actions: 5, outcome: 'resolved' }]);
      expect(await dataset.exportRuns()).toMatchObject([{ steps: { length: 6 }, extra: { patch: 'diff' } }]);
      expect(await dataset.listLabels()).toEqual(['Kim 2 R', 'other 1 O']);
    });

    test.each(['session', ''])('is a duplicate without its setting, and after a correction (%j)', async (session) => {
      const files = {
        'small/T0/a.json': buildSnapshot(session, 3, { outcome: 'resolved', setting: { model: 'org/small' } }),
      };
      const { dataset, id } = await importFirst(files, 'pattern={model}/{tier}/*');
      const duplicate = { status: 200, imported: [], duplicate_ids: [id], updated_ids: [], errors: [] };
      expect(await dataset.upload(files)).toMatchObject(duplicate);
      await dataset.correct({ set: ['tier=T1', 'outcome=unresolved', 'task=sort'] });
      for (const query of ['', 'pattern={model}/{tier}/*', 'set=tier=T1']) {
        expect(await dataset.upload(files, query)).toMatchObject(duplicate);
      }
      expect(await dataset.listRuns()).toMatchObject([
        { task: 'sort', outcome: 'unresolved', setting: { model: 'small', tier: 'T1' } },
      ]);
    });

    test('conflicts with a changed outcome until overwrite settles it', async () => {
      const { dataset, id } = await importFirst({ 'before.json': buildSnapshot('s', 3, { outcome: 'resolved' }) });
      const regraded = { 'after.json': buildSnapshot('s', 3, { outcome: 'unresolved' }) };
      expect(await dataset.upload(regraded)).toMatchObject(
        matchConflict(/^after.json: .*unresolved.*"s".*resolved.*--overwrite/),
      );
      expect(await dataset.listOutcomes()).toEqual(['resolved']);
      expect(await dataset.upload(regraded, 'overwrite=true')).toMatchObject({ imported: [], updated_ids: [id] });
      expect(await dataset.listOutcomes()).toEqual(['unresolved']);
    });

    test('stays apart from the same steps under another stated setting', async () => {
      const { dataset } = await importFirst({ 'a.json': buildSnapshot('s', 3) }, 'set=tier=T4&set=model=a');
      for (const [path, query] of [
        ['a.json', 'set=tier=T0&set=model=a'],
        ['a.json', 'set=tier=T4&set=model=b'],
        ['b.json', 'set=tier=T4&set=model=a&set=planning=false'],
      ]) {
        expect((await dataset.upload({ [path]: buildSnapshot('s', 3) }, query)).imported).toHaveLength(1);
      }
      expect(await dataset.findDuplicates()).toEqual([]);
      expect(await dataset.upload({ 'c.json': buildSnapshot('s', 4) })).toMatchObject(
        matchConflict(/state its setting/),
      );
    });
  });

  describe('run identity', () => {
    test('any order of imports, re-imports and growth gives the same runs', async () => {
      const execution = fc.record({
        hasSession: fc.boolean(),
        hasTwin: fc.boolean(),
        turnCount: fc.integer({ min: 1, max: 5 }),
      });
      const scenario = fc.array(execution, { minLength: 1, maxLength: 3 }).chain((executions) => {
        const logs = executions.flatMap(({ hasSession, hasTwin, turnCount }, index) =>
          (hasTwin ? ['T0', 'T4'] : ['T0']).map((tier) => ({
            tier,
            task: `t${index}`,
            session: hasSession ? `s${index}` : '',
            turnCount,
          })),
        );
        const anyImport = fc.record({
          log: fc.constantFrom(...logs),
          length: fc.integer({ min: 0, max: 5 }),
          isStated: fc.boolean(),
        });
        return fc.array(anyImport, { maxLength: 8 }).chain((repeats) => {
          const imports = [...repeats, ...logs.map((log) => ({ log, length: 5, isStated: true }))];
          return fc.tuple(fc.constant(logs), fc.shuffledSubarray(imports, { minLength: imports.length }));
        });
      });
      const property = fc.asyncProperty(scenario, async ([logs, imports]) => {
        const dataset = createDataset();
        const ids = new Set<string>();
        for (const { log, length, isStated } of imports) {
          const extra = { task: log.task, ...(length >= log.turnCount && { outcome: 'resolved' }) };
          const snapshot = buildSnapshot(log.session, Math.min(length, log.turnCount), extra);
          const result = await dataset.upload(
            { [`${log.tier}/${log.task}.json`]: snapshot },
            isStated ? 'pattern={tier}/*' : '',
          );
          expect(result).toMatchObject({ status: 200, errors: [] });
          for (const { id } of result.imported) ids.add(id);
        }
        const runs = await dataset.listRuns();
        expect(runs.map((run) => `${run.task} ${run.setting.tier} ${run.turns} ${run.outcome}`).sort()).toEqual(
          logs.map((log) => `${log.task} ${log.tier} ${log.turnCount} resolved`).sort(),
        );
        expect(new Set(runs.map((run) => run.id))).toEqual(ids);
      });
      await fc.assert(property, { seed: 12, numRuns: 20 });
    });

    test('snapshots in one import are one run, reported with its final length', async () => {
      const files = Object.fromEntries(
        [2, 5, 3].map((length, index) => [`${index}/a.json`, buildSnapshot('s', length)]),
      );
      expect(await createDataset().upload(files)).toMatchObject({
        imported: [{ turns: 5 }],
        duplicates: 2,
        extended_ids: [],
      });
    });

    test('repeated trials with equal steps, and a trial that ended early, are separate runs', async () => {
      const dataset = createDataset();
      const buildTrial = (time: number, length: number, outcome: string) =>
        buildSnapshot('', length, { task: 't', time, outcome });
      const files = {
        '1/t.json': buildTrial(1, 3, 'resolved'),
        '2/t.json': buildTrial(2, 3, 'resolved'),
        '3/t.json': buildTrial(3, 2, 'unresolved'),
        'rows.jsonl': [buildTrial(4, 4, 'resolved'), buildTrial(5, 4, 'unresolved')]
          .map((run) => JSON.stringify(run))
          .join('\n'),
      };
      expect(await dataset.upload(files)).toMatchObject({ imported: { length: 5 }, errors: [] });
      expect(await dataset.upload(files)).toMatchObject({ imported: [], duplicates: 5, updated_ids: [], errors: [] });
      expect(await dataset.findDuplicates()).toEqual([]);
    });

    test('runs that share a session name and differ in their steps are separate runs', async () => {
      const files = {
        'a.json': buildAtifRun('s', ['ls', 'cat a']),
        'b.json': buildAtifRun('s', ['ls', 'cat b', 'pwd']),
      };
      expect((await createDataset().upload(files)).imported).toHaveLength(2);
    });

    test("a completed last turn loses a judge's label, and a human label only on request", async () => {
      const dataset = createDataset();
      const withLastTurn = (commands: string[]) => ({
        'a.json': buildAtifRun('s', ['ls', commands], { kind: 'repair' }),
      });
      await dataset.upload(withLastTurn(['cat a.py']));
      await getService().runJob({ dataset: dataset.name });
      await dataset.addLabels('s,turn-phase,1,L,Kim,human', 's,turn-phase,2,L,Kim,human');
      const before = await dataset.listLabels();
      const grown = withLastTurn(['cat a.py', 'sed -i s/a/b/ a.py']);
      expect(await dataset.upload(grown)).toMatchObject(
        matchConflict(/from turn 2 on.* 1 of its human labels.*--overwrite/),
      );
      expect(await dataset.listLabels()).toEqual(before);
      await dataset.upload(grown, 'overwrite=true');
      expect(await dataset.listLabels()).toEqual(['Kim 1 L', expect.stringMatching(/^rules.* 1 L$/)]);
      await getService().runJob({ dataset: dataset.name });
      expect((await dataset.listLabels()).at(-1)).toMatch(/^rules.* 2 F$/);
    });

    test('subagents grow with their parent, follow its setting, and are adopted if imported first', async () => {
      const dataset = createDataset();
      const buildTree = (length: number) => ({
        ...buildSnapshot('parent', length),
        subagent_trajectories: [buildSnapshot('child', length)],
      });
      await dataset.upload({ 'child.json': buildSnapshot('child', 1) }, 'set=outcome=resolved');
      await dataset.upload({ 'T0/a.json': buildTree(2) });
      await dataset.upload({ 'T0/a.json': buildTree(4) }, 'pattern={tier}/*');
      await dataset.upload({ 'child.json': buildSnapshot('child', 1) });
      const [child, parent, ...others] = await dataset.listRuns();
      expect([child, parent, ...others]).toMatchObject([
        { name: 'child', parent: parent.id, turns: 4, outcome: null, setting: { tier: 'T0' } },
        { name: 'parent', parent: null, turns: 4, setting: { tier: 'T0' } },
      ]);
    });

    test('results still attach when their runs are imported again after a correction', async () => {
      const dataset = createDataset();
      const log = { 'a/t.json': buildSnapshot('s', 2, { task: 't' }) };
      await dataset.upload(log, 'set=window=32k');
      await dataset.correct({ set: 'window=64k' });
      expect(
        await dataset.upload({ ...log, 'a/results.csv': 'task,outcome\nt,resolved' }, 'set=window=32k'),
      ).toMatchObject({ errors: [], joined: { outcomes: 1 } });
    });

    test('concurrent corrections of one run all hold, and concurrent snapshots give one run', async () => {
      const dataset = createDataset();
      await Promise.all([1, 2, 3, 4, 5].map((length) => dataset.upload({ 'a.json': buildSnapshot('s', length) })));
      await Promise.all(['a=1', 'b=2', 'c=3', 'outcome=resolved', 'task=t'].map((set) => dataset.correct({ set })));
      expect(await dataset.listRuns()).toMatchObject([
        { turns: 5, task: 't', outcome: 'resolved', setting: { a: 1, b: 2, c: 3 } },
      ]);
    });
  });

  describe('stored duplicates', () => {
    async function storeDuplicates(...imports: [log: object, query?: string][]) {
      const dataset = createDataset();
      const ids: string[] = [];
      for (const [log, query] of imports) {
        await dataset.hideRuns();
        ids.push((await dataset.upload({ 'a.json': log }, query)).imported[0].id);
      }
      await dataset.eraseSources();
      return { dataset, ids };
    }

    test('merge into the first run, with the longest steps, the stated setting and every label', async () => {
      const buildTree = (length: number) => ({
        ...buildSnapshot('s', length),
        subagent_trajectories: [buildSnapshot('child', length)],
      });
      const { dataset, ids } = await storeDuplicates(
        [buildTree(2)],
        [buildTree(5)],
        [buildTree(3), 'set=tier=T0&set=outcome=resolved'],
      );
      const [first, longest, last] = ids;
      await dataset.addLabels(
        `${first},turn-phase,1,L,Kim,human`,
        `${first},turn-phase,2,L,Kim,human`,
        `${first},turn-phase,1,L,other,model`,
      );
      await dataset.addLabels(
        `${longest},turn-phase,5,O,Kim,human`,
        `${longest},turn-phase,4,V,other,model`,
        `${last},turn-phase,1,L,Kim,human`,
      );
      await dataset.addLabels(`${last},turn-phase,2,R,Kim,human`, `${last},turn-phase,3,F,Lee,human`);
      expect(await dataset.findDuplicates()).toMatchObject([{ runs: ids.map((id) => ({ id })), conflict: null }]);

      expect(await dataset.merge()).toMatchObject({ merged: { length: 2 }, conflicts: [], superseded_labels: 1 });
      expect(await dataset.listRuns()).toMatchObject([
        { id: first, turns: 5, outcome: 'resolved', setting: { tier: 'T0' } },
        { parent: first, turns: 5, setting: { tier: 'T0' } },
      ]);
      expect(await dataset.listLabels()).toEqual([
        'Kim 1 L',
        'Kim 2 R',
        'Kim 5 O',
        'Lee 3 F',
        'other 1 L',
        'other 4 V',
      ]);
      const history = await getService().db.query(
        sql`SELECT FROM human_label JOIN trajectory t USING (seq) WHERE t.id = ${first} AND dataset_id = (SELECT id FROM dataset WHERE name = ${dataset.name})`,
      );
      expect(history).toHaveLength(6);
      expect(await dataset.upload({ 'a.json': buildTree(5) })).toMatchObject({ imported: [], errors: [] });
      expect(await dataset.findDuplicates()).toEqual([]);
    });

    test('with two outcomes merge only with overwrite', async () => {
      const { dataset } = await storeDuplicates(
        [buildSnapshot('s', 2, { outcome: 'resolved' })],
        [buildSnapshot('s', 2, { outcome: 'unresolved' })],
      );
      expect(await dataset.merge()).toMatchObject({
        merged: [],
        conflicts: [{ conflict: expect.stringContaining('outcomes differ') }],
      });
      await dataset.merge('overwrite=true');
      expect(await dataset.listOutcomes()).toEqual(['unresolved']);
    });

    test("keep an audit's items", async () => {
      const service = getService();
      const { dataset, ids } = await storeDuplicates([buildSnapshot('s', 1)], [buildSnapshot('s', 4), 'set=tier=T0']);
      await service.post(`${dataset.path}/audits`, {
        people: ['Kim'],
        taxonomy: 'turn-phase',
        size: 4,
        where: ['tier=T0'],
      });
      await dataset.merge();
      const items = await service.db.query(sql`
        SELECT t.id, strata::jsonb -> 0 -> 'seqs' @> to_jsonb(seq) AS "hasWeight"
        FROM audit_item JOIN trajectory t USING (seq) JOIN audit a ON a.id = audit_id
        WHERE a.dataset_id = (SELECT id FROM dataset WHERE name = ${dataset.name})`);
      expect(items).toEqual(Array(4).fill({ id: ids[0], hasWeight: true }));
    });
  });
}
