/** Replaces NUL and lone surrogates, which PostgreSQL and model endpoints reject, with U+FFFD. */
export function sanitizeText(text: string): string {
  return text.toWellFormed().replaceAll('\0', '\uFFFD');
}

/** Joins the first `headLength` and last `tailLength` characters with `marker`. The result has no lone surrogate. */
export function truncateMiddle(text: string, headLength: number, marker: string, tailLength: number): string {
  return (text.slice(0, headLength) + marker + text.slice(text.length - tailLength)).toWellFormed();
}

/** The start of `[REDACTED:kind]`, which replaces a masked credential. */
export const credentialMarker = '[REDACTED:';
