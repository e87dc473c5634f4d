import { sum } from 'es-toolkit';
import type { AgreementResult } from '../../../src/api/agreement.ts';
import { LabelBadge } from '../../labels/label.tsx';
import type { LabelSet } from '../../labels/taxonomies.ts';
import { useQueryParams } from '../../service/url.ts';
import { formatDecimal, formatNumber } from '../../ui/format.ts';
import { Card, Scroller } from '../../ui/page.tsx';
import { clearedCellParams, formatRaterName } from './pair.ts';

/** Opacity is capped at 40% to keep text contrast. */
const getCellColor = (share: number, hue: string): string =>
  `color-mix(in srgb, var(${hue}) ${Math.round(6 + 34 * Math.sqrt(share))}%, transparent)`;

export function ConfusionMatrix({ taxonomy, pair }: { taxonomy: LabelSet; pair: AgreementResult }) {
  const view = useQueryParams();
  const { labels, counts } = pair.confusion;
  const [a, b] = [formatRaterName(pair.a), formatRaterName(pair.b)];

  function renderCell(row: number, column: number) {
    const units = counts[row]?.[column] ?? 0;
    if (units === 0) return <span className="faint">·</span>;
    const cellLabels = { a_label: labels[row], b_label: labels[column] };
    const isSelected = view.get('a_label') === cellLabels.a_label && view.get('b_label') === cellLabels.b_label;
    const share = units / sum(counts.map((cells) => cells[column] ?? 0));
    return (
      <button
        type="button"
        aria-label={`${formatNumber(units)}: ${a} ${cellLabels.a_label}, ${b} ${cellLabels.b_label}`}
        aria-pressed={isSelected}
        style={{ background: getCellColor(share, row === column ? '--accent' : '--warn') }}
        onClick={() => view.set({ ...clearedCellParams, ...(!isSelected && cellLabels) })}
      >
        {formatNumber(units)}
      </button>
    );
  }

  const fractions = counts.flat().some((units) => !Number.isInteger(units));
  const about = [
    `Rows are the labels of ${a}, and columns those of ${b}. Choose a cell to see its units.`,
    fractions && 'Where several people labelled a unit, each counts for an equal part.',
    pair.random && "Precision, recall and F1 use the audit's sampling weights, and the counts do not.",
  ]
    .filter(Boolean)
    .join(' ');
  return (
    <Card title="Confusion matrix" about={about}>
      <Scroller label="Confusion matrix">
        <table className="confusion">
          <thead>
            <tr>
              <td />
              {labels.map((symbol) => (
                <th key={symbol}>
                  <LabelBadge taxonomy={taxonomy} symbol={symbol} />
                </th>
              ))}
              {['Precision', 'Recall', 'F1'].map((score) => (
                <th key={score} className="numeric">
                  {score}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {labels.map((symbol, row) => (
              <tr key={symbol}>
                <th scope="row">
                  <LabelBadge taxonomy={taxonomy} symbol={symbol} />
                </th>
                {labels.map((other, column) => (
                  <td key={other} className="cell">
                    {renderCell(row, column)}
                  </td>
                ))}
                {(['precision', 'recall', 'f1'] as const).map((score) => (
                  <td key={score} className="numeric">
                    {formatDecimal(pair.per_label.find(({ label }) => label === symbol)?.[score] ?? null)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
    </Card>
  );
}
