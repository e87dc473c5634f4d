import { once } from 'es-toolkit/function';
import { type DirectoryLock, getDatabasePath } from '../store/data-directory.ts';
import { type EmbeddedDatabase, startEmbeddedDatabase } from '../store/embedded/start.ts';
import type { Service, ServiceOptions } from './service.ts';

export interface StartOptions extends ServiceOptions {
  /** The data directory lock, which the embedded database needs. It is released on close. */
  lock: DirectoryLock | null;
  /** A worker answers only health checks and metrics there. */
  listen?: { host: string; port: number };
}

export interface RunningService {
  service: Service;
  embedded: EmbeddedDatabase | undefined;
  /** The local URL; empty if the service does not listen. */
  url: string;
  /** The owner token; empty for a worker. */
  token: string;
  close(): Promise<void>;
}

export async function startService({ lock, listen, ...options }: StartOptions): Promise<RunningService> {
  const { config, mode } = options;
  const steps: (() => unknown)[] = [() => lock?.release()];
  const close = once(async () => {
    const errors: unknown[] = [];
    for (const step of steps.toReversed()) await Promise.resolve(step()).catch((error) => errors.push(error));
    if (errors.length > 0) throw errors[0];
  });

  try {
    if (!config.databaseUrl && !lock) throw new Error('The embedded database requires the data directory lock');
    // The database's thread opens its files while this one loads the rest of the program.
    const embedded = config.databaseUrl ? undefined : startEmbeddedDatabase(getDatabasePath(config.dataDirectory));
    if (embedded) steps.push(() => embedded.stop());
    const [{ openService }, { serveHttp }] = await Promise.all([import('./service.ts'), import('./app.ts')]);

    const service = await openService(options, embedded, (step) => steps.push(step));
    const address = listen ? await serveHttp(service, listen) : { url: '', token: '' };
    if (mode !== 'command') await service.dispatcher.start();
    if (mode === 'serve') lock?.publishAddress(address.url, config.databaseUrl);
    return { service, embedded, ...address, close };
  } catch (error) {
    await close().catch(() => {});
    throw error;
  }
}
