import { lookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import type { NetworkMode } from '../sandbox/sandbox.ts';
import { defineTool, type ToolContext, ToolError, type WebAccess } from './tool.ts';

const globalUnicast = ipaddr.IPv6.parseCIDR('2000::/3');

/** False for loopback, private, link-local, multicast and reserved addresses, and for IPv6 forms that carry one. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  return parsed.range() === 'unicast' && (parsed.kind() === 'ipv4' || parsed.match(globalUnicast));
}

const normaliseHost = (host: string) => host.toLowerCase().replace(/^\[|\]$|\.$/g, '');

function isHostListed(url: URL, hosts: string[]): boolean {
  const name = normaliseHost(url.hostname);
  return hosts.some((host) =>
    host.startsWith('*.')
      ? name.endsWith(normaliseHost(host.slice(1)))
      : normaliseHost(host) === name || host === url.host,
  );
}

const createPrivateAddressError = (host: string) =>
  new ToolError(`${host} is a private or loopback address, which is not allowed.`);

/** Checks the addresses that the connection will use, which prevents DNS rebinding. */
const lookUpPublicAddress: LookupFunction = (host, options, callback) =>
  lookup(host, options, (error, found, family) => {
    if (error) return callback(error, '');
    const addresses = typeof found === 'string' ? [found] : found.map(({ address }) => address);
    callback(addresses.every(isPublicAddress) ? null : createPrivateAddressError(host), found, family);
  });

/** Throws `ToolError` unless `url` may be fetched. Returns the DNS lookup that the connection must use. */
export function authoriseUrl(url: URL, network: NetworkMode, access: WebAccess): LookupFunction {
  if (network === 'no-network') throw new ToolError('This task has no network.');
  if (url.protocol !== 'http:' && url.protocol !== 'https:') throw new ToolError('Only http and https can be fetched.');
  if (network === 'allowlist' && !isHostListed(url, access.taskHosts)) {
    throw new ToolError(`${url.hostname} is not among the hosts that this task may reach.`);
  }
  if (isHostListed(url, access.privateHosts)) return lookup;
  const host = normaliseHost(url.hostname);
  if (ipaddr.isValid(host) && !isPublicAddress(host)) throw createPrivateAddressError(host);
  return lookUpPublicAddress;
}

const maxRedirects = 5;
const maxPageBytes = 5 * 1024 ** 2;
const timeoutMs = 30_000;

export const webFetchTool = defineTool({
  name: 'web_fetch',
  readOnly: true,
  parameters: z.object({ url: z.string(), format: z.enum(['markdown', 'text']).optional() }),
  async run({ url, format = 'markdown' }, context) {
    try {
      const { type, text } = await downloadPage(url, context);
      return /html/i.test(type) ? await convertHtml(text, format) : text;
    } catch (error) {
      const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
      throw cause instanceof ToolError ? cause : new ToolError(`${url} could not be fetched: ${String(cause)}`);
    }
  },
});

async function convertHtml(html: string, format: 'markdown' | 'text'): Promise<string> {
  const { NodeHtmlMarkdown } = await import('node-html-markdown');
  if (format === 'markdown') return NodeHtmlMarkdown.translate(html);
  // Plain text is the same layout without inline markup and escapes.
  const noEscape = [/(?!)/g, ''] as const;
  const converter = new NodeHtmlMarkdown({ globalEscape: noEscape, lineStartEscape: noEscape, ignore: ['img'] });
  const { translators, aTagTranslators, tableCellTranslators } = converter;
  for (const collection of [translators, aTagTranslators, tableCellTranslators]) {
    collection.set('a,b,strong,i,em,del,s,strike,code', {});
  }
  translators.set('h1,h2,h3,h4,h5,h6', { surroundingNewlines: 2 });
  return converter.translate(html);
}

async function downloadPage(address: string, context: ToolContext): Promise<{ type: string; text: string }> {
  const { Agent, fetch } = await import('undici');
  const signal = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(context.signal ? [context.signal] : [])]);
  let url = new URL(address);
  // Redirects are followed manually, so that each target is authorised.
  for (let hops = 0; hops <= maxRedirects; hops++) {
    const dispatcher = new Agent({ connect: { lookup: authoriseUrl(url, context.sandbox.network, context.web) } });
    try {
      const response = await fetch(url, { dispatcher, signal, redirect: 'manual' });
      const location = response.headers.get('location');
      if (location && response.status >= 300 && response.status < 400) {
        url = new URL(location, url);
        continue;
      }
      if (!response.ok) throw new ToolError(`${url.href} answered with HTTP ${response.status}.`);
      const type = response.headers.get('content-type') ?? 'text/plain';
      if (!/^text\/|json|xml|javascript|yaml|toml/i.test(type))
        throw new ToolError(`${url.href} is ${type}, not text.`);
      const charset = /charset="?([\w-]+)/i.exec(type)?.[1];
      return { type, text: new TextDecoder(charset).decode(await readBodyWithinLimit(response.body ?? [])) };
    } finally {
      await dispatcher.destroy();
    }
  }
  throw new ToolError(`${address} redirects more than ${maxRedirects} times.`);
}

async function readBodyWithinLimit(body: AsyncIterable<Uint8Array> | Uint8Array[]): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > maxPageBytes) throw new ToolError('The page is larger than 5 MB.');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
