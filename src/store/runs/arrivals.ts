import sql from 'sql-template-tag';
import type { Queryable } from '../database.ts';

export interface AutoLabelRow<Request> {
  datasetId: number;
  request: Request;
  jobIds: string[];
  /** One of `jobIds` that has not ended, and so can still spend. */
  openJob: { id: string; state: string } | null;
  arrivalCount: number;
  error: string | null;
}

/** Replaces the configuration and restarts its budget. Runs that are waiting stay so. */
export async function saveAutoLabel(db: Queryable, datasetId: number, request: object): Promise<void> {
  await db.query(sql`
    INSERT INTO auto_label (dataset_id, request, job_ids) VALUES (${datasetId}, ${JSON.stringify(request)}, '{}')
    ON CONFLICT (dataset_id) DO UPDATE SET request = excluded.request, job_ids = '{}', error = NULL`);
}

export async function deleteAutoLabel(db: Queryable, datasetId: number): Promise<void> {
  await db.query(sql`DELETE FROM auto_label WHERE dataset_id = ${datasetId}`);
}

export async function readAutoLabel<Request>(
  db: Queryable,
  dataset: string,
): Promise<AutoLabelRow<Request> | undefined> {
  const [row] = await db.query<AutoLabelRow<string>>(sql`
    SELECT dataset_id AS "datasetId", request, job_ids AS "jobIds", error,
      (SELECT count(*)::int FROM arrival WHERE dataset_id = a.dataset_id) AS "arrivalCount",
      (SELECT json_build_object('id', id, 'state', state) FROM label_job
        WHERE id = ANY (a.job_ids) AND state IN ('queued', 'running', 'paused') LIMIT 1) AS "openJob"
    FROM auto_label a JOIN dataset d ON d.id = a.dataset_id WHERE d.name = ${dataset}`);
  return row && { ...row, request: JSON.parse(row.request) as Request };
}

/** Returns the names of the datasets that have waiting runs, and whose last job started without an error. */
export async function listDatasetsWithArrivals(db: Queryable): Promise<string[]> {
  const rows = await db.query<{ name: string }>(sql`
    SELECT name FROM auto_label a JOIN dataset d ON d.id = a.dataset_id
    WHERE error IS NULL AND EXISTS (SELECT FROM arrival WHERE dataset_id = a.dataset_id)`);
  return rows.map(({ name }) => name);
}

/** Marks runs as waiting for an automatic job, if their dataset labels arrivals. */
export async function markArrivals(db: Queryable, datasetId: number, runKeys: readonly number[]): Promise<void> {
  if (runKeys.length === 0) return;
  await db.query(sql`
    INSERT INTO arrival (seq, dataset_id)
    SELECT unnest(${runKeys}::int[]), dataset_id FROM auto_label WHERE dataset_id = ${datasetId} ON CONFLICT DO NOTHING`);
}

export async function readArrivalIds(db: Queryable, datasetId: number): Promise<string[]> {
  const rows = await db.query<{ id: string }>(
    sql`SELECT t.id FROM arrival a JOIN trajectory t USING (seq) WHERE a.dataset_id = ${datasetId}`,
  );
  return rows.map(({ id }) => id);
}

/** Removes the marks once their runs have a job. `modelJobIds` count against the budget. */
export async function clearArrivals(db: Queryable, datasetId: number, modelJobIds: string[]): Promise<void> {
  await db.query(sql`
    WITH cleared AS (DELETE FROM arrival WHERE dataset_id = ${datasetId})
    UPDATE auto_label SET job_ids = job_ids || ${modelJobIds}::text[], error = NULL WHERE dataset_id = ${datasetId}`);
}

export async function saveAutoLabelError(db: Queryable, datasetId: number, error: string): Promise<void> {
  await db.query(sql`UPDATE auto_label SET error = ${error} WHERE dataset_id = ${datasetId}`);
}
