import { useCallback, useState } from 'react';

/** Observes an element's size in pixels. Zero until it is mounted. */
export function useSize() {
  const [size, setSize] = useState({ width: 0, height: 0 });
  const ref = useCallback((element: HTMLElement | null) => {
    if (!element) return;
    const updateSize = () => setSize({ width: element.clientWidth, height: element.offsetHeight });
    const observer = new ResizeObserver(updateSize);
    observer.observe(element);
    updateSize();
    return () => observer.disconnect();
  }, []);
  return { ref, ...size };
}
