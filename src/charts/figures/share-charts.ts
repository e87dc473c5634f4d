import * as Plot from '@observablehq/plot';
import type { LabelSource } from '../../api/report-parts.ts';
import type { LabelShare, Report } from '../../api/reports.ts';
import { getContrastColour } from '../colours.ts';
import { buildSlug, formatValue, toPrintable } from '../format.ts';
import { formatLabel, getLabelledRows, type LabelledRow } from '../rows.ts';
import type { Canvas, Chart } from './chart.ts';
import { buildAxisTitle, buildLabelFills, buildRowFrame, drawFigure, estimateMaxTextWidth } from './frame.ts';
import { drawIntervals, formatPercentTick } from './interval-chart.ts';
import { type FigurePage, paginateBySetting } from './pages.ts';

const getPhaseShares = ({ taxonomyLabels }: LabelledRow): LabelShare[] =>
  taxonomyLabels.groups.length > 0 ? taxonomyLabels.groups : taxonomyLabels.shares;

export function buildShareCharts(report: Report, source: LabelSource): Chart[] {
  const rows = getLabelledRows(report, source).filter(
    ({ taxonomyLabels }) => taxonomyLabels.missing < taxonomyLabels.units,
  );
  const isStage = source.taxonomy === 'failure-stage';
  const raw = paginateBySetting(rows).map((page): Chart => {
    const id = buildSlug(isStage ? 'stages' : buildSlug('shares', source.taxonomy), page.id);
    const title = `${source.title}${isStage ? '' : ' shares'}${page.suffix}`;
    const units = `${isStage ? 'unresolved ' : ''}${source.unit}s`;
    return {
      id,
      kind: isStage ? 'stages' : 'shares',
      title,
      caption: `Percent of the ${units} that ${toPrintable(source.rater.name)} labelled, not corrected for judge error. The number on the right is how many it labelled, out of all where some have no label.`,
      draw: (canvas) => drawBars(canvas, { id, title, source, page, units }),
    };
  });
  return [...raw, ...buildCorrectedCharts(source, rows)];
}

interface BarFigure {
  id: string;
  title: string;
  source: LabelSource;
  page: FigurePage<LabelledRow>;
  units: string;
}

function drawBars(canvas: Canvas, { id, title, source, page, units }: BarFigure) {
  const names = page.cells.slice(0, 1).flatMap(({ item }) => getPhaseShares(item).map(({ label }) => label));
  const { fills, legend, fillUrls } = buildLabelFills(id, canvas.theme, source, names);
  const parts = page.cells.flatMap(({ item, row, column }) => {
    let end = 0;
    return getPhaseShares(item).map(({ raw }, band) => {
      const share = raw ?? 0;
      end += share;
      return {
        row,
        column,
        share,
        start: end - share,
        end,
        middle: end - share / 2,
        fill: fillUrls[band],
        textColour: getContrastColour(fills[band]?.colour ?? ''),
      };
    });
  });
  const notes = page.cells.map(({ item: { taxonomyLabels }, row, column }) => {
    const counts =
      taxonomyLabels.missing > 0
        ? [taxonomyLabels.units - taxonomyLabels.missing, taxonomyLabels.units]
        : [taxonomyLabels.units];
    return { row, column, note: counts.map((count) => formatValue(count, 'count')).join(' / ') };
  });
  const frame = buildRowFrame(page, estimateMaxTextWidth(notes.map(({ note }) => note)));
  const channels = { fx: 'column', y: 'row' } as const;
  const minLabelledShare = page.columns.length > 0 ? 0.09 : 0.04;

  return drawFigure(canvas, {
    title,
    fills,
    legend,
    plot: {
      ...frame,
      x: { domain: [0, 1], axis: null },
      marks: [
        ...frame.marks,
        Plot.axisX([0, 0.5, 1], {
          tickFormat: formatPercentTick,
          ...buildAxisTitle(`Share of ${units}`),
        }),
        Plot.barX(
          parts.filter(({ share }) => share > 0),
          { ...channels, x1: 'start', x2: 'end', fill: 'fill' },
        ),
        Plot.text(
          parts.filter(({ share }) => share > minLabelledShare),
          {
            ...channels,
            x: 'middle',
            text: ({ share }: { share: number }) => Math.round(100 * share),
            fill: 'textColour',
            fontSize: 10,
          },
        ),
        Plot.text(notes, { ...channels, text: 'note', frameAnchor: 'right', textAnchor: 'start', dx: 6, fontSize: 10 }),
      ],
    },
  });
}

function buildCorrectedCharts(source: LabelSource, allRows: LabelledRow[]): Chart[] {
  const corrected = allRows.filter((row) => getPhaseShares(row).some((share) => share.corrected !== null));

  return paginateBySetting(corrected, { asList: true }).map(({ id, suffix, rows, cells }): Chart => {
    const title = `${source.title}: corrected shares${suffix}`;
    const page = {
      rows,
      columns: cells
        .slice(0, 1)
        .flatMap(({ item }) => getPhaseShares(item).map(({ label }) => formatLabel(source, label))),
      cells: cells.flatMap(({ item, row }) =>
        getPhaseShares(item).map(({ raw, corrected: value, ci95 }, column) => ({
          row,
          column,
          item: { value, ci95, secondaryValue: raw, note: '' },
        })),
      ),
    };
    const axis = { label: `Share of ${source.unit}s`, format: formatPercentTick, include: [0] };
    const legend = { full: 'Corrected, with 95% interval', secondary: 'As the judge labelled' };
    return {
      id: buildSlug('corrected', source.taxonomy, id),
      kind: 'shares',
      title,
      caption:
        "Each share as the audit's raters would put it over all units, estimated by PPI++ from the judge's labels and the random audit.",
      draw: (canvas) => drawIntervals(canvas, { title, page, axis, legend }),
    };
  });
}
