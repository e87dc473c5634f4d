import { z } from 'zod';
import { defineEndpoint, userDefinedName } from './endpoint.ts';
import { createIntegerParameter } from './fields.ts';

export const role = z.enum(['admin', 'annotator']);
export type Role = z.output<typeof role>;

export const caller = z.object({ name: z.string(), role });
export type Caller = z.output<typeof caller>;

const tokenRecord = caller.extend({ id: z.int(), created_at: z.string(), revoked_at: z.string().nullable() });

const tag = 'Access';

export const getCaller = defineEndpoint({
  method: 'GET',
  path: '/v1/me',
  tag,
  summary: 'Say whose token this is',
  annotators: true,
  response: caller,
});

export const createToken = defineEndpoint({
  method: 'POST',
  path: '/v1/tokens',
  tag,
  summary: 'Create a token. Only this response contains its secret',
  body: z.strictObject({ name: userDefinedName, role: role.default('annotator') }),
  status: 201,
  response: tokenRecord.extend({ token: z.string() }),
});

export const listTokens = defineEndpoint({
  method: 'GET',
  path: '/v1/tokens',
  tag,
  summary: 'List tokens, without their secrets',
  response: z.object({ tokens: z.array(tokenRecord) }),
});

export const revokeToken = defineEndpoint({
  method: 'DELETE',
  path: '/v1/tokens/:id',
  tag,
  summary: 'Revoke a token. Labels given with it stay',
  params: z.object({ id: createIntegerParameter(0) }),
  response: tokenRecord,
});
