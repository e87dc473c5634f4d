import * as Plot from '@observablehq/plot';
import { range, sum } from 'es-toolkit';
import type { LabelSource } from '../../api/report-parts.ts';
import type { Report } from '../../api/reports.ts';
import { themes } from '../colours.ts';
import { buildSlug, formatCount, formatEstimate, formatValue, toPrintable } from '../format.ts';
import { formatKappaWeighting, formatLabel, getLabelledRows } from '../rows.ts';
import type { Chart } from './chart.ts';
import { drawFigure, estimateMaxTextWidth } from './frame.ts';
import { drawIntervals, formatNumberTick, type IntervalEstimate, mapPageEstimates } from './interval-chart.ts';
import { type FigurePage, paginateBySetting } from './pages.ts';

interface KappaPoint {
  kappa: number | null;
  ci95: readonly [number, number] | null;
  n: number;
  worse?: boolean | null;
  weighted?: boolean;
  unweighted_kappa?: number | null;
}

function toKappaEstimate({ kappa, ci95, n, worse, weighted, unweighted_kappa = null }: KappaPoint): IntervalEstimate {
  const value = kappa === null ? 'undefined' : formatValue(kappa, 'fine');
  return {
    value: kappa,
    ci95,
    muted: ci95 === null,
    note: `${value}${worse ? '†' : ''} (n=${formatValue(n, 'count')}${weighted ? `, plain ${formatValue(unweighted_kappa, 'fine')}` : ''})`,
  };
}

function buildKappaFigure(
  id: string,
  title: string,
  page: Omit<FigurePage<IntervalEstimate>, 'id' | 'suffix'>,
  pooled?: number | null,
  pooledSuffix = '',
): Chart {
  const hasEstimate = (predicate: (estimate: IntervalEstimate) => unknown) =>
    page.cells.some(({ item }) => predicate(item));
  const caption = [
    "Cohen's κ with 95% intervals, resampled by run; n counts units.",
    hasEstimate(({ note }) => note.includes('plain')) &&
      "Where a plain κ is given, the plotted κ is weighted by the audit's sampling weights.",
    pooled != null && `The dashed line is the pooled κ, ${formatValue(pooled, 'kappa')}${pooledSuffix}.`,
    hasEstimate(({ muted, value }) => muted && value !== null) && 'An open circle has too few runs for an interval.',
    hasEstimate(({ note }) => note.includes('†')) && '† The judge is reliably worse here than elsewhere.',
  ];
  const axis = { label: "Cohen's κ", format: formatNumberTick, include: [0.5, 1] };
  return {
    id,
    kind: 'kappa',
    title,
    caption: caption.filter(Boolean).join(' '),
    draw: (canvas) => drawIntervals(canvas, { title, page, axis, reference: pooled }),
  };
}

/** Plots κ for named rows: settings, annotators or rater pairs. */
export function buildKappaChart(options: {
  id: string;
  title: string;
  rows: (KappaPoint & { name: string })[];
  pooled?: number | null;
}): Chart {
  const cells = options.rows.map((item, row) => ({ item: toKappaEstimate(item), row, column: 0 }));
  const page = { rows: options.rows.map(({ name }) => toPrintable(name)), columns: [], cells };
  return buildKappaFigure(options.id, options.title, page, options.pooled);
}

export function buildAgreementCharts(report: Report, source: LabelSource): Chart[] {
  const audit = report.audits.find(({ taxonomy }) => taxonomy === source.taxonomy);
  if (!audit) return [];
  // Omit settings with undefined κ, which would render as empty rows; the tables list them.
  const audited = getLabelledRows(report, source).flatMap(({ setting, taxonomyLabels }) =>
    taxonomyLabels.agreement?.kappa != null ? { setting, ...taxonomyLabels.agreement } : [],
  );
  const perSetting = paginateBySetting(report.by.length > 0 ? audited : []).map((page) => {
    const title = `${source.title}: judge κ per setting${page.suffix}`;
    return buildKappaFigure(
      buildSlug('kappa', source.taxonomy, page.id),
      title,
      mapPageEstimates(page, toKappaEstimate),
      audit.agreement.kappa,
      formatKappaWeighting(audit.agreement, 'kappa'),
    );
  });
  return [buildConfusionChart(source, audit), ...perSetting];
}

