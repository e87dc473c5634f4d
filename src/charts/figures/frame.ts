import * as Plot from '@observablehq/plot';
import { range } from 'es-toolkit';
import type { LabelSource } from '../../api/report-parts.ts';
import { getContrastColour, getLabelColour, type Theme, themes } from '../colours.ts';
import { formatLabel } from '../rows.ts';
import { shortenNames } from '../setting-text.ts';
import type { Canvas, Drawing } from './chart.ts';
import type { FigurePage } from './pages.ts';

/** Minimal DOM interface; the service is compiled without DOM types. */
interface SvgNode {
  setAttribute(name: string, value: string): void;
  removeAttribute(name: string): void;
  querySelectorAll(selector: string): Iterable<SvgNode>;
  append(...children: SvgNode[]): void;
  remove(): void;
}

const fontSize = 11;

/** Upper estimate for a sans-serif font; the server has no text layout. */
export const estimateTextWidth = (text: string): number => Math.ceil(text.length * fontSize * 0.56);

export const estimateMaxTextWidth = (texts: readonly string[]): number =>
  texts.reduce((maxWidth, text) => Math.max(maxWidth, estimateTextWidth(text)), 0);

/** A textured fill, distinguishable in greyscale and with colour blindness. */
export interface Fill {
  id: string;
  colour: string;
  texture: number;
}

export const getFillUrl = ({ id }: Fill): string => `url(#${id})`;

const textures = [
  '',
  'M1.5 1.5h.1M4.5 4.5h.1',
  'M-1 1l2-2M0 6l6-6M5 7l2-2',
  'M-1 5l2 2M0 0l6 6M5-1l2 2',
  'M0 3h6',
  'M3 0v6',
  'M0 3h6M3 0v6',
  'M0 0l6 6M0 6l6-6',
];
export const crossHatch = textures.length - 1;

export interface LegendEntry {
  text: string;
  fill: string;
  stroke?: string;
  symbol?: Plot.SymbolName;
}

export interface FigureSpec {
  title: string;
  legend?: LegendEntry[];
  fills?: Fill[];
  /** `height` and `marginTop` are without the legend, which is put above. */
  plot: Plot.PlotOptions & { width: number; height: number; marginTop: number; marginLeft: number };
}

/** Options for a centred axis title. */
export const buildAxisTitle = (label: string, labelOffset = 34) =>
  ({ label, labelOffset, labelAnchor: 'center', labelArrow: false, tickSize: 3 }) as const;

const legendLineHeight = 18;

export function drawFigure({ document }: Canvas, { title, legend = [], fills = [], plot }: FigureSpec): Drawing {
  const entries = layOutLegend(legend, plot.width);
  const legendHeight = entries.length > 0 ? (entries.at(-1)?.y ?? 0) + legendLineHeight : 0;
  const drawing: unknown = Plot.plot({
    ...plot,
    document: document as never,
    height: plot.height + legendHeight,
    marginTop: plot.marginTop + legendHeight,
    color: { type: 'identity' },
    ariaLabel: title,
  });
  const svg = drawing as SvgNode;
  if (entries.length > 0) svg.append(drawLegend(document, entries, plot.width, legendHeight));
  if (fills.length > 0)
    svg.append(createSvgElement(document, 'defs', {}, ...fills.map((fill) => createPattern(document, fill))));

  // A strict content security policy rejects Plot's style sheet, and its group ARIA labels are uninformative.
  for (const style of svg.querySelectorAll('style')) style.remove();
  for (const group of svg.querySelectorAll('g[aria-label]')) group.removeAttribute('aria-label');
  svg.setAttribute('role', 'img');
  svg.setAttribute('font-family', 'Helvetica, Arial, sans-serif');
  svg.setAttribute('font-size', String(fontSize));
  return drawing as Drawing;
}

function layOutLegend(legend: readonly LegendEntry[], width: number) {
  const start = 12;
  let [x, y] = [start, 10];
  return legend.map((entry) => {
    const size = 28 + estimateTextWidth(entry.text);
    if (x > start && x + size > width + 12) [x, y] = [start, y + legendLineHeight];
    x += size;
    return { ...entry, x: x - size, y };
  });
}

/** Plot's own legends are HTML, and would not be in the SVG file. */
function drawLegend(
  document: unknown,
  entries: ReturnType<typeof layOutLegend>,
  width: number,
  height: number,
): SvgNode {
  const legend: unknown = Plot.plot({
    document: document as never,
    width,
    height,
    axis: null,
    x: { type: 'identity' },
    y: { type: 'identity' },
    marks: entries.flatMap(({ text, fill, stroke, symbol, x, y }) => [
      Plot.dot([[x, y]], { fill, stroke, symbol: symbol ?? 'square', r: symbol ? 3.5 : 7 }),
      Plot.text([[x, y]], { text: () => text, textAnchor: 'start', dx: 10, fontSize }),
    ]),
  });
  (legend as SvgNode).removeAttribute('font-family');
  return legend as SvgNode;
}

