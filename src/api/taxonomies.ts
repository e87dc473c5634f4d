import { z } from 'zod';
import { builtInTaxonomies } from '../taxonomies/built-in.ts';
import { answerTypes, optionalInputs, type Taxonomy, unitKinds } from '../taxonomies/taxonomy.ts';
import { defineEndpoint, userDefinedName } from './endpoint.ts';
import { createIntegerParameter } from './fields.ts';

export const taxonomy = z.object({
  id: z.string(),
  version: z.int(),
  title: z.string(),
  unit: z.enum(unitKinds),
  labels: z.array(
    z.object({
      symbol: z.string(),
      name: z.string(),
      meaning: z.string(),
      cues: z.string().optional(),
      group: z.string().optional(),
    }),
  ),
  guidance: z.array(z.string()),
  unresolved_only: z.boolean(),
  answer: z.enum(answerTypes).optional().describe('Only for a question, whose text is `title`'),
  include: z.array(z.enum(optionalInputs)).optional(),
  built_in: z.boolean(),
});
export type TaxonomyView = z.output<typeof taxonomy>;

export const toTaxonomyView = (definition: Taxonomy): TaxonomyView => ({
  ...definition,
  unresolved_only: definition.unresolvedOnly ?? false,
  built_in: builtInTaxonomies.some(({ id }) => id === definition.id),
});

const tag = 'Taxonomies';
const path = '/v1/taxonomies';

export const listTaxonomies = defineEndpoint({
  method: 'GET',
  path,
  tag,
  summary: 'List the built-in taxonomies, and the latest version of each of your own',
  response: z.object({ taxonomies: z.array(taxonomy) }),
});

export const getTaxonomy = defineEndpoint({
  method: 'GET',
  path: `${path}/:id`,
  tag,
  summary: 'Read one taxonomy, at its latest version unless another is named',
  params: z.object({ id: userDefinedName }),
  query: z.object({ version: createIntegerParameter(1).optional() }),
  response: taxonomy,
});

export const addTaxonomy = defineEndpoint({
  method: 'POST',
  path,
  tag,
  summary: 'Add your own taxonomy, or a new version of it; the same file twice adds nothing',
  query: z.object({
    filename: z.string().default('taxonomy').describe('For error messages, and the id if none is given'),
  }),
  upload:
    'YAML or JSON, with the fields id, unit, labels, and optionally title, groups and guidance; or question and answer',
  response: taxonomy,
});
