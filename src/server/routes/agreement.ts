import { listLabelHistory, saveAdjudication } from '../../agreement/adjudication.ts';
import { measureAgreement } from '../../agreement/agreement.ts';
import { findComparedUnits } from '../../agreement/compared-units.ts';
import * as api from '../../api/agreement.ts';
import { selectNonEmptyRuns } from '../../store/runs/selection.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerAgreementRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.getAgreement, async ({ params, query }) =>
    measureAgreement(db, await selectNonEmptyRuns(db, params.dataset, query), query),
  );
  registerRoute(app, api.listComparedUnits, async ({ params, query }) =>
    findComparedUnits(db, await selectNonEmptyRuns(db, params.dataset, query), query),
  );
  registerRoute(app, api.adjudicateUnit, async ({ params, body, caller }) => ({
    adjudicated: await saveAdjudication(db, params.dataset, caller.name, body),
  }));
  registerRoute(app, api.getLabelHistory, async ({ params, query }) => ({
    labels: await listLabelHistory(db, params.dataset, query),
  }));
};
