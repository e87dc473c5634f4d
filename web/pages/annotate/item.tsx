import { useQuery } from '@tanstack/react-query';
import { type ComponentProps, Fragment, useEffect, useState } from 'react';
import { getItem, type ItemContext, type OwnAudit } from '../../../src/api/annotation.ts';
import type { TurnView } from '../../../src/api/browse.ts';
import { buildQueryOptions } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { Prose } from '../../steps/collapsible-text.tsx';
import { Patches } from '../../steps/patch.tsx';
import { TurnCard } from '../../steps/turn.tsx';
import { formatCount } from '../../ui/format.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice } from '../../ui/states.tsx';

const maxLineLength = 200;

/** Short arguments, such as a path, come before a file's content. */
function TurnSummary({ actions, thought }: TurnView) {
  if (actions.length === 0) return <code className="faint">{thought.slice(0, maxLineLength)}</code>;
  return (
    <code>
      {actions.map(({ tool, args }, index) => {
        const values = Object.values(args).filter((value) => typeof value === 'string');
        const text = values.sort((a, b) => a.length - b.length).map((value) => value.slice(0, maxLineLength));
        return (
          <Fragment key={index}>
            <span className="faint">{tool}</span> {text.join(' ').slice(0, maxLineLength)}{' '}
          </Fragment>
        );
      })}
    </code>
  );
}

function EarlierTurn({ turn, loadOutput }: Pick<ComponentProps<typeof TurnCard>, 'turn' | 'loadOutput'>) {
  const [open, setOpen] = useState(false);
  return (
    <li>
      <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        <span className="turn-number">{turn.number}</span>
        <TurnSummary {...turn} />
      </button>
      {open && <TurnCard turn={turn} loadOutput={loadOutput} />}
    </li>
  );
}

export function AnnotationItem({ audit, item }: { audit: OwnAudit; item: ItemContext }) {
  const { unit } = audit.taxonomy;
  const params = { audit: audit.id, position: item.position };
  const last = item.turns.at(-1);
  const fullContext = useQuery({
    ...buildQueryOptions(getItem, { params, query: { turns: last?.number } }),
    enabled: false,
  });
  const { turns } = fullContext.data ?? item;
  const earlier = unit === 'run' ? turns : turns.slice(0, -1);
  const omittedTurnCount = (turns[0]?.number ?? 1) - 1;
  useEffect(() => {
    scrollTo(0, 0);
    // One of a turn's later actions may be below the window.
    document.querySelector('.beside[aria-current] .code')?.scrollIntoView({ block: 'nearest' });
  }, []);

  async function loadOutput({ turn: number, action }: { turn: number; action?: number }): Promise<string> {
    const query = { turns: (last?.number ?? number) - number + 1, whole: true };
    const [turn] = (await createSessionClient().call(getItem, { params, query })).turns;
    return (action === undefined ? turn : turn?.actions[action - 1])?.observation?.text ?? '';
  }

  return (
    <>
      <Card title="Task" about={item.evidence?.outcome && `Outcome: ${item.evidence.outcome}`}>
        <Prose text={item.evidence?.issue ?? item.task} lines={unit === 'run' ? 6 : 2} />
      </Card>
      <Card title={unit === 'run' ? 'Steps' : 'Earlier steps'}>
        <div className="earlier" data-whole-run={audit.taxonomy.answer !== undefined}>
          <ol>
            {omittedTurnCount > 0 && (
              <li>
                <button type="button" className="link" onClick={() => void fullContext.refetch()}>
                  Show {formatCount(omittedTurnCount, 'turn')} before these
                </button>
                <ErrorNotice error={fullContext.error} />
              </li>
            )}
            {earlier.map((turn) => (
              <EarlierTurn key={turn.number} turn={turn} loadOutput={unit === 'run' ? loadOutput : undefined} />
            ))}
            {turns.length <= 1 && unit !== 'run' && <li className="faint">None: this is the first turn.</li>}
          </ol>
        </div>
      </Card>
      {item.evidence && (
        <Patches
          patch={item.evidence.patch}
          gold={item.evidence.gold_patch ?? (audit.taxonomy.answer ? undefined : null)}
        />
      )}
      {unit !== 'run' && last && (
        <Card title={unit === 'turn' ? 'Label this turn' : 'Label the marked action'}>
          <TurnCard turn={last} current={unit === 'turn' || item.unit} loadOutput={loadOutput} />
        </Card>
      )}
    </>
  );
}
