import { createApiClient } from '../../src/api/client.ts';
import type { Role } from '../../src/api/tokens.ts';

const tabTokenKey = 'turnmark.token';
const getRoleTokenKey = (role: Role): string => `turnmark.token.${role}`;

/** Incremented by each sign-out. A tab's token is valid only for the generation in which it was set. */
const generationKey = 'turnmark.generation';
const getGeneration = (storage: Storage): number => Number(storage.getItem(generationKey));

export function setTabToken(token: string): void {
  sessionStorage.setItem(tabTokenKey, token);
  sessionStorage.setItem(generationKey, String(getGeneration(localStorage)));
}

/** A tab keeps its initial token, so that signing in from another tab never changes this tab's annotator. */
export function getCurrentToken(): string | null {
  if (getGeneration(sessionStorage) !== getGeneration(localStorage)) sessionStorage.removeItem(tabTokenKey);
  const token =
    sessionStorage.getItem(tabTokenKey) ??
    localStorage.getItem(getRoleTokenKey('admin')) ??
    localStorage.getItem(getRoleTokenKey('annotator'));
  if (token) setTabToken(token);
  return token;
}

/** Persists the token for new tabs. Call it after the service has accepted the token. */
export function persistToken(role: Role): void {
  const token = getCurrentToken();
  if (token) localStorage.setItem(getRoleTokenKey(role), token);
}

/** Signs out every tab of this browser profile. */
export function signOut(): void {
  for (const role of ['admin', 'annotator'] as const) localStorage.removeItem(getRoleTokenKey(role));
  localStorage.setItem(generationKey, String(getGeneration(localStorage) + 1));
  location.assign('/');
}

/** Reloads this tab when another one signs out, so that it shows no data afterwards. */
export function reloadOnSignOut(): void {
  addEventListener('storage', ({ key }) => key === generationKey && location.reload());
}

export const formatSignInUrl = (token: string): string => `${location.origin}/#token=${token}`;

/** Moves the token from the URL hash to session storage, so that copying the URL does not leak it. */
export function consumeUrlToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return false;
  setTabToken(token);
  history.replaceState(history.state, '', location.pathname + location.search);
  return true;
}

export const createSessionClient = () => createApiClient({ url: '', token: getCurrentToken() ?? '' });
