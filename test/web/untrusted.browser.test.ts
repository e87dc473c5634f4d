import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { buildAtifRun } from '../support/runs.ts';
import { clickButton, expectPoll, openTab, setUpApp, waitForItem } from './support.ts';

const app = setUpApp();
const buildMarkup = (location: string) => `<b id="planted">${location}</b><img src=/x onerror="document.title='ran'">`;

async function expectAsText(page: Page, ...locations: string[]) {
  for (const location of locations)
    await page.getByText(buildMarkup(location)).filter({ visible: true }).first().waitFor();
  expect(await page.locator('#planted, img[src="/x"]').count()).toBe(0);
  expect(await page.title()).not.toBe('ran');
}

test('markup in any part of a run stays text on every page', async () => {
  const dataset = 'a/b?c#d %41';
  const path = `/datasets/${encodeURIComponent(dataset)}`;
  const buildDiff = (location: string) => `--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-old\n+${buildMarkup(location)}\n`;
  const run = buildAtifRun(buildMarkup('name'), [[`echo ${buildMarkup('command')}`, 'edit']], {
    patch: buildDiff('patch'),
  });
  const [task, turn] = run.steps;
  task.message = buildMarkup('task');
  turn.message = buildMarkup('thought');
  turn.observation.results[0].content = buildMarkup('output');
  Object.assign(turn.tool_calls[1], {
    function_name: buildMarkup('tool'),
    arguments: { old_str: 'a', new_str: buildMarkup('edit') },
  });
  const { id } = await app.service.importRun(
    encodeURIComponent(dataset),
    run,
    `variant=${buildMarkup('setting')}`,
    'outcome=resolved',
  );
  await app.service.importRun(
    encodeURIComponent(dataset),
    buildAtifRun('plain', ['ls']),
    'variant=plain',
    'outcome=resolved',
  );
  await app.service.runJob({ dataset, taxonomy: 'turn-phase' });
  const row = {
    trajectory: id,
    taxonomy: 'turn-phase',
    unit: 1,
    label: 'V',
    rater: buildMarkup('rater'),
    note: buildMarkup('note'),
  };
  await app.service.post(`/v1${path}/labels`, row);
  const inStep = ['thought', 'command', 'output', 'tool', 'edit'];

  const page = await app.signIn(path);
  await expectAsText(page, 'name', 'setting');
  await page.getByRole('link', { name: buildMarkup('name') }).click();
  await expectAsText(page, 'task', 'rater', 'note', ...inStep);
  await clickButton(page, 'Patches');
  await expectAsText(page, 'patch');
  await openTab(page, 'Agreement');
  await page.getByRole('heading', { name: 'Disagreements' }).waitFor();
  await expectAsText(page, 'rater', 'note', ...inStep);
  await openTab(page, 'Study');
  await clickButton(page, 'Measures');
  await page.getByRole('img', { name: 'Success' }).locator('svg').first().waitFor();
  await expectAsText(page, 'setting');

  const { tokens } = await app.service.post(`/v1${path}/audits`, { people: ['Ann'], where: [`id=${id}`] });
  const annotator = await app.signIn('/', tokens[0].token);
  await waitForItem(annotator, 1);
  await expectAsText(annotator, 'task', ...inStep);
});

test("the page's policy refuses strings as markup", async () => {
  const page = await app.signIn('/');
  await expect(page.evaluate("document.body.innerHTML = '<b>x</b>'")).rejects.toThrow('TrustedHTML');
  await expectPoll(async () => app.browser.errors.splice(0).join()).toContain('require-trusted-types-for');
});

test('pages have the policy, the API keeps its own errors, and its documentation still works', async () => {
  for (const path of ['/', '/datasets/x/runs/y', '/annotate']) {
    const { status, headers } = await app.service.request('GET', path);
    expect([status, headers.get('cache-control')]).toEqual([200, 'no-cache']);
    expect(headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';/);
  }
  for (const path of ['/v1/absent', '/assets/absent.js']) {
    expect((await app.service.request('GET', path)).json).toMatchObject({ status: 404 });
  }
  const page = await app.browser.openPage(`${app.service.url}/docs`);
  await page.getByText('/v1/datasets/{dataset}/overview').waitFor();
  // Any faults are the documentation library's, under its own policy. More can come until its page is closed.
  await page.context().close();
  app.browser.errors.length = 0;
});

test('signing out ends every open tab, and no reload restores the token', async () => {
  const first = await app.signIn('/');
  await first.getByRole('button', { name: 'Sign out' }).waitFor();
  const second = await first.context().newPage();
  await second.goto(app.service.url);
  await second.getByRole('button', { name: 'Sign out' }).waitFor();
  await clickButton(first, 'Sign out');
  for (const page of [second, first]) {
    await page.getByRole('button', { name: 'Sign in' }).waitFor();
    await page.reload();
    await page.getByRole('button', { name: 'Sign in' }).waitFor();
    expect(await page.evaluate('JSON.stringify([localStorage, sessionStorage])')).not.toContain(app.service.token);
  }
});
