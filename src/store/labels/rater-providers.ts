import sql, { type Sql } from 'sql-template-tag';
import { computeShortHash } from '../blob.ts';
import type { Queryable } from '../database.ts';

type JudgeConfig = Record<string, unknown>;

/**
 * Matches raters that version 1 stored or exported for `config`, which has no provider. Raters of any judge kind with
 * the same model parameters and prompt match too, because they share cached calls.
 */
function matchProviderlessRaters(config: JudgeConfig): Sql {
  const { model, api, parameters, prompt, viewVersion } = config;
  const modelConfig = JSON.stringify({ model, api, parameters, prompt, viewVersion });
  return sql`(config_hash = ${computeShortHash(config)} OR (config::jsonb @> ${modelConfig}::jsonb
    AND config::jsonb -> 'parameters' = ${JSON.stringify(parameters)}::jsonb AND config::jsonb -> 'provider' IS NULL))`;
}

/** Whether a rater without a provider exists for `config`, and has been used with no provider other than `provider`. */
export async function canBindProvider(db: Queryable, config: JudgeConfig, provider: string): Promise<boolean> {
  const [row] = await db.query<{ canBind: boolean | null }>(sql`
    SELECT bool_and(coalesce(bound_provider, ${provider}) = ${provider}) AS "canBind"
    FROM rater WHERE ${matchProviderlessRaters(config)}`);
  return row?.canBind === true;
}

/** Binds those raters to the first provider that they are used with. */
export async function bindProvider(db: Queryable, config: JudgeConfig, provider: string): Promise<void> {
  await db.query(
    sql`UPDATE rater SET bound_provider = ${provider} WHERE bound_provider IS NULL AND ${matchProviderlessRaters(config)}`,
  );
}
