import * as api from '../../api/taxonomies.ts';
import { toTaxonomyView } from '../../api/taxonomies.ts';
import { findTaxonomy, listTaxonomies, saveTaxonomy } from '../../store/labels/taxonomies.ts';
import { readUpload } from '../bodies.ts';
import { type RouteRegistrar, registerRoute } from '../route.ts';

const maxFileBytes = 1024 ** 2;

export const registerTaxonomyRoutes: RouteRegistrar = (app, { db }) => {
  registerRoute(app, api.listTaxonomies, async () => ({ taxonomies: (await listTaxonomies(db)).map(toTaxonomyView) }));
  registerRoute(app, api.getTaxonomy, async ({ params, query }) =>
    toTaxonomyView(await findTaxonomy(db, params.id, query.version)),
  );
  registerRoute(app, api.addTaxonomy, async ({ query: { filename }, upload }) => {
    const { readTaxonomyFile } = await import('../../formats/taxonomy-file.ts');
    const taxonomy = await readUpload(upload, maxFileBytes, filename, (bytes) => readTaxonomyFile(bytes, filename));
    return toTaxonomyView(await saveTaxonomy(db, taxonomy));
  });
};
