import { isObject, type Json, parseJson } from '../util/json.ts';

/**
 * Tolerant accessors for parsed JSON. Agents add, remove and null fields between releases, so each accessor returns
 * an empty value when the field has another type.
 */

export function asObject(value: unknown): Json {
  return isObject(value) ? value : {};
}

export function asObjects(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function asString(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** Logs write identifiers as strings or numbers. */
export function asIdentifier(value: unknown): string | undefined {
  return typeof value === 'number' ? String(value) : asString(value) || undefined;
}

export function asNumber(value: unknown): number | undefined {
  return typeof value === 'number' && Number.isFinite(value) ? value : undefined;
}

export function getNested(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => asObject(inner)[key], value);
}

/** Accepts an object or a JSON string that encodes one. */
export function parseEmbeddedObject(value: unknown): Json {
  return asObject(typeof value === 'string' ? parseJson(value) : value);
}

/** Extracts the text of a string or an array of content parts. Media parts become placeholders such as `[image]`. */
export function extractText(content: unknown): string {
  if (typeof content === 'string') return content;
  if (content === null || content === undefined) return '';
  if (Array.isArray(content)) return content.map(extractText).filter(Boolean).join('\n');
  const part = asObject(content);
  const media = /image|audio|video|document/.exec(asString(part.type) ?? '');
  return asString(part.text) ?? (media ? `[${media[0]}]` : JSON.stringify(content));
}

export function joinParagraphs(...texts: (string | undefined)[]): string {
  return texts.filter((text) => text?.trim()).join('\n\n');
}

export function omitUndefined<T extends object>(object: T): T {
  const defined: Partial<T> = {};
  for (const key in object) if (object[key] !== undefined) defined[key] = object[key];
  return defined as T;
}
