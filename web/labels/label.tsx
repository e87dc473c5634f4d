import { describeLabel, type LabelSet } from './taxonomies.ts';

interface LabelProps {
  taxonomy: LabelSet;
  symbol: string;
  title?: string;
}

export function LabelBadge({ taxonomy, symbol, title }: LabelProps) {
  const { name, mark, style } = describeLabel(taxonomy, symbol);
  return (
    <span className="label" title={title ?? name}>
      <span className="swatch" style={style} aria-hidden>
        {mark}
      </span>
      <span>{name}</span>
    </span>
  );
}

export function Legend({ taxonomy }: { taxonomy: LabelSet }) {
  return (
    <ul className="legend" aria-label={taxonomy.title}>
      {taxonomy.labels.map(({ symbol, meaning }) => (
        <li key={symbol}>
          <LabelBadge taxonomy={taxonomy} symbol={symbol} title={meaning} />
        </li>
      ))}
    </ul>
  );
}
