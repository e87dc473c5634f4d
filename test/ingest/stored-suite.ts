import { readFileSync } from 'node:fs';
import { range } from 'es-toolkit';
import { describe, expect, test, vi } from 'vitest';
import { findDataset, withDatasetLock } from '../../src/store/runs/datasets.ts';
import { readTasksWithoutLog } from '../../src/store/runs/task-metadata.ts';
import { createAtif, createMiniLog, toJsonLines } from '../formats/logs.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { createTestDataset, type TestService } from './support.ts';

const readFixture = (name: string) => readFileSync(new URL(`fixtures/${name}`, import.meta.url));
const [one, two, three, four] = [1, 2, 3, 4].map((n) => `acme__app-${n}`);
const buildRunFiles = (directory: string, model: string, tasks = [one, two]) =>
  Object.fromEntries(tasks.map((task) => [`${directory}/${task}.traj.json`, createMiniLog(task, model)]));
const buildResultLists = (resolved: string, unresolved: string) => ({
  resolved_ids: [resolved],
  unresolved_ids: [unresolved],
});
const matchRejection = (cause: RegExp) => ({
  status: expect.toBeOneOf([400, 409]),
  detail: expect.stringMatching(cause),
});

/** What happens to stored runs. It runs on the embedded database and on PostgreSQL. */
export function defineStoredRunsSuite(getService: () => TestService) {
  const createDataset = () => createTestDataset(getService());

  describe('joins', () => {
    const parts = [
      buildRunFiles('a/trajs', 'small'),
      buildRunFiles('b/trajs', 'large'),
      { 'a/results/results.json': buildResultLists(one, two) },
      {
        [`b/logs/run_evaluation/r/large/${one}/report.json`]: { resolved: false },
        [`b/logs/run_evaluation/r/large/${two}/report.json`]: { [two]: { resolved: true } },
        'b/preds.json': { [one]: { model_patch: 'diff b' } },
      },
      {
        'elsewhere/rows.jsonl': toJsonLines([
          { instance_id: one, problem_statement: 'It crashes.', patch: 'diff gold' },
        ]),
      },
    ];

    test.each([
      [
        'r.jsonl',
        toJsonLines([
          { instance_id: one, resolved: 1 },
          { instance_id: two, resolved: 0 },
        ]),
      ],
      [
        'r.json',
        [
          { instance_id: one, resolved: true },
          { instance_id: two, resolved: 'False' },
        ],
      ],
      ['r.json', { [one]: true, [two]: false, [three]: null }],
      ['r.csv', `task,outcome\n${one},resolved\n${two},unresolved\n${three},\n`],
      [
        'r.jsonl',
        toJsonLines([
          { task: one, outcome: 'resolved' },
          { task: two, outcome: 'unresolved' },
        ]),
      ],
      ['r.xlsx', readFixture('outcomes.xlsx')],
      ['r.csv', `instance_id,resolved\n${one},True\n${two},0.0\n`],
      ['r.csv', `\uFEFFResults\r\nInstance ID;Resolved\r\n${one};yes\r\n;\r\n${two};FALSE\r\n`],
    ])('read outcomes as scripts and spreadsheets write them (%#)', async (name, rows) => {
      const dataset = createDataset();
      await dataset.upload({
        ...buildRunFiles('a', 'small'),
        [`a/${name}`]: rows,
        'a/by_repo.json': { app: { resolved: 2 } },
      });
      expect(await dataset.listOutcomes()).toEqual(['resolved', 'unresolved']);
    });

    test('read true and false by task from a file that is named as results, and from no file of switches', async () => {
      const dataset = createDataset();
      const runs = Object.fromEntries(
        ['cache', 'retry'].map((task) => [`a/${task}.json`, buildAtifRun(task, ['ls'], { task })]),
      );
      const others = { 'a/flags.json': { cache: false, retry: true }, 'a/results.json': { success: true } };
      expect(await dataset.upload({ ...runs, ...others }, 'absent=unresolved')).toMatchObject({
        errors: [],
        joined: { outcomes: 0 },
      });
      await dataset.upload({ 'a/Outcomes.json': { cache: true, retry: false } });
      expect(await dataset.listOutcomes()).toEqual(['resolved', 'unresolved']);
    });

    test.each([
      [`${one},WAHR\n${two},FALSCH`, [null, null], /2 of 2 rows.*"WAHR" for acme__app-1, "FALSCH"/],
      [`${one},true\n${two},flaky`, ['resolved', null], /1 of 2 rows.*"flaky" for acme__app-2/],
      [`${one},true\n${two},\xe9chec`, [null, null], /line 3.*UTF-8/],
    ])('name an outcome that is not recognised (%#)', async (rows, outcomes, message) => {
      const dataset = createDataset();
      const table = Buffer.from(`instance_id,resolved\n${rows}`, 'latin1');
      const { errors } = await dataset.upload({ ...buildRunFiles('a', 'small'), 'a/r.csv': table });
      expect(errors).toEqual([{ file: 'a/r.csv', message: expect.stringMatching(message) }]);
      expect(await dataset.listOutcomes()).toEqual(outcomes);
    });

    test.each([false, true])(
      'name the tasks that have no log until it arrives (results first: %s)',
      async (isFirst) => {
        const dataset = createDataset();
        const { db } = getService();
        const readMissing = async () => [
          ...(await readTasksWithoutLog(db, (await findDataset(db, dataset.name)).id)).values(),
        ];
        const results = { 'a/results.json': buildResultLists(one, two) };
        if (isFirst) await dataset.upload(results);
        const { notes } = await dataset.upload({ ...buildRunFiles('a', 'small', [one]), ...(!isFirst && results) });
        expect(notes).toEqual([
          { file: 'a/results.json', message: expect.stringMatching(/1 of the 2 tasks.*acme__app-2/) },
        ]);
        expect(await readMissing()).toEqual([[{ task: two, outcome: 'unresolved' }]]);
        expect((await dataset.upload(buildRunFiles('a', 'small', [two]))).notes).toEqual([]);
        expect(await readMissing()).toEqual([]);
      },
    );

    test.each([
      ['rows.parquet', readFixture('tasks.parquet')],
      [
        'rows.csv',
        `repo,instance_id,patch,test_patch,problem_statement,version,stars,FAIL_TO_PASS,hints_text
acme/app,${one},"diff gold\n+x\n","diff tests\n+y\n","It crashes.\nAlways.",3.10,1,"[""test_a""]",`,
      ],
    ])("keep a task's columns, test patch and test results, also through an export (%s)", async (name, rows) => {
      const [source, copy] = [createDataset(), createDataset()];
      const tests_status = {
        FAIL_TO_PASS: { success: [], failure: ['test_a'] },
        PASS_TO_FAIL: { success: [], failure: [] },
      };
      const report = { resolved: false, patch_successfully_applied: true, tests_status };
      await source.upload({ [name]: rows, [`a/${one}/report.json`]: report });
      await source.upload(buildRunFiles('a', 'small', [one]));
      await copy.upload({ 'runs.jsonl': toJsonLines(await source.exportRuns()) });
      const [{ extra }] = await copy.exportRuns();
      expect(extra).toMatchObject({ gold_patch: 'diff gold\n+x\n', test_patch: 'diff tests\n+y\n' });
      expect(extra.task_columns).toEqual({ repo: 'acme/app', version: '3.10', stars: '1' });
      expect(extra.test_results).toEqual({
        groups: { FAIL_TO_PASS: { passed: [], failed: ['test_a'] } },
        patch_applied: true,
      });
    });

    test('take nothing from rows that give one task two outcomes', async () => {
      const dataset = createDataset();
      const rows = `model,instance_id,resolved\nsmall,${one},0\nlarge,${one},1\n`;
      const { errors } = await dataset.upload({ ...buildRunFiles('a', 'small'), 'a/all.csv': rows });
      expect(errors).toMatchObject([{ message: expect.stringContaining('as resolved and as unresolved') }]);
      expect(await dataset.listOutcomes()).toEqual([null, null]);
    });

    test.each([[[0, 1, 2, 3, 4]], [[4, 3, 2, 1, 0]], [[0, 3, 2, 4, 1]], [null]])(
      'give one result in the order %j',
      async (order) => {
        const dataset = createDataset();
        for (const files of order?.map((n) => parts[n]) ?? [Object.assign({}, ...parts)]) {
          expect(await dataset.upload(files)).toMatchObject({ status: 200, errors: [] });
        }
        expect(await dataset.listOutcomes('where=model=small')).toEqual(['resolved', 'unresolved']);
        expect(await dataset.listOutcomes('where=model=large')).toEqual(['unresolved', 'resolved']);
        for (const [model, patch] of [
          ['small', null],
          ['large', 'diff b'],
        ]) {
          const [{ extra }] = await dataset.exportRuns(`where=model=${model}`);
          expect(extra).toMatchObject({ patch, gold_patch: 'diff gold', issue_text: 'It crashes.' });
        }
      },
    );

    test("another directory's results attach only through where", async () => {
      const dataset = createDataset();
      await dataset.upload(buildRunFiles('a', 'small'));
      const results = { 'ab/results.json': buildResultLists(one, two) };
      expect((await dataset.upload(results)).notes[0].message).toContain('--where');
      expect(await dataset.listOutcomes()).toEqual([null, null]);
      expect((await dataset.upload(results, 'where=model=small')).joined.outcomes).toBe(2);
    });

    test('results that could be about two settings, or two trials, are refused', async () => {
      const dataset = createDataset();
      await dataset.upload({ ...buildRunFiles('a', 'small'), ...buildRunFiles('b', 'large') });
      const results = { 'results.json': buildResultLists(one, two) };
      expect(await dataset.upload(results)).toMatchObject(matchRejection(/span 2 settings.*--where model=small/));
      expect(await dataset.upload(results, 'where=kind=repair')).toMatchObject(matchRejection(/span 2 settings/));
      await dataset.upload(buildRunFiles('c', 'small'), 'set=trial=2');
      expect(await dataset.upload(results, 'where=model=small')).toMatchObject(
        matchRejection(/several runs of acme__app-1/),
      );
      expect(new Set(await dataset.listOutcomes())).toEqual(new Set([null]));
    });

    test('results that one setting took reach neither another setting nor a later run of the task', async () => {
      const dataset = createDataset();
      await dataset.upload({ ...buildRunFiles('a', 'small', [one]), 'a/results.json': buildResultLists(one, two) });
      await dataset.upload(buildRunFiles('a', 'large', [two]));
      expect(await dataset.listOutcomes()).toEqual(['resolved', null]);
      await getService().request('DELETE', `${dataset.path}/trajectories?where=kind=repair`);
      await dataset.upload(buildRunFiles('a', 'small', [one]));
      expect(await dataset.listOutcomes()).toEqual([null]);
    });

    test('no generation and an empty patch are unresolved, and not evaluated is unknown', async () => {
      const dataset = createDataset();
      await dataset.upload({
        ...buildRunFiles('a', 'small', [one, two, three, four]),
        'a/run.json': { resolved_ids: [], unresolved_ids: [], empty_patch_ids: [one], error_ids: [two] },
        'a/all_preds.jsonl': toJsonLines([
          { instance_id: three, model_patch: null },
          { instance_id: four, model_patch: 'diff' },
        ]),
      });
      expect(await dataset.listOutcomes()).toEqual(['unresolved', null, 'unresolved', null]);
    });

    test.each([
      ['unresolved', ['resolved', null, 'unresolved']],
      ['unknown', ['resolved', null, null]],
    ])('a list of resolved tasks needs to be told that the rest are %s', async (absent, outcomes) => {
      const dataset = createDataset();
      const list = { 'a/results.json': { resolved: [one], no_logs: [two] } };
      expect(await dataset.upload(list)).toMatchObject(matchRejection(/--absent unresolved/));
      await dataset.upload(list, `absent=${absent}`);
      for (const task of [one, two, three]) await dataset.upload(buildRunFiles('a', 'small', [task]));
      expect(await dataset.listOutcomes()).toEqual(outcomes);
    });

    test('a known outcome changes only on request, and files that disagree are refused', async () => {
      const dataset = createDataset();
      await dataset.upload({ ...buildRunFiles('a', 'small'), 'a/first.json': buildResultLists(one, two) });
      const second = { 'a/second.json': buildResultLists(two, one) };
      expect(await dataset.upload(second)).toMatchObject(matchRejection(/--overwrite/));
      expect(
        await dataset.upload({ ...second, 'a/third.json': buildResultLists(one, two) }, 'overwrite=true'),
      ).toMatchObject(matchRejection(/disagree/));
      expect(await dataset.listOutcomes()).toEqual(['resolved', 'unresolved']);
      await dataset.upload(second, 'overwrite=true');
      expect(await dataset.listOutcomes()).toEqual(['unresolved', 'resolved']);
    });
  });

  async function createLabelledDataset() {
    const dataset = createDataset();
    const parent = {
      ...buildAtifRun('first', phaseCommands, { outcome: 'unresolved', kind: 'repair' }),
      subagent_trajectories: [createAtif()],
    };
    await dataset.upload(
      { 'T0/first.json': parent, 'T4/second.json': buildAtifRun('second', ['ls']) },
      'pattern={tier}/**',
    );
    const sheet =
      'trajectory,taxonomy,unit,label,rater,rater_kind,note\nfirst,turn-phase,2,R,Kim,,=odd\nmain-1,turn-phase,1,L,other,model,';
    await getService().post(`${dataset.path}/labels`, sheet);
    return dataset;
  }

  describe('stored runs', () => {
    test('an export imports into an empty dataset with nothing lost, corrections and labels included', async () => {
      const service = getService();
      const [source, copy] = [await createLabelledDataset(), createDataset()];
      await service.request('PATCH', `${source.path}/trajectories`, {
        where: 'tier=T0',
        set: ['tier=T1', 'task=sort'],
      });
      await service.runJob({ dataset: source.name });
      await service.post(`${copy.path}/trajectories`, await service.get(`${source.path}/export`));
      await service.post(`${copy.path}/labels`, await service.get(`${source.path}/labels?format=csv`));

      const readMetadata = async (dataset) => (await dataset.listRuns()).map(({ origin: _origin, ...run }) => run);
      const readLabels = async ({ name }) =>
        (await service.getLabelRows(name)).map((row) => JSON.stringify(row)).sort();
      expect(await readMetadata(copy)).toEqual(await readMetadata(source));
      expect(await copy.exportRuns()).toEqual(await source.exportRuns());
      expect(await readLabels(copy)).toEqual(await readLabels(source));
      expect((await readLabels(copy)).length).toBeGreaterThan(7);
      expect((await source.upload({ 'again.jsonl': toJsonLines(await source.exportRuns()) })).duplicates).toBe(3);
    });

    test('a correction keeps ids and labels, reaches subagents, and needs a selection', async () => {
      const dataset = await createLabelledDataset();
      const patchRuns = (body) => getService().request('PATCH', `${dataset.path}/trajectories`, body);
      const ids = (await dataset.listRuns()).map((run) => run.id);
      expect((await patchRuns({ set: 'window=64k' })).status).toBe(400);
      expect(
        (await patchRuns({ where: 'name=first', set: ['window=64k', 'outcome=resolved'], unset: 'tier' })).json.changed,
      ).toBe(2);
      await patchRuns({ all: true, pattern: '{arm}/*' });
      const runs = await dataset.listRuns();
      expect(runs.map((run) => run.id)).toEqual(ids);
      expect(runs.map(({ outcome, setting: { harness: _harness, ...setting } }) => [outcome, setting])).toEqual([
        ['resolved', { arm: 'T0', window: 65_536 }],
        [null, { arm: 'T0', window: 65_536 }],
        [null, { arm: 'T4', tier: 'T4' }],
      ]);
      expect(await getService().getLabelRows(dataset.name)).toHaveLength(2);
    });

    test('deleting a dataset during an import fails the import with its cause', async () => {
      const service = getService();
      const dataset = createDataset();
      const files = Object.fromEntries(range(1_000).map((n) => [`${n}.json`, buildAtifRun(`run-${n}`, ['ls'])]));
      await dataset.upload({ 'first.json': createAtif() });
      // Lock waiters are served in order, so the deletion falls between the import's first two commits.
      const withLock = vi.spyOn(service.db, 'withLock');
      const [importing, deleting] = await withDatasetLock(service.db, dataset.name, async () => {
        const upload = dataset.upload(files);
        await waitUntil(() => withLock.mock.calls.length === 2);
        const deletion = service.request('DELETE', dataset.path);
        await waitUntil(() => withLock.mock.calls.length === 3);
        return [upload, deletion];
      });
      withLock.mockRestore();
      expect((await deleting).json).toMatchObject({ runs: 201 });
      expect(await importing).toMatchObject({
        status: 409,
        detail: expect.stringContaining('deleted during the import'),
      });
      expect((await service.request('GET', `${dataset.path}/trajectories`)).status).toBe(404);
    });

    test('pages follow one another by cursor', async () => {
      const { name, path } = await createLabelledDataset();
      const first = await getService().get(`${path}/trajectories?limit=2`);
      const second = await getService().get(`${path}/trajectories?limit=2&cursor=${first.next}`);
      expect([...first.trajectories, ...second.trajectories].map((run) => run.name)).toEqual([
        'first',
        'main-1',
        'second',
      ]);
      expect(second.next).toBeNull();
      expect((await getService().get(`/v1/datasets?search=${name}`)).datasets).toMatchObject([
        { name, runs: 2, unresolved: 1 },
      ]);
    });

    test('deleting human labels needs a confirmation', async () => {
      const service = getService();
      const dataset = await createLabelledDataset();
      const sendDelete = (path: string) => service.request('DELETE', dataset.path + path);
      expect((await sendDelete('/trajectories')).status).toBe(400);
      expect((await sendDelete('/trajectories?where=name=first')).status).toBe(409);
      expect((await sendDelete('')).status).toBe(409);
      expect(await dataset.listRuns()).toHaveLength(3);
      expect((await sendDelete('/trajectories?where=tier=T4')).json).toEqual({ runs: 1, person_labels: 0 });
      expect((await sendDelete('?delete_labels=true')).json).toEqual({ runs: 2, person_labels: 1 });
      expect((await service.request('GET', `${dataset.path}/export`)).status).toBe(404);
    });
  });
}
