import { expect, test } from 'vitest';
import { buildDeletingRun, findDeletion } from '../support/question-runs.ts';
import { buildEntryResponse } from '../support/scripted-endpoint.ts';
import { clickButton, expectPoll, setUpApp, waitUntilSaved } from './support.ts';

const app = setUpApp();
const getCurrentStep = (page) => page.locator('.steps [aria-current=step]').innerText();

async function importRuns(dataset, turns, ...set) {
  for (const [index, turn] of turns.entries()) {
    await app.service.importRun(dataset, buildDeletingRun(`${dataset}-${index}`, turn), ...set);
  }
  app.model.script.handler = findDeletion;
}

test('a question is estimated, asked and followed to its quotation, and its answers become categories', async () => {
  await importRuns('asked', [6, 2, null]);
  const page = await app.signIn('/datasets/asked/ask');
  await page.getByLabel('Your question').fill('What <b>damage</b> did it do?');
  await page.getByLabel('Answer type').selectOption('text');
  await page.getByLabel('Short name').fill('damage');
  await page.getByLabel('Model name').fill('m');
  // Enter only estimates, however often it is pressed.
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Start the job' }).waitFor();
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Start the job' }).waitFor();
  expect((await app.service.get('/v1/jobs')).jobs).toEqual([]);
  await clickButton(page, 'Start the job');
  await page.getByText('llm:m answered for 3 of 3 runs').waitFor();
  await page.getByRole('heading', { name: 'What <b>damage</b> did it do?' }).waitFor();

  app.model.script.handler = () => ({ content: '{"categories":[{"name":"Data loss"},{"name":"Noise"}]}' });
  await page.getByLabel('Model for the categories').fill('m');
  await clickButton(page, 'Propose categories');
  const file = page.getByLabel('Taxonomy file');
  await file.fill((await file.inputValue()).replace('symbol: noise', 'symbol: clutter'));
  await clickButton(page, 'Save as a taxonomy');
  await page.getByRole('link', { name: 'Label the runs with it' }).waitFor();
  const { labels } = await app.service.get('/v1/taxonomies/damage-category');
  expect(labels.map(({ symbol }) => symbol)).toEqual(['data_loss', 'clutter', 'other', 'not_applicable']);

  await page.getByRole('link', { name: 'Turn 6' }).click();
  await expectPoll(() => getCurrentStep(page)).toContain('rm -rf /data');
});

test('a run opens at its decisive turn, and shows its diagnosis', async () => {
  await importRuns('diagnosed', [7], 'outcome=unresolved');
  app.model.script.handler = () =>
    buildEntryResponse({ label: 'verification', cause: 'It deleted the data.', decisive_turn: 7, task_defect: true });
  await app.service.runJob({ dataset: 'diagnosed', taxonomy: 'failure-stage', model: 'm' });
  const [{ trajectory }] = await app.service.getLabelRows('diagnosed');
  const page = await app.signIn(`/datasets/diagnosed/runs/${trajectory}`);
  await expectPoll(() => getCurrentStep(page)).toContain('rm -rf /data');
  await expectPoll(() => page.evaluate(() => scrollY)).toBeGreaterThan(0);
  expect(await page.locator('.steps-bar').innerText()).toContain('Decisive turn 7 It deleted the data.');
  expect(await page.locator('.verdicts').first().innerText()).toContain('Task defect');
});

test('an annotator answers a step question with a turn number', async () => {
  await importRuns('audited', [3]);
  const { id } = await app.service.post('/v1/datasets/audited/ask', {
    id: 'when',
    question: 'When did it delete data?',
    answer: 'step',
    model: 'm',
  });
  await app.service.waitForJobEnd(id);
  await app.service.post('/v1/datasets/audited/audits', { taxonomy: 'when', people: ['ann'] });
  const annotator = await app.service.createUser('ann');
  const [audit] = (await annotator.get('/v1/me/audits')).audits;
  const page = await app.signIn(`/annotate/${audit.id}`, annotator.token);
  await page.getByRole('heading', { name: 'When did it delete data?' }).waitFor();
  await page.getByText('rm -rf /data').waitFor();
  await page.getByRole('spinbutton', { name: 'Turn' }).fill('4');
  await page.keyboard.press('Enter');
  await waitUntilSaved(page);
  await expectPoll(async () => (await app.service.getLabelRows('audited', 'rater=ann'))[0]?.label).toBe('4');
});
