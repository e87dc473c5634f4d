import { once } from 'node:events';
import { stringifyPrintableJson } from '../../util/json.ts';

/** Users' text may hold escape sequences, which a terminal would obey. Line breaks and tabs stay. */
export function sanitizeTerminalText(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\u202A-\u202E\u2066-\u2069]/gu, '\uFFFD');
}

/** Writes a human-readable result to stdout. */
export function printText(text: string): void {
  process.stdout.write(`${sanitizeTerminalText(text)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(`${stringifyPrintableJson(value, 2)}\n`);
}

/** Progress, warnings and errors, on stderr. */
export function logMessage(text: string): void {
  process.stderr.write(`${sanitizeTerminalText(text)}\n`);
}

/** Copies a streamed response to stdout: unchanged into a file or a pipe, and made safe for a terminal. */
export async function printStream({ body }: Response): Promise<void> {
  const { stdout } = process;
  const decoder = new TextDecoder();
  for await (const bytes of (body ?? []) as AsyncIterable<Uint8Array>) {
    const chunk = stdout.isTTY
      ? sanitizeTerminalText(decoder.decode(bytes, { stream: true }).replaceAll('\r', ''))
      : bytes;
    if (!stdout.writable) return;
    if (!stdout.write(chunk)) await once(stdout, 'drain').catch(() => {});
  }
}
