import { posix } from 'node:path';
import picomatch from 'picomatch';
import { z } from 'zod';
import { quoteShellWords } from '../sandbox/sandbox.ts';
import { joinLinesWithinLimit, truncateToChars } from '../text.ts';
import { coercedBoolean, defineTool, pathSchema, shellArgumentSchema, type ToolContext, ToolError } from './tool.ts';
import { execAtPath } from './workspace.ts';

/** Excluded by all three tools, unless the search starts inside one. */
const ignoredNames = [
  ['.git', '.hg', '.svn', 'node_modules', '.venv', 'venv', '.tox', '*.egg-info'],
  ['__pycache__', '*.pyc', '.pytest_cache', '.mypy_cache', '.ruff_cache'],
].flat();
const maxMatchChars = 400;

interface WorkspaceEntry {
  /** Relative to the workspace root. */
  path: string;
  /** Relative to the search directory. */
  searchRelativePath: string;
}

/** Sorted, so results are independent of the file system. Symlinks are not followed. */
async function listEntries(
  context: ToolContext,
  path: string,
  { deep = true, filesOnly = true } = {},
): Promise<WorkspaceEntry[]> {
  const skip = ignoredNames.map((name) => `-name ${quoteShellWords(name)}`).join(' -o ');
  const print = filesOnly ? '-type f -print0' : `-type d -exec printf '%s/\\0' {} + -o -print0`;
  const script = `[ -e "$real" ] || { echo 'does not exist'; exit 1; }
[ -d "$real" ] || { printf '%s\\0' "$real"; exit; }
find "$real" -mindepth 1 ${deep ? '' : '-maxdepth 1'} \\( ${skip} \\) -prune -o ${print} 2>/dev/null; :`;
  const { real, bytes } = await execAtPath(context, path, script);
  const toRelativePath = (directory: string, entry: string) =>
    entry.slice(directory === '/' ? 1 : directory.length + 1);
  return bytes
    .toString()
    .split('\0')
    .slice(0, -1)
    .sort()
    .map((entry) => ({
      path: toRelativePath(context.sandbox.root, entry),
      searchRelativePath: toRelativePath(real, entry) || posix.basename(entry),
    }));
}

function filterByGlob(files: WorkspaceEntry[], pattern: string, root: string): WorkspaceEntry[] {
  const relative = pattern.startsWith(`${root}/`) ? pattern.slice(root.length + 1) : pattern;
  const matches = picomatch(relative, { dot: true, basename: !relative.includes('/') });
  return files.filter((file) => matches(file.searchRelativePath) || matches(file.path));
}

const globSchema = z.string().min(1).max(1000);

export const listFilesTool = defineTool({
  name: 'list_files',
  readOnly: true,
  parameters: z.object({ path: pathSchema.optional(), recursive: coercedBoolean.optional() }),
  async run({ path = '.', recursive = false }, context) {
    const entries = await listEntries(context, path, { deep: recursive, filesOnly: false });
    const lines = entries.map((entry) => entry.path);
    return joinLinesWithinLimit(lines, context.limits.tool_result_chars, 'entries') || '[The folder is empty.]';
  },
});

export const globFilesTool = defineTool({
  name: 'glob_files',
  readOnly: true,
  parameters: z.object({ pattern: globSchema, path: pathSchema.optional() }),
  async run({ pattern, path = '.' }, context) {
    const paths = filterByGlob(await listEntries(context, path), pattern, context.sandbox.root).map(
      (file) => file.path,
    );
    return joinLinesWithinLimit(paths, context.limits.tool_result_chars, 'files') || 'No file matches.';
  },
});

export const grepTextTool = defineTool({
  name: 'grep_text',
  readOnly: true,
  parameters: z.object({
    query: shellArgumentSchema.min(1).max(10_000),
    path: pathSchema.optional(),
    include: globSchema.optional().describe('Search only files that match this glob'),
  }),
  async run({ query, path = '.', include }, context) {
    const { sandbox, limits, signal } = context;
    const all = await listEntries(context, path);
    const files = include ? filterByGlob(all, include, sandbox.root) : all;
    // Models write PCRE, which only GNU grep supports. Searching /dev/null distinguishes an invalid pattern from no match.
    const script = `query=${quoteShellWords(query)}
dialect=-P; echo | grep -qP '' 2>/dev/null || dialect=-E
grep $dialect -e "$query" /dev/null; [ $? = 1 ] || exit 2
xargs -0 grep $dialect -HnIs -e "$query" -- /dev/null | head -n 10000`;
    const input = Buffer.from(files.map((file) => `${file.path}\0`).join(''));
    const timeoutMs = Math.min(limits.command_seconds * 1000, context.getRemainingMs());
    const { output, exitCode } = await sandbox.exec(script, { input, signal, timeoutMs, maxBytes: 2 ** 23 });
    if (exitCode !== 0) throw new ToolError(exitCode === null ? 'The search took too long.' : output.toString().trim());
    const lines = output.toString().split(/\r?\n/).slice(0, -1);
    const shortened = lines.map((line) => truncateToChars(line, maxMatchChars).replaceAll('\n', ' '));
    const itemName = lines.length < 10_000 ? 'matches' : 'matches, at least,';
    return joinLinesWithinLimit(shortened, limits.tool_result_chars, itemName) || 'No line matches.';
  },
});
