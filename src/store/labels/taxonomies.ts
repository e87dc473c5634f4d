import { sortBy } from 'es-toolkit';
import sql from 'sql-template-tag';
import { builtInTaxonomies, paperFailureStage } from '../../taxonomies/built-in.ts';
import type { Taxonomy, TaxonomyDefinition } from '../../taxonomies/taxonomy.ts';
import { InputError } from '../../util/input-error.ts';
import type { Database, Queryable } from '../database.ts';

const parseTaxonomyRow = ({ definition }: { definition: string }): Taxonomy => JSON.parse(definition) as Taxonomy;
const findBuiltInTaxonomy = (id: string): Taxonomy | undefined =>
  builtInTaxonomies.find((candidate) => candidate.id === id.toLowerCase());

export const isBuiltInTaxonomy = (id: string): boolean => findBuiltInTaxonomy(id) !== undefined;

/** The built-in taxonomies, then the latest version of each custom taxonomy. */
export async function listTaxonomies(db: Queryable): Promise<readonly Taxonomy[]> {
  const customRows = await db.query<{ definition: string }>(
    sql`SELECT DISTINCT ON (id) definition FROM own_taxonomy ORDER BY id, version DESC`,
  );
  return [...builtInTaxonomies, ...customRows.map(parseTaxonomyRow)];
}

export function selectTaxonomy(taxonomies: readonly Taxonomy[], id: string): Taxonomy {
  const taxonomy = taxonomies.find((candidate) => candidate.id === id.toLowerCase());
  if (taxonomy) return taxonomy;
  throw new InputError(`taxonomy: "${id}" is not one of ${taxonomies.map((candidate) => candidate.id).join(', ')}`);
}

export async function findTaxonomy(db: Queryable, id: string, version?: number): Promise<Taxonomy> {
  const latest = findBuiltInTaxonomy(id) ?? selectTaxonomy(await listTaxonomies(db), id);
  if (version === undefined || version === latest.version) return latest;
  if (latest.id === paperFailureStage.id && version === paperFailureStage.version) return paperFailureStage;
  const [row] = await db.query<{ definition: string }>(
    sql`SELECT definition FROM own_taxonomy WHERE id = ${latest.id} AND version = ${version}`,
  );
  if (!row)
    throw new InputError(`"${latest.id}" has no version ${version}; its latest is ${latest.version}`, 'not-found');
  return parseTaxonomyRow(row);
}

/** Stores a new version, unless nothing has changed. Once a rater uses an id, only its wording may change. */
export function saveTaxonomy(db: Database, submitted: TaxonomyDefinition): Promise<Taxonomy> {
  const { id } = submitted;
  if (isBuiltInTaxonomy(id)) throw new InputError(`id: "${id}" is built in. Choose another`, 'conflict');
  return db.transaction(async (tx) => {
    await tx.query(sql`SELECT pg_advisory_xact_lock(hashtext(${`taxonomy ${id}`}))`);
    const latest = (await listTaxonomies(tx)).find((candidate) => candidate.id === id);
    const inUse = latest && (await tx.query(sql`SELECT FROM rater WHERE taxonomy = ${id} LIMIT 1`)).length > 0;
    const next = { ...(inUse ? applyWordingChanges(latest, submitted) : submitted), version: latest?.version ?? 0 };
    if (latest && JSON.stringify(next) === JSON.stringify(latest)) return latest;
    next.version++;
    await tx.query(
      sql`INSERT INTO own_taxonomy (id, version, definition) VALUES (${id}, ${next.version}, ${JSON.stringify(next)})`,
    );
    return next;
  });
}

/** Stored labels are indexes into `labels`, so the original order is preserved. */
function applyWordingChanges(latest: Taxonomy, submitted: TaxonomyDefinition): TaxonomyDefinition {
  const symbols = latest.labels.map(({ symbol }) => symbol);
  const sameLabels =
    submitted.labels.length === symbols.length && submitted.labels.every(({ symbol }) => symbols.includes(symbol));
  if (submitted.answer !== latest.answer) {
    throw new InputError(`answer: "${latest.id}" is in use with another answer type; choose a new id`, 'conflict');
  }
  if (!sameLabels || submitted.unit !== latest.unit || submitted.unresolvedOnly !== latest.unresolvedOnly) {
    throw new InputError(
      `"${latest.id}" is in use with the unit ${latest.unit} and the labels ${symbols.join(', ')}. ` +
        'Other labels or units would change what stored labels mean, so give this taxonomy a new id',
      'conflict',
    );
  }
  return { ...submitted, labels: sortBy(submitted.labels, [({ symbol }) => symbols.indexOf(symbol)]) };
}
