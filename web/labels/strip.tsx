import { memoize } from 'es-toolkit';
import { memo } from 'react';
import { describeLabel, type LabelSet } from './taxonomies.ts';

interface LabelSegment {
  symbol: string | null;
  first: number;
  length: number;
}

function groupLabelSegments(labels: readonly (string | null)[]): LabelSegment[] {
  const segments: LabelSegment[] = [];
  for (const [offset, symbol] of labels.entries()) {
    const last = segments.at(-1);
    if (last?.symbol === symbol) last.length++;
    else segments.push({ symbol, first: offset + 1, length: 1 });
  }
  return segments;
}

interface StripProps {
  taxonomy: LabelSet;
  labels: readonly (string | null)[];
  /** Unit numbers that get a disagreement marker. */
  disputed?: readonly number[];
  /** In pixels. */
  width: number;
}

const letterWidth = 8;
const maxAnnouncedSegments = 40;

/** One rater's labels for a run, from left to right. A segment shows its symbol if it is at least `letterWidth` wide. */
export const Strip = memo(function Strip({ taxonomy, labels, disputed = [], width }: StripProps) {
  const unitWidth = width / labels.length;
  const describeSymbol = memoize((symbol: string) => describeLabel(taxonomy, symbol));
  const segments = groupLabelSegments(labels).map((segment) => {
    const label = segment.symbol === null ? undefined : describeSymbol(segment.symbol);
    const { first, length } = segment;
    const span = length === 1 ? `${first}` : `${first}–${first + length - 1}`;
    return { ...segment, label, title: `${span}: ${label?.name ?? 'no label'}` };
  });
  const announcedTitles = segments.slice(0, maxAnnouncedSegments).map(({ title }) => title);
  return (
    <span
      className="strip"
      role="img"
      aria-label={announcedTitles.join(', ')}
      style={{ width }}
      data-roomy={unitWidth >= 4}
    >
      {segments.map(({ first, length, label, title }) => (
        <span key={first} title={title} style={{ ...label?.style, width: length * unitWidth }}>
          {length * unitWidth >= letterWidth && label?.mark}
        </span>
      ))}
      {disputed.map((unit) => (
        <i key={unit} style={{ left: (unit - 0.5) * unitWidth }} />
      ))}
    </span>
  );
});
