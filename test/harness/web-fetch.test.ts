import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { isPublicAddress } from '../../src/harness/tools/web-fetch.ts';
import { buildToolCall, runScriptedTask } from './support.ts';

/** Every address that these tests fetch is one of these servers. */
async function startSite(pages) {
  const requestedPaths = [];
  const server = createServer((request, response) => {
    requestedPaths.push(request.url);
    const {
      status = 200,
      headers = { 'content-type': 'text/html' },
      body = '',
    } = pages[request.url] ?? { status: 404 };
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { port } = server.address();
  return { requestedPaths, port, host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}` };
}

async function fetchUrls(requests, { network = 'network_mode = "public"', privateHosts = [] } = {}) {
  const calls = requests.map((request) =>
    buildToolCall('web_fetch', typeof request === 'string' ? { url: request } : request),
  );
  return (
    await runScriptedTask([calls], { files: { 'task.toml': `[environment]\n${network}` }, access: { privateHosts } })
  ).results;
}

const page = { body: '<script>hidden()</script><p>Some <b>bold</b> <a href="/x">snake_case</a></p>' };
const buildRedirect = (location) => ({ status: 302, headers: { location } });

test('a host allowed by name gives markdown or text, and errors are observations', async () => {
  const { url, host } = await startSite({
    '/': page,
    '/moved': buildRedirect('/'),
    '/loop': buildRedirect('/loop'),
    '/image': { headers: { 'content-type': 'image/png' } },
    '/latin': { headers: { 'content-type': 'text/plain; charset=iso-8859-1' }, body: Buffer.from([0xe9]) },
    '/huge': { body: 'x'.repeat(6_000_000) },
  });
  const paths = ['/moved', '/latin', '/nothing', '/loop', '/image', '/huge'].map((path) => url + path);
  expect(await fetchUrls([{ url, format: 'text' }, ...paths, 'no address'], { privateHosts: [host] })).toEqual([
    'Some bold snake_case',
    'Some **bold** [snake\\_case](/x)',
    'é',
    expect.stringMatching(/HTTP 404/),
    expect.stringMatching(/more than 5 times/),
    expect.stringMatching(/not text/),
    expect.stringMatching(/larger than 5 MB/),
    expect.stringMatching(/Invalid URL/),
  ]);
});

test('loopback is refused by default, however it is spelled', async () => {
  const { port, requestedPaths } = await startSite({ '/': page });
  const spellings = ['127.0.0.1', 'localhost', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]'];
  const results = await fetchUrls(spellings.map((name) => `http://${name}:${port}/`));
  expect(results).toEqual(spellings.map(() => expect.stringMatching(/private or loopback/)));
  expect(requestedPaths).toEqual([]);
});

test('a redirect passes the same guard', async () => {
  const inner = await startSite({ '/': page });
  const outer = await startSite({
    '/a': buildRedirect(inner.url),
    '/b': buildRedirect(`http://localhost:${inner.port}/`),
  });
  const results = await fetchUrls([`${outer.url}/a`, `${outer.url}/b`], { privateHosts: [outer.host] });
  expect(results).toEqual(Array(2).fill(expect.stringMatching(/private or loopback/)));
  expect([outer.requestedPaths.length, inner.requestedPaths.length]).toEqual([2, 0]);
});

test("the task's network mode comes first", async () => {
  const { url, host, requestedPaths } = await startSite({ '/': page });
  const fetchWithNetwork = async (network, privateHosts = [host]) =>
    (await fetchUrls([url], { network, privateHosts }))[0];
  const buildAllowlist = (name) => `network_mode = "allowlist"\nallowed_hosts = ["${name}"]`;
  for (const network of ['', 'network_mode = "no-network"', 'allow_internet = false']) {
    expect(await fetchWithNetwork(network)).toMatch(/no network/);
  }
  expect(await fetchWithNetwork(buildAllowlist('docs.invalid'))).toMatch(/not among the hosts/);
  // A task cannot open this machine's own addresses: only the user can.
  expect(await fetchWithNetwork(buildAllowlist('127.0.0.1'), [])).toMatch(/private or loopback/);
  expect(requestedPaths).toEqual([]);
  expect(await fetchWithNetwork(buildAllowlist('127.0.0.1'))).toMatch(/bold/);
});

test('addresses are classified as strings', () => {
  const privateIpv4 = [
    '127.8.8.8',
    '0.0.0.0',
    '10.1.2.3',
    '172.31.0.1',
    '192.168.0.1',
    '169.254.0.9',
    '100.64.0.1',
    '224.0.0.1',
  ];
  const privateIpv6 = [
    '::',
    '::1',
    'fe80::1',
    'fd12::1',
    '::ffff:10.0.0.1',
    '::a00:1',
    '64:ff9b::a00:1',
    '2002:a00:1::',
    'text',
  ];
  expect([...privateIpv4, ...privateIpv6].filter(isPublicAddress)).toEqual([]);
  expect(['11.0.0.1', '172.32.0.1', '2600::1', '::ffff:11.0.0.1'].every(isPublicAddress)).toBe(true);
});
