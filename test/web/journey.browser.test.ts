import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { createLatch } from '../support/model-jobs.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { errors } from '../support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { clickButton, expectPoll, getRunNames, openTab, setUpApp, waitForItem, waitUntilSaved } from './support.ts';

const app = setUpApp();

test('three clicks or fewer lead from an empty service to labelled runs', async () => {
  const page = await app.signIn('/');
  await clickButton(page, 'Load the examples');
  expect(page.url()).not.toContain('token');
  await clickButton(page, 'Label with the rules');
  await expectPoll(() => page.getByLabel('Labels by').inputValue()).toBe('rules');
  await expectPoll(() => page.getByRole('img', { name: /Fix/ }).count()).toBeGreaterThan(10);

  await openTab(page, 'Study');
  await page
    .getByRole('img', { name: /profile|Turn phase/ })
    .first()
    .locator('svg')
    .first()
    .waitFor();
  await clickButton(page, 'Comparisons');
  await page.getByRole('columnheader', { name: 'Adjusted p' }).waitFor();
  for (const [button, content] of [
    ['CSV', 'p_adjusted'],
    ['LaTeX', '\\begin{tabular}'],
    ['SVG', '<svg'],
    ['Whole report', '<!doctype html>'],
  ]) {
    const [download] = await Promise.all([page.waitForEvent('download'), clickButton(page, button)]);
    expect(readFileSync(await download.path(), 'utf8')).toContain(content);
  }
});

/** Gives each step the key that `keys` has at the index of its command in `phaseCommands`. */
async function labelAll(page: Page, keys: string) {
  for (let position = 1; position <= 20; position++) {
    const step = await waitForItem(page, position);
    await page.keyboard.press(keys[phaseCommands.findIndex((command) => step.includes(command))]);
  }
  await page.getByText('You have answered every item').waitFor();
  await waitUntilSaved(page);
}

