import { z } from 'zod';

/** One call of the HTTP API. The server's routes, its OpenAPI document and both clients are made from these. */
export interface Endpoint {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With `:name` for each of `params`. */
  path: string;
  tag: string;
  summary: string;
  /** Calls are for admins, unless this opens one to annotators too. */
  annotators?: true;
  params?: z.ZodObject;
  query?: z.ZodObject;
  /** A JSON body. */
  body?: z.ZodType;
  /** Describes a body of raw bytes, which reaches the handler as a stream whatever its content type. */
  upload?: string;
  /** 200 unless set. */
  status?: number;
  /** A JSON response. Without it, the handler sends a file or a stream. */
  response?: z.ZodType;
}

export const defineEndpoint = <const Definition extends Endpoint>(definition: Definition): Definition => definition;

export type EndpointResponse<E extends Endpoint> = E extends { response: z.ZodType }
  ? z.output<E['response']>
  : unknown;

/** RFC 9457 problem details: the body of every error. */
export const problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.number(),
  detail: z.string(),
  remedy: z
    .object({ parameter: z.string(), values: z.array(z.string()) })
    .optional()
    .describe('Values to add to a request parameter that would resolve the error'),
});
export type Problem = z.output<typeof problem>;

/** The name of a dataset, an annotator or an audit. */
export const userDefinedName = z
  .string()
  .trim()
  .min(1)
  .max(100)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, 'must not contain control characters');

export const datasetName = userDefinedName.regex(/^(?!\.\.?$)/, 'must not be "." or ".."');
export const datasetParams = z.object({ dataset: datasetName });

/** A query parameter that may be given several times. */
export const repeatedParameter = z.union([z.array(z.string()), z.string().transform((value) => [value])]).default([]);

/** A query parameter that is true or false. */
export const booleanParameter = z.union([z.boolean(), z.stringbool()]).default(false);

export const credentialsQuery = z.object({
  show_credentials: booleanParameter.describe('Returns credentials in run text verbatim, instead of [REDACTED:kind]'),
});
export type CredentialsQuery = z.output<typeof credentialsQuery>;

export const where = repeatedParameter.describe(
  'key=value or key!=value, with comma-separated values and globs, or taxonomy~pattern. Keys: settings, id, name, task, trial, kind, outcome, stop_reason, task columns, run-level labels and answers',
);
