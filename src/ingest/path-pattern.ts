import { normaliseSettingKey } from '../settings/setting.ts';
import { InputError } from '../util/input-error.ts';

const wildcards = new Map([
  ['**/', '(?:.*/)?'],
  ['**', '.*'],
  ['*', '[^/]*'],
]);

/** Returns the values that `path` gives the pattern's keys, or undefined if it does not match. */
export type PathMatcher = (path: string) => Record<string, string> | undefined;

export function listPatternKeys(pattern: string): string[] {
  return [...pattern.matchAll(/\{([^{}/]*)\}/g)].map(([, key = '']) => normaliseSettingKey(key));
}

/** In `{model}/{tier}-{window}/**`, `{key}` and `*` match within one path segment, and `**` spans directories. */
export function compilePathPattern(pattern: string): PathMatcher {
  const keys = listPatternKeys(pattern);
  const tokens = pattern.replace(/^\.\//, '').split(/(\{[^{}/]*\}|\*\*\/?|\*)/);
  if (keys.length === 0) throw new InputError(`pattern: "${pattern}" names no key. An example: {model}/{tier}/**`);
  if (new Set(keys).size < keys.length) throw new InputError(`pattern: "${pattern}" names a key twice`);
  if (tokens.length > 25) throw new InputError(`pattern: "${pattern}" has more than 12 keys and wildcards`);
  const source = tokens.map((token) =>
    /^\{[^{}/]*\}$/.test(token) ? '([^/]+)' : (wildcards.get(token) ?? RegExp.escape(token)),
  );
  const expression = new RegExp(`^${source.join('')}$`);
  return (path) => {
    // Before a final `**`, keys match directories only: a file at too shallow a depth must not give its name to a key.
    const match = expression.exec(pattern.endsWith('**') ? path.slice(0, path.lastIndexOf('/') + 1) : path);
    return match ? Object.fromEntries(keys.map((key, index) => [key, match[index + 1] ?? ''])) : undefined;
  };
}
