import { InputError } from '../util/input-error.ts';

export interface ProviderConfig {
  /** Absent for the default provider, which `OPENAI_BASE_URL` and `OPENAI_API_KEY` configure. */
  name?: string;
  baseUrl: string;
  /** Local servers often need none. */
  apiKey?: string;
  /** Merged into every request body. */
  extraBody?: Record<string, unknown>;
  /** Whether calls for a model go to this provider when the model's name has no `@provider` suffix. */
  servesModel?: (model: string) => boolean;
}

/** In order of precedence. */
export type Providers = readonly ProviderConfig[];

/** The name that the server knows: `model` without the suffix that selects `provider`. */
export function getServerModelName(provider: ProviderConfig | null, model: string): string {
  const suffix = `@${provider?.name}`;
  return provider?.name && model.endsWith(suffix) ? model.slice(0, -suffix.length) : model;
}

export function findProvider(providers: Providers, model: string): ProviderConfig | null {
  const selected = providers.find((provider) => getServerModelName(provider, model) !== model);
  return selected ?? providers.find(({ name, servesModel }) => servesModel?.(model) ?? name === undefined) ?? null;
}

export function requireProvider(providers: Providers, model: string): ProviderConfig {
  const provider = findProvider(providers, model);
  if (providers.length === 0) {
    throw new InputError(
      'No model endpoint is set up. Set OPENAI_API_KEY, or OPENAI_BASE_URL for another server; if a service is running, set them where it starts',
    );
  }
  if (!provider) {
    const names = providers.map(({ name }) => name).join(', ');
    throw new InputError(
      `model: no provider serves "${model}". Write "${model}@NAME" with one of ${names}, or add it to a provider's \`models\``,
    );
  }
  if (!/^https?:\/\//i.test(provider.baseUrl) || !URL.canParse(provider.baseUrl)) {
    throw new InputError('OPENAI_BASE_URL must be an address such as http://localhost:8000/v1');
  }
  return provider;
}

/** Identifies the server in raters and cache keys: its name, or else its URL without credentials or query. */
export function getProviderId({ name, baseUrl }: ProviderConfig): string {
  const url = URL.parse(baseUrl);
  return name ?? (url ? url.origin.replace('//localhost', '//127.0.0.1') + url.pathname.replace(/\/+$/, '') : baseUrl);
}

/** Null when neither variable is set. `OPENAI_API_KEY` alone selects OpenAI's base URL. */
export function readDefaultProvider(env: Record<string, string | undefined>): ProviderConfig | null {
  const apiKey = env.OPENAI_API_KEY?.trim() || undefined;
  const baseUrl = env.OPENAI_BASE_URL?.trim() || (apiKey && 'https://api.openai.com/v1');
  return baseUrl ? { baseUrl, apiKey } : null;
}
