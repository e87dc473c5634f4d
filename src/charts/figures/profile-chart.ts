import * as Plot from '@observablehq/plot';
import { mean, range, sum, uniq } from 'es-toolkit';
import type { LabelSource, NumberFormat } from '../../api/report-parts.ts';
import type { Measure, Profile, Report } from '../../api/reports.ts';
import { themes } from '../colours.ts';
import { buildSlug, formatValue, toPrintable } from '../format.ts';
import { getLabelledRows, type LabelledRow } from '../rows.ts';
import { shortenNames } from '../setting-text.ts';
import type { Canvas, Chart } from './chart.ts';
import { buildAxisTitle, buildLabelFills, buildPanelScale, drawFigure, estimateMaxTextWidth } from './frame.ts';
import { type FigurePage, type GridCell, paginateBySetting } from './pages.ts';

type Panel = LabelledRow & { profile: Profile };

/** Keeps each step at least two pixels wide. */
const maxSteps = 120;
/** The x axis ends when the share of active runs falls below this, so that outliers do not compress it. */
const tailShare = 0.02;

export function buildProfileCharts(report: Report, source: LabelSource): Chart[] {
  const panels = getLabelledRows(report, source).flatMap((row) =>
    row.taxonomyLabels.profile && row.taxonomyLabels.missing < row.taxonomyLabels.units
      ? { ...row, profile: row.taxonomyLabels.profile }
      : [],
  );
  return paginateBySetting(panels).map((page) => {
    const id = buildSlug('profile', source.taxonomy, page.id);
    const title = `${source.title} profile${page.suffix}`;
    const length = computeAxisLength(page.cells.map(({ item }) => item));
    const stride = Math.ceil(length / maxSteps);
    const caption = [
      `At each ${source.unit}, the share of all runs that are still active, stacked by their labels from "${toPrintable(source.rater.name)}".`,
      'The dashed line is the median length. The corner gives the success rate, the mean cost and the number of runs.',
      page.cells.some(({ item }) => formatPanelSummary(item).includes('(')) &&
        'Brackets count the runs that give a figure, if not all do.',
      page.cells.some(({ item }) => getProfileLength(item.profile) > length) &&
        `The longest runs go on past ${source.unit} ${length}.`,
      stride > 1 && `Each step is the mean of ${stride} ${source.unit}s.`,
    ];
    const draw = (canvas: Canvas) => drawProfiles(canvas, { id, title, source, page, length, stride });
    return { id, kind: 'profile', title, caption: caption.filter(Boolean).join(' '), draw };
  });
}

const getProfileLength = ({ bands }: Profile): number => bands[0]?.counts.length ?? 0;

function computeAxisLength(panels: readonly Panel[]): number {
  const runs = sum(panels.map(({ taxonomyLabels }) => taxonomyLabels.runs));
  const countActiveRuns = (unit: number) =>
    sum(panels.flatMap(({ profile }) => profile.bands.map(({ counts }) => counts[unit] ?? 0)));
  let length = Math.ceil(
    Math.max(1, ...panels.map(({ profile }) => Math.min(1.1 * profile.median, getProfileLength(profile)))),
  );
  while (countActiveRuns(length) > tailShare * runs) length++;
  return length;
}

interface ProfileFigure {
  id: string;
  title: string;
  source: LabelSource;
  page: FigurePage<Panel>;
  length: number;
  stride: number;
}

/** Each band's polygon extends to the x axis. Painting from the top band down avoids seams and halves the point count. */
function buildBandOutlines({ item, row, column }: GridCell<Panel>, { length, stride }: ProfileFigure) {
  const end = Math.min(length, getProfileLength(item.profile));
  const tops = range(Math.ceil(end / stride)).map(() => 0);
  const bands = item.profile.bands.map(({ counts }, band) => {
    const points = [{ row, column, band, x: 0, y: 0 }];
    for (const step of tops.keys()) {
      const x = step * stride;
      const y = (tops[step] ?? 0) + mean(counts.slice(x, Math.min(end, x + stride))) / item.taxonomyLabels.runs;
      if (y !== tops[step - 1]) points.push({ row, column, band, x, y });
      tops[step] = y;
    }
    return [...points, { row, column, band, x: end, y: 0 }];
  });
  return bands.reverse().flat();
}

function formatPanelSummary({ profile, taxonomyLabels }: Panel): string {
  const formatMeasure = ({ value, n }: Measure, format: NumberFormat) =>
    value === null ? [] : [formatValue(value, format) + (n < taxonomyLabels.runs ? ` (${n})` : '')];
  return [
    ...formatMeasure(profile.success, 'percent'),
    ...formatMeasure(profile.mean_cost, 'usd'),
    `n=${formatValue(taxonomyLabels.runs, 'count')}`,
  ].join(' · ');
}

