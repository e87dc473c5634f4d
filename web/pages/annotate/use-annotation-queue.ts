import { useState } from 'react';
import type { QueueItem } from '../../../src/api/annotation.ts';
import type { Answer } from '../../../src/util/answer-version.ts';
import type { AnswerConflict, Outbox } from './outbox.ts';

const isUnanswered = ({ label, skipped }: Answer): boolean => label === null && !skipped;

/** Lists unanswered positions, starting after `position` and wrapping around. */
export function listUnansweredPositions(items: QueueItem[], position: number): number[] {
  return [...items.slice(position), ...items.slice(0, position)].filter(isUnanswered).map((item) => item.position);
}

/** Navigation and answer state for an annotator's items. The position after the last item is the completion screen. */
export function useAnnotationQueue(start: QueueItem[], outbox: Outbox) {
  const end = start.length + 1;
  const [items, setItems] = useState(start);
  const [position, setPosition] = useState(() => listUnansweredPositions(start, 0)[0] ?? end);
  /** Items as they were before each answer. */
  const [history, setHistory] = useState<QueueItem[]>([]);
  const item = items[position - 1];

  /** The text in the note field while it differs from the item's note. */
  const [draftNote, setDraftNote] = useState<string>();
  const note = draftNote === undefined ? (item?.note ?? null) : draftNote.trim() || null;

  function storeItem(changed: QueueItem): QueueItem[] {
    outbox.put(changed.position, changed, items[changed.position - 1] ?? changed);
    const next = items.with(changed.position - 1, changed);
    setItems(next);
    return next;
  }

  function saveNote(): void {
    if (item && note !== item.note) storeItem({ ...item, note });
    setDraftNote(undefined);
  }

  const last = history.at(-1);
  return {
    items,
    item,
    position,
    lastAnswered: last && items[last.position - 1],
    noteText: draftNote ?? item?.note ?? '',
    hasUnsavedNote: item !== undefined && note !== item.note,
    editNote: setDraftNote,
    saveNote,
    goTo: (targetPosition: number) => {
      saveNote();
      setPosition(Math.min(Math.max(targetPosition, 1), end));
    },
    /** A null `label` skips the item. */
    answer: (label: string | null) => {
      if (!item) return;
      const next = storeItem({ ...item, label, skipped: label === null, note });
      setDraftNote(undefined);
      setPosition(listUnansweredPositions(next, position)[0] ?? end);
      setHistory([...history, item]);
    },
    resolveConflict: (conflict: AnswerConflict, choice: 'stored' | 'unsent') => {
      const { label, skipped, note } = conflict[choice];
      outbox.discard(conflict.position);
      if (choice === 'unsent') outbox.put(conflict.position, conflict.unsent, conflict.stored);
      setItems(
        items.map((other) => (other.position === conflict.position ? { ...other, label, skipped, note } : other)),
      );
      setHistory(history.filter((other) => other.position !== conflict.position));
    },
    undo: () => {
      if (!last) return;
      storeItem(last);
      setDraftNote(undefined);
      setPosition(last.position);
      setHistory(history.slice(0, -1));
    },
  };
}
export type AnnotationQueue = ReturnType<typeof useAnnotationQueue>;
