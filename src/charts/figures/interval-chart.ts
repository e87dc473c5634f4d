import * as Plot from '@observablehq/plot';
import { themes } from '../colours.ts';
import type { Canvas, Drawing } from './chart.ts';
import { buildAxisTitle, buildRowFrame, drawFigure, estimateMaxTextWidth, type LegendEntry } from './frame.ts';
import type { FigurePage, GridCell } from './pages.ts';

export interface IntervalEstimate {
  value: number | null;
  ci95: readonly [number, number] | null;
  /** Printed to the right of the line. */
  note: string;
  /** A second value, drawn as a tick. */
  secondaryValue?: number | null;
  /** Drawn as an open circle. */
  muted?: boolean;
}

export interface IntervalFigure {
  title: string;
  page: Pick<FigurePage<IntervalEstimate>, 'rows' | 'columns' | 'cells'>;
  axis: { label: string; format: (value: number) => string; include: number[] };
  reference?: number | null;
  legend?: Partial<Record<'full' | 'muted' | 'secondary', string>>;
}

/** Draws one point estimate and interval per setting. */
export function drawIntervals(canvas: Canvas, { title, page, axis, reference, legend = {} }: IntervalFigure): Drawing {
  const { accent, background, grid, foreground } = themes[canvas.theme];
  const cells = page.cells.map(({ item, ...gridPosition }: GridCell<IntervalEstimate>) => ({
    ...item,
    ...gridPosition,
    low: item.ci95?.[0],
    high: item.ci95?.[1],
  }));
  const domainValues = [
    ...axis.include,
    ...cells.flatMap(({ value, low, high, secondaryValue }) =>
      [value, low, high, secondaryValue].flatMap((end) => end ?? []),
    ),
  ];
  const frame = buildRowFrame(page, estimateMaxTextWidth(cells.map(({ note }) => note)));
  const channels = { fx: 'column', y: 'row' } as const;
  const legendStyles: Record<string, Omit<LegendEntry, 'text'>> = {
    full: { fill: accent, stroke: accent, symbol: 'circle' },
    muted: { fill: background, stroke: accent, symbol: 'circle' },
    secondary: { fill: 'none', stroke: foreground, symbol: 'times' },
  };

  return drawFigure(canvas, {
    title,
    legend: Object.entries(legend).map(([style, text]) => ({ fill: accent, ...legendStyles[style], text })),
    plot: {
      ...frame,
      x: { domain: [Math.min(...domainValues), Math.max(...domainValues)], nice: true, axis: null },
      marks: [
        ...frame.marks,
        Plot.gridX({ ticks: 4, stroke: grid, strokeOpacity: 1 }),
        Plot.axisX({
          ticks: 4,
          tickFormat: axis.format,
          ...buildAxisTitle(axis.label),
        }),
        Plot.ruleX(reference == null ? [] : [reference], { strokeDasharray: '3 2' }),
        Plot.ruleY(cells, { ...channels, x1: 'low', x2: 'high', stroke: accent, strokeWidth: 1.6 }),
        Plot.dot(cells, {
          ...channels,
          x: 'value',
          r: 3.5,
          stroke: accent,
          fill: ({ muted }: IntervalEstimate) => (muted ? background : accent),
        }),
        Plot.dot(cells, { ...channels, x: 'secondaryValue', r: 3.5, symbol: 'times', strokeWidth: 1.2 }),
        Plot.text(cells, { ...channels, text: 'note', frameAnchor: 'right', textAnchor: 'start', dx: 9, fontSize: 10 }),
      ],
    },
  });
}

export function mapPageEstimates<Item>(
  page: FigurePage<Item>,
  toEstimate: (item: Item) => IntervalEstimate,
): FigurePage<IntervalEstimate> {
  return { ...page, cells: page.cells.map((cell) => ({ ...cell, item: toEstimate(cell.item) })) };
}

export const formatNumberTick = (value: number): string => String(Number(value.toPrecision(6))).replace('-', '−');
export const formatPercentTick = (share: number): string => `${formatNumberTick(100 * share)}%`;
export const formatPointsTick = (share: number): string => (share > 0 ? '+' : '') + formatNumberTick(100 * share);
