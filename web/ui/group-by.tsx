import { union, xor } from 'es-toolkit';
import { useOverview } from '../service/use-overview.ts';
import { Toggles } from './controls.tsx';
import { ExpressionInput } from './expression-input.tsx';
import { formatHeading } from './format.ts';

/** Selects the keys to group by. An empty list means the default, so deselecting the last key restores it. */
export function GroupBy({ by, onChange }: { by: string[]; onChange: (by: string[]) => void }) {
  const { varying, keys } = useOverview();
  const shownKeys = union(
    varying.map(({ key }) => key),
    by,
  );
  return (
    <span className="row">
      <span className="faint">By</span>
      {shownKeys.length > 0 && (
        <Toggles
          label="Divide by"
          pressed={by}
          options={shownKeys.map((key) => ({ value: key, name: formatHeading(key) }))}
          onChange={(key) => onChange(xor(by, [key]))}
        />
      )}
      <ExpressionInput
        label="Add a grouping key"
        placeholder="Other key: outcome"
        suggestions={keys.map(({ key }) => key.replace('PATTERN', '')).filter((key) => !shownKeys.includes(key))}
        onAdd={(key) => onChange(union(by, [key]))}
      />
    </span>
  );
}
