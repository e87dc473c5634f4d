import { useEffect, useEffectEvent, useState } from 'react';

/** Adjacent turns are measured after they render, which shifts the selected step for this many frames. */
const settlingFrames = 6;
/** These events stop the alignment, which would otherwise override the user's scrolling. */
const userInputEvents = ['keydown', 'wheel', 'pointerdown'];
const currentStepSelector = '.steps [aria-current=step]';

interface Reveal {
  /** The chosen unit, or 0. */
  chosen: number;
  /** Whether its turn and the preceding turn are rendered. */
  isRendered: boolean;
  /** Height of the sticky header, in pixels. */
  headerHeight: number;
  /** Scrolls to the estimated offset, so that the turn loads and renders. Undefined until the list is measured. */
  scrollToEstimate: (() => void) | undefined;
  cancelScroll: () => void;
}

function focusCurrentStep(): void {
  const step = document.querySelector<HTMLElement>(currentStepSelector);
  step?.setAttribute('tabindex', '-1');
  step?.focus({ preventScroll: true });
}

/** Scrolls to and focuses each newly selected step, once. Returns a function that repeats this. */
export function useReveal({ chosen, isRendered, headerHeight, scrollToEstimate, cancelScroll }: Reveal): () => void {
  const [revealed, setRevealed] = useState(0);
  const isPending = chosen !== revealed && chosen > 0 && scrollToEstimate !== undefined;
  const scrollNear = useEffectEvent(() => scrollToEstimate?.());

  useEffect(() => {
    if (!isPending) return;
    setRevealed(0);
    if (!isRendered) return scrollNear();
    cancelScroll();
    let frame = 0;
    function align(framesLeft: number): void {
      const top = document.querySelector(currentStepSelector)?.getBoundingClientRect().top;
      if (top !== undefined) scrollBy(0, top - headerHeight);
      if (framesLeft > 0) frame = requestAnimationFrame(() => align(framesLeft - 1));
      else setRevealed(chosen);
    }
    align(settlingFrames);
    // The slider keeps focus, so that its arrow keys go on working.
    if (document.activeElement?.role !== 'slider') focusCurrentStep();
    const settling = new AbortController();
    for (const input of userInputEvents) {
      addEventListener(input, () => setRevealed(chosen), { capture: true, signal: settling.signal });
    }
    return () => {
      cancelAnimationFrame(frame);
      settling.abort();
    };
  }, [isPending, isRendered, chosen, headerHeight, cancelScroll]);

  return () => setRevealed(0);
}
