import { useParams, useSearchParams } from 'react-router';

type QueryChanges = Record<string, string | readonly string[] | undefined>;

export const useDataset = (): string => useParams().dataset ?? '';

function applyQueryChanges(params: URLSearchParams, changes: QueryChanges): URLSearchParams {
  const kept = [...params].filter(([name]) => !(name in changes));
  const added = Object.entries(changes).flatMap(([name, value]) => [value || []].flat().map((item) => [name, item]));
  return new URLSearchParams([...kept, ...added]);
}

export function buildDatasetPath(dataset: string, page = '', view: QueryChanges = {}): string {
  const query = applyQueryChanges(new URLSearchParams(), view).toString();
  return `/datasets/${encodeURIComponent(dataset)}${page && `/${page}`}${query && `?${query}`}`;
}

export const buildRunPath = (dataset: string, id: string, view?: QueryChanges): string =>
  buildDatasetPath(dataset, `runs/${encodeURIComponent(id)}`, view);

/** Stores page state in the query string, so that a shared URL restores it. */
export function useQueryParams() {
  const [params, setParams] = useSearchParams();
  return {
    get: (name: string): string | undefined => params.get(name) || undefined,
    all: (name: string): string[] => params.getAll(name),
    /** An empty value removes the parameter. Reads `location.search`, because two updates can precede a render. */
    set: (changes: QueryChanges): void =>
      setParams(applyQueryChanges(new URLSearchParams(location.search), changes), {
        replace: true,
        preventScrollReset: true,
      }),
  };
}
