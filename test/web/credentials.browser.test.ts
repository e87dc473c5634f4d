import { expect, test } from 'vitest';
import { buildAtifRun } from '../support/runs.ts';
import { clickButton, expectPoll, setUpApp } from './support.ts';

const app = setUpApp();

test('a run page masks credentials until the admin shows them, and masks them again after a reload', async () => {
  const { id } = await app.service.importRun('leaky', buildAtifRun('leaky', ['DB_PASSWORD=correcthorse ./migrate']));
  const page = await app.signIn(`/datasets/leaky/runs/${id}`);
  const readTurn = () => page.getByRole('article').innerText();
  await page.getByText('1 credential masked').waitFor();
  expect(await readTurn()).toContain('DB_PASSWORD=[REDACTED:password]');
  await clickButton(page, 'Show credentials');
  await expectPoll(readTurn).toContain('correcthorse');
  await page.reload();
  await expectPoll(readTurn).toContain('[REDACTED:password]');
});
