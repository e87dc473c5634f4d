import type { FastifyInstance } from 'fastify';
import type { Database } from '../store/database.ts';
import { findCaller } from '../store/tokens.ts';
import { sendProblem } from './problems.ts';

/** Authenticates every endpoint before its request body is read. */
export function requireTokens(app: FastifyInstance, db: Database): void {
  app.decorateRequest('caller');
  app.addHook('onRequest', async (request, reply) => {
    const { endpoint } = request.routeOptions.config;
    if (!endpoint) return;
    reply.header('cache-control', 'no-store');
    const secret = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    const caller = secret && (await findCaller(db, secret));
    if (!caller) {
      const detail = secret
        ? 'This token is unknown or revoked'
        : 'Send "Authorization: Bearer TOKEN". The file "token" in the data directory contains an admin token';
      return sendProblem(reply.header('www-authenticate', 'Bearer'), 401, detail);
    }
    request.caller = caller;
    if (caller.role !== 'admin' && !endpoint.annotators)
      return sendProblem(reply, 403, 'This call needs an admin token');
  });
}
