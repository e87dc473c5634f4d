import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { startTestService } from '../support/service.ts';
import { reserveRefusingPort } from './refusing-port.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const exportFrom = (url: string, token = 'secret') =>
  runCli(['export', '-d', 'study'], { env: { ...service.env, TURNMARK_URL: url, TURNMARK_TOKEN: token } });
const matchFailure = (text: string) => ({ code: 1, stdout: '', stderr: expect.stringContaining(text) });

test('an address where nothing listens is named, before a token is asked for', async () => {
  const url = `http://127.0.0.1:${await reserveRefusingPort()}`;
  expect(await exportFrom(url, '')).toEqual(
    matchFailure(`TURNMARK_URL is ${url}, where nothing answers (ECONNREFUSED)`),
  );
});

test.each([
  [200, '<html>Welcome</html>'],
  [404, '{"detail": "Not Found"}'],
  [401, '{"error": "Unauthorized"}'],
  [302, ''],
])('another server that answers %i gets no token, and its response is not printed', async (status, body) => {
  const tokens = [];
  const other = createServer((request, response) => {
    tokens.push(request.headers.authorization);
    response.writeHead(status, { location: '/elsewhere' }).end(body);
  });
  await once(other.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void other.close());
  expect(await exportFrom(`http://127.0.0.1:${other.address().port}`)).toEqual(
    matchFailure(`is not Turnmark's API (status ${status}`),
  );
  expect(tokens).toEqual([undefined]);
});

test("the service's own address works with a slash, and not without its scheme or with a password", async () => {
  expect(await exportFrom(`${service.url}/`, service.token)).toEqual(matchFailure('no dataset'));
  for (const start of ['', 'http://me:secret@']) {
    const result = await exportFrom(service.url.replace('http://', start));
    expect(result).toEqual(matchFailure('TURNMARK_URL must be an address such as'));
    expect(result.stderr).not.toContain('secret');
  }
});

test.each([
  ['dataset', ['runs', '--dataset', '..']],
  ['dataset', ['export', '--dataset', '']],
  ['audit', ['audit', 'delete', '.', '--dataset', 'study']],
])('the %s is refused by name if no address can hold it: %j', async (name, args) => {
  expect(await runCli(args, { env: service.env })).toEqual(matchFailure(`${name}: must not be empty, "." or ".."`));
});
