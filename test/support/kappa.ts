import { addToCell, type Confusion, computeKappa, createConfusion, type Kappa } from '../../src/stats/kappa.ts';

/** Builds the confusion matrix of raters `a` and `b`, skipping units where either label is null. */
export function tallyLabels<L>(
  labels: readonly L[],
  a: readonly (L | null)[],
  b: readonly (L | null)[],
  weights?: readonly number[],
): Confusion {
  const confusion = createConfusion(labels.length);
  const indexes = new Map<L | null | undefined, number>(labels.map((label, index) => [label, index]));
  a.forEach((label, unit) => {
    const [row, column] = [indexes.get(label), indexes.get(b[unit])];
    if (row !== undefined && column !== undefined) addToCell(confusion, row, column, weights?.[unit] ?? 1);
  });
  return confusion;
}

/** Computes Cohen's κ of label lists `a` and `b`, skipping units where either label is null. */
export function computeLabelKappa(
  a: readonly (string | null)[],
  b: readonly (string | null)[],
  weights?: readonly number[],
): Kappa {
  const labels = [...new Set([...a, ...b])].filter((label) => label !== null);
  return computeKappa(tallyLabels(labels, a, b, weights));
}
