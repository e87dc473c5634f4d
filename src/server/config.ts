import { resolve } from 'node:path';
import { type Providers, readDefaultProvider } from '../llm/provider.ts';

export interface ServiceConfig {
  dataDirectory: string;
  databaseUrl: string | undefined;
  redisUrl: string | undefined;
  /** Reads the providers file, which only a process that may call a model needs. */
  loadProviders(): Promise<Providers>;
  logLevel: string | undefined;
  /** Overrides the service URL recorded in the data directory. */
  serviceUrl: string | undefined;
  token: string | undefined;
}

/** The one place that reads settings from the environment. An empty variable counts as unset. */
export function readConfig(env: NodeJS.ProcessEnv): ServiceConfig {
  const readVariable = (name: string): string | undefined => env[name]?.trim() || undefined;
  return {
    dataDirectory: resolve(readVariable('TURNMARK_DATA') ?? '.turnmark'),
    databaseUrl: readVariable('TURNMARK_DATABASE_URL'),
    redisUrl: readVariable('TURNMARK_REDIS_URL'),
    async loadProviders() {
      const path = readVariable('TURNMARK_PROVIDERS');
      const named = path ? (await import('./providers-file.ts')).readProvidersFile(path, env) : [];
      const defaultProvider = readDefaultProvider(env);
      return defaultProvider ? [...named, defaultProvider] : named;
    },
    logLevel: readVariable('TURNMARK_LOG'),
    serviceUrl: readVariable('TURNMARK_URL'),
    token: readVariable('TURNMARK_TOKEN'),
  };
}
