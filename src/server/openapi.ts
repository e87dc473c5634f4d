import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import { getPackageVersion } from '../util/package-path.ts';

interface Operation {
  requestBody?: object;
}

export async function serveOpenApi(app: FastifyInstance): Promise<void> {
  const uploads: { method: string; path: string; description: string }[] = [];
  app.addHook('onRoute', ({ config }) => {
    const { method, path, upload } = config?.endpoint ?? {};
    if (method && path && upload) uploads.push({ method, path: path.replace(/:(\w+)/g, '{$1}'), description: upload });
  });

  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Turnmark', version: getPackageVersion() },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
    transform: jsonSchemaTransform,
    // Raw bodies have no zod schema to describe them.
    transformObject(document) {
      const specification = 'openapiObject' in document ? document.openapiObject : document.swaggerObject;
      const paths = specification.paths as Record<string, Record<string, Operation>>;
      for (const { method, path, description } of uploads) {
        const content = { 'application/octet-stream': { schema: { type: 'string', format: 'binary' } } };
        const operation = paths[path]?.[method.toLowerCase()];
        if (operation) operation.requestBody = { description, required: true, content };
      }
      return specification;
    },
  });
  await app.register(swaggerUi, { routePrefix: '/docs', staticCSP: true });
}
