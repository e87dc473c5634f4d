import { z } from 'zod';

/** Accumulated usage of model calls. Amounts are in the budget's unit: dollars, or tokens when the model has no price. */
export interface Spending {
  /** Computed from the usage that the endpoint reported. */
  spent: number;
  /** Upper bound on the cost of calls without reported usage. Counts against the cap. */
  unconfirmed: number;
  calls: number;
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
}

export const capUnit = z.enum(['usd', 'tokens']).describe('tokens when the model has no known price');

export const spend = z.object({
  unit: capUnit,
  cap: z.number(),
  spent: z.number().describe('Computed from the usage that the endpoint reported'),
  unconfirmed: z.number().describe('Upper bound on the cost of calls without reported usage. Counts against the cap'),
  calls: z.int().describe('Calls that received a response'),
  input_tokens: z.int(),
  output_tokens: z.int(),
  cached_tokens: z.int(),
});
export type Spend = z.output<typeof spend>;

export function toSpend(
  { inputTokens, outputTokens, cachedTokens, ...amounts }: Spending & { cap: number },
  unit: Spend['unit'],
): Spend {
  return { unit, ...amounts, input_tokens: inputTokens, output_tokens: outputTokens, cached_tokens: cachedTokens };
}

export const getCapUnit = (price: object | null): Spend['unit'] => (price ? 'usd' : 'tokens');

export function formatAmount(unit: Spend['unit'], amount: number): string {
  if (unit === 'tokens') return `${Math.round(amount).toLocaleString('en-US')} tokens`;
  return `$${amount > 0 && amount < 0.1 ? Number(amount.toPrecision(2)) : amount.toFixed(2)}`;
}

/** Rounds up to a cent or a token, so that the displayed amount is never below `amount`. */
export const roundUpCap = (unit: Spend['unit'], amount: number): number =>
  unit === 'usd' ? Math.ceil(Number((amount * 100).toFixed(6))) / 100 : Math.ceil(amount);
