import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createStudy } from '../audits/study.ts';
import { runCli } from '../support/cli.ts';
import { computeLabelKappa } from '../support/kappa.ts';
import { startTestService } from '../support/service.ts';

const dataDirectory = '../shared/data';
const { cohen_kappa: cases } = JSON.parse(readFileSync(`${dataDirectory}/stats-reference.json`, 'utf8'));
const closeTo = (value) => (value === null ? null : expect.closeTo(value, 9));

let service;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

test.each(cases)('the reference case $name gives its κ over HTTP', async ({ name, a, b, expected }) => {
  const study = createStudy(service, name);
  const taxonomy = name === 'ten_classes' ? 'terminal-action' : 'turn-phase';
  await study.addRun('run', a.join(''));
  await study.importLabels('a', { run: a.join('') }, { taxonomy, kind: 'model' });
  await study.importLabels('b', { run: b.join('') }, { taxonomy, kind: 'model' });
  expect(await study.getPairResults('a', 'b')).toMatchObject([
    { n: a.length, raw: closeTo(expected.raw_agreement), kappa: closeTo(expected.kappa) },
  ]);
});

test.each([
  ['turn-phase', 1056],
  ['terminal-action', 716],
])('real runs are imported, labelled and compared in %s, alike by command and by HTTP', async (taxonomy, n) => {
  async function runCommand(...args) {
    const { code, stdout, stderr } = await runCli([...args, '--dataset', taxonomy], { env: service.env });
    expect(code, stderr).toBe(0);
    return stdout;
  }
  const directory = `${dataDirectory}/reference/${taxonomy}`;
  await runCommand('label', ...readdirSync(directory).map((file) => `${directory}/${file}`), '--taxonomy', taxonomy);
  await runCommand('labels', 'import', `${directory}.csv`);
  const agreement = JSON.parse(await runCommand('agreement', '--json'));
  expect(agreement).toEqual(await service.get(`/v1/datasets/${taxonomy}/agreement`));

  const [judged, reference] = await Promise.all(
    ['rules', 'reference'].map(async (rater) =>
      (await service.getLabelRows(taxonomy, `rater=${rater}`)).map(({ label }) => label),
    ),
  );
  const { kappa } = computeLabelKappa(judged, reference);
  expect(agreement.results).toMatchObject([{ a: 'rules', b_kind: 'model', n, missing: 0, kappa: closeTo(kappa) }]);
  const [low, high] = agreement.results[0].ci95;
  expect(low < kappa && kappa < high).toBe(true);
});
