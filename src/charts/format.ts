import type { NumberFormat } from '../api/report-parts.ts';

const missingValueText = '–';

const createDecimalFormat = (digits: number) =>
  new Intl.NumberFormat('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
const [whole, tenths, hundredths, thousandths] = [
  createDecimalFormat(0),
  createDecimalFormat(1),
  createDecimalFormat(2),
  createDecimalFormat(3),
];
const twoFigures = new Intl.NumberFormat('en-US', { minimumSignificantDigits: 2, maximumSignificantDigits: 2 });

const magnitudeFormatters: Record<NumberFormat, (size: number) => string> = {
  count: (size) => whole.format(size),
  number: (size) => tenths.format(size),
  fine: (size) => hundredths.format(size),
  kappa: (size) => thousandths.format(size),
  percent: (size) => `${tenths.format(100 * size)}%`,
  points: (size) => tenths.format(100 * size),
  usd: (size) => `$${(size > 0 && size < 0.1 ? twoFigures : hundredths).format(size)}`,
  p: (size) => (size < 0.001 ? '<0.001' : thousandths.format(size)),
};

function formatWithSign(value: number | null, format: NumberFormat, plus: string): string {
  if (value === null) return missingValueText;
  // Treat floating-point residue as 0.
  const text = magnitudeFormatters[format](Math.abs(value) < 1e-12 ? 0 : Math.abs(value));
  return /[1-9]/.test(text) ? (value < 0 ? '−' : plus) + text : text;
}

export const formatValue = (value: number | null, format: NumberFormat): string => formatWithSign(value, format, '');

/** Formats a difference with an explicit sign. */
export const formatChange = (value: number | null, format: NumberFormat): string => formatWithSign(value, format, '+');

export function formatInterval(interval: readonly [number, number] | null, format: NumberFormat): string {
  if (interval === null) return '';
  return `[${interval.map((end) => formatValue(end, format === 'percent' ? 'points' : format)).join(', ')}]`;
}

export function formatEstimate(
  value: number | null,
  ci95: readonly [number, number] | null,
  format: NumberFormat,
): string {
  return `${formatValue(value, format)} ${formatInterval(ci95, format)}`.trim();
}

export function formatCount(count: number, noun: string, plural = `${noun}s`): string {
  return `${whole.format(count)} ${count === 1 ? noun : plural}`;
}

export const formatList = (items: readonly string[]): string => new Intl.ListFormat('en-GB').format(items);

export function formatDuration(seconds: number): string {
  if (seconds < 100) return `${seconds} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Replaces control, surrogate and bidirectional characters with spaces. */
export function toPrintable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cs}\u2028-\u202E\u2066-\u2069\uFFFE\uFFFF]/gu, ' ');
}

/** Joins `parts` into an id that is safe as a file name. */
export function buildSlug(...parts: (string | number | false)[]): string {
  const words = parts.flatMap((part) =>
    part === false
      ? []
      : (String(part)
          .toLowerCase()
          .match(/[a-z0-9]+/g) ?? []),
  );
  return words.join('-').slice(0, 80);
}

/** Appends a counter to duplicate ids. */
export function deduplicateIds<Item extends { id: string }>(items: readonly Item[]): Item[] {
  const usedIds = new Set<string>();
  return items.map((item) => {
    let { id } = item;
    for (let copy = 2; usedIds.has(id); copy++) id = `${item.id}-${copy}`;
    usedIds.add(id);
    return { ...item, id };
  });
}
