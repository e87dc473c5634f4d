import { useCallback } from 'react';
import type { Chart } from '../../src/charts/figures/chart.ts';
import { useTheme } from '../shell/theme.ts';
import { Download } from './download.tsx';
import { Card, Scroller } from './page.tsx';

export function Figure({ chart }: { chart: Chart }) {
  const theme = useTheme();
  const renderChart = useCallback(
    (container: HTMLElement | null) => {
      const element = container && chart.draw({ document, theme });
      if (!element) return;
      // The drawing is one picture to a screen reader: the numbers behind it are in the tables.
      element.setAttribute('aria-hidden', 'true');
      container.replaceChildren(element);
    },
    [chart, theme],
  );
  const createSvgResponse = async () =>
    new Response(new XMLSerializer().serializeToString(chart.draw({ document, theme: 'light' })));
  const download = (
    <Download small filename={`${chart.id}.svg`} load={createSvgResponse}>
      SVG
    </Download>
  );
  return (
    <Card title={chart.title} about={chart.caption} actions={download}>
      <Scroller label={chart.title}>
        <div className="figure" role="img" aria-label={chart.title} ref={renderChart} />
      </Scroller>
    </Card>
  );
}