function createPattern(document: unknown, { id, colour, texture }: Fill): SvgNode {
  const d = textures[texture % textures.length] ?? '';
  // The first diagonal texture uses a light stroke so that the two diagonals differ in greyscale.
  const [stroke, opacity] = d === textures[2] ? ['#ffffff', 0.45] : [getContrastColour(colour), 0.3];
  const line = { stroke, 'stroke-opacity': opacity, 'stroke-width': d === textures[1] ? 1.3 : 0.8 };
  return createSvgElement(
    document,
    'pattern',
    { id, width: 6, height: 6, patternUnits: 'userSpaceOnUse' },
    createSvgElement(document, 'rect', { x: -1, y: -1, width: 8, height: 8, fill: colour }),
    ...(d ? [createSvgElement(document, 'path', { d, fill: 'none', 'stroke-linecap': 'round', ...line })] : []),
  );
}

function createSvgElement(
  document: unknown,
  name: string,
  attributes: Record<string, string | number>,
  ...children: SvgNode[]
) {
  const svgDocument = document as { createElementNS(namespace: string, name: string): SvgNode };
  const node = svgDocument.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [attribute, value] of Object.entries(attributes)) node.setAttribute(attribute, String(value));
  node.append(...children);
  return node;
}

/** Builds fills and legend entries for `names`. A null name denotes missing labels. */
export function buildLabelFills(chartId: string, theme: Theme, source: LabelSource, names: readonly (string | null)[]) {
  const fills = names.map((name, index): Fill => {
    const id = `${chartId}-${theme}-fill-${index}`;
    if (name === null) return { id, colour: themes[theme].background, texture: crossHatch };
    return { id, colour: getLabelColour(source.taxonomy, name, index), texture: index % crossHatch };
  });
  const legend = fills.map((fill, index): LegendEntry => {
    const name = names[index] ?? null;
    return { text: name === null ? 'No label' : formatLabel(source, name), fill: getFillUrl(fill) };
  });
  return { fills, legend, fillUrls: fills.map(getFillUrl) };
}

/** Shades alternate rows, extended by `noteWidth` to associate each note with its panel. */
function buildRowStripes({ rows }: Pick<FigurePage<unknown>, 'rows'>, noteWidth: number): Plot.Markish {
  const shaded = range(rows.length).filter((row) => row % 2 === 0);
  const insets = { insetTop: -2, insetBottom: -2, insetRight: noteWidth > 0 ? -noteWidth - 8 : 0 };
  return Plot.cell(shaded, { x: null, y: (row: number) => row, fillOpacity: 0.05, ...insets });
}

/** Lays out `count` panels of a size in pixels, with a gap between them. */
export function buildPanelScale(count: number, size: number, gap: number): Plot.ScaleOptions {
  return { domain: range(count), paddingInner: count > 1 ? gap / (size + gap) : 0, paddingOuter: 0, axis: null };
}

/** Plot options for one row per setting. Reserves `noteWidth` pixels to the right of each panel. */
export function buildRowFrame({ rows, columns }: Pick<FigurePage<unknown>, 'rows' | 'columns'>, noteWidth: number) {
  const names = shortenNames(rows, 64);
  const panelWidth = columns.length > 0 ? 170 : 380;
  const gap = noteWidth + 30;
  const count = Math.max(columns.length, 1);
  const margins = {
    marginLeft: estimateMaxTextWidth(names) + 16,
    marginRight: gap,
    marginTop: columns.length > 0 ? 26 : 8,
    marginBottom: 40,
  };
  const headings = shortenNames(columns, Math.floor((panelWidth + gap) / estimateTextWidth('n')));
  return {
    ...margins,
    width: margins.marginLeft + count * (panelWidth + gap),
    height: margins.marginTop + 18 * rows.length + margins.marginBottom,
    y: { type: 'band', domain: range(rows.length), padding: 0.2, axis: null },
    fx: buildPanelScale(count, panelWidth, gap),
    marks: [
      buildRowStripes({ rows }, noteWidth),
      Plot.axisY({ tickFormat: (row: number) => names[row] ?? '', tickSize: 0, tickPadding: 8, label: null }),
      Plot.text(range(columns.length), {
        fx: (column: number) => column,
        text: (column: number) => headings[column],
        frameAnchor: 'top',
        dy: -18,
        fontWeight: 'bold',
      }),
    ],
  } satisfies Plot.PlotOptions;
}
