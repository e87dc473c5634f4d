import { Inbox } from 'lucide-react';
import { Link, Navigate } from 'react-router';
import { listOwnAudits, type OwnAudit } from '../../../src/api/annotation.ts';
import { useSuspenseEndpoint } from '../../service/queries.ts';
import { formatDateTime, formatNumber } from '../../ui/format.ts';
import { Card, PageHead } from '../../ui/page.tsx';
import { EmptyState } from '../../ui/states.tsx';
import { useOutbox } from './outbox.ts';
import { SaveStatus } from './save-status.tsx';

const buildAuditPath = ({ id }: OwnAudit): string => `/annotate/${encodeURIComponent(id)}`;

function Assignment({ audit }: { audit: OwnAudit }) {
  const answered = audit.labelled + audit.skipped;
  const actions = (
    <>
      <SaveStatus outbox={useOutbox(audit.id)} hasAnswers={false} />
      <Link className={answered < audit.assigned ? 'button primary' : 'button'} to={buildAuditPath(audit)}>
        {answered === 0 ? 'Start' : answered < audit.assigned ? 'Go on' : 'Review'}
      </Link>
    </>
  );
  return (
    <Card
      title={audit.taxonomy.title}
      about={`${formatNumber(answered)} of ${formatNumber(audit.assigned)} answered · ${formatDateTime(audit.created_at)}`}
      actions={actions}
    >
      <progress aria-label="Answered" value={answered} max={audit.assigned} />
    </Card>
  );
}

export function Component() {
  const { audits } = useSuspenseEndpoint(listOwnAudits, {});
  if (audits.length === 1 && audits[0]) return <Navigate to={buildAuditPath(audits[0])} replace />;
  return (
    <div className="stack narrow">
      <PageHead title="Your audits" />
      {audits.map((audit) => (
        <Assignment key={audit.id} audit={audit} />
      ))}
      {audits.length === 0 && <EmptyState icon={Inbox} title="Nothing is assigned to you" />}
    </div>
  );
}
