import { chunk } from 'es-toolkit';
import sql, { bulk } from 'sql-template-tag';
import type { Outcome, TaskColumns } from '../../trajectory/model.ts';
import { computeShortHash, packJson, unpackJson } from '../blob.ts';
import type { Queryable } from '../database.ts';

export interface PendingMetadataRow<File, Metadata> {
  file: File;
  /** Empty for the metadata of every task that the file does not list. */
  task: string;
  /** Null once a run has consumed it. */
  metadata: Metadata | null;
}

export async function savePendingMetadata(
  db: Queryable,
  datasetId: number,
  pendingRows: PendingMetadataRow<unknown, unknown>[],
): Promise<void> {
  for (const batch of chunk(pendingRows, 250)) {
    const rows = batch.map(({ file, task, metadata }) => {
      return [
        datasetId,
        computeShortHash(file),
        task,
        JSON.stringify(file),
        metadata === null ? null : packJson(metadata),
      ];
    });
    await db.query(sql`
      INSERT INTO task_fact (dataset_id, file_hash, task, file, fact) VALUES ${bulk(rows)}
      ON CONFLICT (dataset_id, file_hash, task) DO UPDATE SET fact = excluded.fact`);
  }
}

/** Returns all rows of the files that have pending metadata for `tasks`. Only the rows of `tasks` include `fact`. */
export async function readPendingMetadata<File, Metadata>(db: Queryable, datasetId: number, tasks: string[]) {
  const isRequestedTask = sql`task IN (SELECT unnest(${['', ...tasks]}::text[]))`;
  const rows = await db.query<{ file: string; task: string; fact: Buffer | null }>(sql`
    SELECT file, task, CASE WHEN ${isRequestedTask} THEN fact END AS fact FROM task_fact
    WHERE dataset_id = ${datasetId} AND file_hash IN (
      SELECT file_hash FROM task_fact WHERE dataset_id = ${datasetId} AND fact IS NOT NULL AND ${isRequestedTask})`);
  return rows.map(({ file, task, fact }): PendingMetadataRow<File, Metadata> => {
    return { file: JSON.parse(file) as File, task, metadata: fact && unpackJson<Metadata>(fact) };
  });
}

/** Adds columns to their tasks. A column that a task already has takes the new value. */
export async function saveTaskColumns(
  db: Queryable,
  datasetId: number,
  rows: readonly { task: string | null; taskColumns?: TaskColumns }[],
): Promise<void> {
  const columnsByTask = new Map<string, TaskColumns>();
  for (const { task, taskColumns } of rows) {
    if (task !== null && taskColumns) columnsByTask.set(task, { ...columnsByTask.get(task), ...taskColumns });
  }
  for (const batch of chunk([...columnsByTask], 2_000)) {
    await db.query(sql`
      INSERT INTO task_columns (dataset_id, task, json)
      SELECT ${datasetId}, key, value::text FROM jsonb_each(${JSON.stringify(Object.fromEntries(batch))}::jsonb)
      ON CONFLICT (dataset_id, task) DO UPDATE SET json = (task_columns.json::jsonb || excluded.json::jsonb)::text`);
  }
}

/** Returns the columns of each task that has a dataset row, whether or not it has a run. */
export async function readTaskColumns(db: Queryable, datasetId: number): Promise<Map<string, TaskColumns>> {
  const rows = await db.query<{ task: string; json: string }>(
    sql`SELECT task, json FROM task_columns WHERE dataset_id = ${datasetId}`,
  );
  return new Map(rows.map(({ task, json }) => [task, JSON.parse(json) as TaskColumns]));
}

export interface TaskWithoutLog {
  task: string;
  /** The outcome that the results file gives the task. */
  outcome: Outcome | null;
}

/** Returns, by setting id, the tasks that the setting's results files name and that have no run in that setting. */
export async function readTasksWithoutLog(db: Queryable, datasetId: number): Promise<Map<number, TaskWithoutLog[]>> {
  const rows = await db.query<{ settingId: number; task: string; fact: Buffer }>(sql`
    SELECT DISTINCT ON (peer.setting_id, f.task) peer.setting_id AS "settingId", f.task, f.fact
    FROM task_fact f JOIN trajectory peer ON peer.seq = f.peer_seq
    WHERE f.dataset_id = ${datasetId} AND f.fact IS NOT NULL AND f.task <> '' AND NOT EXISTS (
      SELECT FROM trajectory t WHERE t.dataset_id = ${datasetId} AND t.task = f.task AND t.setting_id = peer.setting_id)
    ORDER BY peer.setting_id, f.task`);
  const tasksBySetting = new Map<number, TaskWithoutLog[]>();
  for (const { settingId, task, fact } of rows) {
    const { outcome = null } = unpackJson<Partial<TaskWithoutLog>>(fact);
    tasksBySetting.getOrInsert(settingId, []).push({ task, outcome });
  }
  return tasksBySetting;
}

/** Records that the pending rows of `files` are about the same experiment as the run `runKey`. */
export async function linkPendingMetadata(
  db: Queryable,
  datasetId: number,
  files: unknown[],
  runKey: number,
): Promise<void> {
  await db.query(sql`
    UPDATE task_fact SET peer_seq = ${runKey}
    WHERE dataset_id = ${datasetId} AND file_hash = ANY (${files.map(computeShortHash)}::text[]) AND fact IS NOT NULL`);
}
