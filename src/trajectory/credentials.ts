import { mapValues } from 'es-toolkit';
import { isObject } from '../util/json.ts';
import { credentialMarker } from '../util/text.ts';
import { type CredentialMatch, findCredentials } from './credential-rules.ts';

/** Bounds the search for repeated credentials, which takes one pass over the text for each. */
const maxKnownCredentials = 100;
/** The shortest prefix or suffix of a truncated credential that is still masked. */
const minFragmentLength = 12;
const credentialKeyPattern = /pass|pwd|secret|token|key|credential|auth/i;

/**
 * Replaces the credentials in JSON values with `[REDACTED:kind]`. A credential that one string identifies, as in
 * `DB_PASSWORD=...`, is also masked wherever else it occurs, so use one instance for all parts of a run.
 */
export class CredentialMasker {
  /** The number of replacements so far. */
  maskedCount = 0;
  /** The kind of each credential found so far, by value. */
  readonly #knownCredentials = new Map<string, string>();

  /** Returns a masked copy of `value`, or `value` itself if it has no credential. */
  mask<Value>(value: Value): Value {
    const matchesByText = new Map<string, CredentialMatch[]>();
    forEachString(value, '', (text, key) => {
      const matches = findInProperty(key, text);
      if (matches.length > 0) matchesByText.set(text, matches);
      for (const { start, end, kind } of matches) this.#addKnownCredential(text.slice(start, end), kind);
    });
    if (matchesByText.size === 0 && this.#knownCredentials.size === 0) return value;
    return mapStrings(value, (text) =>
      this.#replaceMatches(text, [...(matchesByText.get(text) ?? []), ...this.#findKnownCredentials(text)]),
    ) as Value;
  }

  /** Returns a masker that knows the same credentials, and has its own count. */
  fork(): CredentialMasker {
    const masker = new CredentialMasker();
    for (const [credential, kind] of this.#knownCredentials) masker.#knownCredentials.set(credential, kind);
    return masker;
  }

  #addKnownCredential(credential: string, kind: string): void {
    // A weak password such as `postgres` is also an ordinary word.
    const isDistinctive =
      credential.length >= minFragmentLength ||
      (credential.length >= 6 && /[a-z]/i.test(credential) && /[\d!@#]/.test(credential));
    if (isDistinctive && this.#knownCredentials.size < maxKnownCredentials)
      this.#knownCredentials.set(credential, kind);
  }

  #findKnownCredentials(text: string): CredentialMatch[] {
    const matches: CredentialMatch[] = [];
    for (const [credential, kind] of this.#knownCredentials) {
      const [prefix, suffix] = [credential.slice(0, minFragmentLength), credential.slice(-minFragmentLength)];
      for (let start = text.indexOf(prefix); start >= 0;) {
        let end = start + prefix.length;
        while (end - start < credential.length && text[end] === credential[end - start]) end += 1;
        matches.push({ start, end, kind });
        start = text.indexOf(prefix, end);
      }
      for (let index = text.indexOf(suffix), previousEnd = 0; index >= 0; index = text.indexOf(suffix, previousEnd)) {
        const end = index + suffix.length;
        let start = index;
        while (
          start > previousEnd &&
          end - start < credential.length &&
          text[start - 1] === credential.at(start - 1 - end)
        )
          start -= 1;
        matches.push({ start, end, kind });
        previousEnd = end;
      }
    }
    return matches;
  }

  #replaceMatches(text: string, matches: CredentialMatch[]): string {
    let [masked, copiedTo] = ['', 0];
    for (const { start, end, kind } of matches.sort((a, b) => a.start - b.start)) {
      if (start >= copiedTo) {
        masked += `${text.slice(copiedTo, start)}${credentialMarker}${kind}]`;
        this.maskedCount += 1;
      }
      copiedTo = Math.max(copiedTo, end);
    }
    return masked + text.slice(copiedTo);
  }
}

/** Returns the number of replacements that masking `value` makes. */
export function countCredentials(value: unknown): number {
  const masker = new CredentialMasker();
  masker.mask(value);
  return masker.maskedCount;
}

/** A tool argument such as `{ password: '...' }` is identified by its key. */
function findInProperty(key: string, text: string): CredentialMatch[] {
  if (text.length < 4) return [];
  if (key.length > 100 || !credentialKeyPattern.test(key)) return findCredentials(text);
  const prefix = `${key}="`;
  return findCredentials(prefix + text)
    .filter(({ start }) => start >= prefix.length)
    .map(({ start, end, kind }) => ({ start: start - prefix.length, end: end - prefix.length, kind }));
}

function forEachString(value: unknown, key: string, visit: (text: string, key: string) => void): void {
  if (typeof value === 'string') visit(value, key);
  else if (Array.isArray(value)) for (const item of value) forEachString(item, '', visit);
  else if (isObject(value)) for (const name in value) forEachString(value[name], name, visit);
}

function mapStrings(value: unknown, transform: (text: string) => string): unknown {
  if (typeof value === 'string') return transform(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, transform));
  return isObject(value) ? mapValues(value, (item) => mapStrings(item, transform)) : value;
}
