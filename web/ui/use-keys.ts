import { useEffectEvent, useLayoutEffect } from 'react';

const textInputSelector = 'input:not([type=checkbox], [type=radio]), textarea, select';

const punctuationByCode: Record<string, string> = { Period: '.', Slash: '/' };

/** The key's character on a US layout, for layouts such as Cyrillic or AZERTY that type another character there. */
function getPhysicalKey({ key, code, shiftKey }: KeyboardEvent): string | undefined {
  const isDigitKey = code.startsWith('Digit') && !shiftKey;
  if (!isDigitKey && !/^\P{ASCII}+$/u.test(key)) return undefined;
  return punctuationByCode[code] ?? code.replace(/^(Key|Digit)/, '').toLowerCase();
}

/** Binds shortcuts by `KeyboardEvent.key` (letters in lower case). They are disabled while a text input has focus. */
export function useKeys(actions: Record<string, (event: KeyboardEvent) => unknown>): void {
  const handleKeyDown = useEffectEvent((event: KeyboardEvent) => {
    const typing = event.target instanceof Element && event.target.matches(textInputSelector);
    const action =
      actions[event.key.length === 1 ? event.key.toLowerCase() : event.key] ??
      actions[getPhysicalKey(event) ?? event.key];
    if (!action || typing || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
  // A layout effect attaches the listener before paint, so that no early key press is lost.
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => handleKeyDown(event);
    addEventListener('keydown', listener);
    return () => removeEventListener('keydown', listener);
  }, []);
}
