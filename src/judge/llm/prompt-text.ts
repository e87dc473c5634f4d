import { compact } from 'es-toolkit';
import { formatToolCall, getShellCommand } from '../../trajectory/effects/call.ts';
import type { Action } from '../../trajectory/model.ts';
import { sanitizeText, truncateMiddle } from '../../util/text.ts';

// ASCII only: one two-byte character doubles the memory of the whole prompt string.
const ellipsis = ' ... ';

// oxlint-disable-next-line no-control-regex
const removeAnsiCodes = (text: string): string => text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, '');

/** Keeps about `limit` characters from both ends, since a command's purpose and a test's result are often last. */
export function shortenText(text: string, limit: number, headShare = 0.6): string {
  if (text.length <= limit + ellipsis.length) return text;
  const headLength = Math.ceil(limit * headShare);
  return sanitizeText(truncateMiddle(text, headLength, ellipsis, limit - headLength));
}

/**
 * Collapses `text` to one line of about `limit` characters, so that it cannot imitate a line of the prompt.
 * Indentation, rulers and ANSI colour codes are removed first to save tokens.
 */
export function compactToLine(text: string, limit: number, { headShare = 0.6, lineBreak = ' ' } = {}): string {
  const plain = removeAnsiCodes(shortenText(text, limit * 4, headShare));
  const lines = lineBreak === ' ' ? [plain] : plain.split('\n');
  const collapsed = compact(lines.map((line) => line.trim()))
    .join(lineBreak)
    .replace(/[\s\u0085]{2,}|[^\S ]|\u0085/g, ' ')
    .replace(/([-=_*#~.])\1{4,}/g, '$1$1$1');
  return sanitizeText(shortenText(collapsed, limit, headShare));
}

/** Adds one space to each line, so that the text keeps its indentation and no line can imitate one of the prompt's. */
export const indentText = (text: string): string => sanitizeText(text).trimEnd().replace(/^/gm, ' ');

/** `heading` and the indented `text` below it, or nothing if `text` is blank. */
export const renderBlock = (heading: string, text: string | null | undefined): string[] =>
  text?.trim() ? [heading, indentText(removeAnsiCodes(text))] : [];

export function renderFullAction(action: Action): string[] {
  const exit = action.exitCode ? ` (exit ${action.exitCode})` : '';
  const output = renderBlock(`O:${exit}`, action.observation);
  return ['A:', indentText(formatToolCall(action)), ...(output.length === 0 && exit ? [`O:${exit}`] : output)];
}

/** A here-document's body (group 3), or a quoted string. Unclosed ones extend to the end, which keeps matching linear. */
const shellDataPattern =
  /<<-?[ \t]*(['"]?)(\w{1,64})\1.{0,500}\n([^]*?)(?:\n[ \t]*\2(?=\r?\n|$)|$)|'[^']*'?|"(?:[^"\\]|\\[^])*"?/g;
/** SWE-agent's line editor is typed like a command, and all that follows its first line is file content. */
const lineEditorPattern = /^\s*edit\s/;
/** In characters. */
const shellLimits = { input: 100_000, data: 200, command: 8000 };

/**
 * A tool call as one line of about `limit` characters. If cutting the middle would hide a shell command, only
 * here-documents and quoted strings are shortened, and the line may be longer.
 */
export function compactToolCall(action: Action, limit: number, headShare: number): string {
  const options = { headShare, lineBreak: '\\n' };
  const text = formatToolCall(action);
  const line = compactToLine(text, limit, options);
  const isTruncated = text.length > limit && line.includes(ellipsis);
  if (!isTruncated || getShellCommand(action) === null || lineEditorPattern.test(text)) return line;

  const command = shortenText(text, shellLimits.input);
  const replaceData = (replace: (data: string) => string): string =>
    command.replace(shellDataPattern, (match, _quote, _delimiter, body: string | undefined) => {
      const data = body ?? match;
      return data.length > shellLimits.data ? match.replace(data, () => replace(data)) : match;
    });
  const statements = replaceData(() => '\n').split('\n');
  if (statements.every((statement) => line.includes(compactToLine(statement, shellLimits.command)))) return line;
  const shortened = replaceData((data) => shortenText(data, shellLimits.data));
  return compactToLine(shortened, shellLimits.command, options);
}
