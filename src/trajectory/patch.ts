import parseDiff from 'parse-diff';
import { isBackupPath, isGeneratedPath, isPatchPath, isScratchPath, isTestPath } from './paths.ts';

export interface ChangeLocation {
  /** A line of the old file that is removed, or that an addition precedes. */
  line: number;
  /** The last function that starts at or before `line`, if the hunk or its heading shows one. */
  functionName: string | undefined;
}

export interface Hunk {
  locations: ChangeLocation[];
  added: string[];
  removed: string[];
}

export interface FileChange {
  path: string;
  isNew: boolean;
  hunks: Hunk[];
  /** This file's part of the patch, as a unified diff. */
  diff: string;
}

/** Parses a unified diff. Returns [] if `patch` is not one. */
export function parsePatch(patch: string): FileChange[] {
  return parseDiff(dropOrphanMarkers(patch.replaceAll('\r\n', '\n'))).flatMap(({ from, to, chunks }) => {
    const path = to === '/dev/null' ? from : (to ?? from);
    if (path === undefined) return [];
    const header = [`--- ${formatDiffPath('a', from ?? path)}`, `+++ ${formatDiffPath('b', to ?? path)}`];
    const body = chunks.flatMap((chunk) => [chunk.content, ...chunk.changes.map((change) => change.content)]);
    return {
      path,
      isNew: from === '/dev/null',
      hunks: chunks.map(readHunk),
      diff: [...header, ...body, ''].join('\n'),
    };
  });
}

/** parse-diff throws on a "No newline" marker that directly follows a hunk header. */
function dropOrphanMarkers(patch: string): string {
  return patch.replace(/(?<=^|\n)(@@[^\n]*)(?:\n\\ No newline at end of file(?=\n|$))+/g, '$1');
}

/** Returns the changes to project source: no tests, backups, build outputs or scratch files. */
export function parseSourceChanges(patch: string): FileChange[] {
  const changes = parsePatch(patch).filter(({ path }) => !isTestPath(path) && !isGeneratedPath(path));
  const nested = changes.some(({ path, isNew }) => !isNew && path.includes('/'));
  return changes.filter(({ path, isNew }) => {
    if (!isNew) return true;
    // If the source is in subdirectories, a new top-level file is an agent script.
    const isTopLevelScript = nested && !path.includes('/');
    return !(isTopLevelScript || isScratchPath(path) || isBackupPath(path) || isPatchPath(path));
  });
}

/** The part of a patch that `parseSourceChanges` keeps, as a unified diff. */
export function filterSourcePatch(patch: string): string {
  return parseSourceChanges(patch)
    .map((change) => change.diff)
    .join('');
}

function formatDiffPath(side: 'a' | 'b', path: string): string {
  return path === '/dev/null' ? path : `${side}/${path}`;
}

const functionPattern =
  /^\s*(?:(?:async|export|pub|static) )*(?:def|fn|function|func(?: \([^)]{0,100}\))?) (\w+)|^(?!class\b|if\b|for\b|while\b)\w[\w<>[\]*&:, ]{0,200} \*?(\w+)\(/;

function parseFunctionName(line: string): string | undefined {
  const [, keywordName, typedName] = functionPattern.exec(line.slice(0, 300)) ?? [];
  return keywordName ?? typedName;
}

function readHunk({ content, changes, oldStart }: parseDiff.Chunk): Hunk {
  const hunk: Hunk = { locations: [], added: [], removed: [] };
  // After `@@`, git prints the last line before the hunk that starts a function or a class.
  let functionName = parseFunctionName(content.slice(content.indexOf('@@', 2) + 3));
  let line = oldStart;
  for (const change of changes) {
    if (change.content.startsWith('\\')) continue;
    const text = change.content.slice(1);
    if (change.type !== 'add')
      functionName = text.startsWith('class ') ? undefined : (parseFunctionName(text) ?? functionName);
    if (change.type !== 'normal') {
      hunk[change.type === 'add' ? 'added' : 'removed'].push(text);
      if (hunk.locations.at(-1)?.line !== line) hunk.locations.push({ line, functionName });
    }
    if (change.type !== 'add') line += 1;
  }
  return hunk;
}
