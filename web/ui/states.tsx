import type { UseQueryResult } from '@tanstack/react-query';
import { CircleAlert, Info, LoaderCircle, type LucideIcon, TriangleAlert } from 'lucide-react';
import type { ReactNode } from 'react';
import { nameControls } from './option-labels.ts';

export function Loading({ children = 'Loading' }: { children?: ReactNode }) {
  return (
    <p className="loading" role="status">
      <LoaderCircle className="spin" /> {children}
    </p>
  );
}

const noticeIcons = { info: Info, warn: TriangleAlert, bad: CircleAlert };

export function Notice({ tone = 'info', children }: { tone?: keyof typeof noticeIcons; children: ReactNode }) {
  const Icon = noticeIcons[tone];
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : undefined}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

export function ErrorNotice({ error, retry }: { error: Error | null; retry?: () => unknown }) {
  if (!error) return null;
  return (
    <Notice tone="bad">
      {nameControls(error.message)}{' '}
      {retry && (
        <button type="button" className="link" onClick={() => retry()}>
          Try again
        </button>
      )}
    </Notice>
  );
}

interface EmptyStateProps {
  icon: LucideIcon;
  title: string;
  wholePage?: boolean;
  children?: ReactNode;
}

export function EmptyState({ icon: Icon, title, wholePage, children }: EmptyStateProps) {
  return (
    <div className="empty">
      <Icon />
      {wholePage ? <h1>{title}</h1> : <h2>{title}</h2>}
      {children}
    </div>
  );
}

/** Renders a query's data, loading state or error. Placeholder data is marked `aria-busy`. */
export function QueryResult<Data>({
  call,
  children,
}: {
  call: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}) {
  return (
    <>
      <ErrorNotice error={call.error} retry={call.refetch} />
      {call.isPending && <Loading />}
      {call.data !== undefined && (
        <div className="stack" aria-busy={call.isPlaceholderData}>
          {children(call.data)}
        </div>
      )}
    </>
  );
}
