import { once } from 'es-toolkit';
import * as api from '../../api/alignments.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerAlignmentRoutes: RouteRegistrar = (app, service) => {
  const loadAlignmentService = once(async () => {
    const alignments = (await import('../../jobs/alignment-service.ts')).createAlignmentService(service);
    service.onClose(() => alignments.close());
    return alignments;
  });

  registerRoute(app, api.createAlignment, async ({ params, body }) => ({
    id: await (await loadAlignmentService()).start(params.dataset, body),
  }));
  registerRoute(app, api.estimateAlignment, async ({ params, body }) =>
    (await import('../../jobs/alignment-plan.ts')).estimateAlignment(service, params.dataset, body),
  );
  registerRoute(app, api.listAlignments, async ({ params }) => ({
    alignments: await (await loadAlignmentService()).list(params.dataset),
  }));
  registerRoute(app, api.getAlignment, async ({ params }) => {
    const alignment = (await (await loadAlignmentService()).list(params.dataset)).find(({ id }) => id === params.id);
    if (!alignment) throw new InputError(`The dataset has no alignment "${params.id}"`, 'not-found');
    return alignment;
  });
};
