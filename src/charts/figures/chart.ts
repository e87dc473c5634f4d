import type { Theme } from '../colours.ts';

export interface Canvas {
  /** The browser's `document`, or a linkedom document on the server. */
  document: object;
  theme: Theme;
}

/** An SVG element; `object` where DOM types are unavailable. */
export type Drawing = typeof globalThis extends { SVGSVGElement: { prototype: infer Svg } } ? Svg : object;

/** Figure definition shared by SVG export and the web app. */
export interface Chart {
  /** Safe as a file name, and unique within a report. */
  id: string;
  kind: 'profile' | 'success' | 'window' | 'shares' | 'stages' | 'confusion' | 'kappa' | 'comparison';
  title: string;
  caption: string;
  /** One `<svg>` with its legend inside, and no script, style sheet or outside reference. Text is in `currentColor`. */
  draw(canvas: Canvas): Drawing;
}
