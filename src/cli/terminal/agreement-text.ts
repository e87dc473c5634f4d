import type { SettingValues } from '../../api/fields.ts';
import { formatSettingValue } from '../../charts/setting-text.ts';

export const formatCoefficient = (value: number | null): string | null => value?.toFixed(3) ?? null;

export function formatSettingCell(setting: SettingValues | null): string {
  const pairs = Object.entries(setting ?? {}).map(([key, value]) => `${key}=${formatSettingValue(key, value)}`);
  return pairs.join(' ') || 'all';
}
