import type { JobLimits } from '../api/job-request.ts';
import { formatAmount, getCapUnit, type Spending } from '../api/spend.ts';
import { InputError } from '../util/input-error.ts';
import type { ClientMiddleware } from './client.ts';
import { abortedResult } from './failures.ts';
import { computeCostUsd, computeMaxCostUsd, type Price } from './prices.ts';
import { type CountTokens, countRequestTokens, countTokensUpperBound, loadTokenCounter } from './tokens.ts';
import type { ModelRequest, ModelResult } from './types.ts';

export interface BudgetUpdate {
  /** Usage since this client's previous update. */
  used: Spending;
  /** Total reservation for this client's calls in flight. Replaces the previous value. */
  reservedAmount: number;
  /** Maximum costs of the waiting calls, in order. */
  requestedAmounts: number[];
}

export interface BudgetGrant {
  /** Length of the prefix of `requestedAmounts` that is now reserved. */
  grantedCount: number;
  /** The limit minus all usage, ignoring reservations. */
  remainingAmount: number;
}

/** One client's access to a budget. Updates are atomic, so several processes can share one limit. */
export type BudgetStore = (update: BudgetUpdate) => Promise<BudgetGrant>;

export const zeroSpending: Readonly<Spending> = {
  spent: 0,
  unconfirmed: 0,
  calls: 0,
  inputTokens: 0,
  outputTokens: 0,
  cachedTokens: 0,
};

export function addSpending(total: Spending, increment: Partial<Spending>): void {
  for (const key of Object.keys(zeroSpending) as (keyof Spending)[]) total[key] += increment[key] ?? 0;
}

/** An in-memory budget for one client. */
export function createMemoryBudgetStore(cap: number): BudgetStore & { total: Spending } {
  const total = { ...zeroSpending };
  async function applyUpdate({ used, reservedAmount, requestedAmounts }: BudgetUpdate): Promise<BudgetGrant> {
    addSpending(total, used);
    const remainingAmount = cap - total.spent - total.unconfirmed;
    let availableAmount = remainingAmount - reservedAmount;
    const firstOverBudgetIndex = requestedAmounts.findIndex((amount) => (availableAmount -= amount) < 0);
    return { grantedCount: firstOverBudgetIndex < 0 ? requestedAmounts.length : firstOverBudgetIndex, remainingAmount };
  }
  return Object.assign(applyUpdate, { total });
}

/** Dollars, or tokens when the model has no price. */
function getDefaultBudgetLimit(price: Price | null): number {
  return price ? 5 : 5_000_000;
}

export function resolveBudgetLimit({ budget, budget_tokens }: JobLimits, model: string, price: Price | null): number {
  if (price && budget_tokens !== undefined) {
    throw new InputError(`budget_tokens: "${model}" has a price, so give its cap in dollars with --budget`);
  }
  if (!price && budget !== undefined) {
    throw new InputError(
      `budget: no price is known for "${model}", so dollars cannot be counted. ` +
        'Give --price INPUT,OUTPUT in dollars per million tokens, or a cap in tokens with --budget-tokens',
    );
  }
  return budget ?? budget_tokens ?? getDefaultBudgetLimit(price);
}

const assumedMaxOutputTokens = 32_768;
/** Other providers' tokenizers and chat templates produce more tokens than o200k_base. */
const tokenizerMargin = 1.5;

/** Upper bound on the cost of `request`. Without `count`, each byte counts as one token. */
export function estimateMaxCost(request: ModelRequest, price: Price | null, count?: CountTokens): number {
  const bytes = countRequestTokens(request, countTokensUpperBound);
  const input = count ? Math.min(bytes, Math.ceil(countRequestTokens(request, count) * tokenizerMargin)) : bytes;
  const output = request.parameters.maxOutputTokens ?? assumedMaxOutputTokens;
  return price ? computeMaxCostUsd(price, input, output) : input + output;
}

export function computeCharge(result: ModelResult, price: Price | null, maxCost: number): Partial<Spending> {
  if (!result.ok) return { unconfirmed: result.failure.maybeBilled ? maxCost : 0 };
  const { usage } = result.response;
  if (!usage) return { calls: 1, unconfirmed: maxCost };
  const { inputTokens, outputTokens, cachedTokens } = usage;
  const spent = price ? computeCostUsd(price, usage) : inputTokens + outputTokens;
  return { calls: 1, spent, inputTokens, outputTokens, cachedTokens };
}

