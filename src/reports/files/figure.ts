import { DOMParser } from 'linkedom';
import { themes } from '../../charts/colours.ts';
import type { Chart } from '../../charts/figures/chart.ts';

/** Renders `chart` as a standalone SVG file with the light theme. */
export function renderFigureSvg(chart: Chart): string {
  // An XML document makes serialisation use XML escaping.
  const document = new DOMParser().parseFromString('<svg></svg>', 'image/svg+xml');
  const drawing = chart.draw({ document, theme: 'light' });
  const svg = drawing as { setAttribute(name: string, value: string): void; toString(): string };
  svg.setAttribute('xmlns', 'http://www.w3.org/2000/svg');
  svg.setAttribute('color', themes.light.foreground);
  svg.setAttribute('style', `background: ${themes.light.background}`);
  return `${svg.toString()}\n`;
}
