import picomatch from 'picomatch';
import { parse } from 'yaml';
import { z } from 'zod';
import { readConfigFile } from '../formats/config-file.ts';
import type { ProviderConfig } from '../llm/provider.ts';
import { InputError } from '../util/input-error.ts';

const providersFile = z.record(
  z.string().regex(/^[\w.-]+$/, 'a provider name has only letters, digits, ".", "_" and "-"'),
  z.strictObject({
    base_url: z.url({ protocol: /^https?$/ }),
    api_key_variable: z
      .string()
      .regex(/^[A-Z_][A-Z\d_]*$/, 'expected the name of an environment variable, not a key')
      .optional(),
    extra_body: z.record(z.string(), z.json()).optional(),
    models: z.array(z.string().min(1)).default([]),
  }),
);

/** Reads the named providers. A provider gets only the key in its own `api_key_variable`. */
export function readProvidersFile(path: string, env: NodeJS.ProcessEnv): ProviderConfig[] {
  return Object.entries(readConfigFile(path, parse, providersFile)).map(([name, entry]) => {
    const apiKey = entry.api_key_variable && env[entry.api_key_variable]?.trim();
    if (entry.api_key_variable && !apiKey) {
      throw new InputError(`${path}: ${name}.api_key_variable is ${entry.api_key_variable}, which is not set`);
    }
    // With `bash`, `*` also matches the slash in a model name.
    const servesModel = picomatch(entry.models, { bash: true });
    return { name, baseUrl: entry.base_url, apiKey, extraBody: entry.extra_body, servesModel };
  });
}
