import axe from 'axe-core';
import type { Page } from 'playwright-core';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectPoll, setUpApp } from './support.ts';

const app = setUpApp();
let run: string;
let annotatorToken: string;

beforeAll(async () => {
  await app.service.post('/v1/examples');
  await app.service.runJob({ dataset: 'examples' });
  const audit = await app.service.post('/v1/datasets/examples/audits', { people: ['Ann'], size: 40, seed: 1 });
  annotatorToken = audit.tokens[0].token;
  const ann = await app.service.createUser('Ann');
  for (let position = 1; position <= 30; position++) {
    await ann.request('PUT', `/v1/me/audits/${audit.id}/items/${position}`, { label: 'LRFVO'[position % 5] });
  }
  run = (await app.service.get('/v1/datasets/examples/runs?where=outcome=unresolved')).runs[0].id;
});

async function findViolations(page: Page, readySelector: string) {
  await page.locator(readySelector).first().waitFor();
  // What is still loading is faded, and would be replaced while axe reads it.
  await expectPoll(() => page.locator('.loading, .spin, [aria-busy=true]').count()).toBe(0);
  await page.evaluate('document.fonts.ready');
  await page.evaluate(axe.source);
  const results = await page.evaluate<axe.AxeResults>('axe.run({ preload: false })');
  expect(results.passes.length).toBeGreaterThan(10);
  return results.violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 150)}`));
}

describe.each(['light', 'dark'] as const)('in the %s theme, axe finds nothing on', (colorScheme) => {
  test.each([
    ['/', 'table'],
    ['/datasets/examples', '.strip'],
    ['/datasets/examples/runs/RUN', 'article'],
    ['/datasets/examples/runs/RUN?tab=patches', '.diff'],
    ['/datasets/examples/jobs', 'progress'],
    ['/datasets/examples/audits', 'small:has-text("rules:")'],
    ['/datasets/examples/agreement', 'article'],
    ['/datasets/examples/study', '.figure svg'],
    ['/datasets/examples/study?section=comparisons', 'table'],
    ['/datasets/examples/compare', '.task-lists a'],
    ['/datasets/examples/compare/runs?left=RUN&right=RUN', 'article'],
    ['/datasets/examples/import', '.drop'],
    ['/datasets/absent', '.empty'],
  ])('%s', async (path, readySelector) => {
    const page = await app.signIn(path.replaceAll('RUN', run), undefined, { colorScheme });
    expect(await findViolations(page, readySelector)).toEqual([]);
  });

  test('the annotation page', async () => {
    expect(await findViolations(await app.signIn('/', annotatorToken, { colorScheme }), 'article')).toEqual([]);
  });

  test('the sign-in page', async () => {
    expect(await findViolations(await app.visit(app.service.url, { colorScheme }), 'form')).toEqual([]);
  });
});
