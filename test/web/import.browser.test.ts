import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { buildAtifRun } from '../support/runs.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { clickButton, expectPoll, openTab, setUpApp } from './support.ts';

const app = setUpApp();

async function dropRun(page: Page, run: object) {
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], 'run.json'));
    return transfer;
  }, JSON.stringify(run));
  await page.locator('.drop').dispatchEvent('drop', { dataTransfer });
}

const listRuns = async (dataset: string) =>
  (await app.service.get(`/v1/datasets/${dataset}/trajectories`)).trajectories;

test('a second drop goes into the same dataset, and the report outlives navigation and a reload', async () => {
  const page = await app.signIn('/');
  await dropRun(page, buildAtifRun('first', ['ls']));
  await page.getByText('Imported 1 run into study-1').waitFor();
  await page.getByRole('link', { name: 'study-1' }).waitFor();
  await dropRun(page, buildAtifRun('first', ['ls', 'pwd']));
  const report = page.getByText('Imported 0 runs into study-1');
  await report.waitFor();
  expect((await app.service.get('/v1/datasets')).datasets).toMatchObject([{ name: 'study-1', runs: 1 }]);

  await page.getByRole('link', { name: 'See the runs' }).click();
  await openTab(page, 'Import');
  await report.waitFor();
  await page.goto('/');
  await report.waitFor();
  await clickButton(page, 'Dismiss');
  await page.getByPlaceholder('study-2').waitFor();
});

test('a directory is imported without its hidden directories and node_modules, as on the command line', async () => {
  const paths = ['.logs/a.json', '.logs/.cache/b.json', '.logs/app/node_modules/c.json', '.logs/.d.json'];
  const directory = createTemporaryDirectory(
    Object.fromEntries(paths.map((path) => [path, buildAtifRun(path, ['ls'])])),
  );
  onTestFinished(() => directory.remove());
  const page = await app.signIn('/');
  await page.getByLabel('Import into the dataset').fill('filtered');
  await page.getByLabel('Directory', { exact: true }).setInputFiles(`${directory.path}/.logs`);
  await page.getByText('Imported 1 run into filtered').waitFor();
  expect(await listRuns('filtered')).toMatchObject([{ name: '.logs/a.json' }]);
});

test('a conflict names the control that settles it', async () => {
  await app.service.importRun('regraded', buildAtifRun('run', ['ls'], { outcome: 'resolved' }));
  const page = await app.signIn('/datasets/regraded/import');
  await dropRun(page, buildAtifRun('run', ['ls'], { outcome: 'unresolved' }));
  await page.getByRole('alert').getByText('select "Overwrite" if the file is right').waitFor();
  await page.getByLabel('Overwrite stored runs').check();
  await clickButton(page, 'Import again');
  await page.getByText('Updated', { exact: true }).waitFor();
  expect(await listRuns('regraded')).toMatchObject([{ outcome: 'unresolved' }]);
});

test('duplicates are merged, and arrivals are labelled, from the Import page', async () => {
  for (const tier of ['T0', 'T1']) await app.service.importRun('tidy', buildAtifRun('run', ['ls']), `tier=${tier}`);
  await app.service.request('PATCH', '/v1/datasets/tidy/trajectories', { all: true, set: 'tier=T0' });
  const page = await app.signIn('/datasets/tidy/import');
  await clickButton(page, 'Find duplicates');
  await page.getByText('1 duplicate').waitFor();
  await clickButton(page, 'Merge duplicates');
  await page.getByText('No execution is stored twice').waitFor();
  expect(await listRuns('tidy')).toHaveLength(1);

  await clickButton(page, 'Label arrivals with rules');
  await page.getByRole('button', { name: 'Stop labelling arrivals' }).waitFor();
  await dropRun(page, buildAtifRun('new', ['ls'], { kind: 'repair' }));
  await expectPoll(() => app.service.getLabelRows('tidy')).toMatchObject([{ name: 'new', label: 'L' }]);
});
