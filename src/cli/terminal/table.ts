import stringWidth from 'string-width';
import { printText, sanitizeTerminalText } from './output.ts';

export type TerminalCell = string | number | boolean | null | undefined;

// Measuring is slow, and nearly every cell is plain ASCII.
const measureWidth = (text: string): number => (/^[ -~]*$/.test(text) ? text.length : stringWidth(text));

/** Plain columns with no borders, so that `grep` and `cut` work on them. An unknown value shows as "-". */
export function printTable(header: string[], rows: TerminalCell[][]): void {
  const lines = [header, ...rows].map((row) =>
    row.map((cell) => sanitizeTerminalText(String(cell ?? '-')).replace(/[\n\t]/g, ' ')),
  );
  const widths = header.map((_, column) =>
    lines.reduce((maxWidth, line) => Math.max(maxWidth, measureWidth(line[column] ?? '')), 0),
  );
  const padCell = (cell: string, column: number): string =>
    cell + ' '.repeat((widths[column] ?? 0) - measureWidth(cell));
  printText(lines.map((line) => line.map(padCell).join('  ').trimEnd()).join('\n'));
}
