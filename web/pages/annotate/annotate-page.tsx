import { useQueries, useQuery } from '@tanstack/react-query';
import { CircleCheck } from 'lucide-react';
import { useState } from 'react';
import { useParams } from 'react-router';
import { getItem, getQueue, listOwnAudits, type OwnAudit, type QueueItem } from '../../../src/api/annotation.ts';
import { describeAnswer } from '../../../src/util/answer-version.ts';
import { LabelBadge } from '../../labels/label.tsx';
import { buildQueryOptions, isRetryableApiError, useSuspenseEndpoint } from '../../service/queries.ts';
import { NotFound } from '../../shell/error-pages.tsx';
import { formatCount, formatNumber } from '../../ui/format.ts';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState, Notice, QueryResult } from '../../ui/states.tsx';
import { useKeys } from '../../ui/use-keys.ts';
import { AnswerPanel } from './answer-panel.tsx';
import { AnnotationItem } from './item.tsx';
import { type Outbox, useOutbox, useOutboxState } from './outbox.ts';
import { SaveStatus } from './save-status.tsx';
import { type AnnotationQueue, listUnansweredPositions, useAnnotationQueue } from './use-annotation-queue.ts';

const prefetchCount = 8;
const contextTurnCount = 60;

function buildItemQuery(audit: string, position: number) {
  const options = buildQueryOptions(getItem, { params: { audit, position }, query: { turns: contextTurnCount } });
  return { ...options, staleTime: Infinity, gcTime: 60_000 };
}

function Finished({ queue }: { queue: AnnotationQueue }) {
  const skipped = queue.items.filter((item) => item.skipped);
  const [unanswered] = listUnansweredPositions(queue.items, 0);
  const revisit = unanswered ?? skipped[0]?.position;
  return (
    <EmptyState icon={CircleCheck} title={unanswered ? 'That was the last item' : 'You have answered every item'}>
      <p>
        {formatCount(queue.items.filter(({ label }) => label !== null).length, 'label')} and{' '}
        {formatNumber(skipped.length)} skipped. You can still go back and change any of them.
      </p>
      {revisit && (
        <button type="button" className="button" onClick={() => queue.goTo(revisit)}>
          Go to the first {unanswered ? 'unanswered' : 'skipped'} item
        </button>
      )}
    </EmptyState>
  );
}

function Conflicts({ outbox, queue }: { outbox: Outbox; queue: AnnotationQueue }) {
  return useOutboxState(outbox).conflicts.map((conflict) => (
    <Notice key={conflict.position} tone="bad">
      <p>
        Item {formatNumber(conflict.position)} was changed in another tab or sheet. It has{' '}
        {describeAnswer(conflict.stored)}, and you gave it {describeAnswer(conflict.unsent)} here.
      </p>
      <div className="row">
        <button
          type="button"
          className="button small"
          onClick={({ detail }) => detail > 1 || queue.resolveConflict(conflict, 'stored')}
        >
          Keep the stored answer
        </button>
        <button
          type="button"
          className="button small"
          onClick={({ detail }) => detail > 1 || queue.resolveConflict(conflict, 'unsent')}
        >
          Overwrite it
        </button>
      </div>
    </Notice>
  ));
}

function Annotation({ audit, start, outbox }: { audit: OwnAudit; start: QueueItem[]; outbox: Outbox }) {
  const { taxonomy } = audit;
  const queue = useAnnotationQueue(start, outbox);
  const { items, item, position, lastAnswered } = queue;
  const unanswered = listUnansweredPositions(items, position);
  const context = useQuery({
    ...buildItemQuery(audit.id, position),
    enabled: item !== undefined,
    refetchInterval: ({ state }) => state.error !== null && isRetryableApiError(state.error) && 2_000,
  });
  // Prefetching removes latency between items and covers short outages.
  const prefetched = unanswered.filter((other) => other !== position).slice(0, prefetchCount);
  useQueries({
    queries: prefetched.map((other) => ({ ...buildItemQuery(audit.id, other), enabled: !context.isPending })),
    combine: () => null,
  });
  useKeys({
    ArrowLeft: () => queue.goTo(position - 1),
    ArrowRight: () => queue.goTo(position + 1),
    Backspace: ({ repeat }) => repeat || queue.undo(),
  });

  const answered = items.length - unanswered.length;
  const progress = (
    <span className="row">
      <progress aria-label="Answered" value={answered} max={items.length} /> {formatNumber(answered)} answered
    </span>
  );
  return (
    <>
      <PageHead
        title={item ? `Item ${formatNumber(position)} of ${formatNumber(items.length)}` : taxonomy.title}
        about={progress}
      >
        {lastAnswered && (
          <span className="row">
            <span className="faint">Item {formatNumber(lastAnswered.position)}:</span>
            {lastAnswered.label ? <LabelBadge taxonomy={taxonomy} symbol={lastAnswered.label} /> : 'skipped'}
          </span>
        )}
        <SaveStatus
          outbox={outbox}
          hasAnswers={answered > 0 || lastAnswered !== undefined}
          hasUnsavedNote={queue.hasUnsavedNote}
        />
      </PageHead>
      <Conflicts outbox={outbox} queue={queue} />
      <div className="annotation">
        <div className="stack">
          {item ? (
            <QueryResult call={context}>
              {(itemContext) => <AnnotationItem key={position} audit={audit} item={itemContext} />}
            </QueryResult>
          ) : (
            <Finished queue={queue} />
          )}
        </div>
        <AnswerPanel
          maxTurn={context.data?.turns.at(-1)?.number}
          audit={audit}
          queue={queue}
          ready={item !== undefined && context.data !== undefined}
        />
      </div>
    </>
  );
}

function AuditAnnotation({ audit }: { audit: OwnAudit }) {
  const outbox = useOutbox(audit.id);
  // Read before the queue is fetched, so that an answer sent concurrently appears in at least one of the two.
  const [unsent] = useState(outbox.readUnsent);
  const queue = useQuery({
    ...buildQueryOptions(getQueue, { params: { audit: audit.id } }),
    staleTime: Infinity,
    gcTime: 0,
  });
  return (
    <QueryResult call={queue}>
      {({ items }) => (
        <Annotation
          audit={audit}
          outbox={outbox}
          start={items.map((item) => ({ ...item, ...unsent.get(item.position) }))}
        />
      )}
    </QueryResult>
  );
}

export function Component() {
  const { audit: id } = useParams();
  const audit = useSuspenseEndpoint(listOwnAudits, {}).audits.find((candidate) => candidate.id === id);
  return audit ? <AuditAnnotation key={id} audit={audit} /> : <NotFound message="No such audit is assigned to you." />;
}
