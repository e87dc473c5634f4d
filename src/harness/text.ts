import type { CountTokens } from '../llm/tokens.ts';
import { sanitizeText, truncateMiddle } from '../util/text.ts';

const formatTruncationMarker = (removed: number) => `\n[... ${removed} characters cut ...]\n`;

/** Truncates `text` to `limit` characters, keeping head and tail: a command's result is usually last. */
export function truncateToChars(text: string, limit: number, droppedCount = 0): string {
  if (text.length <= limit) return sanitizeText(text);
  const half = Math.floor((limit - formatTruncationMarker(text.length + droppedCount).length) / 2);
  if (half <= 0) return sanitizeText(text.slice(0, limit));
  return sanitizeText(truncateMiddle(text, half, formatTruncationMarker(text.length + droppedCount - 2 * half), half));
}

export function truncateToTokens(text: string, limit: number, count: CountTokens): string {
  let truncated = text;
  for (let tokens = count(truncated); tokens > limit && truncated !== ''; tokens = count(truncated)) {
    truncated = truncateToChars(text, Math.max(0, Math.floor((truncated.length * limit * 0.95) / tokens)));
  }
  return truncated;
}

/** Joins the lines that fit in `limit` characters and appends the count of omitted lines. */
export function joinLinesWithinLimit(lines: string[], limit: number, itemName: string): string {
  const formatNotice = (omittedCount: number) => `[${omittedCount} more ${itemName} not shown. Narrow the search.]`;
  let remainingChars = limit - formatNotice(lines.length).length;
  const overflowIndex = lines.findIndex((line) => {
    remainingChars -= line.length + 1;
    return remainingChars < 0;
  });
  return (
    overflowIndex < 0 ? lines : [...lines.slice(0, overflowIndex), formatNotice(lines.length - overflowIndex)]
  ).join('\n');
}
