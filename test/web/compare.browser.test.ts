import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { createStudy, plantedStudy, smallStudy } from '../reports/study.ts';
import { clickButton, expectPoll, getRunNames, openTab, setUpApp } from './support.ts';

const app = setUpApp();

const buildPatch = (path) => `diff --git a/${path} b/${path}\n--- a/${path}\n+++ b/${path}\n@@ -1 +1 @@\n-a\n+b\n`;

beforeAll(async () => {
  const runs = plantedStudy.map((run) => ({ ...run, patch: buildPatch(`${run.setting.harness}.py`) }));
  const study = await createStudy(app.service, 'planted', runs);
  await study.addJudgeLabels('judge', (name) => [plantedStudy[name.slice(3)].stage ?? null], 'failure-stage');
});

test('Compare explains the gap, and a lost task opens both runs side by side', async () => {
  const page = await app.signIn('/datasets/planted');
  await openTab(page, 'Compare');
  await page.getByRole('heading', { name: 'weak against strong', exact: true }).waitFor();
  await page.getByText('The runs also differ in model.').waitFor();
  const gap = page.getByRole('group', { name: 'The gap by how the losing run ended' });
  expect(await gap.locator('[data-significant=true] td:first-child').allInnerTexts()).toEqual([
    'cost_limit',
    'file_localization',
  ]);

  await page.getByRole('table', { name: 'Lost' }).getByRole('link', { name: 't12', exact: true }).click();
  const [strong, weak] = ['strong, strong-model', 'weak, weak-model'].map((name) => page.getByRole('region', { name }));
  await weak.getByText('File localization').waitFor();
  await strong.getByRole('img', { name: '1: Localize, 2: Fix, 3: Verify' }).waitFor();
  const [leftBox, rightBox] = [await strong.boundingBox(), await weak.boundingBox()];
  expect(rightBox.y).toBe(leftBox.y);
  expect(rightBox.x).toBeGreaterThan(leftBox.x + leftBox.width);
  expect(await page.locator('.patch-files code').allInnerTexts()).toEqual(['strong.py', 'weak.py']);
});

test('pages take conditions and grouping keys in the selection language', async () => {
  const page = await app.signIn('/datasets/planted');
  for (const condition of ['task=t1?', 'stop_reason!=completed']) {
    await page.getByLabel('Add a condition').fill(condition);
    await page.keyboard.press('Enter');
    await page.getByRole('button', { name: condition }).waitFor();
  }
  await expectPoll(() => getRunNames(page)).toEqual(['t10', 't11']);

  await page.goto('/datasets/planted/study?section=measures');
  await page.getByText('100 runs in 2 settings').waitFor();
  await page.getByLabel('Add a grouping key').fill('outcome');
  await page.keyboard.press('Enter');
  await page.getByText('100 runs in 4 settings').waitFor();
  await page.getByLabel('Add a condition').fill('colour=red');
  await page.keyboard.press('Enter');
  await page.getByRole('alert').getByText('no run has "colour"').waitFor();
  await clickButton(page, 'colour=red');
  await expectPoll(() => page.getByRole('alert').count()).toBe(0);
});

test('Study opens on the best-covered rater, and each page accounts for subagent runs', async () => {
  const study = await createStudy(app.service, 'raters', smallStudy, { judged: false });
  await study.addJudgeLabels('trial', (name) => (name === 'run0' ? 'LFV' : ''));
  await study.addJudgeLabels('full', (name) => smallStudy[name.slice(3)]?.labels ?? '');
  const page = await app.signIn('/datasets/raters');
  await page.getByText('16 runs, including 1 subagent run').waitFor();
  await openTab(page, 'Study');
  await page.getByText('full, 48 of 50 labelled').waitFor();
  await page.getByText('15 runs in 2 settings; 1 subagent run left out').waitFor();
});

test('a pattern search says that runs are unlabelled', async () => {
  await createStudy(app.service, 'unlabelled', [{}, {}], { judged: false });
  const page = await app.signIn('/datasets/unlabelled?pattern=F');
  await page.getByText('2 runs could not be searched').waitFor();
  expect(await page.getByText('No run passes').count()).toBe(0);
});

test('the Setting column shows long settings whole in a small window', async () => {
  const buildRun = (size) => ({
    setting: {
      harness: `mini-swe-agent-${size}`,
      model: `meta-llama/Meta-Llama-3.1-${size}B-Instruct`,
      window: size * 1024,
    },
  });
  await createStudy(app.service, 'long-names', [buildRun(8), buildRun(70)]);
  const page = await app.signIn('/datasets/long-names', undefined, { viewport: { width: 1100, height: 700 } });
  const cell = page.locator('.run-table .setting').last();
  expect(await cell.innerText()).toBe('mini-swe-agent-70, meta-llama/Meta-Llama-3.1-70B-Instruct, 70k');
  expect(await cell.evaluate((element) => element.scrollHeight - element.clientHeight)).toBeLessThanOrEqual(1);
});

test('an unpaired comparison offers its remedy as a button, not as a flag', async () => {
  const settings = [
    { harness: 'a', version: 1 },
    { harness: 'b', version: 2 },
    { harness: 'b', version: 3 },
  ];
  await createStudy(
    app.service,
    'versions',
    settings.map((setting) => ({ setting, task: 't', outcome: 'resolved' })),
  );
  for (const path of ['compare', 'study?compare=harness=a&section=comparisons']) {
    const page = await app.signIn(`/datasets/versions/${path}`);
    expect(await page.getByRole('alert').innerText()).toMatch(/also differ in version Try again$/);
    await clickButton(page, 'Ignore version and compare');
    await page.getByRole('heading', { name: 'Harness b against a: success' }).waitFor();
  }
});

test('the Runs page downloads the selected runs as a table', async () => {
  const page = await app.signIn('/datasets/planted?where=stop_reason=cost_limit');
  await page.getByLabel('Table format').selectOption('jsonl');
  const [download] = await Promise.all([page.waitForEvent('download'), clickButton(page, 'Runs table')]);
  expect(download.suggestedFilename()).toBe('runs.jsonl');
  expect(
    readFileSync(await download.path(), 'utf8')
      .trim()
      .split('\n'),
  ).toHaveLength(12);
});
