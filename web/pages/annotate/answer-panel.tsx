import { ChevronLeft, ChevronRight } from 'lucide-react';
import { type MouseEvent, useEffect, useEffectEvent, useRef } from 'react';
import { flushSync } from 'react-dom';
import type { OwnAudit } from '../../../src/api/annotation.ts';
import { describeLabel, type LabelSet, listFixedLabels } from '../../labels/taxonomies.ts';
import { TurnInput } from '../../labels/turn-input.tsx';
import { useKeys } from '../../ui/use-keys.ts';
import type { AnnotationQueue } from './use-annotation-queue.ts';

const keysByPosition = '1234567890abcdefghijklmnopqrstuvwxyz';

/** Uses each label's symbol as its key if all are distinct single characters, otherwise its index. */
function assignLabelKeys({ labels, answer }: LabelSet): (string | undefined)[] {
  if (answer === 'step') return ['n'];
  if (answer === 'boolean') return ['y', 'n'];
  const symbolKeys = labels.map(({ symbol }) => symbol.toLowerCase());
  const usable = symbolKeys.every((key) => /^[a-z\d]$/.test(key)) && new Set(symbolKeys).size === symbolKeys.length;
  return usable ? symbolKeys : labels.map((_, position) => keysByPosition[position]);
}

/** `ready` is false until the item is rendered, so that a key press cannot label an unseen item. */
export function AnswerPanel({
  audit,
  queue,
  ready,
  maxTurn,
}: {
  audit: OwnAudit;
  queue: AnnotationQueue;
  ready: boolean;
  maxTurn?: number;
}) {
  const { taxonomy } = audit;
  const { item, position } = queue;
  const noteField = useRef<HTMLTextAreaElement>(null);
  // The outbox keeps a note that is still being typed when the page closes.
  const saveNoteOnExit = useEffectEvent((event: Event) => {
    if (!queue.hasUnsavedNote) return;
    flushSync(queue.saveNote);
    event.preventDefault();
  });
  useEffect(() => {
    const listeners = new AbortController();
    for (const type of ['beforeunload', 'pagehide']) {
      addEventListener(type, (event) => saveNoteOnExit(event), { signal: listeners.signal });
    }
    return () => listeners.abort();
  }, []);

  const submitAnswer = (label: string | null) => ready && queue.answer(label);
  /** Ignores the second click of a double click, and blurs the button so that Space cannot label the next item. */
  const createClickHandler = (label: string | null) => (event: MouseEvent<HTMLElement>) => {
    if (event.detail > 0) event.currentTarget.blur();
    if (event.detail < 2) submitAnswer(label);
  };
  const [labels, keys] = [listFixedLabels(taxonomy), assignLabelKeys(taxonomy)];
  // Ignores key auto-repeat.
  const createKeyHandler = (label: string | null) => (event: KeyboardEvent) => event.repeat || submitAnswer(label);
  useKeys({
    ...Object.fromEntries(labels.map(({ symbol }, index) => [keys[index] ?? '', createKeyHandler(symbol)])),
    '.': createKeyHandler(null),
    '/': () => noteField.current?.focus(),
  });

  return (
    <aside className="answer-panel stack tight" aria-label="Your answer">
      {taxonomy.unit === 'run' && <h2>{taxonomy.title}</h2>}
      {taxonomy.answer === 'step' && (
        <TurnInput key={position} label={item?.label} maxTurn={maxTurn} onSubmit={submitAnswer} />
      )}
      <div className="answers" role="group" aria-label={taxonomy.title}>
        {labels.map(({ symbol, name, meaning, cues }, index) => (
          <button
            key={symbol}
            type="button"
            aria-keyshortcuts={keys[index]}
            aria-pressed={item?.label === symbol}
            aria-disabled={!ready}
            onClick={createClickHandler(symbol)}
          >
            <kbd style={describeLabel(taxonomy, symbol).style}>{keys[index]?.toUpperCase()}</kbd>
            <span>
              <b>{name}</b> {meaning} {cues && <small>{cues}</small>}
            </span>
          </button>
        ))}
      </div>
      <div className="row">
        <button
          type="button"
          className="button"
          aria-pressed={item?.skipped}
          aria-disabled={!ready}
          onClick={createClickHandler(null)}
        >
          <kbd>.</kbd> Skip
        </button>
        <button type="button" className="button" aria-disabled={!queue.lastAnswered} onClick={queue.undo}>
          <kbd>⌫</kbd> Undo
        </button>
        <button type="button" className="button end" title="Previous item (←)" onClick={() => queue.goTo(position - 1)}>
          <ChevronLeft />
        </button>
        <button type="button" className="button" title="Next item (→)" onClick={() => queue.goTo(position + 1)}>
          <ChevronRight />
        </button>
      </div>
      <textarea
        ref={noteField}
        aria-label="Note"
        placeholder="Note: press / to write, Enter to finish"
        rows={1}
        maxLength={4_000}
        disabled={!item}
        value={queue.noteText}
        onChange={({ target }) => queue.editNote(target.value)}
        onBlur={queue.saveNote}
        onKeyDown={(event) => {
          const finishes = event.key === 'Escape' || (event.key === 'Enter' && !event.shiftKey);
          if (!finishes || event.nativeEvent.isComposing) return;
          event.preventDefault();
          event.currentTarget.blur();
        }}
      />
      {taxonomy.guidance.length > 0 && (
        <section className="guidance" aria-label="Codebook" tabIndex={0}>
          <h2>When in doubt</h2>
          <ol>
            {taxonomy.guidance.map((rule) => (
              <li key={rule}>{rule}</li>
            ))}
          </ol>
        </section>
      )}
    </aside>
  );
}
