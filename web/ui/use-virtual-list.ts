import { useWindowVirtualizer } from '@tanstack/react-virtual';
import { useCallback, useState } from 'react';
import { useKeys } from './use-keys.ts';

interface VirtualListOptions {
  count: number;
  /** In pixels; an estimate if items are measured. */
  itemHeight: number;
  overscan: number;
  /** In pixels. */
  stickyHeaderHeight: number;
}

/** Renders only the items near the viewport. Attach `ref` to their parent; `before` and `after` are spacer heights. */
export function useVirtualList({ count, itemHeight, overscan, stickyHeaderHeight }: VirtualListOptions) {
  const [top, setTop] = useState(0);
  const ref = useCallback((list: HTMLElement | null) => {
    if (!list) return;
    // Collapsing or expanding content above the list also resizes the body.
    const observer = new ResizeObserver(() => setTop(list.getBoundingClientRect().top + scrollY));
    observer.observe(document.body);
    return () => observer.disconnect();
  }, []);
  const virtualizer = useWindowVirtualizer({
    count,
    estimateSize: () => itemHeight,
    overscan,
    scrollMargin: top,
    scrollPaddingStart: stickyHeaderHeight,
    // The default is `scrollY` during the first render, which is still the previous page's offset.
    initialOffset: 0,
    useFlushSync: false,
  });
  // Native smooth scrolling stops early when an item is measured during the scroll.
  useKeys({ Home: () => virtualizer.scrollToOffset(0), End: () => virtualizer.scrollToEnd() });
  const items = virtualizer.getVirtualItems();
  return {
    ref,
    virtualizer,
    isMeasured: top > 0,
    indexes: items.map(({ index }) => index),
    before: (items[0]?.start ?? top) - top,
    after: virtualizer.getTotalSize() + top - (items.at(-1)?.end ?? top),
  };
}
