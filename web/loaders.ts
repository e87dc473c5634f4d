import type { LoaderFunctionArgs, RouteObject } from 'react-router';
import { getOverview, getRun, getTurns } from '../src/api/browse.ts';
import type { EndpointInput } from '../src/api/client.ts';
import type { Endpoint } from '../src/api/endpoint.ts';
import { listJobs } from '../src/api/jobs.ts';
import { listTaxonomies } from '../src/api/taxonomies.ts';
import { getCaller } from '../src/api/tokens.ts';
import { turnsPerPage } from './pages/run/steps.tsx';
import { buildQueryOptions, queryClient } from './service/queries.ts';
import { getCurrentToken } from './service/session.ts';

function prefetchEndpoint<E extends Endpoint>(endpoint: E, input: EndpointInput<E>): Promise<void> {
  return queryClient.prefetchQuery({ ...buildQueryOptions(endpoint, input), staleTime: Infinity, retry: false });
}

/**
 * Prefetches a page's queries in parallel before it renders, because React delays a suspended page by 300 ms. Errors
 * are ignored here: the page repeats the query and displays them.
 */
function createRouteLoader(calls: (params: LoaderFunctionArgs['params']) => Promise<void>[]) {
  return {
    loader: ({ params }) => getCurrentToken() && Promise.all(calls(params)).then(() => null),
    shouldRevalidate: ({ currentUrl, nextUrl }) => currentUrl.pathname !== nextUrl.pathname,
  } satisfies RouteObject;
}

export const shellLoader = createRouteLoader(() => [prefetchEndpoint(getCaller, {})]);

export const datasetLoader = createRouteLoader(({ dataset = '' }) => [
  prefetchEndpoint(listTaxonomies, {}),
  // Jobs are fetched first, so that a job that ends during a later request still triggers a refetch.
  prefetchEndpoint(listJobs, { query: { dataset } }).then(() => prefetchEndpoint(getOverview, { params: { dataset } })),
]);

export const runLoader = createRouteLoader(({ dataset = '', id = '' }) => [
  prefetchEndpoint(getRun, { params: { dataset, id } }),
  prefetchEndpoint(getTurns, { params: { dataset, id }, query: { offset: 0, limit: turnsPerPage } }),
]);
