import { union } from 'es-toolkit';
import { X } from 'lucide-react';
import { formatSettingValue } from '../../src/charts/setting-text.ts';
import { useOverview } from '../service/use-overview.ts';
import { type Option, ToolbarSelect } from './controls.tsx';
import { ExpressionInput } from './expression-input.tsx';
import { formatHeading } from './format.ts';

const outcomes = ['resolved', 'unresolved', 'unknown'].map((value) => ({ value, name: formatHeading(value) }));

interface WhereProps {
  /** Conditions in the selection language. */
  where: string[];
  onChange: (where: string[]) => void;
  byOutcome?: boolean;
}

/** A select for each varying setting key, and an input for other conditions, each of which gets a button that removes it. */
export function WhereFilters({ where, onChange, byOutcome }: WhereProps) {
  const filters = new Map<string, Option[]>(byOutcome ? [['outcome', outcomes]] : []);
  const { varying, keys } = useOverview();
  for (const { key, values } of varying) {
    const options = values.map((value) => ({ value: String(value), name: formatSettingValue(key, value) }));
    filters.set(key, options);
  }
  const findPair = (key: string) => where.find((pair) => pair.startsWith(`${key}=`));
  const selectedPairs = [...filters.keys()].map(findPair);
  const omitPair = (removedPair: string | undefined) => where.filter((pair) => pair !== removedPair);
  return (
    <>
      {[...filters].map(([key, options]) => (
        <ToolbarSelect
          key={key}
          label={formatHeading(key)}
          none="All"
          value={findPair(key)?.slice(key.length + 1)}
          options={options}
          onChange={(value) => onChange([...omitPair(findPair(key)), ...(value ? [`${key}=${value}`] : [])])}
        />
      ))}
      <ExpressionInput
        label="Add a condition"
        placeholder="Condition: task=django*"
        suggestions={keys.map(({ key }) => (key.includes('~') ? key.replace('PATTERN', '') : `${key}=`))}
        onAdd={(condition) => onChange(union(where, [condition]))}
      />
      {where
        .filter((pair) => !selectedPairs.includes(pair))
        .map((pair) => (
          <button key={pair} type="button" className="button" title="Remove" onClick={() => onChange(omitPair(pair))}>
            {pair} <X />
          </button>
        ))}
    </>
  );
}
