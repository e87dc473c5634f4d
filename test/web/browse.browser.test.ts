import { beforeAll, expect, test } from 'vitest';
import { createLatch } from '../support/model-jobs.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { clickButton, expectPoll, getRunNames, openTab, setUpApp } from './support.ts';

const app = setUpApp();
const [localize, , fix, verify] = phaseCommands;

beforeAll(async () => {
  const runs = Array.from({ length: 250 }, (_, index) =>
    buildAtifRun(`run-${index}`, index === 7 ? [localize, fix] : [fix, verify]),
  );
  await app.service.post(
    '/v1/datasets/many/trajectories?set=tier=T4',
    runs.map((run) => JSON.stringify(run)).join('\n'),
  );
  await app.service.importRun('many', buildAtifRun('other', [localize, fix]), 'tier=T0');
  await app.service.runJob({ dataset: 'many', taxonomy: 'turn-phase' });
});

test('filters narrow the table, and the address shows a colleague the same view', async () => {
  const page = await app.signIn('/datasets/many');
  await page.getByLabel('Label pattern').fill('F[^V]*$');
  await expectPoll(() => getRunNames(page)).toEqual(['run-7', 'other']);
  await page.getByLabel('Tier').selectOption('T0');
  await expectPoll(() => getRunNames(page)).toEqual(['other']);

  const colleague = await app.visit(`${page.url()}#token=${app.service.token}`);
  await expectPoll(() => getRunNames(colleague)).toEqual(['other']);
  expect(await colleague.getByLabel('Label pattern').inputValue()).toBe('F[^V]*$');

  await page.getByLabel('Label pattern').fill('FQ');
  await page.getByRole('alert').getByText('is not a label').waitFor();
  await clickButton(page, 'Clear filters');
  await page.getByText('251 runs').waitFor();
  await expectPoll(() => page.getByLabel('Label pattern').inputValue()).toBe('');
});

test('a long table draws only what is near, reaches its end, and opens a run from the keyboard', async () => {
  const page = await app.signIn('/datasets/many');
  await page.getByRole('link', { name: 'run-0' }).waitFor();
  for (const key of ['j', 'j', 'j', 'k', 'Enter']) await page.keyboard.press(key);
  await page.getByRole('heading', { name: 'run-1' }).waitFor();
  await page.goBack();
  await page.getByRole('link', { name: 'run-0' }).waitFor();
  await page.keyboard.press('End');
  await expectPoll(() => getRunNames(page)).toContain('other');
  expect((await getRunNames(page)).length).toBeLessThan(60);
});

test("a long run jumps by its strip, shows each rater's label, and loads an output whole", async () => {
  const run = buildAtifRun('long', Array(400).fill(localize));
  run.steps[333].observation.results[0].content = `${'start\n'.repeat(300)}the middle${'\nend'.repeat(300)}`;
  const { id } = await app.service.importRun('long', run);
  await app.service.runJob({ dataset: 'long', taxonomy: 'turn-phase' });
  await app.service.post(
    '/v1/datasets/long/labels',
    'trajectory,taxonomy,unit,label,rater,note\nlong,turn-phase,333,V,Ann,A check',
  );

  const page = await app.signIn(`/datasets/long/runs/${id}`);
  const locateTurn = (number: number) => page.getByRole('article', { name: `Turn ${number}`, exact: true });
  const isInView = async (number: number) => {
    const top = (await locateTurn(number).boundingBox())?.y ?? -1;
    return top > 100 && top < 850;
  };
  await page.getByRole('slider').press('End');
  await expectPoll(() => isInView(400)).toBe(true);
  await page.keyboard.press('d');
  await expectPoll(() => isInView(333)).toBe(true);
  expect(await locateTurn(333).innerText()).toMatch(/rules.*Localize.*Ann.*Verify.*A check.*Raters disagree/s);

  await page.reload();
  await expectPoll(() => isInView(333)).toBe(true);
  expect(await locateTurn(333).innerText()).not.toContain('the middle');
  await clickButton(page, 'Whole output');
  await locateTurn(333).getByText('the middle').waitFor();

  // The reader may leave the chosen turn, and is not pulled back.
  await page.keyboard.press('Home');
  await expectPoll(() => page.evaluate('scrollY')).toBe(0);
  await expectPoll(() => isInView(1)).toBe(true);
  await page.keyboard.press('j');
  await expectPoll(() => locateTurn(1).getAttribute('aria-current')).toBe('step');
});

