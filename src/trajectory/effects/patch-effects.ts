import { parsePatch } from '../patch.ts';
import { createEffect, type Effect } from './effect.ts';

/** Parses a unified diff, or the `*** Begin Patch` format of Codex and OpenCode, into effects. */
export function parsePatchEffects(by: string, patch: string): Effect[] {
  const effects = patch.includes('*** Begin Patch') ? parseEnvelopeEffects(by, patch) : parseDiffEffects(by, patch);
  return effects.length > 0 ? effects : [createEffect('edit', by)];
}

function parseDiffEffects(by: string, patch: string): Effect[] {
  return parsePatch(patch).map(({ path, isNew, hunks }) =>
    createEffect(isNew ? 'create' : 'edit', by, [path], {
      text: hunks.flatMap((hunk) => hunk.added).join('\n'),
      oldText: hunks.flatMap((hunk) => hunk.removed).join('\n'),
    }),
  );
}

function parseEnvelopeEffects(by: string, patch: string): Effect[] {
  const [, ...sections] = patch.split(/^\*\*\* (?=(?:Add|Update|Delete) File: )/m);
  return sections.map((section) => {
    const [header = '', ...lines] = section.split('\n');
    const joinLinesWithPrefix = (prefix: string) =>
      lines.flatMap((line) => (line.startsWith(prefix) ? line.slice(1) : [])).join('\n');
    const kind = header.startsWith('Add') ? 'create' : header.startsWith('Update') ? 'edit' : 'remove';
    return createEffect(kind, by, [header.slice(header.indexOf(':') + 1).trim()], {
      text: joinLinesWithPrefix('+'),
      oldText: joinLinesWithPrefix('-'),
    });
  });
}
