import { execFileSync } from 'node:child_process';
import { type BrowserContextOptions, chromium } from 'playwright-core';

export function startChromium() {
  const executablePath = execFileSync('bash', ['-c', 'command -v chromium || command -v chromium-browser'], {
    encoding: 'utf8',
  }).trim();
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}

export async function launchChromium() {
  const browser = await startChromium();
  /** Uncaught errors, violations of the content security policy, and requests to another origin. */
  const errors: string[] = [];

  /** Opens a page in a separate browser profile. */
  async function openPage(url: string, options: BrowserContextOptions = {}) {
    const { origin } = new URL(url);
    const context = await browser.newContext({ baseURL: origin, viewport: { width: 1440, height: 900 }, ...options });
    context.setDefaultTimeout(60_000);
    context.on('weberror', (failure) => errors.push(failure.error().message));
    context.on('request', (request) => request.url().includes(origin) || errors.push(`Asked for ${request.url()}`));
    await context.exposeFunction('reportBreach', (violation: string) => errors.push(violation));
    await context.addInitScript(
      "addEventListener('securitypolicyviolation', (e) => reportBreach([e.violatedDirective, e.blockedURI, e.sourceFile].join(' ')))",
    );
    const page = await context.newPage();
    await page.goto(url);
    return page;
  }
  return { openPage, errors, close: () => browser.close() };
}
