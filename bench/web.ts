// Measures time to first paint against the sign-in page, and the latency from a key press to the next item.
// Run `npm run build` first.
import { median, percentile, range } from 'es-toolkit';
import type { Page } from 'playwright-core';
import { toAtif } from '../src/formats/to-atif.ts';
import { launchChromium } from '../test/support/browser.ts';
import { startTestService } from '../test/support/service.ts';
import { fillStore } from './support/fill-store.ts';
import { formatDuration, generateLog, getRunCount, isSmallRun, measureElapsed, printRow } from './support/measure.ts';
import { generateStudyRun, studySize } from './support/study.ts';

const runs = getRunCount(studySize, 5_000);
const presses = isSmallRun ? 40 : 200;
const repeats = isSmallRun ? 3 : 5;
/** Shorter than any annotator's interval. */
const msBetweenPresses = 250;

const [service, browser] = await Promise.all([startTestService(), launchChromium()]);

/** Builds a browser expression that resolves to the time of the first frame painted with `condition` true. */
const buildPaintProbe = (condition: string) => `new Promise((resolve) => {
  const check = () => (${condition} ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(check));
  requestAnimationFrame(check);
})`;

/** Returns the median time from navigation start, each sample in a new profile with an empty cache. */
async function measureFirstPaint(path: string, selector: string): Promise<number> {
  const times = [];
  for (const _ of range(repeats)) {
    const page = await browser.openPage(`${service.url}/healthz`);
    await page.addInitScript(`window.shownAt = ${buildPaintProbe(`document.querySelector('${selector}')`)}`);
    await page.goto(service.url + path);
    times.push(await page.evaluate<number>('shownAt'));
    await page.context().close();
  }
  return median(times);
}

async function importLongRun(): Promise<string> {
  const turns = range(100)
    .flatMap((index) => generateStudyRun(index, { observation: 200_000 }).turns)
    .slice(0, 2_000);
  for (const action of turns.flatMap((turn) => turn.actions))
    action.observation = action.observation?.padEnd(25_000, 'x\n') ?? '';
  const log = JSON.stringify(toAtif({ ...generateStudyRun(0), turns }));
  const { imported } = await service.post('/v1/datasets/long/trajectories', log);
  await service.runJob({ dataset: 'long' });
  printRow('The long run', `${imported[0].turns} turns`, `${(log.length / 1e6).toFixed(0)} MB`);
  return imported[0].id;
}

async function timePresses(page: Page): Promise<number[]> {
  const times = [];
  await page.locator('[aria-current=step]').waitFor();
  for (const position of range(2, presses + 2)) {
    await page.waitForTimeout(msBetweenPresses);
    const next = `document.title.startsWith('Item ${position} ') && document.querySelector('[aria-current=step]')`;
    await page.evaluate(`void (window.took = new Promise((resolve) => addEventListener('keydown',
      async ({ timeStamp }) => resolve((await ${buildPaintProbe(next)}) - timeStamp), { once: true })))`);
    await page.keyboard.press('l');
    times.push(await page.evaluate<number>('took'));
  }
  return times;
}

try {
  await fillStore(service.db, 'study', runs);
  const longRun = await importLongRun();
  const baselineMs = await measureFirstPaint('/', 'form');
  printRow('Sign-in page: baseline', formatDuration(baselineMs));
  for (const [name, path, selector] of [
    [`Table of ${runs} runs`, 'study', '.strip'],
    ['  by setting and outcome', 'study?where=tier=T4&where=outcome=unresolved', '.strip'],
    ['  by label pattern', 'study?pattern=F[^V]*$', '.strip'],
    ['  by failure stage', 'study?stage=verification', '.strip'],
    ['  by disagreement', 'study?disputed=true', '.strip'],
    ['  sorted by cost', 'study?sort=cost', '.strip'],
    ['The long run', `long/runs/${longRun}`, 'article'],
    ['  at its last turn', `long/runs/${longRun}?unit=2000`, 'article[aria-current]'],
  ] as const) {
    const ms = await measureFirstPaint(`/datasets/${path}#token=${service.token}`, selector);
    printRow(name, formatDuration(ms), `${(ms / baselineMs).toFixed(1)}x the baseline`);
  }
  const output = await measureElapsed(() => service.get(`/v1/datasets/long/runs/${longRun}/output?turn=1000&action=1`));
  printRow('  one whole output (the call)', formatDuration(output.ms));

  const logs = range(30).map((index) => JSON.stringify(JSON.parse(generateLog(index))));
  await service.post('/v1/datasets/audited/trajectories', logs.join('\n'));
  const audit = { people: ['Ann'], taxonomy: 'turn-phase', size: presses + 10 };
  const { tokens } = await service.post('/v1/datasets/audited/audits', audit);
  const times = await timePresses(await browser.openPage(`${service.url}/#token=${tokens[0].token}`));
  printRow(
    'Key press to next item',
    `median ${formatDuration(median(times))}`,
    `p95 ${formatDuration(percentile(times, 95))}`,
  );
  if (browser.errors.length > 0) throw new Error(browser.errors.join('\n'));
} finally {
  await browser.close();
  await service.close();
}
