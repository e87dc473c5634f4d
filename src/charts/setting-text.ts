import { partition, uniq } from 'es-toolkit';
import type { SettingValues } from '../api/fields.ts';
import { getSettingValue, listVaryingKeys, type OptionalSettingValue, settingKeyOrder } from '../settings/grouping.ts';
import { toPrintable } from './format.ts';

export function formatSettingValue(key: string, value: OptionalSettingValue): string {
  if (value === null) return '(unset)';
  if (key === 'window' && typeof value === 'number' && value % 1024 === 0) return `${value / 1024}k`;
  return key === 'planning' && typeof value === 'boolean' ? (value ? 'on' : 'off') : toPrintable(String(value));
}

/** Omits the key for self-describing values, such as a model name. */
export function formatSettingEntry(key: string, value: OptionalSettingValue): string {
  if (value === null) return `no ${key}`;
  const isSelfDescribing = settingKeyOrder.includes(key) && key !== 'planning';
  return isSelfDescribing ? formatSettingValue(key, value) : `${key} ${formatSettingValue(key, value)}`;
}

export const listSettingPhrases = (setting: SettingValues): string[] =>
  Object.entries(setting).map(([key, value]) => `${key} ${formatSettingValue(key, value)}`);

export function formatSetting(setting: SettingValues, keys: readonly string[] = Object.keys(setting)): string {
  return keys.map((key) => formatSettingEntry(key, getSettingValue(setting, key))).join(', ');
}

/**
 * Builds distinct short names for `settings`. A key is omitted where it is unset or has its dominant value.
 */
export function buildShortNames(settings: readonly SettingValues[], requiredKey?: string): string[] {
  const varying = listVaryingKeys(settings).filter((key) => key !== requiredKey);
  const dominant = getDominantSetting(settings);
  const keys = partition(varying, (key) => getSettingValue(dominant, key) === null).flat();
  if (requiredKey !== undefined) keys.push(requiredKey);

  const full = settings.map((setting) => formatSetting(setting, keys.length > 0 ? keys : undefined) || 'all runs');
  const short = settings.map((setting, index) => {
    const named = keys.filter(
      (key) =>
        getSettingValue(setting, key) !== null &&
        (key === requiredKey || getSettingValue(setting, key) !== getSettingValue(dominant, key)),
    );
    return formatSetting(setting, named) || (full[index] ?? '');
  });
  return new Set(short).size === new Set(full).size ? short : full;
}

/** Returns the values shared by more than 80% of `settings`, for varying keys. */
export function getDominantSetting(settings: readonly SettingValues[]): SettingValues {
  const entries = listVaryingKeys(settings).map(
    (key) => [key, getDominantValue(settings.map((entry) => getSettingValue(entry, key)))] as const,
  );
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

function getDominantValue(values: readonly OptionalSettingValue[]): OptionalSettingValue {
  const counts = new Map<OptionalSettingValue, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].find(([, count]) => count > 0.8 * values.length)?.[0] ?? null;
}

function elideMiddle(text: string, maxLength: number): string {
  const characters = Array.from(text);
  if (characters.length <= maxLength) return text;
  return `${characters.slice(0, Math.floor(maxLength / 2)).join('')}…${characters.slice(1 - Math.ceil(maxLength / 2)).join('')}`;
}

/** Replaces the leading and trailing words that all `names` share by an ellipsis. */
function elideSharedWords(names: readonly string[]): string[] {
  const wordLists = names.map((name) => name.split(/(?<=[-_/, ])/));
  const minLength = Math.min(...wordLists.map(({ length }) => length));
  const isShared = (index: number) => wordLists.every((words) => words.at(index) === wordLists[0]?.at(index));
  let [head, tail] = [0, 0];
  while (head < minLength - 1 && isShared(head)) head++;
  while (head + tail < minLength - 1 && isShared(-1 - tail)) tail++;
  return wordLists.map(
    (words) => `${head > 0 ? '…' : ''}${words.slice(head, words.length - tail).join('')}${tail > 0 ? '…' : ''}`,
  );
}

/** Shortens `names` to `maxLength` characters and keeps them distinct, which takes precedence over the length. */
export function shortenNames(names: readonly string[], maxLength: number): string[] {
  const distinct = uniq(names);
  const shortByName = new Map<string, string>();
  for (const [short, colliding] of Map.groupBy(distinct, (name) => elideMiddle(name, maxLength))) {
    const elided =
      colliding.length > 1 ? elideSharedWords(colliding).map((name) => elideMiddle(name, maxLength)) : [short];
    for (const [index, name] of colliding.entries()) shortByName.set(name, elided[index] ?? name);
  }
  const namesByShort = Map.groupBy(distinct, (name) => shortByName.get(name));
  return names.map((name) => {
    const short = shortByName.get(name) ?? name;
    return namesByShort.get(short)?.length === 1 ? short : name;
  });
}
