import { CircleAlert, SearchX } from 'lucide-react';
import { Link, useRouteError } from 'react-router';
import { ApiError } from '../../src/api/client.ts';
import { EmptyState } from '../ui/states.tsx';

export function NotFound({ message = 'There is no page at this address.' }: { message?: string }) {
  return (
    <EmptyState wholePage icon={SearchX} title="Not found">
      <title>Not found · Turnmark</title>
      <p>{message}</p>
      <Link className="button" to="/">
        Go to the start
      </Link>
    </EmptyState>
  );
}

export function PageError() {
  const error = useRouteError();
  if (error instanceof ApiError && error.status === 404) return <NotFound message={error.message} />;
  return (
    <EmptyState wholePage icon={CircleAlert} title="This page could not be shown">
      <p role="alert">{error instanceof Error ? error.message : 'The cause is unknown.'}</p>
      <button type="button" className="button" onClick={() => location.reload()}>
        Try again
      </button>
    </EmptyState>
  );
}
