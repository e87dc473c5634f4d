import sql, { type Sql } from 'sql-template-tag';
import type { Spending } from '../../api/spend.ts';
import type { Queryable } from '../database.ts';
import { isLeaseOwnerAlive, type LeaseOwner } from './workers.ts';

const sumReservations = (condition: Sql): Sql =>
  sql`(SELECT coalesce(sum(value::float8), 0) FROM jsonb_each_text(b.reservations) WHERE ${condition})`;

/** The calls of a killed process may have been billed, so its reservations are never released. */
const expiredReservations = sumReservations(sql`NOT ${isLeaseOwnerAlive(sql`key`)}`);

const addUsageColumns = (used: Spending): Sql => sql`
  spent = budget.spent + ${used.spent}, unconfirmed = greatest(0, budget.unconfirmed + ${used.unconfirmed}),
  calls = calls + ${used.calls}, input_tokens = input_tokens + ${used.inputTokens},
  output_tokens = output_tokens + ${used.outputTokens}, cached_tokens = cached_tokens + ${used.cachedTokens}`;

/** Creates the budget, or changes its cap. */
export async function setBudget(db: Queryable, id: string, cap: number): Promise<void> {
  await db.query(sql`INSERT INTO budget (id, cap) VALUES (${id}, ${cap}) ON CONFLICT (id) DO UPDATE SET cap = ${cap}`);
}

export async function readBudgets(
  db: Queryable,
  ids: readonly string[],
): Promise<Map<string, Spending & { cap: number }>> {
  const rows = await db.query<Spending & { id: string; cap: number }>(sql`
    SELECT id, cap, spent, round((unconfirmed + ${expiredReservations})::numeric, 9)::float8 AS unconfirmed, calls,
      input_tokens AS "inputTokens", output_tokens AS "outputTokens", cached_tokens AS "cachedTokens"
    FROM budget b WHERE id = ANY (${ids}::text[])`);
  return new Map(rows.map(({ id, ...budget }) => [id, budget]));
}

export async function chargeBudget(db: Queryable, id: string, used: Spending): Promise<void> {
  await db.query(sql`UPDATE budget SET ${addUsageColumns(used)} WHERE id = ${id}`);
}

/** Adds `used`, and reserves the longest prefix of `requestedAmounts` that fits, under the row's lock. */
export async function applyBudgetUpdate(
  db: Queryable,
  { workId, ownerId }: LeaseOwner,
  { used, reservedAmount, requestedAmounts }: { used: Spending; reservedAmount: number; requestedAmounts: number[] },
): Promise<{ grantedCount: number; remainingAmount: number }> {
  const [grant] = await db.query<{ grantedCount: number; remainingAmount: number }>(sql`
    WITH b AS MATERIALIZED (
      SELECT cap, spent, unconfirmed, reservations - ${ownerId}::text AS reservations
      FROM budget WHERE id = ${workId} FOR UPDATE),
    balance AS (
      SELECT cap - spent - unconfirmed - ${used.spent + used.unconfirmed} AS unused,
        ${sumReservations(sql`true`)} AS reserved_by_others, ${expiredReservations} AS expired FROM b),
    requested AS (
      SELECT sum(amount) OVER (ORDER BY n) AS prefix_sum
      FROM unnest(${requestedAmounts}::float8[]) WITH ORDINALITY r (amount, n)),
    granted AS (
      SELECT count(*)::int AS count, coalesce(max(prefix_sum), 0) + ${reservedAmount} AS reserved
      FROM requested, balance WHERE prefix_sum <= unused - reserved_by_others - ${reservedAmount})
    UPDATE budget SET ${addUsageColumns(used)}, reservations = b.reservations ||
      CASE WHEN reserved > 0 THEN jsonb_build_object(${ownerId}::text, reserved) ELSE '{}' END
    FROM b, balance, granted WHERE id = ${workId}
    RETURNING count AS "grantedCount", unused - expired AS "remainingAmount"`);
  return grant ?? { grantedCount: 0, remainingAmount: 0 };
}
