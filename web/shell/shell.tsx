import { useQuery } from '@tanstack/react-query';
import { Suspense, useEffect } from 'react';
import { Navigate, Outlet, ScrollRestoration, useNavigation } from 'react-router';
import { ApiError } from '../../src/api/client.ts';
import { getCaller } from '../../src/api/tokens.ts';
import { buildQueryOptions, useSuspenseEndpoint } from '../service/queries.ts';
import { getCurrentToken, persistToken, setTabToken } from '../service/session.ts';
import { Field } from '../ui/controls.tsx';
import { getFormText } from '../ui/forms.ts';
import { ErrorNotice, Loading } from '../ui/states.tsx';
import mark from './mark.svg';
import { TopBar } from './top-bar.tsx';

function SignedIn() {
  const { data: caller, error, refetch } = useQuery(buildQueryOptions(getCaller, {}));
  const isNavigating = useNavigation().state === 'loading';
  useEffect(() => caller && persistToken(caller.role), [caller]);

  if (error instanceof ApiError && error.status === 401) return <SignIn refusal={error} />;
  if (!caller) return <main>{error ? <ErrorNotice error={error} retry={refetch} /> : <Loading />}</main>;
  return (
    <>
      <TopBar caller={caller} />
      <main id="content" tabIndex={-1} aria-busy={isNavigating}>
        <Suspense fallback={<Loading />}>
          <Outlet />
        </Suspense>
      </main>
      {/* Every URL that is typed or pasted has the key "default", and would inherit another page's offset. */}
      <ScrollRestoration getKey={({ key, pathname, search }) => (key === 'default' ? pathname + search : key)} />
    </>
  );
}

export function Shell() {
  return getCurrentToken() ? <SignedIn /> : <SignIn refusal={null} />;
}

export function AdminRoute() {
  return useSuspenseEndpoint(getCaller, {}).role === 'admin' ? <Outlet /> : <Navigate to="/annotate" replace />;
}

function signIn(form: FormData): void {
  setTabToken(getFormText(form, 'token')?.replace(/^.*#token=/, '') ?? '');
  location.reload();
}

export function SignIn({ refusal }: { refusal: Error | null }) {
  return (
    <main className="sign-in">
      <title>Sign in · Turnmark</title>
      <form className="card" action={signIn}>
        <img src={mark} alt="" width={32} height={32} />
        <h1>Sign in to Turnmark</h1>
        <ErrorNotice error={refusal} />
        <Field
          label="Sign-in link or token"
          hint={
            <>
              <code>turnmark serve</code> prints a link, and the file <code>token</code> in its data directory holds the
              token. To label an audit, ask its owner for your link.
            </>
          }
        >
          <input name="token" type="password" required pattern="\s*[!-~]+\s*" autoComplete="off" autoFocus />
        </Field>
        <button type="submit" className="button primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
