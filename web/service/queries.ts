import {
  keepPreviousData,
  QueryClient,
  queryOptions,
  useMutation,
  useQueries,
  useQuery,
  useSuspenseQuery,
} from '@tanstack/react-query';
import { noop, uniq } from 'es-toolkit';
import { ApiError, type EndpointInput } from '../../src/api/client.ts';
import type { Endpoint, EndpointResponse } from '../../src/api/endpoint.ts';
import { createSessionClient } from './session.ts';

/** True for a network error, 429 or 5xx. */
export const isRetryableApiError = (error: unknown): boolean =>
  !(error instanceof ApiError) || error.status === 0 || error.status === 429 || error.status >= 500;

export const queryClient = new QueryClient({
  defaultOptions: {
    // The service is often on this machine, which the browser reaches even when it reports being offline.
    queries: {
      networkMode: 'always',
      staleTime: 5_000,
      retry: (count, error) => count < 2 && isRetryableApiError(error),
    },
    mutations: { networkMode: 'always' },
  },
});

export function buildQueryOptions<E extends Endpoint>(endpoint: E, input: EndpointInput<E>) {
  return queryOptions({
    queryKey: [endpoint.path, input],
    queryFn: ({ signal }): Promise<EndpointResponse<E>> => createSessionClient().call(endpoint, { ...input, signal }),
  });
}

/** Suspends until the response arrives. The router renders the fallback and any error. */
export function useSuspenseEndpoint<E extends Endpoint>(endpoint: E, input: EndpointInput<E>): EndpointResponse<E> {
  return useSuspenseQuery(buildQueryOptions(endpoint, input)).data;
}

/** Keeps the previous response while the next one loads. */
export function useEndpoint<E extends Endpoint>(
  endpoint: E,
  input: EndpointInput<E>,
  {
    enabled,
    getRefetchInterval,
  }: { enabled?: boolean; getRefetchInterval?: (response: EndpointResponse<E> | undefined) => number | false } = {},
) {
  return useQuery({
    ...buildQueryOptions(endpoint, input),
    placeholderData: keepPreviousData,
    enabled,
    refetchInterval: (query) => getRefetchInterval?.(query.state.data) ?? false,
  });
}

/** An initial fetch in flight cannot be restarted and may be stale, so it is invalidated when it completes. */
export function invalidateAllQueries(): Promise<void> {
  for (const { state, promise, queryKey } of queryClient.getQueryCache().findAll({ fetchStatus: 'fetching' })) {
    if (state.data === undefined) promise?.then(() => queryClient.invalidateQueries({ queryKey, exact: true }), noop);
  }
  return queryClient.invalidateQueries();
}

/** A mutation that invalidates all queries on success. */
export function useEndpointMutation<E extends Endpoint>(
  endpoint: E,
  onSuccess?: (response: EndpointResponse<E>) => unknown,
) {
  return useMutation({
    mutationFn: (input: EndpointInput<E>) => createSessionClient().call(endpoint, input),
    async onSuccess(response) {
      await onSuccess?.(response);
      await invalidateAllQueries();
    },
  });
}

interface Paging<E extends Endpoint, Item> {
  pageSize: number;
  buildInput(page: { offset: number; limit: number }): EndpointInput<E>;
  getItems(response: EndpointResponse<E>): Item[];
}

/** Fetches the pages that contain `visibleIndexes`. */
export function usePages<E extends Endpoint, Item>(endpoint: E, visibleIndexes: number[], paging: Paging<E, Item>) {
  const { pageSize } = paging;
  const getPageIndex = (index: number): number => Math.floor(index / pageSize);
  const pages = uniq(visibleIndexes.map(getPageIndex));
  const results = useQueries({
    queries: pages.map((page) =>
      buildQueryOptions(endpoint, paging.buildInput({ offset: page * pageSize, limit: pageSize })),
    ),
  });
  return {
    failed: results.find((result) => result.isError && !result.data),
    getItem(index: number): Item | undefined {
      const response = results[pages.indexOf(getPageIndex(index))]?.data as EndpointResponse<E> | undefined;
      return response && paging.getItems(response)[index % pageSize];
    },
  };
}
