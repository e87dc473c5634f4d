import * as api from '../../api/browse.ts';
import { readOutput, readPatches, readRunDetail, readTurns } from '../browse/run-page.ts';
import { readOverview, readRunTable } from '../browse/run-table.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

export const registerBrowseRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.getOverview, ({ params }) => readOverview(db, params.dataset));
  registerRoute(app, api.browseRuns, ({ params, query }) => readRunTable(db, params.dataset, query));
  registerRoute(app, api.getRun, ({ params, query }) => readRunDetail(db, params, query));
  registerRoute(app, api.getTurns, ({ params, query }) => readTurns(db, params, query));
  registerRoute(app, api.getOutput, ({ params, query }) => readOutput(db, params, query));
  registerRoute(app, api.getPatches, ({ params, query }) => readPatches(db, params, query));
};
