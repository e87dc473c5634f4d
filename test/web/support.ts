import type { BrowserContextOptions, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { launchChromium } from '../support/browser.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';

/** A service, a scripted model and a browser for one test file. Any error in a page fails its test. */
export function setUpApp() {
  const pages: Page[] = [];
  const app = {
    model: undefined as unknown as Awaited<ReturnType<typeof startScriptedEndpoint>>,
    service: undefined as unknown as Awaited<ReturnType<typeof startTestService>>,
    browser: undefined as unknown as Awaited<ReturnType<typeof launchChromium>>,
    async visit(url: string, options?: BrowserContextOptions) {
      const page = await app.browser.openPage(url, options);
      pages.push(page);
      return page;
    },
    signIn: (path: string, token?: string, options?: BrowserContextOptions) =>
      app.visit(`${app.service.url}${path}#token=${token ?? app.service.token}`, options),
  };
  beforeAll(async () => {
    app.model = await startScriptedEndpoint();
    [app.service, app.browser] = await Promise.all([startTestService(app.model.env), launchChromium()]);
  });
  afterEach(async () => {
    for (const page of pages.splice(0)) {
      // A request that a test still holds must not fail as its page goes.
      await page.unrouteAll({ behavior: 'ignoreErrors' });
      await page.context().close();
    }
    expect(app.browser.errors.splice(0)).toEqual([]);
  });
  afterAll(async () => {
    await app.browser.close();
    await app.service.close();
    await app.model.close();
  });
  return app;
}

export const expectPoll = <Value>(read: () => Promise<Value>) => expect.poll(read, { timeout: 60_000 });

export const clickButton = (page: Page, name: string | RegExp) => page.getByRole('button', { name }).first().click();

export const openTab = (page: Page, name: string) =>
  page.getByRole('navigation').getByRole('link', { name, exact: true }).click();

export const getRunNames = (page: Page) => page.getByRole('table', { name: 'Runs' }).getByRole('link').allInnerTexts();

export const getSaveStatus = (page: Page) => page.getByRole('status', { name: 'Answers' }).innerText();

export const waitUntilSaved = (page: Page) => expectPoll(() => getSaveStatus(page)).toBe('Saved');

/** Waits until the annotator's item is on the screen, and returns the step to be labelled. */
export async function waitForItem(page: Page, position: number) {
  await page.getByRole('heading', { name: `Item ${position} of` }).waitFor();
  return page.locator('[aria-current=step]').innerText();
}
