import sql, { type Sql } from 'sql-template-tag';
import type { SettingValues } from '../../settings/grouping.ts';
import { InputError } from '../../util/input-error.ts';
import type { Queryable } from '../database.ts';

export interface AuditPlan {
  design: 'units' | 'runs';
  /** Number of sampled units or runs, depending on `design`. */
  size: number;
  units: number;
  overlap: number;
  allocation: string;
  where: string[];
  seed: number;
}

export interface Stratum {
  setting: SettingValues;
  population: number;
  drawn: number;
  probability: number;
  /** Run keys in the stratum at draw time. Later imports and setting changes do not alter probabilities. */
  seqs: number[];
}

export interface StoredAudit {
  id: string;
  datasetId: number;
  name: string;
  taxonomy: string;
  plan: AuditPlan;
  createdAt: Date;
  resultsSeenAt: Date | null;
  sheetExportedAt: Date | null;
}

const auditColumns = sql`
  a.id, a.dataset_id AS "datasetId", a.name, a.taxonomy, a.plan::json,
  a.created_at AS "createdAt", a.results_seen_at AS "resultsSeenAt", a.sheet_exported_at AS "sheetExportedAt"`;

const readAudits = (db: Queryable, condition: Sql) =>
  db.query<StoredAudit>(sql`SELECT ${auditColumns} FROM audit a WHERE ${condition} ORDER BY a.created_at, a.name`);

export const listStoredAudits = (db: Queryable, datasetId: number) =>
  readAudits(db, sql`a.dataset_id = ${datasetId} AND a.deleted_at IS NULL`);

/** Includes deleted audits. */
export const findAudits = (db: Queryable, ids: readonly string[]) => readAudits(db, sql`a.id = ANY (${ids}::text[])`);

/** Lists the audits, in all datasets, with items assigned to `annotator`. */
export function listAnnotatorAudits(db: Queryable, annotator: string): Promise<StoredAudit[]> {
  return readAudits(
    db,
    sql`a.deleted_at IS NULL AND EXISTS (
      SELECT FROM rater r JOIN audit_item i ON i.rater_id = r.id WHERE r.name = ${annotator} AND i.audit_id = a.id)`,
  );
}

export function pickAudit(audits: readonly StoredAudit[], nameOrId: string): StoredAudit {
  const audit = audits.find(({ id }) => id === nameOrId) ?? audits.find(({ name }) => name === nameOrId);
  if (audit) return audit;
  const remedy = audits.length > 0 ? `Use one of: ${audits.map(({ name }) => name).join(', ')}` : 'It has none';
  throw new InputError(`The dataset has no audit "${nameOrId}". ${remedy}`, 'not-found');
}

export async function readStrata(db: Queryable, auditId: string): Promise<Stratum[]> {
  const [audit] = await db.query<{ strata: string }>(sql`SELECT strata FROM audit WHERE id = ${auditId}`);
  return JSON.parse(audit?.strata ?? '[]') as Stratum[];
}

export async function insertAudit(
  tx: Queryable,
  { id, datasetId, name, taxonomy, plan }: Omit<StoredAudit, 'createdAt' | 'resultsSeenAt' | 'sheetExportedAt'>,
  strata: readonly Stratum[],
): Promise<StoredAudit> {
  const [audit] = await tx.query<StoredAudit>(sql`
    INSERT INTO audit AS a (id, dataset_id, name, taxonomy, plan, strata)
    VALUES (${id}, ${datasetId}, ${name}, ${taxonomy}, ${JSON.stringify(plan)}, ${JSON.stringify(strata)})
    ON CONFLICT DO NOTHING RETURNING ${auditColumns}`);
  if (!audit) throw new InputError(`name: the dataset already has an audit "${name}"`, 'conflict');
  return audit;
}

export async function markResultsSeen(db: Queryable, auditIds: readonly string[]): Promise<void> {
  if (auditIds.length === 0) return;
  await db.query(sql`
    UPDATE audit a SET results_seen_at = now() WHERE id = ANY (${auditIds}::text[]) AND results_seen_at IS NULL
      AND EXISTS (SELECT FROM human_label p WHERE p.audit = a.id)`);
}