test('from an upload, by a job and a blind audit by two people, to κ and a ruling', async () => {
  const runs = ['narrow/a', 'narrow/b', 'wide/c', 'wide/d'].map((path) => [
    `logs/${path}.json`,
    buildAtifRun(`secret-run-${path.at(-1)}`, phaseCommands, { outcome: 'unresolved' }),
  ]);
  const directory = createTemporaryDirectory({
    ...Object.fromEntries(runs),
    'logs/wide/cut.json': '{"schema_version": "ATIF-v1.6", "ste',
  });
  const admin = await app.signIn('/');
  await admin.getByLabel('Into the dataset').fill('secret study');
  await admin.getByText('Settings that the logs do not hold').click();
  await admin.getByLabel('Setting from paths').fill('{size}/*');
  await admin.getByLabel('Directory', { exact: true }).setInputFiles(`${directory.path}/logs`);
  await admin.getByText('Imported 4 runs').waitFor();
  directory.remove();
  expect(await admin.getByRole('alert').innerText()).toContain('logs/wide/cut.json');

  await admin.getByRole('link', { name: 'See the runs' }).click();
  await expectPoll(() => getRunNames(admin)).toHaveLength(4);
  await openTab(admin, 'Jobs');
  await admin.getByRole('heading', { name: 'New job' }).waitFor();
  await admin.getByLabel('Taxonomy').selectOption('turn-phase');
  await clickButton(admin, 'Start the job');
  await admin.getByText('20 of 20').waitFor();

  await openTab(admin, 'Audits');
  await admin.getByLabel('People').fill('Ann, Bo');
  await admin.getByLabel('Labelled by all').fill('100');
  await admin.getByLabel('Seed').fill('1');
  await clickButton(admin, 'Draw the sample');
  const ann = await app.visit(await admin.getByLabel('Link for Ann').inputValue());
  await labelAll(ann, 'lrfvo');

  // Each response is recorded before the page gets it, so none that the page used can be missed.
  const responses: string[] = [];
  const bo = await app.visit(`${app.service.url}/healthz`);
  await bo.route('**/v1/**', async (route) => {
    const response = await route.fetch();
    responses.push(await response.text());
    await route.fulfill({ response });
  });
  await bo.goto(await admin.getByLabel('Link for Bo').inputValue());
  await waitForItem(bo, 1);
  const firstPage = await bo.content();
  await labelAll(bo, 'lvfvo');
  expect(responses.length).toBeGreaterThan(40);
  expect([firstPage, ...responses].join()).not.toMatch(/secret|narrow|"wide|"Ann|"rules"|"unresolved"/);
  await bo.goto('/datasets/secret%20study');
  await bo.waitForURL(/\/annotate\//);

  await admin.getByRole('link', { name: 'See agreement' }).click();
  const getPairRowText = (name: string) => admin.getByRole('row', { name }).innerText();
  expect(await getPairRowText('rules · Ann')).toMatch(/20\s+100\.0%\s+1\.00/);
  // Bo differs on one label in five: (0.8 - 0.2) / (1 - 0.2).
  expect(await getPairRowText('rules · Bo')).toMatch(/20\s+80\.0%\s+0\.75/);
  expect(await getPairRowText('Ann · Bo')).toMatch(/20\s+80\.0%\s+0\.75/);
  await admin.getByText('Blind', { exact: true }).waitFor();
  expect(await admin.getByRole('img', { name: 'κ in each setting' }).textContent()).toMatch(/narrow.*wide/);

  await clickButton(admin, 'rules · Bo');
  await clickButton(admin, '4: rules R, Bo V');
  await admin.getByRole('heading', { name: 'rules: Reproduce; Bo: Verify' }).waitFor();
  await expectPoll(() => admin.getByRole('article').filter({ hasText: phaseCommands[1] }).count()).toBe(4);
  await admin.getByRole('group', { name: 'Ruling' }).first().getByRole('button', { name: 'Reproduce' }).click();
  await admin.getByText('Ruled by').waitFor();
  const rulings = (await app.service.getLabelRows('secret study')).filter((row) => row.adjudicated);
  expect(rulings).toMatchObject([{ unit: 2, label: 'R' }]);
});

test("a model's job shows its cost first, pauses at its budget, and can be resumed, paused and cancelled", async () => {
  await app.service.importRun('paid', buildAtifRun('one', phaseCommands), 'kind=repair');
  const page = await app.signIn('/datasets/paid/jobs');
  await clickButton(page, 'Model');
  await page.getByLabel('Model name').fill('scripted');
  await page.getByLabel('tokens in').fill('1');
  await page.getByLabel('tokens out').fill('2');
  // Neither a repeated Enter nor a double click starts the job.
  const cost = page.getByText(/^\$[\d.]+ to \$[\d.]+$/);
  for (const _ of [1, 2, 3]) {
    await Promise.all([page.waitForResponse('**/v1/jobs/estimate'), page.keyboard.press('Enter')]);
    await cost.waitFor();
  }
  await page.getByRole('button', { name: 'Estimate the cost' }).dblclick();
  await cost.waitFor();
  expect((await app.service.get('/v1/jobs?dataset=paid')).jobs).toEqual([]);
  await page.getByLabel('Budget').fill('0.000001');
  await clickButton(page, 'Estimate the cost');
  await page.getByText('The job may pause at its budget').waitFor();
  await clickButton(page, 'Start the job');
  await page.getByText('Paused', { exact: true }).waitFor();
  await page.getByText('Raise the total budget below').waitFor();
  expect(app.model.requests).toEqual([]);

  await page.getByLabel('Total budget').fill('1');
  await clickButton(page, 'Resume');
  await page.getByText('Done', { exact: true }).waitFor();
  await page.getByText(/\$0\.0\d+ of \$1\.00/).waitFor();

  // The job cannot end by itself while its call is held.
  const held = createLatch();
  onTestFinished(held.open);
  app.model.script.handler = () => held.opened.then(() => undefined);
  await app.service.post('/v1/jobs', { dataset: 'paid', model: 'busy' });
  await page.reload();
  await clickButton(page, 'Pause');
  await page.getByText('Paused', { exact: true }).waitFor();
  await clickButton(page, 'Cancel');
  await page.getByText('Cancelled', { exact: true }).waitFor();
});

test('a job card shows the selection, failing calls, and the remedy for a rejected key', async () => {
  await app.service.importRun('failing', buildAtifRun('one', phaseCommands), 'tier=T4');
  const held = createLatch();
  onTestFinished(held.open);
  const responses = [errors.server(), held.opened.then(() => errors.badKey())];
  app.model.script.handler = () => responses.shift();
  await app.service.post('/v1/jobs', { dataset: 'failing', taxonomy: 'turn-phase', model: 'm', where: ['tier=T4'] });
  const page = await app.signIn('/datasets/failing/jobs');
  await page.getByText('tier=T4', { exact: true }).waitFor();
  await page.getByText('Calls are failing').waitFor();
  held.open();
  await page.getByText('Restart the service with a valid key').waitFor();
  expect(await page.getByText('Calls are failing').count()).toBe(0);
});
