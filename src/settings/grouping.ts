import type { SettingValue } from './setting.ts';

/** Null where the runs lack the key. */
export type OptionalSettingValue = SettingValue | null;
export type SettingValues = Record<string, OptionalSettingValue>;

// Coarsest to finest. Other keys follow in alphabetical order.
export const settingKeyOrder = ['benchmark', 'harness', 'model', 'action_space', 'planning', 'window', 'tier'];
/** `trial-2` before `trial-10`. */
export const compareNatural = new Intl.Collator('en', { numeric: true }).compare;

export const getSettingValue = (setting: SettingValues, key: string): OptionalSettingValue =>
  Object.hasOwn(setting, key) ? (setting[key] ?? null) : null;

export const pickSettingKeys = (setting: SettingValues, keys: readonly string[]): SettingValues =>
  Object.fromEntries(keys.map((key) => [key, getSettingValue(setting, key)]));

export function listSettingKeys(settings: readonly SettingValues[]): string[] {
  const getRank = (key: string) =>
    settingKeyOrder.includes(key) ? settingKeyOrder.indexOf(key) : settingKeyOrder.length;
  const keys = new Set(settings.flatMap((setting) => Object.keys(setting)));
  return [...keys].sort((a, b) => getRank(a) - getRank(b) || compareNatural(a, b));
}

export function listVaryingKeys(settings: readonly SettingValues[]): string[] {
  return listSettingKeys(settings).filter(
    (key) => new Set(settings.map((setting) => getSettingValue(setting, key))).size > 1,
  );
}

/** Returns the entries common to all `settings`. */
export function getSharedSetting(settings: readonly SettingValues[]): SettingValues {
  const [first = {}] = settings;
  const varying = listVaryingKeys(settings);
  return pickSettingKeys(
    first,
    listSettingKeys(settings).filter((key) => !varying.includes(key) && getSettingValue(first, key) !== null),
  );
}

/** Sorts numbers numerically, the full harness before its ablations, and null last. */
export function compareSettingValues(a: OptionalSettingValue, b: OptionalSettingValue): number {
  if (typeof a === 'number' && typeof b === 'number') return a - b;
  const getRank = (value: OptionalSettingValue) => (value === null ? 2 : value === true || value === 'tools' ? 0 : 1);
  return getRank(a) - getRank(b) || compareNatural(String(a), String(b));
}

function compareSettings(a: SettingValues, b: SettingValues): number {
  for (const key of Object.keys(a)) {
    const order = compareSettingValues(getSettingValue(a, key), getSettingValue(b, key));
    if (order !== 0) return order;
  }
  return 0;
}

/** Groups `items` by their values for `keys`, in setting order. */
export function groupBySetting<Item extends { setting: SettingValues }>(
  items: readonly Item[],
  keys: readonly string[],
) {
  const groups = new Map<string, { setting: SettingValues; items: Item[] }>();
  for (const item of items) {
    const setting = pickSettingKeys(item.setting, keys);
    const id = JSON.stringify(setting);
    const group = groups.get(id) ?? { setting, items: [] };
    group.items.push(item);
    groups.set(id, group);
  }
  return [...groups.values()].sort((a, b) => compareSettings(a.setting, b.setting));
}
