import { STATUS_CODES } from 'node:http';
import type { FastifyError, FastifyInstance, FastifyReply } from 'fastify';
import type { Problem } from '../api/endpoint.ts';
import { InputError, type InputErrorKind, type Remedy } from '../util/input-error.ts';

const statusByErrorKind: Record<InputErrorKind, number> = {
  invalid: 400,
  forbidden: 403,
  'not-found': 404,
  conflict: 409,
  'too-large': 413,
};

export function sendProblem(reply: FastifyReply, status: number, detail: string, remedy?: Remedy): FastifyReply {
  const problem: Problem = { type: 'about:blank', title: STATUS_CODES[status] ?? 'Error', status, detail, remedy };
  return reply.code(status).type('application/problem+json').send(JSON.stringify(problem));
}

function formatValidationError({ validation = [], validationContext }: FastifyError): string {
  const formatFieldPath = (path: string): string =>
    path.slice(1).replaceAll('/', '.') || (validationContext ?? 'request');
  return validation
    .slice(0, 5)
    .map((issue) => `${formatFieldPath(issue.instancePath)}: ${issue.message}`)
    .join('; ');
}

export function registerErrorHandlers(app: FastifyInstance): void {
  app.setNotFoundHandler((request, reply) =>
    sendProblem(
      reply,
      404,
      `There is no ${request.method} ${request.url.split('?')[0]}. The calls are listed at /docs`,
    ),
  );
  app.setErrorHandler((error: FastifyError, request, reply) => {
    if (error instanceof InputError)
      return sendProblem(reply, statusByErrorKind[error.kind], error.message, error.remedy);
    if (error.validation) return sendProblem(reply, 400, formatValidationError(error));
    if (error.statusCode && error.statusCode < 500) return sendProblem(reply, error.statusCode, error.message);
    request.log.error({ err: error }, 'request failed');
    // The cause may quote stored text, which an annotator must not see.
    const cause = request.caller?.role === 'admin' ? error.message : 'see its log';
    return sendProblem(reply, 500, `The service failed: ${cause}`);
  });
}
