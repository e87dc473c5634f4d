import { afterAll, beforeAll, expect, test } from 'vitest';
import { createStudy, generateArray } from '../audits/study.ts';
import { startTestService } from '../support/service.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const truth = 'LLLLRRFFVV';

/** The judge is right under T0. Under T4 it calls every R a V, so R's true share of 0.2 shows as 0. */
async function createBiasedStudy(dataset) {
  const study = createStudy(service, dataset);
  for (const tier of ['T0', 'T4']) {
    for (const index of generateArray(20, Number))
      await study.addRun(`${tier}-${index}`, truth, `tier=${tier}`, 'model=m');
  }
  await study.addJudgeLabels('judge', (name) => (name.startsWith('T0') ? truth : truth.replaceAll('R', 'V')));
  return { ...study, report: (query = '') => service.get(`${study.path}/report?${query}`) };
}

const getReproduceShare = (row) => row.labels[0].shares[1];

test("a random audit corrects a biased judge's shares, beside the κ that agreement gives", async () => {
  const study = await createBiasedStudy('random');
  const { people } = await study.audit({ people: ['ada', 'bo'], size: 200 });
  for (const annotator of people) await annotator.labelItems();

  const { rows, methods, cautions, audits } = await study.report();
  const { raw, corrected, ci95 } = getReproduceShare(rows[1]);
  expect(raw).toBe(0);
  expect(Math.abs(corrected - 0.2)).toBeLessThan(0.08);
  expect(ci95[0]).toBeGreaterThan(0.05);
  expect(ci95[0]).toBeLessThan(0.2);
  expect(ci95[1]).toBeGreaterThan(0.2);

  const [pooled, ...bySetting] = await study.getPairResults('judge', '(people)', 'by=tier');
  expect(audits[0].agreement.kappa).toBe(pooled.kappa);
  expect(rows.map(({ labels }) => labels[0].agreement.kappa)).toEqual(bySetting.map(({ kappa }) => kappa));
  expect(bySetting[0].kappa).toBe(1);
  expect(cautions.join()).toContain('reliably worse at T4');
  expect(methods.join(' ')).toMatch(/2 people \(ada and bo\) labelled 200 turns.*blind.*seed 7.*PPI\+\+/);
});

test('a non-random sample gives κ but no corrected shares', async () => {
  const study = await createBiasedStudy('picked');
  await study.importLabels('ada', Object.fromEntries(generateArray(10, (index) => [`T4-${index}`, truth])));
  const { rows, cautions } = await study.report();
  expect(rows.map(({ labels }) => labels[0].agreement?.n)).toEqual([undefined, 100]);
  expect(getReproduceShare(rows[1])).toMatchObject({ corrected: null, ci95: null });
  expect(cautions.join()).toContain('not drawn at random');
});

test('model labels are never reported as human', async () => {
  const study = await createBiasedStudy('model');
  await study.importLabels('other', { 'T4-0': truth }, { kind: 'model' });
  const { methods, cautions } = await study.report();
  expect(methods.join(' ')).toContain('another model (other) labelled 10 turns');
  expect(methods.join(' ')).not.toMatch(/people|person/);
  expect(cautions.join()).toContain('No person has checked');
});

test('an audit of some settings does not correct the others', async () => {
  const study = await createBiasedStudy('partial');
  const { people } = await study.audit({ people: ['ada'], size: 40, where: ['tier=T0'] });
  await people[0].labelItems();
  expect((await study.report()).rows.map((row) => getReproduceShare(row).corrected === null)).toEqual([false, true]);
  const [pooled] = (await study.report('by=model')).rows;
  expect(pooled.labels[0].uncorrected).toBe('the audit could not draw 50% of these units');

  // A few runs that arrive later widen the interval by as much as their labels could be wrong.
  const before = getReproduceShare((await study.report()).rows[0]);
  await study.addRun('T0-late', truth, 'tier=T0', 'model=m');
  await study.addJudgeLabels('judge', () => truth);
  const after = getReproduceShare((await study.report()).rows[0]);
  expect(after.ci95[1]).toBeCloseTo((20 * before.ci95[1] + 1) / 21, 9);
  expect(after.ci95[0]).toBeCloseTo((20 * before.ci95[0]) / 21, 9);
});

test('an audit that has just begun gives no κ, and does not displace other labels', async () => {
  const study = await createBiasedStudy('begun');
  const { people } = await study.audit({ people: ['ada'], size: 40 });
  await people[0].labelItems(undefined, 3);
  const begun = await study.report('by=model');
  expect(begun.audits).toEqual([]);
  expect(begun.rows[0].labels[0].agreement).toMatchObject({ n: 3, kappa: null });
  expect(begun.cautions.join()).toContain('only 3 of the labels');
  expect(await service.get(`${study.path}/report/success.md?by=model`)).toContain('not audited yet (n=3)');

  await study.importLabels('other', { 'T0-0': truth, 'T4-0': truth }, { kind: 'model' });
  expect((await study.report()).audits).toMatchObject([{ raters: [{ name: 'other' }], agreement: { n: 20 } }]);
  await people[0].labelItems();
  expect((await study.report()).audits).toMatchObject([{ raters: [{ name: 'ada' }], agreement: { n: 40 } }]);
});
