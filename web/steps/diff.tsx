import { diffLines } from 'diff';

export const isDiffText = (text: string): boolean =>
  /^(diff --git |@@ -\d|\*\*\* Begin Patch)/m.test(text.slice(0, 1_000));

/** Formats an edit as diff lines. Beyond `maxEditLength`, emits all removed lines followed by all added lines. */
export function formatEditDiff(before: string, after: string): string {
  const changes = diffLines(`${before}\n`, `${after}\n`, { maxEditLength: 500 }) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  return changes
    .flatMap(({ value, added, removed }) => {
      const lines = value.replace(/\n$/, '').split('\n');
      return lines.map((line) => (added ? '+' : removed ? '-' : ' ') + line);
    })
    .join('\n');
}

function classifyDiffLine(line: string): string | undefined {
  if (/^(diff --git |(\+\+\+|---) ([ab]\/|\/)|\*\*\* )/.test(line)) return 'file';
  if (/^(@@|index [\da-f]+\.\.)/.test(line)) return 'hunk';
  return line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : undefined;
}

export function DiffLines({ text }: { text: string }) {
  return (
    <span className="diff">
      {text.split('\n').map((line, index) => (
        <span key={index} className={classifyDiffLine(line)}>
          {line}
          {'\n'}
        </span>
      ))}
    </span>
  );
}
