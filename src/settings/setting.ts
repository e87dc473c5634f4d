import { InputError } from '../util/input-error.ts';
import { sanitizeText } from '../util/text.ts';

export type SettingValue = string | number | boolean;

/** The harness configuration of a run, as flat keys in alphabetical order. */
export type Setting = Record<string, SettingValue>;

const booleanWords = new Map<string, boolean>([
  ...['true', 'on', 'yes', '1'].map((word) => [word, true] as const),
  ...['false', 'off', 'no', '0'].map((word) => [word, false] as const),
]);

export function normaliseSettingKey(key: string): string {
  const name = key
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
  if (!/^\p{L}[\p{L}\p{N}_.]{0,63}$/u.test(name)) {
    throw new InputError(
      `Invalid setting key "${key}": expected a letter followed by up to 63 letters, digits, "_" or "."`,
    );
  }
  return name;
}

/** Returns the canonical form of `value`, so that `32k` from a path equals 32768 from a log. */
export function normaliseSettingValue(key: string, value: SettingValue): SettingValue {
  const text = sanitizeText(String(value)).trim();
  const word = text.toLowerCase();
  if (key === 'window') {
    const [, size, unit] = /^(\d+(?:\.\d+)?)\s*([km]?)$/.exec(word) ?? [];
    if (size) return Math.round(Number(size) * (unit === 'm' ? 1024 ** 2 : unit === 'k' ? 1024 : 1));
  }
  if (key === 'tier' && /^t\d$/.test(word)) return word.toUpperCase();
  if (key === 'action_space') return word;
  if (key === 'planning' || word === 'true' || word === 'false') return booleanWords.get(word) ?? text;
  // Convert only if the number round-trips: version "3.10" is not 3.1.
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

export function normaliseSetting(setting: Readonly<Record<string, SettingValue>>): Setting {
  const entries = Object.entries(setting).map(([rawKey, value]) => {
    const key = normaliseSettingKey(rawKey);
    return [key, normaliseSettingValue(key, value)] as const;
  });
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0)));
}

/** Splits a `key=value` argument of `--set` or `--where`. The value is not normalised. */
export function splitAssignment(assignment: string): [key: string, value: string] {
  const separatorIndex = assignment.indexOf('=');
  const value = assignment.slice(separatorIndex + 1).trim();
  if (separatorIndex < 1 || value === '') throw new InputError(`"${assignment}" must have the form key=value`);
  return [normaliseSettingKey(assignment.slice(0, separatorIndex)), value];
}
