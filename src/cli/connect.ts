import { setTimeout as sleep } from 'node:timers/promises';
import { once } from 'es-toolkit/function';
import { type ApiClient, createApiClient } from '../api/client.ts';
import { listDatasets } from '../api/datasets.ts';
import { problem } from '../api/endpoint.ts';
import { readConfig, type ServiceConfig } from '../server/config.ts';
import { type StartOptions, startService } from '../server/start.ts';
import { type DirectoryLock, readOwnerToken, readServiceAddress, tryLockDirectory } from '../store/data-directory.ts';
import { closeOnSignal } from './signals.ts';
import { logMessage } from './terminal/output.ts';

const timeoutSeconds = 30;

function describeFetchError({ name, message, cause }: Error): string {
  if (name === 'TimeoutError') return `waited ${timeoutSeconds} s`;
  const { code, message: detail } = (cause ?? { message }) as NodeJS.ErrnoException;
  return code ?? detail;
}

/** Turnmark refuses a call that has no token. No token or file is sent to anything that does otherwise. */
export async function checkService(url: string): Promise<void> {
  if (!/^https?:\/\/[^@]+$/i.test(url) || !URL.canParse(url)) {
    throw new Error('TURNMARK_URL must be an address such as http://127.0.0.1:7420, with no name or password');
  }
  const request = { redirect: 'manual', signal: AbortSignal.timeout(timeoutSeconds * 1000) } as const;
  const response = await fetch(url.replace(/\/+$/, '') + listDatasets.path, request).catch((error: Error) => {
    throw new Error(
      `TURNMARK_URL is ${url}, where nothing answers (${describeFetchError(error)}). ` +
        'Start `turnmark serve` there, or unset it to use the data directory',
    );
  });
  if (problem.safeParse(await response.json().catch(() => null)).data?.status === 401) return;
  const target = response.headers.get('location');
  throw new Error(
    `TURNMARK_URL is ${url}, and what answers there is not Turnmark's API ` +
      `(status ${response.status}${target ? `, leading to ${target}` : ''}). Give the address that \`turnmark serve\` prints`,
  );
}

/** Locks the data directory or returns the URL of the service that has. Waits while another command owns the lock. */
export async function lockOrFindService(directory: string): Promise<{ lock: DirectoryLock } | { url: string }> {
  const logWaiting = once(() => logMessage(`Waiting for another turnmark command that is using ${directory}`));
  for (;;) {
    const lock = tryLockDirectory(directory);
    if (lock) return { lock };
    const url = readServiceAddress(directory);
    if (url) return { url };
    logWaiting();
    await sleep(100);
  }
}

export interface Connection {
  client: ApiClient;
  /** The address of a service that outlives this command; null if the command runs its own. */
  url: string | null;
  close(): Promise<void>;
}

/** Finds the service for a command, or starts one in this process that does only this command's work. */
export async function connectToService(agents = 0): Promise<Connection> {
  const config = readConfig(process.env);
  if (config.serviceUrl) {
    await checkService(config.serviceUrl);
    return createConnection(config.serviceUrl, config.token ?? findOwnerToken(config.serviceUrl, config));
  }
  if (config.databaseUrl) {
    // PostgreSQL accepts concurrent processes, so the lock is not awaited.
    const lock = tryLockDirectory(config.dataDirectory);
    lock?.release();
    const url = lock ? null : readServiceAddress(config.dataDirectory, config.databaseUrl);
    return url
      ? createConnection(url, config.token ?? readOwnerToken(config.dataDirectory))
      : startInProcessService({ config, agents, lock: null });
  }
  const found = await lockOrFindService(config.dataDirectory);
  if ('lock' in found) return startInProcessService({ config, agents, lock: found.lock });
  return createConnection(found.url, config.token ?? readOwnerToken(config.dataDirectory));
}

/** The owner token is sent only to the service that has locked its data directory. */
function findOwnerToken(url: string, { dataDirectory }: ServiceConfig): string | null {
  const normalizeOrigin = (address: string): string =>
    address.replace('//localhost', '//127.0.0.1').replace(/\/+$/, '');
  return normalizeOrigin(url) === readServiceAddress(dataDirectory) ? readOwnerToken(dataDirectory) : null;
}

function createConnection(url: string, token: string | null): Connection {
  if (!token) throw new Error(`Set TURNMARK_TOKEN to a token of the service at ${url}`);
  return { client: createApiClient({ url, token }), url, close: async () => {} };
}

async function startInProcessService(options: Pick<StartOptions, 'config' | 'lock' | 'agents'>): Promise<Connection> {
  const running = await startService({ ...options, mode: 'command', listen: { host: '127.0.0.1', port: 0 } });
  const removeSignalHandlers = closeOnSignal(() => running.close(), { success: false });
  const close = (): Promise<void> => running.close().finally(removeSignalHandlers);
  const client = createApiClient({ url: running.url, token: options.config.token ?? running.token });
  return { client: { ...client, inProcess: true }, url: null, close };
}
