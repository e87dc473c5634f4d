import { uniqBy } from 'es-toolkit';
import sql, { type Sql } from 'sql-template-tag';
import { formatSelectionKey, parseSelectionKeys } from '../../settings/conditions.ts';
import { groupBySetting, type SettingValues } from '../../settings/grouping.ts';
import { InputError } from '../../util/input-error.ts';
import type { Queryable } from '../database.ts';
import {
  type AttributeScope,
  type GroupedRun,
  getAttributeValue,
  listDatasetKeys,
  type RunAttribute,
  readAttribute,
} from './run-attributes.ts';

export interface RunGroups {
  keys: string[];
  attributes: RunAttribute[];
  /** In setting order. An unset key is null. Empty if there are no keys. */
  groups: { setting: SettingValues }[];
  indexOf(run: GroupedRun): number;
}

export const maxGroups = 2_000;

/** Groups the selected runs by the keys in `by`. The word `setting` stands for all setting keys. */
export async function groupRuns(
  db: Queryable,
  selection: AttributeScope & { condition: Sql },
  by: readonly string[],
): Promise<RunGroups> {
  const settingKeys = listDatasetKeys(selection.settings);
  const requested = by
    .flatMap(parseSelectionKeys)
    .flatMap((key) =>
      key.name === 'setting' && !settingKeys.includes(key.name) ? settingKeys.map((name) => ({ ...key, name })) : key,
    );
  const attributes: RunAttribute[] = [];
  for (const key of uniqBy(requested, formatSelectionKey))
    attributes.push(await readAttribute(db, selection, 'by', key));
  const keys = attributes.map(({ key }) => key);
  if (keys.length === 0) return { keys, attributes, groups: [], indexOf: () => 0 };

  const bySetting = attributes.every(({ source }) => source === 'setting');
  const getId = (run: GroupedRun) => (bySetting ? run.settingId : run.seq);
  const runs = bySetting
    ? [...selection.settings.keys()].map((settingId) => ({ seq: 0, settingId }))
    : await db.query<GroupedRun>(
        sql`SELECT seq, setting_id AS "settingId" FROM trajectory t WHERE ${selection.condition}`,
      );
  const members = runs.map((run) => ({
    id: getId(run),
    setting: Object.fromEntries(attributes.map((attribute) => [attribute.key, getAttributeValue(attribute, run)])),
  }));
  const groups = groupBySetting(members, keys);
  if (!bySetting) checkGroupCount(keys, groups.length);
  const indexById = new Map(groups.flatMap(({ items }, index) => items.map(({ id }) => [id, index] as const)));
  return {
    keys,
    attributes,
    groups: groups.map(({ setting }) => ({ setting })),
    indexOf: (run) => indexById.get(getId(run)) ?? -1,
  };
}

export function checkGroupCount(keys: readonly string[], groupCount: number): void {
  if (groupCount <= maxGroups) return;
  throw new InputError(
    `by: ${keys.join(', ')} make ${groupCount} groups; the limit is ${maxGroups}. Use fewer keys or select fewer runs`,
  );
}
