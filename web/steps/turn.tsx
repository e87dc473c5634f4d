import type { ReactNode } from 'react';
import type { TurnView } from '../../src/api/browse.ts';
import { ActionView } from './action.tsx';
import { Prose } from './collapsible-text.tsx';
import { Output } from './output.tsx';

interface TurnProps {
  turn: TurnView;
  /** True to highlight the turn, or the number of the action to highlight. */
  current?: boolean | number;
  turnAside?: ReactNode;
  renderActionAside?: (number: number) => ReactNode;
  /** `action` counts within the turn. */
  loadOutput?: (location: { turn: number; action?: number }) => Promise<string>;
}

function AsideLayout({ aside, current, children }: { aside?: ReactNode; current?: boolean; children: ReactNode }) {
  return (
    <div className="beside" aria-current={current ? 'step' : undefined}>
      <div className="stack tight">{children}</div>
      {aside !== undefined && <div className="aside">{aside}</div>}
    </div>
  );
}

export function TurnCard({ turn, current, turnAside, renderActionAside, loadOutput }: TurnProps) {
  const { number, thought, actions, observation } = turn;
  const createOutputLoader = (action?: number) => loadOutput && (() => loadOutput({ turn: number, action }));
  const blank = renderActionAside && null;
  return (
    <article className="turn" aria-label={`Turn ${number}`} aria-current={current === true ? 'step' : undefined}>
      <span className="turn-number">{number}</span>
      <AsideLayout aside={turnAside}>
        {thought.trim() && (
          <AsideLayout aside={blank}>
            <Prose text={thought} lines={3} />
          </AsideLayout>
        )}
        {actions.map((action, offset) => {
          const unit = turn.first_action + offset;
          return (
            <AsideLayout key={unit} aside={renderActionAside?.(unit)} current={current === unit}>
              <ActionView action={action} loadFullOutput={createOutputLoader(offset + 1)} />
            </AsideLayout>
          );
        })}
        {actions.length === 0 && <p className="faint">No action</p>}
        {observation && (
          <AsideLayout aside={blank}>
            <div className="action">
              <Output output={observation} loadFullOutput={createOutputLoader()} />
            </div>
          </AsideLayout>
        )}
      </AsideLayout>
    </article>
  );
}
