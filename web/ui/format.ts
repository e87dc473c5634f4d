import { formatValue } from '../../src/charts/format.ts';

export { formatCount } from '../../src/charts/format.ts';

export const formatNumber = (value: number): string => formatValue(value, Number.isInteger(value) ? 'count' : 'number');
export const formatShare = (share: number | null): string => formatValue(share, 'percent');
export const formatDecimal = (value: number | null): string => formatValue(value, 'fine');
export const formatDollars = (amount: number | null): string => formatValue(amount, 'usd');

/** Returns false for zero, which `DescriptionList` omits. */
export const formatNonzeroCount = (value: number): string | false => value > 0 && formatNumber(value);

export const formatDateTime = (iso: string): string =>
  new Date(iso).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** `action_space` as "Action space". */
export const formatHeading = (key: string): string => key.charAt(0).toUpperCase() + key.slice(1).replaceAll('_', ' ');