function drawProfiles(canvas: Canvas, figure: ProfileFigure) {
  const { id, title, source, page, length } = figure;
  const isGrid = page.columns.length > 0;
  // A list of settings is wrapped into columns, with each one's name over its panel.
  const columns = isGrid
    ? page.columns.length
    : Math.min(page.cells.length, page.cells.length > 9 ? 4 : page.cells.length === 4 ? 2 : 3);
  const cells = isGrid
    ? page.cells
    : page.cells.map(({ item }, index) => ({ item, row: Math.floor(index / columns), column: index % columns }));
  const rows = (cells.at(-1)?.row ?? 0) + 1;
  const panel = { width: columns > 2 ? 220 : 340, height: rows > 6 ? 62 : 120 };
  const maxCharacters = Math.floor(panel.width / 6);
  const headingLines = isGrid ? 1 : Math.min(3, Math.ceil(estimateMaxTextWidth(page.rows) / (0.85 * panel.width)));
  const gap = { x: 22, y: isGrid ? 24 : 32 + 12 * headingLines };
  const rowNames = isGrid ? shortenNames(page.rows, 40) : [];
  const margins = {
    marginLeft: 62,
    marginRight: estimateMaxTextWidth(rowNames) + 18,
    marginTop: 26 + 12 * headingLines,
    marginBottom: 40,
  };

  const names = uniq(cells.flatMap(({ item }) => item.profile.bands.map(({ name }) => name)));
  const { fills, legend, fillUrls } = buildLabelFills(id, canvas.theme, source, names);
  const facets = { fx: 'column', fy: 'row' } as const;
  const panelNames = shortenNames(page.rows, Math.floor(2.4 * maxCharacters));
  const headings = isGrid
    ? shortenNames(page.columns, maxCharacters).map((text, column) => ({ text, column, row: 0 }))
    : cells.map((cell, index) => ({
        ...cell,
        text: panelNames[index],
      }));

  return drawFigure(canvas, {
    title,
    fills,
    legend,
    plot: {
      ...margins,
      width: margins.marginLeft + columns * (panel.width + gap.x) - gap.x + margins.marginRight,
      height: margins.marginTop + rows * (panel.height + gap.y) - gap.y + margins.marginBottom,
      x: { domain: [0, length], axis: null },
      y: { domain: [0, 1], axis: null },
      fx: buildPanelScale(columns, panel.width, gap.x),
      fy: buildPanelScale(rows, panel.height, gap.y),
      marks: [
        Plot.axisX({
          ticks: Math.min(5, length),
          tickFormat: 'd',
          ...buildAxisTitle(source.unit === 'turn' ? 'Turn' : 'Action'),
        }),
        Plot.axisY([0.5, 1], {
          tickFormat: '%',
          ...buildAxisTitle('Runs still active', 56),
        }),
        Plot.rect(cells, { ...facets, fillOpacity: 0.05, insetTop: -16 }),
        Plot.line(
          cells.flatMap((cell) => buildBandOutlines(cell, figure)),
          {
            ...facets,
            x: 'x',
            y: 'y',
            z: 'band',
            fill: ({ band }: { band: number }) => fillUrls[band],
            stroke: 'none',
            curve: 'step-after',
          },
        ),
        Plot.ruleY(cells, { ...facets, y: () => 0, stroke: themes[canvas.theme].muted }),
        Plot.ruleX(cells, {
          ...facets,
          x: ({ item }: GridCell<Panel>) => item.profile.median,
          strokeDasharray: '3 2',
          strokeWidth: 1.2,
        }),
        Plot.text(cells, {
          ...facets,
          text: ({ item }: GridCell<Panel>) => formatPanelSummary(item),
          frameAnchor: 'top-right',
          lineAnchor: 'bottom',
          dx: -4,
          dy: -4,
          fontSize: 10,
        }),
        Plot.text(headings, {
          ...facets,
          text: 'text',
          frameAnchor: 'top-left',
          lineAnchor: 'bottom',
          dy: -21,
          fontWeight: 'bold',
          lineWidth: panel.width / 12.5,
        }),
        Plot.text(rowNames, {
          fx: () => columns - 1,
          fy: (_, row) => row,
          frameAnchor: 'right',
          textAnchor: 'start',
          dx: 10,
        }),
      ],
    },
  });
}
