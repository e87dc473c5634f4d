import { clamp, range } from 'es-toolkit';
import { memo, useEffect, useEffectEvent, useMemo } from 'react';
import { useLocation } from 'react-router';
import { getOutput, type getRun, getTurns, type Rating, type TurnView } from '../../../src/api/browse.ts';
import type { EndpointResponse } from '../../../src/api/endpoint.ts';
import { Legend } from '../../labels/label.tsx';
import type { LabelSet } from '../../labels/taxonomies.ts';
import { usePages } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { useQueryParams } from '../../service/url.ts';
import { TurnCard } from '../../steps/turn.tsx';
import { formatCount } from '../../ui/format.ts';
import { ErrorNotice } from '../../ui/states.tsx';
import { useKeys } from '../../ui/use-keys.ts';
import { useSize } from '../../ui/use-size.ts';
import { useVirtualList } from '../../ui/use-virtual-list.ts';
import { JumpStrips } from './jump-strips.tsx';
import { useReveal } from './use-reveal.ts';
import { isDisputed, Verdicts } from './verdicts.tsx';

export type Run = EndpointResponse<typeof getRun>;
export type RunParams = { dataset: string; id: string };

/** A turn with no action has the same first action as the next, so the last such turn is the one that holds it. */
export const findActionTurnIndex = (run: Run, action: number): number =>
  run.first_actions.findLastIndex((first) => first <= action);

/** Undefined unless the admin has asked for unmasked text, so that the default queries share the prefetched cache keys. */
export type CredentialsRequest = { show_credentials: true } | undefined;

export const createOutputLoader =
  (params: RunParams, credentials?: CredentialsRequest) => async (query: { turn: number; action?: number }) =>
    (await createSessionClient().call(getOutput, { params, query: { ...query, ...credentials } })).text;

/** Runs up to this length are rendered without virtualisation, so that in-page search covers them. */
export const turnsPerPage = 100;
const turnHeight = 220;
const topBarHeight = 48;

interface StepsProps {
  params: RunParams;
  credentials: CredentialsRequest;
  run: Run;
  /** Undefined if no rater has step labels. */
  taxonomy: LabelSet | undefined;
  ratings: Rating[];
}

interface StepProps extends Omit<StepsProps, 'run'> {
  turn: TurnView;
  /** The chosen unit, if it is in this turn. */
  chosen: number | undefined;
}

const Step = memo(function Step({ params, credentials, taxonomy, ratings, turn, chosen }: StepProps) {
  const verdicts = taxonomy && ((unit: number) => <Verdicts taxonomy={taxonomy} ratings={ratings} unit={unit} />);
  const labelled =
    taxonomy?.unit === 'action'
      ? { current: chosen, renderActionAside: verdicts }
      : { current: chosen !== undefined, turnAside: verdicts?.(turn.number) };
  return <TurnCard turn={turn} loadOutput={createOutputLoader(params, credentials)} {...labelled} />;
});