export function formatBudgetShortfall(maxCost: number, left: number, price: Price | null): string {
  const [needed, remaining] = [maxCost, Math.max(0, left)].map((amount) => formatAmount(getCapUnit(price), amount));
  return `The budget is reached: the next request could use up to ${needed}, and ${remaining} remain`;
}

interface Reservation {
  request: ModelRequest;
  signal: AbortSignal | undefined;
  maxCost: number;
  /** Without `refusal`, the call may start. */
  resolve(refusal?: ModelResult): void;
  reject(error: unknown): void;
}

export interface Budget {
  middleware: ClientMiddleware;
  /** Resolves when the store has recorded the usage of every finished call. */
  flushUsage: () => Promise<void>;
}

/** How often waiting calls poll for reservations that other processes have released. */
const pollIntervalMs = 200;

/**
 * Enforces a hard limit: a call starts only after its maximum cost is reserved, and the unused part is released.
 * Concurrent calls share one store update, which keeps the number of database commits low.
 */
export function createBudget(store: BudgetStore, price: Price | null): Budget {
  let waiting: Reservation[] = [];
  const inFlight = new Set<Reservation>();
  let used = { ...zeroSpending };
  let hasUnsavedUsage = false;
  let pendingFlush: Promise<void> | undefined;
  let notifyUsage = (): void => {};
  let count: CountTokens | undefined;
  // A server that ignores the output limit can bill more than the estimate. Later reservations cover that.
  let maxObservedCost = 0;

  const estimateReservation = (request: ModelRequest): number =>
    Math.max(maxObservedCost, estimateMaxCost(request, price, count));

  async function applyUpdate(): Promise<void> {
    for (const reservation of waiting.filter(({ signal }) => signal?.aborted)) reservation.resolve(abortedResult);
    waiting = waiting.filter(({ signal }) => !signal?.aborted);
    const requestedAmounts = waiting.map((reservation) => reservation.maxCost);
    const reservedAmount = [...inFlight].reduce((sum, reservation) => sum + reservation.maxCost, 0);
    const submittedUsage = used;
    [used, hasUnsavedUsage] = [{ ...zeroSpending }, false];
    const { grantedCount, remainingAmount } = await store({
      used: submittedUsage,
      reservedAmount,
      requestedAmounts,
    }).catch((error: unknown) => {
      addSpending(used, submittedUsage);
      throw error;
    });
    for (const reservation of waiting.splice(0, grantedCount)) {
      inFlight.add(reservation);
      reservation.resolve();
    }
    const [next] = waiting;
    if (!next || grantedCount === requestedAmounts.length) return;

    if (!count) {
      // The byte-based estimate exceeds the available budget; load the tokenizer and estimate again.
      count = await loadTokenCounter();
      for (const reservation of waiting) reservation.maxCost = estimateReservation(reservation.request);
    } else if (next.maxCost > remainingAmount) {
      const message = formatBudgetShortfall(next.maxCost, remainingAmount, price);
      waiting.shift()?.resolve({ ok: false, failure: { kind: 'budget', message } });
    } else if (!hasUnsavedUsage) {
      await new Promise<void>((resolve) => {
        notifyUsage = resolve;
        setTimeout(resolve, pollIntervalMs);
      });
    }
  }

  async function applyAllUpdates(): Promise<void> {
    try {
      do await applyUpdate();
      while (hasUnsavedUsage || waiting.length > 0);
    } catch (error) {
      // `used` is kept for the next update; until then the store still holds the reservation.
      for (const reservation of waiting.splice(0)) reservation.reject(error);
    } finally {
      pendingFlush = undefined;
    }
  }

  const flushUsage = (): Promise<void> => (pendingFlush ??= applyAllUpdates());

  const middleware: ClientMiddleware = (next) => ({
    async complete(request, signal) {
      const reservation = { request, signal, maxCost: estimateReservation(request) };
      const refusal = await new Promise<ModelResult | undefined>((resolve, reject) => {
        waiting.push(Object.assign(reservation, { resolve, reject }));
        void flushUsage();
      });
      if (refusal) return refusal;
      try {
        const result = await next.complete(request, signal);
        const charge = computeCharge(result, price, reservation.maxCost);
        addSpending(used, charge);
        if (charge.spent && charge.spent > reservation.maxCost)
          maxObservedCost = Math.max(maxObservedCost, charge.spent);
        return result;
      } finally {
        inFlight.delete(reservation as Reservation);
        hasUnsavedUsage = true;
        notifyUsage();
        void flushUsage();
      }
    },
  });

  return { middleware, flushUsage };
}
