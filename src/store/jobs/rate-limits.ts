import sql, { type Sql } from 'sql-template-tag';
import type { Queryable } from '../database.ts';

// All times come from the database clock, because the workers' clocks differ.
const toInterval = (ms: number): Sql => sql`${ms}::float8 * interval '1 millisecond'`;
const computeMsUntil = (time: Sql): Sql =>
  sql`greatest(0, extract(epoch FROM ${time} - clock_timestamp()) * 1000)::float8`;

export async function readModelCooldownMs(db: Queryable, model: string): Promise<number> {
  const [row] = await db.query<{ ms: number }>(
    sql`SELECT ${computeMsUntil(sql`cooldown_ends_at`)} AS ms FROM model_rate_limit WHERE model = ${model}`,
  );
  return row?.ms ?? 0;
}

export async function extendModelCooldown(db: Queryable, model: string, ms: number): Promise<void> {
  await db.query(sql`
    INSERT INTO model_rate_limit AS m (model, cooldown_ends_at) VALUES (${model}, clock_timestamp() + ${toInterval(ms)})
    ON CONFLICT (model) DO UPDATE SET cooldown_ends_at = greatest(m.cooldown_ends_at, excluded.cooldown_ends_at)`);
}

/** Reserves the next start time, `intervalMs` after the previous one, and returns the milliseconds until then. */
export async function reserveModelStartTime(db: Queryable, model: string, intervalMs: number): Promise<number> {
  const interval = toInterval(intervalMs);
  const [row] = await db.query<{ ms: number }>(sql`
    INSERT INTO model_rate_limit AS m (model, cooldown_ends_at, next_start_at)
    VALUES (${model}, 'epoch', clock_timestamp() + ${interval})
    ON CONFLICT (model) DO UPDATE SET next_start_at = greatest(m.next_start_at, clock_timestamp()) + ${interval}
    RETURNING ${computeMsUntil(sql`next_start_at - ${interval}`)} AS ms`);
  return row?.ms ?? 0;
}
