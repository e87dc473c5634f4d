import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import * as api from '../../api/annotation.ts';
import {
  type AnnotatorQueue,
  listAssignedAudits,
  loadAnnotatorQueue,
  requireAuditItem,
  saveItemAnswer,
} from '../../audits/answers.ts';
import { storeAuditSheet, writeAuditSheet } from '../../audits/audit-sheet.ts';
import { addItemContext } from '../../audits/item-context.ts';
import type { Queryable } from '../../store/database.ts';
import { readQueueItems, readUnansweredItems } from '../../store/labels/audit-items.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';
import { storeUploadedSheet } from '../uploaded-sheet.ts';

export function sendAuditSheet(reply: FastifyReply, db: Queryable, queue: AnnotatorQueue): Readable {
  reply.type('text/csv; charset=utf-8').header('content-disposition', `attachment; filename="${queue.auditId}.csv"`);
  return Readable.from(writeAuditSheet(db, queue), { objectMode: false });
}

export const registerAnnotationRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.listOwnAudits, async ({ caller }) => ({ audits: await listAssignedAudits(db, caller) }));

  registerRoute(app, api.getQueue, async ({ params, caller }) => ({
    items: await readQueueItems(db, await loadAnnotatorQueue(db, params.audit, caller)),
  }));

  registerRoute(app, api.getNextItems, async ({ params, query, caller }) => {
    const queue = await loadAnnotatorQueue(db, params.audit, caller);
    return {
      items: await addItemContext(db, queue.taxonomy, await readUnansweredItems(db, queue, query.count), query),
    };
  });

  registerRoute(app, api.getItem, async ({ params, query, caller }) => {
    const queue = await loadAnnotatorQueue(db, params.audit, caller);
    const [item] = await addItemContext(
      db,
      queue.taxonomy,
      [await requireAuditItem(db, queue, params.position)],
      query,
    );
    if (!item) throw new InputError(`Item ${params.position} was removed`, 'not-found');
    return item;
  });

  registerRoute(app, api.saveAnswer, ({ params, body, caller }) => saveItemAnswer(db, caller, params, body));

  registerRoute(app, api.getOwnSheet, async ({ params, caller, reply }) =>
    sendAuditSheet(reply, db, await loadAnnotatorQueue(db, params.audit, caller)),
  );

  registerRoute(app, api.importAuditSheet, ({ query, upload, caller }) =>
    storeUploadedSheet(upload, query.filename, (batches) =>
      storeAuditSheet(db, batches, { caller, policy: query.on_conflict }),
    ),
  );
};