test('a job that ends while the table is first being read still shows its labels', async () => {
  await app.service.importRun('late', buildAtifRun('one', [fix]));
  const page = await app.signIn('/datasets/late/jobs');
  const [read, delivered] = [createLatch(), createLatch()];
  await page.route('**/v1/datasets/late/runs?*', async (route) => {
    const response = await route.fetch();
    read.open();
    await delivered.opened;
    await route.fulfill({ response });
  });
  await openTab(page, 'Runs');
  await read.opened;
  await app.service.runJob({ dataset: 'late', taxonomy: 'turn-phase' });
  await page.getByLabel('Labels by').waitFor();
  delivered.open();
  await page.getByRole('img', { name: '1: Fix' }).waitFor();
});

test('dropped files are imported, and then labels for them', async () => {
  const page = await app.signIn('/');
  await page.getByLabel('Import into the dataset').fill('dropped');
  const files = await page.evaluateHandle(
    (text) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], 'run.json'));
      return transfer;
    },
    JSON.stringify(buildAtifRun('dropped-run', [fix])),
  );
  await page.locator('.drop').dispatchEvent('drop', { dataTransfer: files });
  await page.getByText('Imported 1 run into dropped').waitFor();

  await page.goto('/datasets/dropped/import');
  const buildSheet = (label: string) => ({
    name: 'labels.csv',
    mimeType: 'text/csv',
    buffer: Buffer.from(`trajectory;taxonomy;unit;label;rater\ndropped-run;turn-phase;1;${label};Ann`),
  });
  await page.getByLabel('label rows').setInputFiles(buildSheet('Q'));
  await page.getByRole('alert').getByText('labels.csv: row 2').waitFor();
  await page.getByLabel('label rows').setInputFiles(buildSheet('F'));
  await page.getByText('Stored 1 label').waitFor();
});

test('a wrong token, a missing dataset and a lost service each say so', async () => {
  const page = await app.signIn('/datasets/absent', 'wrong');
  await page.getByText('This token is unknown or revoked').waitFor();
  await page.getByLabel('Sign-in link or token').fill(app.service.token);
  await clickButton(page, 'Sign in');
  await page.getByText('There is no dataset "absent"').waitFor();

  let reachable = false;
  await page.route('**/v1/datasets/many/runs?*', (route) => (reachable ? route.continue() : route.abort()));
  await page.goto('/datasets/many');
  await page.getByText('The service did not answer').waitFor();
  reachable = true;
  await clickButton(page, 'Try again');
  await page.getByText('251 runs').waitFor();

  await clickButton(page, 'Sign out');
  await page.getByRole('heading', { name: 'Sign in to Turnmark' }).waitFor();
});

test('a dataset is deleted only once its name is typed', async () => {
  await app.service.importRun('doomed', buildAtifRun('one', [fix]));
  const page = await app.signIn('/datasets/doomed/import');
  await page.getByText('Delete this dataset').click();
  await page.getByLabel('Type "doomed"').fill('doom');
  await clickButton(page, 'Delete');
  await app.service.get('/v1/datasets/doomed/overview');
  await page.getByLabel('Type "doomed"').fill('doomed');
  await clickButton(page, 'Delete');
  await page.getByRole('link', { name: 'many' }).waitFor();
  await expectPoll(() => page.getByRole('link', { name: 'doomed' }).count()).toBe(0);
});

test('a run opens at its top from a scrolled table, J moves focus, and ?unit= works in the open tab', async () => {
  const runs = Array.from({ length: 120 }, (_, index) =>
    buildAtifRun(`run-${index}`, Array(index === 119 ? 300 : 1).fill(localize)),
  );
  await app.service.post('/v1/datasets/scrolled/trajectories', runs.map((run) => JSON.stringify(run)).join('\n'));
  const page = await app.signIn('/datasets/scrolled');
  const locateTurn = (number: number) => page.getByRole('article', { name: `Turn ${number}`, exact: true });
  await page.getByRole('link', { name: 'run-0' }).waitFor();
  await page.keyboard.press('End');
  await page.getByRole('link', { name: 'run-119' }).click();
  await page.getByRole('article').first().waitFor();
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  expect(await page.evaluate('scrollY')).toBe(0);

  for (const number of [1, 2]) {
    await page.keyboard.press('j');
    await expectPoll(() => page.evaluate('document.activeElement.ariaLabel')).toBe(`Turn ${number}`);
  }

  const runUrl = page.url().split('?')[0];
  for (const number of [250, 30, 250]) {
    await page.goto(`${runUrl}?unit=${number}`);
    await expectPoll(async () => Math.abs(((await locateTurn(number).boundingBox())?.y ?? 9999) - 150)).toBeLessThan(
      100,
    );
  }
});
