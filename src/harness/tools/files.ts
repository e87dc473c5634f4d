import { createRequire } from 'node:module';
import type * as Ruff from '@astral-sh/ruff-wasm-nodejs';
import { z } from 'zod';
import { truncateToChars } from '../text.ts';
import { coercedBoolean, coerceNumber, defineTool, pathSchema, ToolError } from './tool.ts';
import { loadExistingFile, loadFile, saveFile } from './workspace.ts';

const defaultLineLimit = 2000;
const footerChars = 100;

export const readFileTool = defineTool({
  name: 'read_file',
  readOnly: true,
  parameters: z.object({
    path: pathSchema,
    offset: coerceNumber(z.number().min(0)).optional().describe('The first line to show, counted from 1'),
    limit: coerceNumber(z.number().min(1)).optional().describe('The most lines to show'),
  }),
  async run({ path, offset = 1, limit = defaultLineLimit }, context) {
    const { real, bytes } = await loadExistingFile(context, path);
    if (bytes.subarray(0, 8192).includes(0)) throw new ToolError(`${path} is a binary file. Inspect it with bash.`);
    const lines = new TextDecoder().decode(bytes).split(/\r?\n/);
    if (lines.at(-1) === '') lines.pop();
    const from = Math.max(0, Math.floor(offset) - 1);
    if (from > 0 && from >= lines.length) throw new ToolError(`${path} has only ${lines.length} lines.`);

    // The page must fit in `tool_result_chars`; otherwise lines recorded as read would be truncated afterwards.
    const pageChars = context.limits.tool_result_chars - footerChars;
    const page: string[] = [];
    let remainingChars = pageChars;
    for (const line of lines.slice(from, from + limit)) {
      const numbered = truncateToChars(`${from + page.length + 1}\t${line}`, pageChars - 1);
      remainingChars -= numbered.length + 1;
      if (remainingChars < 0) break;
      page.push(numbered);
    }

    const until = from + page.length;
    context.reads.recordRead(real, bytes, [from, until], lines.length);
    if (until < lines.length)
      page.push(`[Lines ${from + 1}-${until} of ${lines.length}. Go on with offset ${until + 1}.]`);
    return page.join('\n') || '[The file is empty.]';
  },
});

export const editFileTool = defineTool({
  name: 'edit_file',
  readOnly: false,
  parameters: z.object({
    path: pathSchema,
    old_text: z.string().min(1),
    new_text: z.string(),
    replace_all: coercedBoolean.optional(),
  }),
  async run({ path, old_text, new_text, replace_all }, context) {
    const { real, bytes } = await loadExistingFile(context, path);
    context.reads.requireRead(path, real, bytes);
    // Latin-1 maps one byte to one character, so unreplaced bytes round-trip in any encoding.
    const content = bytes.toString('latin1');
    const [searchText, replacement] = [toNormalisedLatin1(old_text), toNormalisedLatin1(new_text)];
    if (searchText === replacement) throw new ToolError('old_text and new_text are the same.');
    const spans = findSpans(content, searchText);
    if (spans.length === 0) throw new ToolError(`old_text is not in ${path}. It must match exactly, spaces included.`);
    if (spans.length > 1 && !replace_all) {
      throw new ToolError(`old_text occurs ${spans.length} times in ${path}. Add context, or set replace_all.`);
    }

    const inserted = replacement.replaceAll('\n', detectLineEnding(content));
    const unchangedParts = spans.map(([start], index) => content.slice(spans[index - 1]?.[1] ?? 0, start));
    const edited = Buffer.from([...unchangedParts, content.slice(spans.at(-1)?.[1])].join(inserted), 'latin1');
    await saveFile(context, path, edited);
    return `Edited ${path} in ${spans.length === 1 ? '1 place' : `${spans.length} places`}.${getPythonDiagnostics(path, edited)}`;
  },
});

const toNormalisedLatin1 = (text: string) => Buffer.from(text.replaceAll('\r\n', '\n')).toString('latin1');

