import { ChevronDown, ChevronUp } from 'lucide-react';
import { type MouseEvent, type ReactNode, useState } from 'react';
import { formatCount, formatNumber } from '../ui/format.ts';

/** Characters added by each click, so that a very long text does not block rendering. */
const expansionLength = 100_000;
const charactersPerLine = 160;

export function ExpandButton({
  open,
  onClick,
  children,
}: {
  open?: boolean;
  onClick: () => void;
  children: ReactNode;
}) {
  function handleClick({ currentTarget }: MouseEvent): void {
    const block = currentTarget.closest('.beside, .card');
    onClick();
    // Restore the scroll position after collapsing a long text from its end.
    if (open) requestAnimationFrame(() => block?.scrollIntoView({ block: 'nearest' }));
  }
  return (
    <button type="button" className="unfold" aria-expanded={Boolean(open)} onClick={handleClick}>
      {open ? <ChevronUp /> : <ChevronDown />} {children}
    </button>
  );
}

export function takeFirstLines(text: string, lines: number): string {
  return text
    .slice(0, lines * charactersPerLine)
    .split('\n', lines)
    .join('\n');
}

interface CollapsibleTextProps {
  text: string;
  /** Line count when collapsed. */
  lines: number;
  /** Set by a parent that renders the collapsed state itself. The text then starts expanded. */
  onCollapse?: () => void;
  className: string;
  children?: (visibleText: string) => ReactNode;
}

export function CollapsibleText({ text: rawText, lines, onCollapse, className, children }: CollapsibleTextProps) {
  const [expansionCount, setExpansionCount] = useState(onCollapse ? 1 : 0);
  const text = rawText.trimEnd();
  // A button that hides at most two lines would be taller than they are.
  const fits = takeFirstLines(text, lines + 2) === text;
  const visibleText = fits
    ? text
    : expansionCount === 0
      ? takeFirstLines(text, lines)
      : text.slice(0, expansionCount * expansionLength);
  const hiddenLength = text.length - visibleText.length;
  const hiddenLineCount =
    expansionCount === 0 && hiddenLength < expansionLength ? text.slice(visibleText.length).split('\n').length - 1 : 0;
  return (
    <div className={className}>
      <pre>{children ? children(visibleText) : visibleText}</pre>
      {hiddenLength > 0 && (
        <ExpandButton onClick={() => setExpansionCount(expansionCount + 1)}>
          {hiddenLineCount > 0
            ? formatCount(hiddenLineCount, 'more line')
            : `${formatNumber(hiddenLength)} more characters`}
        </ExpandButton>
      )}
      {(!fits || onCollapse) && expansionCount > 0 && (
        <ExpandButton open onClick={onCollapse ?? (() => setExpansionCount(0))}>
          Fold
        </ExpandButton>
      )}
    </div>
  );
}

const proseCharactersPerLine = 130;

/** Joins lines while collapsed, to show more text in the same height. */
export function Prose({ text: rawText, lines }: { text: string; lines: number }) {
  const [open, setOpen] = useState(false);
  const text = rawText.trim();
  const fits = text.length <= lines * proseCharactersPerLine && text.split(/\n\n?/).length <= lines;
  if (fits) return <p className="prose">{text}</p>;
  return open ? (
    <CollapsibleText className="prose" text={text} lines={lines} onCollapse={() => setOpen(false)} />
  ) : (
    <div>
      <p className="prose-start" style={{ WebkitLineClamp: lines }}>
        {text.slice(0, 2 * lines * proseCharactersPerLine)}
      </p>
      <ExpandButton onClick={() => setOpen(true)}>Read all</ExpandButton>
    </div>
  );
}
