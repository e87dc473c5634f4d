import { Link } from 'react-router';
import type { LabelDetails } from '../../src/api/label-details.ts';
import { buildRunPath, useDataset } from '../service/url.ts';

/** A diagnosis's decisive turn and defect flag, and an answer's quotations, each linked to its turn in `trajectory`. */
export function LabelEvidence({ trajectory, details }: { trajectory: string; details: LabelDetails }) {
  const dataset = useDataset();
  const { decisive_turn: decisiveTurn, task_defect: isDefect, citations } = details;
  const renderTurnLink = (turn: number, text: string) => (
    <Link to={buildRunPath(dataset, trajectory, { turn: String(turn) })}>{text}</Link>
  );
  return (
    <>
      {(decisiveTurn || isDefect) && (
        <div className="row">
          {decisiveTurn && renderTurnLink(decisiveTurn, `Decisive turn ${decisiveTurn}`)}
          {isDefect && <span className="badge warn">Task defect</span>}
        </div>
      )}
      {citations && (
        <ul className="citations">
          {citations.map(({ turn, quote, verified }, index) => (
            <li key={index}>
              {!verified && <span className="badge warn">Unverified</span>}{' '}
              {turn === 0 ? 'Task or patch' : verified ? renderTurnLink(turn, `Turn ${turn}`) : `Turn ${turn}`}:{' '}
              <q>{quote}</q>
            </li>
          ))}
          {citations.length === 0 && (
            <li>
              <span className="badge warn">Unverified</span> No quotation
            </li>
          )}
        </ul>
      )}
    </>
  );
}
