import { expect, test } from 'vitest';
import { createLatch } from '../support/model-jobs.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { clickButton, expectPoll, getSaveStatus, setUpApp, waitForItem, waitUntilSaved } from './support.ts';

const app = setUpApp();
let auditCount = 0;

async function startAudit(taxonomy = 'turn-phase') {
  const annotator = `person ${++auditCount}`;
  const path = `/v1/datasets/d${auditCount}/audits`;
  await app.service.importRun(
    `d${auditCount}`,
    buildAtifRun('run', phaseCommands),
    'outcome=unresolved',
    'kind=repair',
  );
  const { id, tokens } = await app.service.post(path, { people: [annotator], taxonomy, design: 'runs' });
  const page = await app.signIn('/', tokens[0].token);
  return {
    page,
    annotator,
    createLink: async () => `/#token=${(await app.service.post(`${path}/${id}/tokens`, { name: annotator })).token}`,
    pressKey: async (position: number, key: string) => {
      await waitForItem(page, position);
      await page.keyboard.press(key);
    },
    /** What the service has committed: a character an item, and any note. */
    readStoredAnswers: async () => {
      const { items } = await app.service.get(`${path}/${id}/sample`);
      return items
        .map(({ label, skipped, note }) => (skipped ? '.' : (label ?? '_')) + (note ? `(${note})` : ''))
        .join('');
    },
  };
}

test('label, skip, note, undo and change, by keyboard alone', async () => {
  const { page, pressKey, readStoredAnswers } = await startAudit();
  await pressKey(1, 'l');
  await pressKey(2, '.');
  await pressKey(3, '/');
  await page.keyboard.type('a fix, or not.');
  await page.reload();
  await pressKey(3, 'F');
  await pressKey(4, 'o');
  await pressKey(5, 'Backspace');
  await waitForItem(page, 4);
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('L.F(a fix, or not.)__');

  await pressKey(4, 'ArrowLeft');
  await pressKey(3, 'ArrowLeft');
  await pressKey(2, 'r');
  await waitForItem(page, 4);
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('LRF(a fix, or not.)__');
  expect(await page.getByRole('button', { expanded: false }).allInnerTexts()).toEqual(
    phaseCommands.slice(0, 3).map((command) => expect.stringContaining(command)),
  );
});

test('a held key and a double click each answer once, and Space then answers nothing', async () => {
  const { page, readStoredAnswers } = await startAudit();
  await waitForItem(page, 1);
  await page.keyboard.down('l');
  await waitForItem(page, 2);
  await page.keyboard.down('l');
  await page.getByRole('button', { name: /^F Fix/ }).dblclick({ delay: 100 });
  await waitForItem(page, 3);
  await page.keyboard.press('Space');
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('LF___');
});

test('"Saved" waits for the reply, and a change made meanwhile wins', async () => {
  const { page, pressKey, readStoredAnswers } = await startAudit();
  // However long this test takes, the page must not give up on the reply.
  await page.evaluate('void (AbortSignal.timeout = () => new AbortController().signal)');
  const responseLatch = createLatch();
  await page.route('**/items/1', (route) => responseLatch.opened.then(() => route.continue()));
  await pressKey(1, 'l');
  await pressKey(2, 'ArrowLeft');
  await pressKey(1, 'f');
  await waitForItem(page, 2);
  expect([await getSaveStatus(page), await readStoredAnswers()]).toEqual(['Saving', '_____']);
  responseLatch.open();
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('F____');
});

test('work goes on without a connection, and nothing is lost, also across a reload', async () => {
  const { page, pressKey, readStoredAnswers } = await startAudit();
  await waitForItem(page, 1);
  await expectPoll(() =>
    page.evaluate("performance.getEntries().filter((e) => e.name.includes('?turns')).length"),
  ).toBe(5);
  await page.context().setOffline(true);
  await pressKey(1, 'l');
  await pressKey(2, 'r');
  await expectPoll(() => getSaveStatus(page)).toContain('No connection. This browser keeps 2 answers');

  // The service is back, except that answers still do not reach it.
  let reachable = false;
  await page.route(/items\/\d+$/, (route) => (reachable ? route.continue() : route.abort()));
  await page.context().setOffline(false);
  await page.reload();
  await pressKey(3, 'f');
  await expectPoll(() => getSaveStatus(page)).toContain('keeps 3 answers');
  expect(await readStoredAnswers()).toBe('_____');

  reachable = true;
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('LRF__');
});

