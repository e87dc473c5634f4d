import { createInterface } from 'node:readline/promises';
import { formatCount } from '../../charts/format.ts';
import type { LoggedEvent } from '../../harness/events.ts';
import type { RequestApproval } from '../../harness/tools/permissions.ts';
import { logMessage, sanitizeTerminalText } from './output.ts';

const maxResultLines = 3;

/** Returns a listener that prints each run event to stderr. */
export function createEventPrinter(window: number): (event: LoggedEvent) => void {
  let turnNumber = 0;
  const printLine = (text: string) => {
    const width = (process.stderr.columns || 100) - 1;
    const singleLine = text.replace(/[\r\n\t]+/g, ' ');
    logMessage(singleLine.length > width ? `${singleLine.slice(0, width - 1)}…` : singleLine);
  };

  return (event) => {
    if (event.type === 'reply') {
      logMessage(`\nTurn ${++turnNumber}, window ${Math.round((100 * event.requestTokens) / window)}% full`);
      const thought = (event.message.content || event.reasoning).trim();
      if (thought) printLine(`  ${thought}`);
      for (const call of event.message.toolCalls) printLine(`  > ${call.name} ${call.arguments}`);
    } else if (event.type === 'result') {
      const lines = event.content.trimEnd().split('\n');
      if (lines.length > maxResultLines + 1) lines.splice(maxResultLines - 1, lines.length - maxResultLines, '…');
      for (const text of lines) printLine(`    ${event.status === 'ok' ? '|' : '!'} ${text}`);
    } else if (event.type === 'reminder') {
      printLine(`  ${event.content}`);
    } else if (event.type === 'elision') {
      logMessage(`\nElided ${formatCount(event.stubs.length, 'old result')}`);
    } else if (event.type === 'summary') {
      logMessage(`\nSummarised ${formatCount(event.turns, 'old turn')}`);
    }
  };
}

/** Prompts for approval on a TTY. Ctrl-C at the prompt aborts `signal` and stops the run. */
export function createTerminalApprover(signal: AbortSignal): RequestApproval | undefined {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return undefined;
  return async (tool, args) => {
    const terminal = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    const inputClosed = new Promise<string>((resolve) => terminal.once('close', () => resolve('')));
    try {
      const question = sanitizeTerminalText(`Allow ${tool} ${JSON.stringify(args)}? [y/N] `);
      return /^y(es)?$/i.test((await Promise.race([terminal.question(question, { signal }), inputClosed])).trim());
    } catch {
      return false;
    } finally {
      terminal.close();
    }
  };
}