const isFraction = (count: number): boolean => Math.abs(count - Math.round(count)) > 1e-6;

function buildConfusionChart(source: LabelSource, { confusion, agreement, raters }: Report['audits'][number]): Chart {
  const title = `${source.title}: confusion matrix`;
  const judge = toPrintable(source.rater.name);
  const referenceName = raters.every(({ kind }) => kind === 'human')
    ? 'People'
    : `${toPrintable(raters[0]?.name ?? '')} (a model)`;
  const names = source.labels.map(({ symbol }) => formatLabel(source, symbol));
  const headings = source.labels.map(({ symbol }, label) =>
    symbol.length > 2 ? (names[label] ?? '').replace(' ', '\n') : toPrintable(symbol),
  );
  const totals = range(names.length).map((column) => sum(confusion.map((counts) => counts[column] ?? 0)));
  const cells = confusion.flatMap((counts, row) =>
    counts.map((count, column) => ({ row, column, count, share: count / (totals[column] || 1) })),
  );
  type Cell = (typeof cells)[number];
  const cellWidth = Math.max(
    names.length > 6 ? 42 : 56,
    estimateMaxTextWidth(headings.flatMap((head) => head.split('\n'))) + 6,
  );
  const margins = { marginLeft: estimateMaxTextWidth(names) + 34, marginRight: 8, marginTop: 56, marginBottom: 8 };
  const band = { domain: range(names.length), padding: 0.04, axis: null };
  const axisOptions = { tickSize: 0, labelAnchor: 'center', labelArrow: false } as const;

  return {
    id: buildSlug('confusion', source.taxonomy),
    kind: 'confusion',
    title,
    caption: `${formatCount(agreement.n, source.unit)} of ${formatCount(agreement.runs, 'run')}; κ ${formatEstimate(agreement.kappa, agreement.ci95, 'kappa')}${formatKappaWeighting(agreement, 'kappa')}. Counts are unweighted. A cell is shaded by its share of its column.${cells.some(({ count }) => isFraction(count)) ? ' Where several people labelled a unit, each counts for an equal part.' : ''}`,
    draw(canvas) {
      const { accent, background, foreground, grid } = themes[canvas.theme];
      const channels = { x: 'column', y: 'row' } as const;
      return drawFigure(canvas, {
        title,
        plot: {
          ...margins,
          width: margins.marginLeft + names.length * cellWidth + margins.marginRight,
          height: margins.marginTop + names.length * 34 + margins.marginBottom,
          x: band,
          y: band,
          opacity: { type: 'identity' },
          marks: [
            Plot.axisX({
              ...axisOptions,
              anchor: 'top',
              tickFormat: (label: number) => headings[label] ?? '',
              label: referenceName,
              labelOffset: 50,
            }),
            Plot.axisY({
              ...axisOptions,
              tickFormat: (label: number) => names[label] ?? '',
              label: judge,
              labelOffset: margins.marginLeft - 4,
            }),
            // The opacity scale skips mid-tones, where both text colours have low contrast.
            Plot.cell(cells, {
              ...channels,
              fill: accent,
              stroke: grid,
              fillOpacity: ({ share }: Cell) => (share > 0.6 ? 0.75 + share / 4 : 0.55 * Math.sqrt(share)),
            }),
            Plot.text(
              cells.filter(({ count }) => count > 0),
              {
                ...channels,
                text: ({ count }: Cell) => formatValue(count, count < 100 && isFraction(count) ? 'number' : 'count'),
                fill: ({ share }: Cell) => (share > 0.6 ? background : foreground),
              },
            ),
          ],
        },
      });
    },
  };
}
