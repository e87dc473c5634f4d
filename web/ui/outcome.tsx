import { Check, X } from 'lucide-react';
import type { RunMetadataView } from '../../src/api/fields.ts';

export function OutcomeBadge({ outcome }: Pick<RunMetadataView, 'outcome'>) {
  if (outcome === null) return <span className="faint">Unknown</span>;
  return outcome === 'resolved' ? (
    <span className="outcome good">
      <Check /> Resolved
    </span>
  ) : (
    <span className="outcome bad">
      <X /> Unresolved
    </span>
  );
}