export async function markSheetExported(db: Queryable, auditId: string): Promise<void> {
  await db.query(sql`UPDATE audit SET sheet_exported_at = now() WHERE id = ${auditId}`);
}

export async function restoreAudits(tx: Queryable, auditIds: readonly string[]): Promise<void> {
  await tx.query(
    sql`UPDATE audit SET deleted_at = NULL WHERE id = ANY (${auditIds}::text[]) AND deleted_at IS NOT NULL`,
  );
}

/**
 * Hides the audit and releases its name; `restoreAudits` undoes this. Throws if the audit has any answer.
 * Requires a transaction.
 */
export async function deleteUnansweredAudit(tx: Queryable, audit: StoredAudit): Promise<void> {
  // Serialises with concurrent saves.
  await tx.query(sql`
    SELECT FROM rater WHERE id IN (SELECT rater_id FROM audit_item WHERE audit_id = ${audit.id})
    ORDER BY id FOR NO KEY UPDATE`);
  const deleted = await tx.query(sql`
    UPDATE audit a SET deleted_at = now(), name = id WHERE id = ${audit.id}
      AND NOT EXISTS (SELECT FROM human_label p WHERE p.audit = a.id)
      AND NOT EXISTS (SELECT FROM audit_item WHERE audit_id = a.id AND (skipped OR note IS NOT NULL))
    RETURNING id`);
  if (deleted.length === 0) throw new InputError(`Audit "${audit.name}" has answers and cannot be deleted`, 'conflict');
}

/** Joins the current label, if any, as `p`. The query must alias `audit_item` as `i`. */
export const joinCurrentLabel = sql`
  LEFT JOIN human_label p ON p.rater_id = i.rater_id AND p.seq = i.seq AND p.unit = i.unit
    AND p.audit = i.audit_id AND p.replaced_at IS NULL AND NOT p.adjudicated`;

export function readAuditProgress(db: Queryable, auditId: string) {
  return db.query<{ name: string; raterId: number; assigned: number; labelled: number; skipped: number }>(sql`
    SELECT r.name, r.id AS "raterId", count(*)::int AS assigned, count(p.id)::int AS labelled,
      count(*) FILTER (WHERE i.skipped AND p.id IS NULL)::int AS skipped
    FROM audit_item i JOIN rater r ON r.id = i.rater_id ${joinCurrentLabel}
    WHERE i.audit_id = ${auditId} GROUP BY r.id ORDER BY r.id`);
}

/** Counts an audit's distinct units that were drawn, and that have a label from any annotator. */
export async function countAuditUnits(db: Queryable, auditId: string): Promise<{ drawn: number; labelled: number }> {
  const [counts = { drawn: 0, labelled: 0 }] = await db.query<{ drawn: number; labelled: number }>(sql`
    SELECT count(DISTINCT (i.seq, i.unit))::int AS drawn,
      count(DISTINCT (i.seq, i.unit)) FILTER (WHERE p.id IS NOT NULL)::int AS labelled
    FROM audit_item i ${joinCurrentLabel} WHERE i.audit_id = ${auditId}`);
  return counts;
}

/**
 * Resolves audit names or ids to ids; undefined if `names` is empty. An id in imported labels is valid although its
 * audit belongs to another dataset.
 */
export async function resolveAuditFilter(db: Queryable, datasetId: number, names: readonly string[]) {
  if (names.length === 0) return undefined;
  const audits = await listStoredAudits(db, datasetId);
  const imported = await db.query<{ audit: string }>(sql`
    SELECT DISTINCT audit FROM human_label p JOIN rater r ON r.id = p.rater_id
    WHERE r.dataset_id = ${datasetId} AND audit = ANY (${names}::text[])`);
  return names.map((name) => (imported.some(({ audit }) => audit === name) ? name : pickAudit(audits, name).id));
}
