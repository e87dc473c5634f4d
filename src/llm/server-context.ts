import { z } from 'zod';
import { getServerModelName, type ProviderConfig } from './provider.ts';

const timeoutMs = 10_000;
const tokenLimit = z.number().positive().optional().catch(undefined);
const modelList = z.object({
  data: z.array(
    z.object({
      id: z.string(),
      max_model_len: tokenLimit, // vLLM, SGLang
      context_length: tokenLimit, // OpenRouter
      max_context_length: tokenLimit, // Mistral
      context_window: tokenLimit, // Groq
      meta: z.object({ n_ctx: tokenLimit }).nullish().catch(null), // llama.cpp
    }),
  ),
});

/** The context length that `GET /models` states for `model`. Null if the server states none or does not respond. */
export async function readServerContextTokens(provider: ProviderConfig, model: string): Promise<number | null> {
  const { createSdkClient } = await import('./connection.ts');
  const response = createSdkClient(provider).get<unknown>('/models', { signal: AbortSignal.timeout(timeoutMs) });
  const models = modelList.safeParse(await response.catch(() => null)).data?.data ?? [];
  // A server with one model accepts any name for it.
  const entry = models.length === 1 ? models[0] : models.find(({ id }) => id === getServerModelName(provider, model));
  return (
    entry?.max_model_len ??
    entry?.context_length ??
    entry?.max_context_length ??
    entry?.context_window ??
    entry?.meta?.n_ctx ??
    null
  );
}
