import { truncateMiddle } from '../util/text.ts';
import type { Turn } from './model.ts';

const headLength = 600;
const tailLength = 400;
const truncationMarker = '\n[...]\n';

/** Full observations, keyed by `turn` or `turn.action`. Both are 1-based; `action` is relative to its turn. */
export type LongOutputs = Record<string, string>;

export function formatOutputKey(turn: number, action?: number): string {
  return action === undefined ? `${turn}` : `${turn}.${action}`;
}

/**
 * Truncates long observations to their head and tail, and returns the originals in `outputs`. Judges and initial page
 * loads never read full observations, which are most of a trajectory's bytes, so they are stored in a separate column.
 */
export function truncateObservations(turns: readonly Turn[]): { turns: Turn[]; outputs: LongOutputs } {
  const outputs: LongOutputs = {};
  const outline = mapObservations(turns, (text, key) => {
    if (text.length <= headLength + truncationMarker.length + tailLength) return text;
    outputs[key] = text;
    return truncateMiddle(text, headLength, truncationMarker, tailLength);
  });
  return { turns: outline, outputs };
}

/** Whether `truncateObservations` shortened `text`. */
export function isTruncated(text: string): boolean {
  return (
    text.length === headLength + truncationMarker.length + tailLength && text.startsWith(truncationMarker, headLength)
  );
}

export function restoreObservations(outline: readonly Turn[], outputs: LongOutputs): Turn[] {
  return mapObservations(outline, (text, key) => outputs[key] ?? text);
}

function mapObservations(turns: readonly Turn[], transform: (text: string, key: string) => string): Turn[] {
  return turns.map((turn, t) => ({
    ...turn,
    actions: turn.actions.map((action, a) =>
      action.observation === null
        ? action
        : { ...action, observation: transform(action.observation, formatOutputKey(t + 1, a + 1)) },
    ),
    ...(turn.observation !== undefined && { observation: transform(turn.observation, formatOutputKey(t + 1)) }),
  }));
}
