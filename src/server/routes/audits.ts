import * as api from '../../api/audits.ts';
import { loadAnnotatorQueue } from '../../audits/answers.ts';
import { drawAndStoreAudit } from '../../audits/create-audit.ts';
import { computeAuditStatus, describeAudit, listSampleItems } from '../../audits/status.ts';
import { deleteUnansweredAudit, listStoredAudits, pickAudit, readAuditProgress } from '../../store/labels/audits.ts';
import { findDataset } from '../../store/runs/datasets.ts';
import { selectRuns } from '../../store/runs/selection.ts';
import { type AuthenticatedCaller, createToken } from '../../store/tokens.ts';
import { InputError } from '../../util/input-error.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';
import { sendAuditSheet } from './annotation.ts';

const buildLinkIdentity = (auditId: string, name: string): AuthenticatedCaller => ({
  name,
  role: 'annotator',
  auditIds: [auditId],
});

export const registerAuditRoutes: RouteRegistrar = (app, { db }) => {
  const listDatasetAudits = async (dataset: string) => listStoredAudits(db, (await findDataset(db, dataset)).id);
  const findAudit = async (params: { dataset: string; audit: string }) =>
    pickAudit(await listDatasetAudits(params.dataset), params.audit);
  async function loadQueue(params: { dataset: string; audit: string }, annotator: string) {
    const { id, name } = await findAudit(params);
    const annotators = (await readAuditProgress(db, id)).map((progress) => progress.name);
    if (annotators.includes(annotator)) return loadAnnotatorQueue(db, id, buildLinkIdentity(id, annotator));
    throw new InputError(
      `"${annotator}" is not in the audit "${name}"; use one of: ${annotators.join(', ')}`,
      'not-found',
    );
  }

  registerRoute(app, api.createAudit, async ({ params, body }) => {
    const audit = await drawAndStoreAudit(db, params.dataset, body);
    const tokens = await Promise.all(body.people.map((name) => createToken(db, buildLinkIdentity(audit.id, name))));
    return { ...(await describeAudit(db, audit)), tokens };
  });

  registerRoute(app, api.listAudits, async ({ params }) => ({
    audits: await Promise.all((await listDatasetAudits(params.dataset)).map((audit) => describeAudit(db, audit))),
  }));

  registerRoute(app, api.getAudit, async ({ params, query }) =>
    computeAuditStatus(db, await selectRuns(db, params.dataset), await findAudit(params), query.margin),
  );

  registerRoute(app, api.deleteAudit, async ({ params, query }) => {
    const audit = await findAudit(params);
    if (audit.sheetExportedAt && !query.force) {
      throw new InputError(
        `A sheet of audit "${audit.name}" was downloaded and may be in use; deleting it requires the force option`,
        'conflict',
      );
    }
    await db.transaction((tx) => deleteUnansweredAudit(tx, audit));
    return { deleted: audit.name };
  });

  registerRoute(app, api.createAuditToken, async ({ params, body }) => {
    const { auditId } = await loadQueue(params, body.name);
    return createToken(db, buildLinkIdentity(auditId, body.name));
  });

  registerRoute(app, api.listAuditSample, async ({ params }) => ({
    items: await listSampleItems(db, await findAudit(params)),
  }));

  registerRoute(app, api.getAnnotatorSheet, async ({ params, query, reply }) =>
    sendAuditSheet(reply, db, await loadQueue(params, query.person)),
  );
};
