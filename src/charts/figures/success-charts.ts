import type { ComparisonFamily } from '../../api/compare.ts';
import type { Report } from '../../api/reports.ts';
import { buildSlug, deduplicateIds, formatChange, formatValue } from '../format.ts';
import { groupContrasts } from '../tables/comparison-tables.ts';
import type { Chart } from './chart.ts';
import { drawIntervals, formatPercentTick, formatPointsTick, mapPageEstimates } from './interval-chart.ts';
import { paginateBySetting } from './pages.ts';

export function buildSuccessCharts({ rows }: Report): Chart[] {
  return paginateBySetting(rows.filter(({ success }) => success.rate !== null)).map((rowPage) => {
    const title = `Success${rowPage.suffix}`;
    const page = mapPageEstimates(rowPage, ({ success: { rate, ci95, unknown } }) => ({
      value: rate,
      ci95,
      note: formatValue(rate, 'percent') + (unknown > 0 ? ` (${unknown} unknown)` : ''),
    }));
    const axis = { label: 'Resolved', format: formatPercentTick, include: [0, 0.1] };
    return {
      id: buildSlug('success', page.id),
      kind: 'success',
      title,
      caption: 'The share of runs with a known outcome that are resolved, with 95% Wilson intervals.',
      draw: (canvas) => drawIntervals(canvas, { title, page, axis }),
    };
  });
}

export function buildComparisonCharts(families: readonly ComparisonFamily[]): Chart[] {
  const charts = groupContrasts(families).flatMap((contrast) => {
    const tested = contrast.rows.filter(({ success }) => success.n > 0);
    return paginateBySetting(tested, { requiredKey: contrast.key }).map((rowPage): Chart => {
      const title = `${contrast.title}${rowPage.suffix}`;
      const page = mapPageEstimates(rowPage, ({ success: { difference, ci95, significant } }) => ({
        value: difference,
        ci95,
        muted: !significant,
        note: formatChange(difference, 'points') + (significant ? '*' : ''),
      }));
      const axis = { label: 'Difference in success, points', format: formatPointsTick, include: [-0.01, 0.01] };
      const legend = { full: 'Significant after Benjamini-Hochberg (*)', muted: 'Not significant' };
      return {
        id: buildSlug('compare', contrast.key, page.id),
        kind: 'comparison',
        title,
        caption: `The task-paired difference in success from the baseline.${contrast.scope} The 95% intervals are for one comparison at a time, so one may exclude 0 and yet not be significant within its family.`,
        draw: (canvas) => drawIntervals(canvas, { title, page, axis, reference: 0, legend }),
      };
    });
  });
  return deduplicateIds(charts);
}
