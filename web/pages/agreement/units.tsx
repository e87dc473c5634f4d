import { keepPreviousData, useQuery } from '@tanstack/react-query';
import { useEffect, useEffectEvent, useRef } from 'react';
import { type AgreementResult, type ComparedUnit, listComparedUnits } from '../../../src/api/agreement.ts';
import { describeLabel, type LabelSet } from '../../labels/taxonomies.ts';
import { buildQueryOptions, queryClient } from '../../service/queries.ts';
import { useDataset, useQueryParams } from '../../service/url.ts';
import { Toggles } from '../../ui/controls.tsx';
import { formatNumber } from '../../ui/format.ts';
import { Card } from '../../ui/page.tsx';
import { QueryResult } from '../../ui/states.tsx';
import { clearedCellParams, formatRaterName, useLabelScope } from './pair.ts';
import { ComparedUnitRow } from './unit.tsx';

const limit = 10;
const states = [
  { value: '', name: 'All' },
  { value: 'true', name: 'Without a ruling' },
];

/** The units of the chosen cell, or else all on which the pair disagrees. */
export function ComparedUnits({ taxonomy, pair: { a, b } }: { taxonomy: LabelSet; pair: AgreementResult }) {
  const view = useQueryParams();
  const [a_label, b_label, open] = [view.get('a_label'), view.get('b_label'), view.get('open') ?? ''];
  const offset = Math.max(Math.trunc(Number(view.get('offset'))) || 0, 0);
  const query = buildQueryOptions(listComparedUnits, {
    params: { dataset: useDataset() },
    query: { ...useLabelScope(), taxonomy: taxonomy.id, a, b, a_label, b_label, open: open === 'true', offset, limit },
  });
  // Never refetched while displayed: removing an adjudicated unit would move an unread one under the pointer.
  const units = useQuery({ ...query, staleTime: 'static', gcTime: 0, placeholderData: keepPreviousData });
  function updateUnit({ trajectory, unit: unitNumber }: ComparedUnit, adjudicated: ComparedUnit['adjudicated']): void {
    queryClient.setQueryData(query.queryKey, (response) => {
      return (
        response && {
          ...response,
          units: response.units.map((unit) =>
            unit.trajectory === trajectory && unit.unit === unitNumber ? { ...unit, adjudicated } : unit,
          ),
        }
      );
    });
  }

  const goToOffset = (targetOffset: number) => view.set({ offset: targetOffset > 0 ? String(targetOffset) : '' });
  const total = units.isPlaceholderData ? undefined : units.data?.total;
  const isPastEnd = total !== undefined && offset > 0 && offset >= total;
  const goToLastPage = useEffectEvent(() => goToOffset(Math.floor(((total ?? 0) - 1) / limit) * limit));
  useEffect(() => {
    if (isPastEnd) goToLastPage();
  }, [isPastEnd]);

  const top = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (a_label || offset > 0) top.current?.scrollIntoView({ block: 'nearest' });
  }, [a_label, b_label, offset]);

  /** Adjudicated units leave the open list, so the next page starts earlier by their count. */
  function showNextPage(displayed: ComparedUnit[]): void {
    const remainingCount = displayed.filter(({ adjudicated }) => !open || !adjudicated).length;
    if (remainingCount > 0) goToOffset(offset + remainingCount);
    else void units.refetch();
  }

  const describeRating = (rater: string, symbol: string) =>
    `${formatRaterName(rater)}: ${describeLabel(taxonomy, symbol).name}`;
  const actions = (
    <>
      {a_label && (
        <button type="button" className="link" onClick={() => view.set(clearedCellParams)}>
          All disagreements
        </button>
      )}
      <Toggles
        label="Units"
        pressed={[open]}
        options={states}
        onChange={(value) => view.set({ open: value, offset: '' })}
      />
    </>
  );
  return (
    <div className="units">
      <div ref={top} className="units-top" />
      <Card
        title={a_label && b_label ? `${describeRating(a, a_label)}; ${describeRating(b, b_label)}` : 'Disagreements'}
        about="A ruling is stored apart. It changes nobody's label, and never counts as blind."
        actions={actions}
      >
        <QueryResult call={units}>
          {(response) => (
            <>
              {response.units.map((unit) => (
                <ComparedUnitRow
                  key={`${unit.trajectory} ${unit.unit}`}
                  taxonomy={taxonomy}
                  unit={unit}
                  onAdjudicated={(adjudicated) => updateUnit(unit, adjudicated)}
                />
              ))}
              <div className="row">
                <span className="faint">
                  {response.total === 0 && 'There are none.'}
                  {response.units.length > 0 &&
                    `${formatNumber(offset + 1)}–${formatNumber(offset + response.units.length)} of ${formatNumber(response.total)}`}
                </span>
                {(offset > 0 || response.total > limit) && (
                  <>
                    <button
                      type="button"
                      className="button"
                      disabled={offset === 0}
                      onClick={() => goToOffset(offset - limit)}
                    >
                      Previous
                    </button>
                    <button
                      type="button"
                      className="button"
                      disabled={offset + limit >= response.total}
                      onClick={() => showNextPage(response.units)}
                    >
                      Next
                    </button>
                  </>
                )}
              </div>
            </>
          )}
        </QueryResult>
      </Card>
    </div>
  );
}
