import type { ReactNode } from 'react';
import type { Rating } from '../../../src/api/browse.ts';
import { LabelBadge } from '../../labels/label.tsx';
import { LabelEvidence } from '../../labels/label-details.tsx';
import type { LabelSet } from '../../labels/taxonomies.ts';

export const formatRaterTitle = ({ rater, adjudicated }: Rating): string => (adjudicated ? `${rater}, ruling` : rater);

export function isDisputed(ratings: Rating[], unit: number): boolean {
  return new Set(ratings.flatMap(({ labels }) => labels[unit - 1] ?? [])).size > 1;
}

interface VerdictProps {
  taxonomy: LabelSet;
  rater: string;
  symbol: string | null | undefined;
  reason: string | null | undefined;
  children?: ReactNode;
}

export function VerdictView({ taxonomy, rater, symbol, reason, children }: VerdictProps) {
  return (
    <li>
      <small title={rater}>{rater}</small>
      {symbol ? <LabelBadge taxonomy={taxonomy} symbol={symbol} /> : <span className="faint">No label</span>}
      {reason && <p>{reason}</p>}
      {children}
    </li>
  );
}

interface VerdictsProps {
  taxonomy: LabelSet;
  ratings: Rating[];
  unit: number;
  /** The run's id. With it, a diagnosis or quotations are shown too. */
  trajectory?: string;
}

/** Lists each rater's label for `unit`. Missing labels are shown only for automated raters. */
export function Verdicts({ taxonomy, ratings, unit, trajectory }: VerdictsProps) {
  return (
    <ul className="verdicts">
      {ratings
        .filter(({ kind, labels }) => kind !== 'human' || labels[unit - 1])
        .map((rating) => (
          <VerdictView
            key={formatRaterTitle(rating)}
            taxonomy={taxonomy}
            rater={formatRaterTitle(rating)}
            symbol={rating.labels[unit - 1]}
            reason={rating.reasons[unit - 1]}
          >
            {trajectory && rating.details && <LabelEvidence trajectory={trajectory} details={rating.details} />}
          </VerdictView>
        ))}
      {isDisputed(ratings, unit) && (
        <li className="dispute">
          <span className="badge warn">Raters disagree</span>
        </li>
      )}
    </ul>
  );
}
