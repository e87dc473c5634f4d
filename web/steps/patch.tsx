import parseDiff from 'parse-diff';
import { useMemo } from 'react';
import { Card } from '../ui/page.tsx';
import { CollapsibleText } from './collapsible-text.tsx';
import { DiffLines } from './diff.tsx';

function parsePatchFiles(patch: string | null) {
  return parseDiff(patch).map((file) => ({ ...file, path: (file.deleted ? file.from : file.to) ?? '' }));
}

interface PatchProps {
  title: string;
  text: string | null;
  /** The patch to compare file paths with. */
  other: string | null;
}

export function Patch({ title, text, other }: PatchProps) {
  const files = useMemo(() => parsePatchFiles(text), [text]);
  const otherPaths = useMemo(() => new Set(parsePatchFiles(other).map(({ path }) => path)), [other]);
  if (!text?.trim()) return <Card title={title} about={text === null ? 'Not known for this run.' : 'It is empty.'} />;
  return (
    <Card title={title}>
      <ul className="patch-files">
        {files.map(({ path, additions, deletions }, index) => (
          <li key={index}>
            <code>{path}</code>
            {otherPaths.has(path) && <span className="badge">in both</span>}
            <span className="good">+{additions}</span>
            <span className="bad">−{deletions}</span>
          </li>
        ))}
      </ul>
      <div className="action">
        <CollapsibleText className="code" text={text} lines={120}>
          {(visibleText) => <DiffLines text={visibleText} />}
        </CollapsibleText>
      </div>
    </Card>
  );
}

/** An undefined `gold` is withheld, and null is unknown. */
export function Patches({ patch, gold }: { patch: string | null; gold?: string | null }) {
  if (gold === undefined) return <Patch title="Agent's patch" text={patch} other={null} />;
  return (
    <div className="halves">
      <Patch title="Agent's patch" text={patch} other={gold} />
      <Patch title="Gold patch" text={gold} other={patch} />
    </div>
  );
}
