// `turnmark/client`: the typed HTTP client. It uses only `fetch`, so it also runs in a browser.
export { type ApiClient, ApiError, createApiClient, type EndpointInput } from './api/client.ts';
export type { Endpoint, EndpointResponse } from './api/endpoint.ts';
export * as api from './api/endpoints.ts';