export function StepList({ params, credentials, run, taxonomy, ratings }: StepsProps) {
  const view = useQueryParams();
  const byAction = taxonomy?.unit === 'action';
  const units = byAction ? run.actions : run.turns;
  const diagnosis = run.ratings.find(({ details }) => details?.decisive_turn)?.details;
  const linkedTurn = Math.trunc(Number(view.get('turn') ?? diagnosis?.decisive_turn)) || 0;
  const getFirstUnit = (turn: number) => (byAction ? (run.first_actions[turn - 1] ?? 0) : turn);
  /** 0 if no unit is selected. */
  const chosen = clamp(Math.trunc(Number(view.get('unit'))) || getFirstUnit(linkedTurn), 0, units);
  const getTurnIndex = (unit: number) => (byAction ? findActionTurnIndex(run, unit) : unit - 1);

  const bar = useSize();
  const stickyHeaderHeight = topBarHeight + bar.height;
  const overscan = run.turns <= turnsPerPage ? run.turns : 4;
  const list = useVirtualList({ count: run.turns, itemHeight: turnHeight, overscan, stickyHeaderHeight });
  const pages = usePages(getTurns, list.indexes, {
    pageSize: turnsPerPage,
    buildInput: (query) => ({ params, query: { ...query, ...credentials } }),
    getItems: ({ turns }) => turns,
  });

  const chosenIndex = chosen > 0 ? getTurnIndex(chosen) : -1;
  const isRendered = (index: number) => list.indexes.includes(index) && pages.getItem(index) !== undefined;
  const revealAgain = useReveal({
    chosen,
    headerHeight: stickyHeaderHeight,
    isRendered: isRendered(chosenIndex) && isRendered(Math.max(chosenIndex - 1, 0)),
    scrollToEstimate: list.isMeasured
      ? () => list.virtualizer.scrollToIndex(chosenIndex, { align: 'start' })
      : undefined,
    cancelScroll: list.virtualizer.cancelScroll,
  });

  // A link to the turn that is already selected must scroll to it too.
  const revealLinkedTurn = useEffectEvent(() => view.get('turn') && revealAgain());
  const locationKey = useLocation().key;
  useEffect(() => void revealLinkedTurn(), [locationKey]);

  /** Returns the selected unit if it is visible, otherwise the first visible unit. */
  function getScrollPosition() {
    const getIndexAtOffset = (y: number) => list.virtualizer.getVirtualItemForOffset(scrollY + y)?.index ?? 0;
    const firstInView = getIndexAtOffset(stickyHeaderHeight + 1);
    if (chosenIndex >= firstInView && chosenIndex <= getIndexAtOffset(innerHeight))
      return { current: chosen, passed: chosen };
    const current = Math.min(byAction ? (run.first_actions[firstInView] ?? 1) : firstInView + 1, units);
    return { current, passed: current - 1 };
  }
  const { current } = getScrollPosition();

  const disputed = useMemo(() => range(1, units + 1).filter((unit) => isDisputed(ratings, unit)), [ratings, units]);
  const jumpToUnit = (unit: number) => (unit === chosen ? revealAgain() : view.set({ unit: String(unit), turn: '' }));
  function jumpToNextDispute(): void {
    const { passed } = getScrollPosition();
    const next = disputed.find((unit) => unit > passed) ?? disputed[0];
    if (next !== undefined) jumpToUnit(next);
  }
  // A key event can precede the render that follows a scroll, so each handler reads the position itself.
  useKeys({
    j: () => jumpToUnit(Math.min(getScrollPosition().passed + 1, units)),
    k: () => jumpToUnit(Math.max(getScrollPosition().current - 1, 1)),
    d: jumpToNextDispute,
  });

  return (
    <section className="steps" aria-label="Steps" data-raters={Math.min(ratings.length, 3)}>
      <div className="steps-bar" ref={bar.ref}>
        {taxonomy && <JumpStrips {...{ taxonomy, ratings, disputed, units, current, jump: jumpToUnit }} />}
        <div className="row">
          {taxonomy ? <Legend taxonomy={taxonomy} /> : <span className="faint">Nobody has labelled these steps.</span>}
          <span className="row end faint">
            {disputed.length > 0 && (
              <button type="button" className="button quiet small" onClick={jumpToNextDispute}>
                <kbd>D</kbd> Next of {formatCount(disputed.length, 'disagreement')}
              </button>
            )}
            <kbd>J</kbd> next <kbd>K</kbd> previous
          </span>
        </div>
        {diagnosis && (
          <p>
            <button
              type="button"
              className="link"
              onClick={() => jumpToUnit(getFirstUnit(diagnosis.decisive_turn ?? 0))}
            >
              Decisive turn {diagnosis.decisive_turn}
            </button>{' '}
            {diagnosis.cause}
          </p>
        )}
        <ErrorNotice error={pages.failed?.error ?? null} retry={pages.failed?.refetch} />
      </div>
      <div ref={list.ref} style={{ paddingTop: list.before, paddingBottom: list.after }}>
        {list.indexes.map((index) => {
          const turn = pages.getItem(index);
          return (
            <div key={index} data-index={index} ref={list.virtualizer.measureElement}>
              {turn ? (
                <Step
                  {...{ params, credentials, taxonomy, ratings, turn }}
                  chosen={index === chosenIndex ? chosen : undefined}
                />
              ) : (
                <div className="turn faint" style={{ height: turnHeight }}>
                  <span className="turn-number">{index + 1}</span> Loading
                </div>
              )}
            </div>
          );
        })}
      </div>
    </section>
  );
}
