import { build } from 'rolldown';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { buildReportCharts } from '../../src/charts/figures/index.ts';
import { createStudy, gridStudy, hostileName } from '../reports/study.ts';
import { startChromium } from '../support/browser.ts';
import { startTestService } from '../support/service.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
let browser: Awaited<ReturnType<typeof startChromium>>;
let report: Parameters<typeof buildReportCharts>[0];

beforeAll(async () => {
  [service, browser] = await Promise.all([startTestService(), startChromium()]);
  const renameModel = (setting) => ({ ...setting, model: setting.model === 'small' ? hostileName : setting.model });
  const study = await createStudy(
    service,
    'grid',
    gridStudy.map((run) => ({ ...run, setting: renameModel(run.setting) })),
  );
  await study.addJudgeLabels('judge', () => ['verification'], 'failure-stage');
  const { people } = await study.audit({ people: ['ada'], size: 200 });
  await people[0].labelItems((item) => 'LLRFVO'[item.position % 9 === 0 ? 0 : item.unit - 1]);
  report = await study.report();
});
afterAll(async () => {
  await browser.close();
  await service.close();
});

/** Opens a page that serves only `files`, with `policy` as its content security policy. */
async function openPage(files, policy = '') {
  const page = await browser.newPage();
  const errors: string[] = [];
  page.on('console', (message) => errors.push(message.text())).on('pageerror', (error) => errors.push(error.message));
  await page.route('**', (route) => {
    const [contentType, body] = files[new URL(route.request().url()).pathname] ?? [];
    if (body !== undefined)
      return route.fulfill({ contentType, body, headers: policy ? { 'content-security-policy': policy } : {} });
    errors.push(`asked for ${route.request().url()}`);
    return route.abort();
  });
  await page.goto(`${service.url}/`);
  return { page, faults: errors };
}

/** Runs in the page. */
function findOverflowingText() {
  return [...document.querySelectorAll('svg[role=img]')].flatMap((svg) => {
    const frame = svg.getBoundingClientRect();
    return [...svg.querySelectorAll('text')].flatMap((text) => {
      const { left, right, top, bottom, width } = text.getBoundingClientRect();
      const inside =
        left > frame.left - 1 && right < frame.right + 1 && top > frame.top - 2 && bottom < frame.bottom + 2;
      return inside || width === 0 ? [] : `${svg.ariaLabel}: ${text.textContent}`;
    });
  });
}

test('the study has every kind of figure', () => {
  const kinds = new Set(buildReportCharts(report).map(({ kind }) => kind));
  expect([...kinds].sort()).toEqual([
    'comparison',
    'confusion',
    'kappa',
    'profile',
    'shares',
    'stages',
    'success',
    'window',
  ]);
});

test.each(['light', 'dark'])('figures draw in a browser under a strict policy: %s', async (theme) => {
  const { output } = await build({
    input: 'src/charts/figures/index.ts',
    write: false,
    platform: 'browser',
    logLevel: 'silent',
  });
  const main = `import { buildReportCharts } from './charts.js';
    for (const chart of buildReportCharts(${JSON.stringify(report)})) document.body.append(chart.draw({ document, theme: '${theme}' }));`;
  const files = {
    '/': ['text/html', '<!doctype html><meta charset="utf-8"><body><script type="module" src="main.js"></script>'],
    '/main.js': ['text/javascript', main],
    '/charts.js': ['text/javascript', output[0].code],
  };
  const { page, faults: errors } = await openPage(files, "default-src 'none'; script-src 'self'");
  expect(errors).toEqual([]);
  expect(await page.locator('svg[role=img]').count()).toBe(buildReportCharts(report).length);
  expect(await page.evaluate(findOverflowingText)).toEqual([]);
  expect(await page.locator('body').innerHTML()).not.toMatch(/NaN|undefined"/);
});

test('the HTML report needs nothing else, and each figure is a well-formed SVG file', async () => {
  const fetchFile = (name) => service.get(`/v1/datasets/grid/report/${name}`);
  const { page, faults: errors } = await openPage({ '/': ['text/html', await fetchFile('report.html')] });
  expect(errors).toEqual([]);
  expect(await page.evaluate(findOverflowingText)).toEqual([]);
  expect(await page.locator('td', { hasText: '=1&<b>|' }).count()).toBeGreaterThan(0);

  for (const { id } of buildReportCharts(report)) {
    const parsed = await page.evaluate(
      (text) => {
        const svg = new DOMParser().parseFromString(text, 'image/svg+xml');
        return svg.querySelector('parsererror')?.textContent ?? svg.documentElement.constructor.name;
      },
      await fetchFile(`${id}.svg`),
    );
    expect([id, parsed]).toEqual([id, 'SVGSVGElement']);
  }
});
