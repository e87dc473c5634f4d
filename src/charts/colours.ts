export type Theme = 'light' | 'dark';

/** Chart colours other than label colours. */
export const themes = {
  light: { background: '#ffffff', foreground: '#1c2127', muted: '#59636e', grid: '#e3e6ea', accent: '#0072b2' },
  dark: { background: '#14181d', foreground: '#e6e9ed', muted: '#9ba5b0', grid: '#2d343c', accent: '#56b4e9' },
} as const satisfies Record<Theme, unknown>;

// Okabe-Ito palette: colour-blind safe on light and dark backgrounds.
const [blue, sky, orange, vermilion] = ['#0072b2', '#56b4e9', '#e69f00', '#c85200'];
const [green, pink, yellow, grey] = ['#009e73', '#cc79a7', '#f0e442', '#a3a9b0'];

export const palette = [sky, orange, green, vermilion, blue, pink, yellow, grey];

/** By taxonomy, then by symbol or group. Terminal actions are shades of their group's hue. */
const labelColours: Record<string, Record<string, string>> = {
  'turn-phase': { L: sky, R: yellow, F: vermilion, V: green, O: grey },
  'terminal-action': {
    Understand: sky,
    I: sky,
    S: '#a9d8f5',
    'Write code': vermilion,
    C: vermilion,
    M: '#f08c4a',
    E: '#f7c59f',
    Verify: green,
    X: green,
    T: '#00694d',
    V: '#7fd4b8',
    Other: grey,
    N: '#d2d6da',
    G: grey,
  },
  'failure-stage': {
    file_localization: blue,
    line_localization: sky,
    patch_implementation: orange,
    verification: pink,
  },
};

/** `labelIndex` selects a palette colour for labels without a built-in colour. */
export function getLabelColour(taxonomy: string, label: string, labelIndex = 0): string {
  const builtInColour = Object.hasOwn(labelColours, taxonomy) ? labelColours[taxonomy]?.[label] : undefined;
  return builtInColour ?? palette[labelIndex % palette.length] ?? grey;
}

/** Returns black or white, whichever has the higher contrast with the `#rrggbb` `colour`. */
export function getContrastColour(colour: string): string {
  const readLinearChannel = (offset: number) =>
    ((Number.parseInt(colour.slice(offset, offset + 2), 16) / 255 + 0.055) / 1.055) ** 2.4;
  return 0.2126 * readLinearChannel(1) + 0.7152 * readLinearChannel(3) + 0.0722 * readLinearChannel(5) > 0.179
    ? '#000000'
    : '#ffffff';
}
