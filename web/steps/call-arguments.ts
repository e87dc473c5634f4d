import { isPlainObject } from 'es-toolkit';
import { formatEditDiff, isDiffText } from './diff.tsx';

type Args = Record<string, unknown>;

/** `language` is `diff`, or one for `Code`. */
export interface CodeBlock {
  name?: string;
  text: string;
  language?: string;
}

const maxInlineLength = 160;

const findStringKey = (args: Args, pattern: RegExp): string | undefined =>
  Object.keys(args).find((key) => pattern.test(key) && typeof args[key] === 'string');

function parseEdit(args: unknown): { keys: string[]; text: string } | undefined {
  if (!isPlainObject(args)) return undefined;
  const [before, after] = [
    findStringKey(args, /^old_?(str|string|text)$/i),
    findStringKey(args, /^new_?(str|string|text)$/i),
  ];
  if (!before || !after) return undefined;
  return { keys: [before, after], text: formatEditDiff(String(args[before]), String(args[after])) };
}

/** Partitions `args` into code blocks and inline values by argument name. Only null values are omitted. */
export function parseCallArguments(args: Args): { blocks: CodeBlock[]; inline: [name: string, value: string][] } {
  const blocks: CodeBlock[] = [];
  const inline: [string, string][] = [];
  const pathKey = findStringKey(args, /^(file_?)?path$/i);
  const extension = pathKey && String(args[pathKey]).split('.').at(-1);
  const edit = parseEdit(args);
  if (edit) blocks.push({ text: edit.text, language: 'diff' });

  for (const [name, value] of Object.entries(args)) {
    if (value === null || edit?.keys.includes(name)) continue;
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    const edits = Array.isArray(value) ? value.flatMap((item) => parseEdit(item) ?? []) : [];
    // An editor's `command` is a word such as "view", and comes with a path.
    if (/^(command|cmd|keystrokes)$/.test(name) && !pathKey) blocks.push({ text, language: 'bash' });
    else if (Array.isArray(value) && value.length > 0 && edits.length === value.length) {
      blocks.push(...edits.map((item) => ({ text: item.text, language: 'diff' })));
    } else if (typeof value === 'string' && isDiffText(text)) blocks.push({ text, language: 'diff' });
    else if (/^(content|file_text|code)$/.test(name)) blocks.push({ text, language: extension });
    else if (text.length <= maxInlineLength && !text.includes('\n')) inline.push([name, text]);
    else if (typeof value === 'string') blocks.push({ name, text });
    else blocks.push({ name, text: JSON.stringify(value, null, 2), language: 'json' });
  }
  return { blocks, inline };
}
