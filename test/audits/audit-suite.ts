import { countBy, sumBy, uniq } from 'es-toolkit';
import sql from 'sql-template-tag';
import { describe, expect, test } from 'vitest';
import { loadJudgeEvidence } from '../../src/agreement/judge-evidence.ts';
import { listRaters } from '../../src/store/labels/raters.ts';
import { selectRuns } from '../../src/store/runs/selection.ts';
import { turnPhase } from '../../src/taxonomies/built-in.ts';
import { waitUntil } from '../support/http.ts';
import { buildAtifRun } from '../support/runs.ts';
import { createLabelledRun, createStudy, generateArray, getTrueLabel } from './study.ts';

const truth = 'LRFVOLRFVO';

/** What must hold of audits on every kind of store. */
export function defineAuditSuite(getService) {
  /** Nine runs of T0 and three of T4, ten turns each. The judge is right on T0, and on half of each T4 run. */
  async function createUnevenStudy(dataset, order = (names) => names) {
    const study = createStudy(getService(), dataset);
    const names = generateArray(12, (index) => `${index < 9 ? 'T0' : 'T4'}-${index}`);
    for (const name of order(names)) await study.addRun(name, truth, `tier=${name.slice(0, 2)}`);
    await study.addJudgeLabels('judge', (run) => (run.startsWith('T0') ? truth : 'LRFVORFVOL'));
    const readSample = async ({ id }) => (await getService().get(`${study.path}/audits/${id}/sample`)).items;
    return { ...study, readSample };
  }

  describe('the draw', () => {
    test('takes as much from each setting, stores probabilities, and follows the seed alone', async () => {
      const study = await createUnevenStudy('draw');
      const request = { people: ['a', 'b'], size: 30, taxonomy: undefined };
      const { audit } = await study.audit(request);
      const sample = await study.readSample(audit);
      expect(audit).toMatchObject({ name: 'audit-1', taxonomy: 'turn-phase', units: 30, assigned: 36 });
      expect(audit.people).toMatchObject([{ assigned: 18 }, { assigned: 18 }]);
      expect(uniq(sample.map(({ probability }) => probability)).sort((a, b) => a - b)).toEqual([15 / 90, 15 / 30]);

      const reversed = await createUnevenStudy('draw-reversed', (names) => names.toReversed());
      expect(await reversed.readSample((await reversed.audit(request)).audit)).toEqual(sample);
      expect(await study.readSample((await study.audit({ ...request, seed: 8 })).audit)).not.toEqual(sample);
    });

    test("of whole runs keeps each run's units together and in order", async () => {
      const study = await createUnevenStudy('whole');
      const { audit, people } = await study.audit({ people: ['a', 'b'], design: 'runs', size: 4, overlap: 0 });
      expect((await people[0].listItems()).map(({ unit }) => unit)).toEqual(
        generateArray(20, (index) => (index % 10) + 1),
      );
      expect(Object.values(countBy(await study.readSample(audit), (getItem) => getItem.trajectory))).toEqual([
        10, 10, 10, 10,
      ]);
    });

    test('of failure stages takes only runs that the judge labels', async () => {
      const study = createStudy(getService(), 'stages');
      const request = { people: ['a'], taxonomy: 'failure-stage' };
      for (const [name, kind] of Object.entries({ labelled: 'repair', abstained: 'repair', other: 'unknown' })) {
        await getService().importRun('stages', createLabelledRun(name, 'LF', { kind, outcome: 'unresolved' }));
      }
      expect((await study.audit(request)).audit.units).toBe(2);
      await study.addJudgeLabels('judge', () => [null], 'failure-stage');
      expect((await getService().request('POST', `${study.path}/audits`, request)).json.detail).toContain('no κ');
      await study.addJudgeLabels('judge', (run) => [run === 'labelled' ? 'verification' : null], 'failure-stage');
      expect((await study.audit(request)).audit.units).toBe(1);
    });

    test.each([
      [{ people: [] }, 400, 'people'],
      [{ people: ['a', 'A'] }, 400, 'twice'],
      [{ people: ['judge'] }, 409, 'is a judge'],
      [{ people: ['Judge'] }, 409, 'is a judge'],
      [{ people: ['zoe\u0308'] }, 409, 'is spelt "Zo\u00eb"'],
      [{ people: ['a', 'b', 'c'], size: 2, overlap: 0 }, 400, 'leaves nothing'],
      [{ people: ['a'], overlap: 20 }, 400, 'overlap'],
      [{ people: ['a'], by: ['teir'] }, 400, 'teir'],
      [{ people: ['a'], where: ['tier=T9'] }, 400, 'None of the selected runs'],
      [{ people: ['a'], taxonomy: 'failure-stage' }, 400, 'unresolved'],
    ])('%j is rejected, and stores nothing', async (body, status, cause) => {
      const study = createStudy(getService(), 'refused');
      await study.addRun('run', truth, 'tier=T0');
      await study.addJudgeLabels('judge', () => truth);
      await study.importLabels('Zo\u00eb', { run: 'L' });
      const response = await getService().request('POST', `${study.path}/audits`, body);
      expect([response.status, response.json.detail]).toEqual([status, expect.stringContaining(cause)]);
      expect(await getService().get(`${study.path}/audits`)).toEqual({ audits: [] });
    });
  });

  describe('annotating', () => {
    test('three annotators give three attributed labels, each in an order of their own, and are compared', async () => {
      const study = await createUnevenStudy('three');
      const { audit, people } = await study.audit({ people: ['a', 'b', 'c'], size: 20, overlap: 1 });
      const orders = await Promise.all(
        people.map(async (annotator) => (await annotator.listItems()).map(({ unit }) => unit)),
      );
      expect(uniq(orders.map(String))).toHaveLength(3);
      await Promise.all(people.map((annotator) => annotator.labelItems()));

      const rows = await getService().getLabelRows('three', 'rater=a&rater=b&rater=c');
      expect(countBy(rows, (row) => row.rater)).toEqual({ a: 20, b: 20, c: 20 });
      expect(rows[0]).toMatchObject({ rater_kind: 'human', audit: audit.id, blind: true, adjudicated: false });
      expect(await study.getPairResults('a', 'c')).toMatchObject([{ n: 20, kappa: 1, blind: true, random: true }]);
      expect((await study.getAgreement()).alphas[0]).toMatchObject({ raters: ['a', 'b', 'c'], n: 20, alpha: 1 });
    });

    test('an annotator can skip, note, change and clear; a repeat adds nothing, and history stays', async () => {
      const study = await createUnevenStudy('changes');
      const { audit, people } = await study.audit({ people: ['changer'], size: 3 });
      const [annotator] = people;
      await Promise.all(generateArray(5, () => annotator.saveAnswer(1, { label: 'fix', note: 'odd\0' })));
      await annotator.saveAnswer(1, { label: 'V' });
      await annotator.saveAnswer(2, { skipped: true, note: 'cannot tell' });
      await annotator.saveAnswer(3, { label: 'L' });
      await annotator.saveAnswer(3, {});
      expect(await annotator.listItems()).toMatchObject([
        { label: 'V', skipped: false, note: null },
        { label: null, skipped: true, note: 'cannot tell' },
        { label: null, skipped: false },
      ]);
      expect((await annotator.get(`${annotator.path}/next?count=5`)).items).toMatchObject([{ position: 3 }]);
      expect((await annotator.get('/v1/me/audits')).audits).toMatchObject([{ assigned: 3, labelled: 1, skipped: 1 }]);
      expect(await study.getPairResults('judge', 'changer')).toMatchObject([{ n: 1, missing: 2 }]);

      const [{ trajectory, unit }] = await study.readSample(audit);
      const history = await getService().get(`${study.path}/labels/history?trajectory=${trajectory}&unit=${unit}`);
      expect(history.labels).toMatchObject([
        { label: 'F', note: 'odd\uFFFD', replaced_at: expect.any(String) },
        { label: 'V', replaced_at: null },
      ]);
      expect((await annotator.saveAnswer(1, { label: 'Q' })).status).toBe(400);
      expect((await annotator.saveAnswer(1, { label: 'L', skipped: true })).status).toBe(400);
      expect((await annotator.saveAnswer(4, { label: 'L' })).status).toBe(404);
    });

    test('an answer that names an outdated version is a conflict, unless it is a repeat', async () => {
      const study = await createUnevenStudy('versions');
      const [annotator] = (await study.audit({ people: ['a'], size: 1 })).people;
      const [{ version }] = await annotator.listItems();
      const responses = await Promise.all(['L', 'F'].map((label) => annotator.saveAnswer(1, { label, version })));
      expect(responses.map(({ status }) => status).sort((a, b) => a - b)).toEqual([200, 409]);
      const { json: saved } = responses.find(({ status }) => status === 200);
      expect((await annotator.saveAnswer(1, { label: saved.label, version })).status).toBe(200);
      expect((await annotator.saveAnswer(1, { version })).json.detail).toContain(
        `changed elsewhere to "${saved.label}"`,
      );
      expect((await annotator.saveAnswer(1, { label: 'O', version: saved.version })).json.label).toBe('O');
    });

    test("an audit's link reaches no other audit or dataset", async () => {
      const [own, other] = [await createUnevenStudy('scoped'), await createUnevenStudy('scoped-other')];
      const {
        audit,
        people: [link],
      } = await own.audit({ people: ['shared-name'], size: 2 });
      expect(
        (await link.request('POST', `${other.path}/labels`, 'trajectory,taxonomy,unit,label\nT0-0,turn-phase,1,L'))
          .status,
      ).toBe(403);
      const [foreign] = (await other.audit({ people: ['shared-name'], size: 2 })).people;
      expect((await link.get('/v1/me/audits')).audits).toMatchObject([{ id: audit.id }]);
      expect((await link.request('GET', `${foreign.path}/sheet`)).status).toBe(404);
      expect((await link.request('PUT', `${foreign.path}/items/1`, { label: 'L' })).status).toBe(404);
      const [item] = /au\w+-\d+-1/.exec(await foreign.get(`${foreign.path}/sheet`));
      expect((await link.request('POST', '/v1/audit-sheets', `item,label\n${item},L`)).status).toBe(400);
    });

    test('a withdrawn adjudication leaves later labels blind, and notes on skips can be read', async () => {
      const study = await createUnevenStudy('withdrawn');
      const { audit, people } = await study.audit({ people: ['a', 'b'], size: 1, overlap: 1 });
      const [{ trajectory, unit }] = await study.readSample(audit);
      for (const label of ['V', null]) {
        await getService().request('PUT', `${study.path}/adjudications`, {
          trajectory,
          unit,
          taxonomy: 'turn-phase',
          label,
        });
      }
      const judged = (await getService().getLabelRows('withdrawn')).find(
        (row) => row.trajectory === trajectory && row.unit === unit,
      );
      await people[0].saveAnswer(1, { label: judged.label === 'L' ? 'F' : 'L' });
      await people[1].saveAnswer(1, { skipped: true, note: 'unclear' });
      expect(await study.getPairResults('judge', 'a')).toMatchObject([{ blind: true }]);
      expect((await getService().get(`${study.path}/audits/${audit.id}`)).notes).toMatchObject([
        { person: 'b', trajectory, unit, note: 'unclear' },
      ]);
      const { units } = await getService().get(`${study.path}/agreement/units?taxonomy=turn-phase&a=judge&b=a`);
      expect(units).toMatchObject([{ skips: [{ rater: 'b', note: 'unclear' }] }]);
    });

    test('an item shows the steps up to its unit, and an action is found within its turn', async () => {
      const study = createStudy(getService(), 'context');
      await getService().importRun('context', buildAtifRun('run', [['a', 'b'], [], ['c', 'd'], 'e']));
      const { people } = await study.audit({ people: ['a'], taxonomy: 'terminal-action', design: 'runs' });
      const getItem = (position, query = '') => people[0].get(`${people[0].path}/items/${position}?${query}`);
      const ends = await Promise.all(generateArray(5, async (index) => (await getItem(index + 1)).turns.length));
      expect(ends).toEqual([1, 1, 3, 3, 4]);
      expect(await getItem(4, 'turns=1')).toMatchObject({ unit: 4, turns: [{ number: 3, first_action: 3 }] });
    });

    test('a long output is truncated unless whole is set', async () => {
      const run = createLabelledRun('run', 'L');
      run.steps[1].observation.results[0].content = 'x'.repeat(5000);
      await getService().importRun('long', run);
      const [annotator] = (await createStudy(getService(), 'long').audit({ people: ['a'] })).people;
      const getOutput = async (query) =>
        (await annotator.get(`${annotator.path}/items/1?${query}`)).turns[0].actions[0].observation;
      expect(await getOutput('')).toMatchObject({ cut: true });
      expect(await getOutput('whole=true')).toEqual({ text: 'x'.repeat(5000), cut: false });
    });

    test('importing and judging again, or deleting the audit, removes no human label', async () => {
      const study = await createUnevenStudy('kept');
      const { audit, people } = await study.audit({ people: ['a'], size: 6 });
      const unused = (await study.audit({ people: ['a'], size: 6 })).audit;
      await people[0].labelItems();
      const before = await getService().getLabelRows('kept', 'rater=a');
      await createUnevenStudy('kept');
      await getService().runJob({ dataset: 'kept', taxonomy: 'turn-phase' });
      expect((await getService().request('DELETE', `${study.path}/audits/${audit.id}`)).status).toBe(409);
      expect((await getService().request('DELETE', `${study.path}/audits/${unused.name}`)).status).toBe(200);
      expect(before).toHaveLength(6);
      expect(await getService().getLabelRows('kept', 'rater=a')).toEqual(before);
    });

    test('a dataset with an audit is deleted only on confirmation, and takes the audit with it', async () => {
      const study = await createUnevenStudy('doomed');
      const [annotator] = (await study.audit({ people: ['leaver'], size: 2 })).people;
      await annotator.labelItems();
      expect((await getService().request('DELETE', study.path)).status).toBe(409);
      expect((await getService().request('DELETE', `${study.path}?delete_labels=true`)).status).toBe(200);
      expect(await annotator.get('/v1/me/audits')).toEqual({ audits: [] });
    });

    test('a label is not blind if it came with an admin token, after an adjudication, or from an edited export', async () => {
      const study = await createUnevenStudy('sighted');
      const { audit, people } = await study.audit({ people: ['a'], size: 4 });
      const [annotator] = people;
      await annotator.labelItems(() => 'L');
      const sample = await study.readSample(audit);
      await (await getService().createUser('a', 'admin')).request('PUT', `${annotator.path}/items/1`, { label: 'F' });
      for (const { trajectory, unit } of [sample[1], sample[3]]) {
        await getService().request('PUT', `${study.path}/adjudications`, {
          trajectory,
          unit,
          taxonomy: 'turn-phase',
          label: 'V',
        });
      }
      await annotator.saveAnswer(2, { label: 'V' });
      await annotator.saveAnswer(4, { label: 'L', note: 'only a note' });
      const edited = { ...sample[2], taxonomy: 'turn-phase', rater: 'a', label: 'O', audit: audit.id, blind: true };
      await getService().post(`${study.path}/labels`, JSON.stringify(edited));
      const rows = await getService().getLabelRows('sighted', 'rater=a');
      expect(Object.fromEntries(rows.map((row) => [row.label, row.blind]))).toEqual({
        F: false,
        V: false,
        O: false,
        L: true,
      });
      expect(await study.getPairResults('judge', 'a')).toMatchObject([{ blind: false }]);
    });
  });

  describe('results', () => {
    test('weights undo the equal draw from unequal settings', async () => {
      const study = await createUnevenStudy('weights');
      await (await study.audit({ people: ['a'], design: 'runs', size: 6 })).people[0].labelItems();
      // Half of the sample is T4, where half is wrong, but only a quarter of the study is.
      const [pooled, ...tiers] = await study.getPairResults('judge', 'a', 'by=tier');
      expect(pooled).toMatchObject({ n: 60, raw: expect.closeTo(0.875, 9), random: true });
      expect(tiers.map(({ raw }) => raw)).toEqual([1, 0.5]);
    });

    test.each(['csv', 'jsonl'])(
      'weighted κ is recomputed from a %s export, and survives its import',
      async (format) => {
        const service = getService();
        const study = await createUnevenStudy(`export-${format}`);
        const first = await study.audit({ people: ['a', 'b'], size: 40, overlap: 0.5 });
        const second = await study.audit({ people: ['b'], size: 10, where: ['tier=T4'], seed: 8 });
        await first.people[0].labelItems(getTrueLabel, 20);
        await first.people[1].labelItems((item) => (item.unit === 1 ? 'O' : getTrueLabel(item)));
        await second.people[0].labelItems();

        const rows = await service.getLabelRows(`export-${format}`);
        const getKey = (row) => `${row.trajectory} ${row.unit}`;
        const judged = new Map(rows.filter((row) => row.rater === 'judge').map((row) => [getKey(row), row.label]));
        const humanRows = rows.filter((row) => row.rater_kind === 'human' && !row.superseded);
        const raterCounts = countBy(humanRows, getKey);
        function recomputeKappa(selected, getWeight) {
          const getShare = (matches) => sumBy(selected.filter(matches), getWeight) / sumBy(selected, getWeight);
          const getJudged = (row) => judged.get(getKey(row));
          const chance = sumBy(
            truth.slice(0, 5).split(''),
            (label) => getShare((row) => row.label === label) * getShare((row) => getJudged(row) === label),
          );
          return expect.closeTo((getShare((row) => row.label === getJudged(row)) - chance) / (1 - chance), 9);
        }
        const ownRows = humanRows.filter((row) => row.rater === 'b');
        expect(await study.getPairResults('judge', 'b', 'by=tier')).toMatchObject([
          {
            weighted: true,
            kappa: recomputeKappa(ownRows, (row) => row.weight),
            unweighted_kappa: recomputeKappa(ownRows, () => 1),
          },
          { weighted: false },
          {
            kappa: recomputeKappa(
              ownRows.filter((row) => row.setting.tier === 'T4'),
              (row) => row.weight,
            ),
          },
        ]);
        expect(await study.getPairResults('judge', '(people)')).toMatchObject([
          { kappa: recomputeKappa(humanRows, (row) => row.pooled_weight / raterCounts[getKey(row)]) },
        ]);

        const copy = await createUnevenStudy(`copy-${format}`);
        await service.post(`${copy.path}/labels`, await service.get(`${study.path}/labels?format=${format}`));
        const readFigures = async ({ getAgreement }) =>
          (await getAgreement('by=tier')).results.map(({ a, b, n, kappa, ci95 }) => [
            a,
            b,
            n,
            kappa?.toFixed(9),
            ci95?.[0].toFixed(9),
          ]);
        expect(await readFigures(copy)).toEqual(await readFigures(study));
      },
    );

    test('audits of different settings combine by their own probabilities', async () => {
      const study = await createUnevenStudy('combined');
      for (const [tier, size] of Object.entries({ T0: 1, T4: 2 })) {
        await (
          await study.audit({ people: ['a'], design: 'runs', size, where: [`tier=${tier}`] })
        ).people[0].labelItems();
      }
      expect(await study.getPairResults('judge', 'a')).toMatchObject([{ n: 30, raw: expect.closeTo(0.875, 9) }]);
      expect(await study.getPairResults('judge', 'a', 'audit=audit-2')).toMatchObject([{ n: 20, raw: 0.5 }]);
    });

    test('labels from outside the audit, and runs imported after it, never pass as its sample', async () => {
      const study = await createUnevenStudy('outside');
      await (await study.audit({ people: ['a'], size: 20 })).people[0].labelItems();
      await study.addRun('late', truth, 'tier=T0');
      await study.addJudgeLabels('judge', () => truth);
      await study.importLabels('a', { late: 'OOOO' });
      expect(await study.getPairResults('judge', 'a')).toMatchObject([{ n: 24, random: false, blind: false }]);

      const { db } = getService();
      const selection = await selectRuns(db, 'outside');
      const [judge] = await listRaters(db, selection.dataset.id);
      const evidence = await loadJudgeEvidence(db, { selection, taxonomy: turnPhase, judge, by: [] });
      const [late] = await db.query(sql`SELECT * FROM trajectory WHERE name = 'late'`);
      expect(evidence).toMatchObject({ agreement: [{ n: 20, kappa: 1, random: true }], audits: [{ people: ['a'] }] });
      expect([...evidence.audited.values()].flat()).toHaveLength(20);
      expect([late.seq - 1, late.seq].map(evidence.isInSamplingFrame)).toEqual([true, false]);
    });

    test("a judge made after the audit's results were seen is marked, and status does not count as seeing", async () => {
      const study = await createUnevenStudy('tuned');
      const { audit, people } = await study.audit({ people: ['a'], size: 40 });
      await study.getAgreement();
      await people[0].labelItems(getTrueLabel, 30);
      const status = (margin) => getService().get(`${study.path}/audits/${audit.name}?margin=${margin}`);
      const [{ margin, n, more_units }] = (await status(0.05)).precision;
      expect([n, more_units]).toEqual([30, Math.ceil(30 * (margin / 0.05) ** 2) - 30]);
      expect((await status(0.9)).precision[0].more_units).toBe(0);

      await study.addJudgeLabels('unseeing', () => truth);
      await study.getAgreement();
      // Times are stored to the millisecond.
      const seen = Date.parse((await status(0.9)).results_seen_at);
      await waitUntil(() => Date.now() > seen + 1);
      await study.addJudgeLabels('tuned', () => truth);
      const marked = (await study.getAgreement()).results.filter((result) => result.judge_made_after_results);
      expect(marked).toMatchObject([{ a: 'tuned', b: 'a' }]);
    });
  });
}
