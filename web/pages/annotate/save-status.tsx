import { Check, CircleAlert, CloudOff, LoaderCircle } from 'lucide-react';
import { isRetryableApiError } from '../../service/queries.ts';
import { formatCount } from '../../ui/format.ts';
import { type Outbox, useOutboxState } from './outbox.ts';

interface SaveStatusProps {
  outbox: Outbox;
  hasAnswers: boolean;
  hasUnsavedNote?: boolean;
}

function Status({ outbox, hasAnswers, hasUnsavedNote }: SaveStatusProps) {
  const { unsentCount, conflicts, error } = useOutboxState(outbox);
  if (conflicts.length > 0) {
    return (
      <span className="bad">
        <CircleAlert /> {formatCount(conflicts.length, 'answer')} not saved: changed elsewhere
      </span>
    );
  }
  if (hasUnsavedNote && !error) return <span className="warn">Note not saved yet: press Enter</span>;
  if (unsentCount === 0) {
    return (
      hasAnswers && (
        <span className="good">
          <Check /> Saved
        </span>
      )
    );
  }
  if (!error) {
    return (
      <span className="faint">
        <LoaderCircle className="spin" /> Saving
      </span>
    );
  }
  const kept = `This browser keeps ${formatCount(unsentCount, 'answer')}`;
  return isRetryableApiError(error) ? (
    <span className="warn">
      <CloudOff /> No connection. {kept} until it is back.
    </span>
  ) : (
    <span className="bad">
      <CircleAlert /> {error.message}. {kept}.
      <button type="button" className="link" onClick={() => void outbox.flush()}>
        Send again
      </button>
    </span>
  );
}

export function SaveStatus(props: SaveStatusProps) {
  return (
    <span className="save-status" role="status" aria-label="Answers">
      <Status {...props} />
    </span>
  );
}
