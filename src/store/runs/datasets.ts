import sql from 'sql-template-tag';
import type { Setting } from '../../settings/setting.ts';
import { InputError } from '../../util/input-error.ts';
import { computeShortHash } from '../blob.ts';
import type { Database, Queryable } from '../database.ts';

export interface Dataset {
  id: number;
  name: string;
}

export async function findDataset(db: Queryable, name: string): Promise<Dataset> {
  const [dataset] = await db.query<Dataset>(sql`SELECT id, name FROM dataset WHERE name = ${name}`);
  if (!dataset) throw new InputError(`There is no dataset "${name}"`, 'not-found');
  return dataset;
}

export async function hasDataset(db: Queryable, id: number): Promise<boolean> {
  return (await db.query(sql`SELECT FROM dataset WHERE id = ${id}`)).length > 0;
}

export async function ensureDataset(db: Queryable, name: string): Promise<Dataset> {
  await db.query(sql`
    INSERT INTO dataset (name) SELECT ${name} WHERE NOT EXISTS (SELECT FROM dataset WHERE name = ${name})
    ON CONFLICT DO NOTHING`);
  return findDataset(db, name);
}

interface DatasetCounts extends Dataset {
  createdAt: Date;
  runs: number;
  settings: number;
  resolved: number;
  unresolved: number;
}

export function readDatasets(db: Queryable, page: { after: number; limit: number; search: string }) {
  return db.query<DatasetCounts>(sql`
    SELECT d.id, d.name, d.created_at AS "createdAt", counts.* FROM dataset d, LATERAL (
      SELECT count(*)::int AS runs, count(DISTINCT setting_id)::int AS settings,
        count(*) FILTER (WHERE outcome = 'resolved')::int AS resolved,
        count(*) FILTER (WHERE outcome = 'unresolved')::int AS unresolved
      FROM trajectory WHERE dataset_id = d.id AND parent IS NULL) counts
    WHERE d.id > ${page.after} AND strpos(lower(d.name), lower(${page.search})) > 0
    ORDER BY d.id LIMIT ${page.limit}`);
}

/** Fails on a foreign key while the dataset has a human label. */
export async function removeDataset(db: Queryable, { id }: Dataset): Promise<void> {
  await db.query(sql`
    WITH budgets AS (DELETE FROM budget WHERE id IN (
      SELECT id FROM label_job WHERE dataset_id = ${id} UNION SELECT id FROM sweep WHERE dataset_id = ${id}))
    DELETE FROM dataset WHERE id = ${id}`);
}

/** The settings that some run of the dataset has, by id. */
export async function readSettings(db: Queryable, datasetId: number): Promise<Map<number, Setting>> {
  const rows = await db.query<{ id: number; json: string }>(sql`
    SELECT id, json FROM setting s
    WHERE dataset_id = ${datasetId} AND EXISTS (SELECT FROM trajectory WHERE setting_id = s.id)
    ORDER BY id`);
  return new Map(rows.map(({ id, json }) => [id, JSON.parse(json) as Setting]));
}

/** Inserts the normalised `settings` that are missing, and returns their ids in the same order. */
export async function ensureSettings(db: Queryable, datasetId: number, settings: Setting[]): Promise<number[]> {
  const hashes = settings.map(computeShortHash);
  const texts = settings.map((setting) => JSON.stringify(setting));
  await db.query(sql`
    INSERT INTO setting (dataset_id, hash, json)
    SELECT DISTINCT ${datasetId}::int, hash, json FROM unnest(${hashes}::text[], ${texts}::text[]) given (hash, json)
    WHERE NOT EXISTS (SELECT FROM setting WHERE dataset_id = ${datasetId} AND hash = given.hash)
    ORDER BY hash
    ON CONFLICT DO NOTHING`);
  const rows = await db.query<{ id: number }>(sql`
    SELECT s.id FROM unnest(${hashes}::text[]) WITH ORDINALITY given (hash, position)
    JOIN setting s ON s.dataset_id = ${datasetId} AND s.hash = given.hash
    ORDER BY position`);
  return rows.map(({ id }) => id);
}

/** Serializes imports, corrections, merges and deletions in the dataset `name`, across processes. */
export function withDatasetLock<Result>(db: Database, name: string, callback: () => Promise<Result>): Promise<Result> {
  return db.withLock(`dataset ${name}`, callback);
}
