import { chunk, isNull, omitBy } from 'es-toolkit';
import type { SettingValues } from '../../api/fields.ts';
import { getSettingValue, groupBySetting, listSettingKeys } from '../../settings/grouping.ts';
import { buildSlug } from '../format.ts';
import { buildShortNames, formatSetting } from '../setting-text.ts';

export interface GridCell<Item> {
  item: Item;
  row: number;
  column: number;
}

/** The settings of one figure: a grid with models as columns if they share settings, otherwise a list. */
export interface FigurePage<Item> {
  /** Suffixes of the figure's id and title. */
  id: string;
  suffix: string;
  rows: string[];
  /** Empty for a list. */
  columns: string[];
  cells: GridCell<Item>[];
}

const maxRows = 48;
const maxColumns = 6;

interface PageOptions {
  /** A key included in every row name, even if constant. */
  requiredKey?: string;
  /** Forces list layout; lists above `maxRows` are split by model. */
  asList?: true;
}

export function paginateBySetting<Item extends { setting: SettingValues }>(
  items: readonly Item[],
  options: PageOptions = {},
): FigurePage<Item>[] {
  const benchmarkCount = groupBySetting(items, ['benchmark']).length;
  // Split by benchmark only when each figure averages at least 6 settings.
  const keys = benchmarkCount === 1 || items.length >= 6 * benchmarkCount ? ['benchmark'] : [];
  if (options.asList && items.length > maxRows) keys.push('model');

  return groupBySetting(items, keys).flatMap((part) => {
    const { rows, columns, cells } = arrangeGrid(part.items, options);
    const pages = chunk(rows, maxRows);
    return pages.map((names, page) => {
      const words = [
        formatSetting(omitBy(part.setting, isNull) as SettingValues),
        pages.length > 1 ? `part ${page + 1}` : '',
      ].filter(Boolean);
      return {
        id: buildSlug(...words),
        suffix: words.map((word) => `, ${word}`).join(''),
        rows: names,
        columns,
        cells: cells
          .filter(({ row }) => Math.floor(row / maxRows) === page)
          .map((cell) => ({ ...cell, row: cell.row % maxRows })),
      };
    });
  });
}

function arrangeGrid<Item extends { setting: SettingValues }>(items: Item[], { requiredKey, asList }: PageOptions) {
  const keys = listSettingKeys(items.map(({ setting }) => setting));
  const models = groupBySetting(items, ['model']);
  const others = groupBySetting(
    items,
    keys.filter((key) => key !== 'model'),
  );
  const isGrid =
    !asList &&
    models.length > 1 &&
    models.length <= maxColumns &&
    others.length > 1 &&
    items.length > 0.6 * models.length * others.length;
  const rows = isGrid ? others : groupBySetting(items, keys);
  const getColumnIndex = ({ setting }: Item) =>
    isGrid ? models.findIndex((model) => model.setting.model === getSettingValue(setting, 'model')) : 0;
  return {
    rows: buildShortNames(
      rows.map(({ setting }) => setting),
      requiredKey,
    ),
    columns: isGrid ? models.map(({ setting }) => formatSetting(setting)) : [],
    cells: rows.flatMap((group, row) => group.items.map((item) => ({ item, row, column: getColumnIndex(item) }))),
  };
}
