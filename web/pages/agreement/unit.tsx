import { type MouseEvent, useState } from 'react';
import { Link } from 'react-router';
import { adjudicateUnit, type ComparedUnit } from '../../../src/api/agreement.ts';
import { getRun, getTurns } from '../../../src/api/browse.ts';
import { formatSetting } from '../../../src/charts/setting-text.ts';
import { LabelBadge } from '../../labels/label.tsx';
import { type LabelSet, listFixedLabels } from '../../labels/taxonomies.ts';
import { TurnInput } from '../../labels/turn-input.tsx';
import { useEndpoint, useEndpointMutation } from '../../service/queries.ts';
import { buildRunPath, useDataset } from '../../service/url.ts';
import { TurnCard } from '../../steps/turn.tsx';
import { ErrorNotice, QueryResult } from '../../ui/states.tsx';
import { createOutputLoader, findActionTurnIndex } from '../run/steps.tsx';
import { VerdictView } from '../run/verdicts.tsx';

interface UnitProps {
  taxonomy: LabelSet;
  unit: ComparedUnit;
}

function Step({ taxonomy, unit: { trajectory: id, unit } }: UnitProps) {
  const params = { dataset: useDataset(), id };
  const byAction = taxonomy.unit === 'action';
  const run = useEndpoint(getRun, { params }, { enabled: byAction });
  const offset = byAction ? run.data && findActionTurnIndex(run.data, unit) : unit - 1;
  const turns = useEndpoint(getTurns, { params, query: { offset, limit: 1 } }, { enabled: offset !== undefined });
  if (run.error) return <ErrorNotice error={run.error} retry={run.refetch} />;
  return (
    <QueryResult call={turns}>
      {({ turns: [turn] }) =>
        turn && <TurnCard turn={turn} current={byAction && unit} loadOutput={createOutputLoader(params)} />
      }
    </QueryResult>
  );
}

interface ComparedUnitRowProps extends UnitProps {
  onAdjudicated: (adjudicated: ComparedUnit['adjudicated']) => void;
}

export function ComparedUnitRow({ taxonomy, unit, onAdjudicated }: ComparedUnitRowProps) {
  const dataset = useDataset();
  const adjudication = useEndpointMutation(adjudicateUnit, ({ adjudicated }) => onAdjudicated(adjudicated));
  const adjudicatedLabel = unit.adjudicated?.label;
  const [note, setNote] = useState(unit.adjudicated?.note ?? '');
  const isNoteChanged = note.trim() !== (unit.adjudicated?.note ?? '');
  const isStep = taxonomy.unit !== 'run';
  const linkParams = isStep
    ? { taxonomy: taxonomy.id, unit: String(unit.unit) }
    : taxonomy.answer
      ? {}
      : { tab: 'patches' };

  /** A null `label` withdraws the adjudication. */
  const saveRuling = (label: string | null) =>
    adjudication.mutate({
      params: { dataset },
      body: { trajectory: unit.trajectory, taxonomy: taxonomy.id, unit: unit.unit, label, note },
    });
  /** Ignores the second click of a double click. */
  const createClickHandler = (label: string | null) => (event: MouseEvent) => {
    if (event.detail <= 1) saveRuling(label);
  };
  return (
    <div className="unit">
      <div className="stack tight">
        <p>
          <Link to={buildRunPath(dataset, unit.trajectory, linkParams)}>
            {unit.name}
            {isStep && `, ${taxonomy.unit} ${unit.unit}`}
          </Link>{' '}
          <span className="faint">{formatSetting(unit.setting)}</span>
        </p>
        {isStep && <Step taxonomy={taxonomy} unit={unit} />}
      </div>
      <div className="stack">
        <ul className="verdicts">
          {unit.labels.map(({ rater, label, note }, index) => (
            <VerdictView key={index} taxonomy={taxonomy} rater={rater} symbol={label} reason={note} />
          ))}
          {unit.skips.map(({ rater, note: skipNote }, index) => (
            <VerdictView key={`skip ${index}`} taxonomy={taxonomy} rater={rater} symbol={null} reason={skipNote} />
          ))}
        </ul>
        <small>{unit.adjudicated ? `Ruled by ${unit.adjudicated.by}` : 'Your ruling'}</small>
        <div className="row" role="group" aria-label="Ruling">
          {taxonomy.answer === 'step' && <TurnInput label={adjudicatedLabel} onSubmit={saveRuling} />}
          {listFixedLabels(taxonomy).map(({ symbol }) => (
            <button
              key={symbol}
              type="button"
              className="button small"
              aria-pressed={symbol === adjudicatedLabel}
              onClick={createClickHandler(symbol)}
            >
              <LabelBadge taxonomy={taxonomy} symbol={symbol} />
            </button>
          ))}
        </div>
        <textarea
          aria-label="Note on the ruling"
          placeholder="Note, saved with the ruling"
          rows={1}
          maxLength={4_000}
          value={note}
          onChange={({ target }) => setNote(target.value)}
        />
        {adjudicatedLabel !== undefined && (
          <div className="row">
            {isNoteChanged && (
              <button type="button" className="button small primary" onClick={createClickHandler(adjudicatedLabel)}>
                Save note
              </button>
            )}
            <button type="button" className="link end" onClick={createClickHandler(null)}>
              Withdraw ruling
            </button>
          </div>
        )}
        <ErrorNotice error={adjudication.error} />
      </div>
    </div>
  );
}
