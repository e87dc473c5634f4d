import { readConfig } from '../../server/config.ts';
import { startService } from '../../server/start.ts';
import { type DirectoryLock, getTokenPath, tryLockDirectory } from '../../store/data-directory.ts';
import { lockOrFindService } from '../connect.ts';
import { closeOnSignal } from '../signals.ts';
import { logMessage } from '../terminal/output.ts';

interface ProcessOptions {
  host: string;
  port?: number;
  runAgents?: number;
}

async function lockForServing(directory: string): Promise<DirectoryLock> {
  const found = await lockOrFindService(directory);
  if ('lock' in found) return found.lock;
  throw new Error(`The service at ${found.url} has locked ${directory}. Set TURNMARK_DATA to serve another directory`);
}

export async function startServer({ host, port, runAgents }: ProcessOptions & { port: number }): Promise<void> {
  const config = readConfig(process.env);
  // Several services may share a PostgreSQL store; commands find the first.
  const lock = config.databaseUrl ? tryLockDirectory(config.dataDirectory) : await lockForServing(config.dataDirectory);
  const running = await startService({ config, lock, mode: 'serve', agents: runAgents, listen: { host, port } });
  closeOnSignal(() => running.close(), { success: true });

  const { url, token, service } = running;
  // Anything but a terminal is probably a log, which must never contain a token.
  if (!process.stderr.isTTY)
    return service.log.info({ url, tokenFile: getTokenPath(config.dataDirectory) }, `listening at ${url}`);
  logMessage(`Turnmark is listening at ${url}, with its data directory at ${config.dataDirectory}

  Sign in   ${url}/#token=${token}
  API docs  ${url}/docs
  Try       curl -H 'Authorization: Bearer ${token}' ${url}/v1/datasets
`);
}

export async function startWorker({ host, port, runAgents }: ProcessOptions): Promise<void> {
  const config = readConfig(process.env);
  if (!config.databaseUrl) {
    throw new Error(
      'A worker needs PostgreSQL: set TURNMARK_DATABASE_URL. On the embedded database, serve does the work',
    );
  }
  const running = await startService({
    config,
    lock: null,
    mode: 'worker',
    agents: runAgents,
    ...(port !== undefined && { listen: { host, port } }),
  });
  closeOnSignal(() => running.close(), { success: true });
  running.service.log.info({ url: running.url || undefined }, 'working');
}
