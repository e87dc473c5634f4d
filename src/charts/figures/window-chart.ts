import * as Plot from '@observablehq/plot';
import { range, uniq } from 'es-toolkit';
import type { Report, ReportRow } from '../../api/reports.ts';
import { groupBySetting, listVaryingKeys } from '../../settings/grouping.ts';
import { palette, themes } from '../colours.ts';
import { buildSlug } from '../format.ts';
import { buildShortNames, formatSetting, formatSettingValue, shortenNames } from '../setting-text.ts';
import type { Canvas, Chart } from './chart.ts';
import { buildAxisTitle, buildPanelScale, drawFigure } from './frame.ts';
import { formatPercentTick } from './interval-chart.ts';

const symbols: Plot.SymbolName[] = ['circle', 'square', 'triangle', 'diamond', 'star', 'cross', 'wye'];

const panels = [
  { name: 'Success', read: ({ success }: ReportRow) => ({ value: success.rate, ci95: success.ci95 }) },
  { name: 'Overflow', read: ({ measures }: ReportRow) => measures.overflow_rate },
  { name: 'Peak context / window', read: ({ measures }: ReportRow) => measures.mean_peak_context },
];

/** Success, overflow and peak context against the window: a line for each setting that ran at several windows. */
export function buildWindowCharts({ rows, by }: Report): Chart[] {
  const rowsWithWindow = rows.filter(({ setting }) => typeof setting.window === 'number');
  const multiWindowRows = groupBySetting(
    rowsWithWindow,
    by.filter((key) => key !== 'window'),
  ).flatMap(({ items }) => (items.length > 1 ? items : []));
  const varying = listVaryingKeys(multiWindowRows.map(({ setting }) => setting));

  return groupBySetting(
    multiWindowRows,
    varying.filter((key) => key === 'benchmark'),
  ).flatMap(({ setting, items }): Chart[] => {
    if (items.every((row) => panels.every(({ read }) => read(row).value === null))) return [];
    const title = ['Success and overflow against window', formatSetting(setting)].filter(Boolean).join(', ');
    const lineKeys = varying.filter((key) => !['benchmark', 'model', 'window'].includes(key));
    return [
      {
        id: buildSlug('window', formatSetting(setting)),
        kind: 'window',
        title,
        caption:
          'Means with 95% intervals. Points at one window are set slightly apart, so that equal values stay visible.',
        draw: (canvas) => drawWindows(canvas, title, items, lineKeys),
      },
    ];
  });
}

function drawWindows(canvas: Canvas, title: string, rows: ReportRow[], lineKeys: string[]) {
  const models = groupBySetting(rows, rows.some(({ setting }) => setting.model != null) ? ['model'] : []);
  const lines = groupBySetting(rows, lineKeys);
  const windows = uniq(rows.map(({ setting }) => Number(setting.window))).sort((a, b) => a - b);
  const shown = panels.filter(({ read }) => rows.some((row) => read(row).value !== null));
  const size = { width: models.length > 2 ? 220 : 320, height: 150, gap: 24 };
  const margins = { marginLeft: 66, marginRight: 14, marginTop: 26, marginBottom: 40 };
  const getLineStyle = (line: number) => ({
    colour: palette[line % palette.length] ?? '',
    symbol: symbols[line % symbols.length],
  });

  // Plot's facets share one y scale, so values are normalised by each panel's maximum.
  const panelMaxima = shown.map(
    ({ read }) =>
      Math.ceil(5 * Math.max(0.01, ...rows.map((row) => read(row).ci95?.[1] ?? read(row).value ?? 0)) - 1e-9) / 5,
  );
  const ticks = panelMaxima.flatMap((top, panel) =>
    [0, 0.25, 0.5, 0.75, 1].map((y) => ({ panel, y, text: formatPercentTick(y * top) })),
  );
  const marks = lines.flatMap(({ items }, line) => {
    const points = shown.flatMap(({ read }, panel) =>
      items.map((row) => {
        const { value, ci95 } = read(row);
        const [y, low, high] = [value, ci95?.[0], ci95?.[1]].map((end) =>
          end == null ? null : end / (panelMaxima[panel] ?? 1),
        );
        const x = windows.indexOf(Number(row.setting.window)) + (0.4 * (line + 0.5)) / lines.length - 0.2;
        return { panel, column: models.findIndex((model) => model.items.includes(row)), x, y, low, high };
      }),
    );
    const { colour, symbol } = getLineStyle(line);
    const at = { fx: 'column', fy: 'panel', x: 'x' } as const;
    return [
      Plot.ruleX(points, { ...at, y1: 'low', y2: 'high', stroke: colour, strokeOpacity: 0.6 }),
      Plot.line(points, { ...at, y: 'y', sort: 'x', stroke: colour }),
      Plot.dot(points, { ...at, y: 'y', fill: colour, symbol, r: 3.2 }),
    ];
  });

  const names = lines.length > 1 ? buildShortNames(lines.map(({ setting }) => setting)) : [];
  return drawFigure(canvas, {
    title,
    legend: names.map((text, line) => ({ text, fill: getLineStyle(line).colour, symbol: getLineStyle(line).symbol })),
    plot: {
      ...margins,
      width: margins.marginLeft + models.length * (size.width + size.gap) - size.gap + margins.marginRight,
      height: margins.marginTop + shown.length * (size.height + size.gap) - size.gap + margins.marginBottom,
      x: { domain: [-0.4, windows.length - 0.6], axis: null },
      y: { domain: [0, 1], axis: null },
      fx: buildPanelScale(models.length, size.width, size.gap),
      fy: buildPanelScale(shown.length, size.height, size.gap),
      marks: [
        Plot.ruleY(ticks, { fy: 'panel', y: 'y', stroke: themes[canvas.theme].grid }),
        Plot.text(ticks, {
          fx: () => 0,
          fy: 'panel',
          y: 'y',
          text: 'text',
          frameAnchor: 'left',
          textAnchor: 'end',
          dx: -6,
        }),
        Plot.text(shown, {
          fx: () => 0,
          fy: (_, panel) => panel,
          text: 'name',
          frameAnchor: 'left',
          textAnchor: 'middle',
          dx: -52,
          rotate: -90,
        }),
        Plot.axisX(range(windows.length), {
          tickFormat: (at: number) => formatSettingValue('window', windows[at] ?? null),
          ...buildAxisTitle('Window, tokens'),
        }),
        Plot.text(
          shortenNames(
            models.map(({ setting }) => formatSetting(setting)),
            36,
          ),
          { fx: (_, column) => column, fy: () => 0, frameAnchor: 'top', dy: -18, fontWeight: 'bold' },
        ),
        ...marks,
      ],
    },
  });
}