test('answers given after a link was revoked are sent once a new one is opened', async () => {
  const { page, annotator, pressKey, readStoredAnswers, createLink } = await startAudit();
  await waitForItem(page, 1);
  const { tokens } = await app.service.get('/v1/tokens');
  await app.service.request('DELETE', `/v1/tokens/${tokens.find(({ name }) => name === annotator).id}`);
  await pressKey(1, 'v');
  await expectPoll(() => getSaveStatus(page)).toContain('revoked');
  await page.goto(await createLink());
  await expectPoll(readStoredAnswers).toBe('V____');
});

test("a colleague's link in another tab does not change whose answers a tab gives", async () => {
  const [first, second] = [await startAudit(), await startAudit()];
  await waitForItem(first.page, 1);
  const [ownTab, otherTab] = [await first.page.context().newPage(), await first.page.context().newPage()];
  await ownTab.goto('/');
  await waitForItem(ownTab, 1);
  await otherTab.goto(await second.createLink());
  await waitForItem(otherTab, 1);
  await ownTab.keyboard.press('f');
  await expectPoll(first.readStoredAnswers).toBe('F____');
  expect(await second.readStoredAnswers()).toBe('_____');
});

test('actions take their own letters, and failure stages take digits', async () => {
  const actions = await startAudit('terminal-action');
  await actions.pressKey(1, 's');
  await actions.pressKey(2, 'n');
  await waitForItem(actions.page, 3);
  await clickButton(actions.page, /^M Modify/);
  await expectPoll(actions.readStoredAnswers).toBe('SNM__');

  const stages = await startAudit('failure-stage');
  await stages.page.getByRole('heading', { name: 'Gold patch' }).waitFor();
  await stages.page.keyboard.press('3');
  await expectPoll(stages.readStoredAnswers).toBe('patch_implementation');
});

test('an older tab overwrites no newer answer or note until the conflict is resolved', async () => {
  const { page, pressKey, readStoredAnswers, createLink } = await startAudit();
  const olderTab = await app.visit(app.service.url + (await createLink()));
  await waitForItem(olderTab, 1);
  await pressKey(1, 'f');
  await pressKey(2, 'v');
  await waitUntilSaved(page);

  await olderTab.keyboard.press('l');
  await olderTab.getByText('Item 1 was changed in another tab or sheet. It has "F"').waitFor();
  expect(await readStoredAnswers()).toBe('FV___');
  await clickButton(olderTab, 'Overwrite it');
  await waitUntilSaved(olderTab);

  await olderTab.getByRole('textbox', { name: 'Note' }).fill('outdated');
  await olderTab.keyboard.press('Enter');
  await clickButton(olderTab, 'Keep the stored answer');
  await waitUntilSaved(olderTab);
  expect(await olderTab.getByRole('button', { pressed: true }).innerText()).toContain('Verify');
  expect(await readStoredAnswers()).toBe('LV___');
});

test('"Saved" is shown only once a note has been sent, also on an unanswered item', async () => {
  const { page, pressKey, readStoredAnswers } = await startAudit();
  await pressKey(1, 'l');
  await waitUntilSaved(page);
  await pressKey(2, '/');
  await page.keyboard.type('later');
  expect(await getSaveStatus(page)).toContain('Note not saved');
  await page.keyboard.press('Enter');
  await waitUntilSaved(page);
  expect(await readStoredAnswers()).toBe('L_(later)___');
});

test('label keys work on a Cyrillic layout', async () => {
  const { page, readStoredAnswers } = await startAudit();
  const session = await page.context().newCDPSession(page);
  for (const [position, key, code] of [
    [1, 'д', 'KeyL'],
    [2, 'ю', 'Period'],
    [3, 'А', 'KeyF'],
  ] as const) {
    await waitForItem(page, position);
    for (const type of ['keyDown', 'keyUp'] as const) await session.send('Input.dispatchKeyEvent', { type, key, code });
  }
  await expectPoll(readStoredAnswers).toBe('L.F__');
});
