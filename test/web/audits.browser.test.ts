import { expect, test } from 'vitest';
import { addedRule, createAlignHandler, createAlignStudy } from '../agreement/align-study.ts';
import { createStudy } from '../audits/study.ts';
import { clickButton, expectPoll, setUpApp } from './support.ts';

const app = setUpApp();

test('a double click adjudicates one unit, and paging through open disagreements skips none', async () => {
  const study = createStudy(app.service, 'disputes');
  await study.addRun('run', 'L'.repeat(12));
  await study.addJudgeLabels('judge', () => 'LF'.repeat(6));
  await study.importLabels('first', { run: 'FL'.repeat(6) });
  const readAdjudications = async () =>
    (await app.service.getLabelRows('disputes')).flatMap(({ adjudicated, unit, label, note }) =>
      adjudicated ? [[unit, label, note]] : [],
    );
  const page = await app.signIn('/datasets/disputes/agreement?open=true');
  const listUnits = () => page.getByRole('link', { name: /^run, turn/ }).allInnerTexts();
  const button = page.getByRole('group', { name: 'Ruling' }).first().getByRole('button', { name: 'Verify' });

  await page.getByRole('textbox', { name: 'Note on the ruling' }).first().fill('runs a test');
  await button.dblclick();
  await page.getByText('Ruled by').waitFor();
  await button.click();
  await clickButton(page, 'Next');
  await expectPoll(listUnits).toEqual(['run, turn 11', 'run, turn 12']);
  expect(await readAdjudications()).toEqual([[1, 'V', 'runs a test']]);

  await page.goto('/datasets/disputes/agreement?offset=50');
  await page.getByText('11–12 of 12').waitFor();
  await clickButton(page, 'Previous');
  await expectPoll(() => page.getByRole('textbox', { name: 'Note on the ruling' }).first().inputValue()).toBe(
    'runs a test',
  );
  await clickButton(page, 'Withdraw ruling');
  await expectPoll(readAdjudications).toEqual([]);
});

test('deletion asks first, and a returned sheet is uploaded with its conflicts and notes shown', async () => {
  const study = createStudy(app.service, 'sheets');
  await study.addRun('run', 'LF');
  const [annotator] = (await study.audit({ people: ['first'], design: 'runs' })).people;
  const [firstItem, secondItem] = (await annotator.get(`${annotator.path}/sheet`)).match(/au\w+-\d+-\d+/g);
  const page = await app.signIn('/datasets/sheets/audits');
  const upload = (rows: string) =>
    page
      .getByLabel('Upload a filled-in sheet')
      .setInputFiles({ name: 'first.csv', mimeType: 'text/csv', buffer: Buffer.from(`item;label;note\n${rows}`) });

  await page.getByRole('button', { name: 'Delete' }).dblclick();
  await page.getByText('A sheet was downloaded').waitFor();
  expect((await app.service.get(`${study.path}/audits`)).audits).toHaveLength(1);
  await clickButton(page, 'Confirm deletion');
  await page.getByText('No audits yet').waitFor();

  await upload(`${firstItem};L (Localize);\n${secondItem};skip;no output`);
  await page.getByText('Stored 2 answers from first.csv').waitFor();
  await page.getByText('1 note on items without a label').click();
  await page.getByText('no output').waitFor();

  await upload(`${firstItem};F;`);
  await page.getByText('row 2 has "F", but "L" is stored').waitFor();
  await clickButton(page, 'Overwrite them');
  await expectPoll(async () => (await annotator.listItems())[0].label).toBe('F');
});

test('weighted κ is named as such, beside the plain κ', async () => {
  const study = createStudy(app.service, 'weights');
  for (const name of ['T0-a', 'T0-b', 'T0-c', 'T4-a']) await study.addRun(name, 'LFLF', `tier=${name.slice(0, 2)}`);
  await study.addJudgeLabels('judge', (run) => (run.startsWith('T0') ? 'LFLF' : 'LFFL'));
  await (await study.audit({ people: ['first'], design: 'runs', size: 2 })).people[0].labelItems();
  const page = await app.signIn('/datasets/weights/agreement');
  await expectPoll(() => page.locator('dl').first().innerText()).toMatch(
    /Weighted Cohen's κ\s+0\.75[^]*Plain κ\s+0\.50/,
  );
});

test('a judge is aligned from Agreement only after its estimate, and then labels all runs', async () => {
  const study = await createAlignStudy(app.service, 'align');
  await study.addJudgeLabels('judge', () => 'LVVFV');
  app.model.script.handler = createAlignHandler();
  const page = await app.signIn('/datasets/align/agreement');
  await clickButton(page, 'Align a judge');
  await page.getByLabel('Model name').fill('m');
  await page.keyboard.press('Enter');
  await page.getByText('are held out').waitFor();
  await page.keyboard.press('Enter');
  await page.getByText('are held out').waitFor();
  expect(app.model.requests).toEqual([]);

  await clickButton(page, 'Start the alignment');
  await page.getByText('The gain is shown on held-out tasks').waitFor();
  await page.getByText(addedRule).waitFor();
  await page.getByRole('cell', { name: 'llm:m:aligned-1' }).first().waitFor();
  await clickButton(page, 'Estimate labelling all runs');
  await clickButton(page, 'Label all runs with this judge');
  await expectPoll(() => study.getPairResults('llm:m:aligned-1', 'first')).toMatchObject([{ tuning_runs: 6 }]);
  await expectPoll(async () => (await app.service.getLabelRows('align', 'rater=llm:m:aligned-1')).length).toBe(126);
});