/** Returns the line ending used by the majority of lines. */
export function detectLineEnding(content: string): '\n' | '\r\n' {
  return (content.split('\r\n').length - 1) * 2 > content.split('\n').length - 1 ? '\r\n' : '\n';
}

/** Finds `searchText` with CRLF normalised to LF. Offsets refer to the original `content`. */
function findSpans(content: string, searchText: string): [start: number, end: number][] {
  const normalised = content.replaceAll('\r\n', '\n');
  let [normalisedOffset, offset] = [0, 0];
  const toOriginalOffset = (position: number) => {
    for (; normalisedOffset < position; normalisedOffset++) offset += content.startsWith('\r\n', offset) ? 2 : 1;
    return offset;
  };
  const spans: [number, number][] = [];
  for (
    let matchIndex = normalised.indexOf(searchText);
    matchIndex >= 0;
    matchIndex = normalised.indexOf(searchText, matchIndex + searchText.length)
  ) {
    spans.push([toOriginalOffset(matchIndex), toOriginalOffset(matchIndex + searchText.length)]);
  }
  return spans;
}

const byteOrderMark = '\uFEFF';

export const writeFileTool = defineTool({
  name: 'write_file',
  readOnly: false,
  parameters: z.object({
    path: pathSchema,
    content: z.string(),
    overwrite: coercedBoolean.optional().describe('Must be true to replace a file'),
  }),
  async run({ path, content, overwrite }, context) {
    const { real, bytes } = await loadFile(context, path);
    if (bytes && !overwrite) throw new ToolError(`${path} exists. Set overwrite to replace it.`);
    if (bytes) context.reads.requireRead(path, real, bytes);
    const written = Buffer.from(bytes ? preserveEncodingStyle(bytes.toString(), content) : content);
    await saveFile(context, path, written);
    return `${bytes ? 'Replaced' : 'Created'} ${path} (${written.length} bytes).${getPythonDiagnostics(path, written)}`;
  },
});

/** Preserves the byte order mark and line endings of `previous`, which `read_file` does not show to the model. */
function preserveEncodingStyle(previous: string, content: string): string {
  const mark = previous.startsWith(byteOrderMark) && !content.startsWith(byteOrderMark) ? byteOrderMark : '';
  return mark + (detectLineEnding(previous) === '\r\n' ? content.replace(/\r?\n/g, '\r\n') : content);
}

const maxDiagnostics = 20;

let linter: Ruff.Workspace | undefined;

function loadLinter(): Ruff.Workspace {
  // The package is CommonJS, and `import()` detects its named exports unreliably.
  const { Workspace, PositionEncoding } = createRequire(import.meta.url)('@astral-sh/ruff-wasm-nodejs') as typeof Ruff;
  return new Workspace({ 'target-version': 'py314', lint: { select: ['F', 'E9'] } }, PositionEncoding.Utf16);
}

/**
 * Returns syntax errors and Pyflakes findings to append after a Python file is written. Ruff is bundled and pinned,
 * so results are identical in every sandbox.
 */
export function getPythonDiagnostics(path: string, source: Buffer): string {
  if (!path.endsWith('.py')) return '';
  linter ??= loadLinter();
  let diagnostics: Ruff.Diagnostic[];
  try {
    diagnostics = linter.check(new TextDecoder().decode(source)) as Ruff.Diagnostic[];
  } catch {
    // Deep nesting overflows the linter's stack. The file has already been written.
    linter = undefined;
    return '\nDiagnostics: this file could not be checked.';
  }
  if (diagnostics.length === 0) return '\nDiagnostics: no problems found.';
  const lines = diagnostics
    .toSorted((a, b) => a.start_location.row - b.start_location.row)
    .slice(0, maxDiagnostics)
    .map(({ code, message, start_location: at }) => `${path}:${at.row}:${at.column}: ${code} ${message}`);
  const omittedNotice = diagnostics.length > maxDiagnostics ? [`[${diagnostics.length - maxDiagnostics} more]`] : [];
  return ['\nDiagnostics:', ...lines, ...omittedNotice].join('\n');
}
