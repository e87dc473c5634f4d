import { chunk } from 'es-toolkit';
import sql, { empty, type Sql } from 'sql-template-tag';
import { type Answer, computeAnswerVersion } from '../../util/answer-version.ts';
import type { Queryable } from '../database.ts';
import { joinCurrentLabel } from './audits.ts';
import { listDistinctRunKeys, lockRaters, replaceHumanLabels } from './human-labels.ts';

const rowsPerStatement = 5_000;

export interface DrawnItem {
  raterId: number;
  position: number;
  seq: number;
  unit: number;
  probability: number;
}

export interface AuditItem extends DrawnItem, Answer {
  auditId: string;
  version: string;
  /** Of the run. */
  turnCount: number;
}

/** Identifies one annotator's items in an audit. */
export interface AnnotatorQueueKey {
  auditId: string;
  raterId: number;
}

export async function insertAuditItems(tx: Queryable, auditId: string, items: readonly DrawnItem[]): Promise<void> {
  for (const itemChunk of chunk(items, rowsPerStatement)) {
    await tx.query(sql`
      INSERT INTO audit_item (audit_id, rater_id, position, seq, unit, probability)
      SELECT ${auditId}, * FROM json_to_recordset(${JSON.stringify(itemChunk)}::json)
        given ("raterId" int, position int, seq int, unit int, probability float8)`);
  }
}

export async function findAnnotatorQueue(db: Queryable, auditId: string, annotator: string) {
  const [queue] = await db.query<AnnotatorQueueKey & { taxonomy: string }>(sql`
    SELECT a.id AS "auditId", r.id AS "raterId", a.taxonomy
    FROM audit a JOIN rater r ON r.dataset_id = a.dataset_id AND r.taxonomy = a.taxonomy AND r.name = ${annotator}
    WHERE a.id = ${auditId} AND a.deleted_at IS NULL AND EXISTS (SELECT FROM audit_item WHERE audit_id = a.id AND rater_id = r.id)`);
  return queue;
}

async function readItems(db: Queryable, condition: Sql, limit?: number): Promise<AuditItem[]> {
  const items = await db.query<Omit<AuditItem, 'version'>>(sql`
    SELECT i.audit_id AS "auditId", i.rater_id AS "raterId", i.position, i.seq, i.unit, i.probability,
      p.label, i.skipped AND p.id IS NULL AS skipped, i.note,
      (SELECT turns FROM trajectory WHERE seq = i.seq) AS "turnCount"
    FROM audit_item i ${joinCurrentLabel} WHERE ${condition}
    ORDER BY i.rater_id, i.position ${limit ? sql`LIMIT ${limit}` : empty}`);
  return items.map((item) => ({ ...item, version: computeAnswerVersion(item) }));
}

const buildQueueCondition = ({ auditId, raterId }: AnnotatorQueueKey) =>
  sql`i.audit_id = ${auditId} AND i.rater_id = ${raterId}`;

export const readAuditItems = (db: Queryable, auditId: string) => readItems(db, sql`i.audit_id = ${auditId}`);

export const readQueueItems = (db: Queryable, queue: AnnotatorQueueKey) => readItems(db, buildQueueCondition(queue));

export const readUnansweredItems = (db: Queryable, queue: AnnotatorQueueKey, limit: number) =>
  readItems(db, sql`${buildQueueCondition(queue)} AND p.id IS NULL AND NOT i.skipped`, limit);

/** Reads the items that have a note but no label. Such a note is stored only on the item. */
export const readUnlabelledNotes = (db: Queryable, auditIds: readonly string[]) =>
  readItems(db, sql`i.audit_id = ANY (${auditIds}::text[]) AND i.note IS NOT NULL AND p.id IS NULL`);

export async function findAuditItem(
  db: Queryable,
  queue: AnnotatorQueueKey,
  position: number,
): Promise<AuditItem | undefined> {
  return (await readItems(db, sql`${buildQueueCondition(queue)} AND i.position = ${position}`))[0];
}

export type Assignment = Pick<DrawnItem, 'raterId' | 'seq' | 'unit'>;

/** Reads the units assigned to each rater, without answers. */
export function readAssignments(db: Queryable, auditIds: readonly string[]): Promise<Assignment[]> {
  return db.query(
    sql`SELECT rater_id AS "raterId", seq, unit FROM audit_item WHERE audit_id = ANY (${auditIds}::text[])`,
  );
}

/** Stores each item's answer. Requires a transaction. `blind` is true if the annotator could not see other labels. */
export async function saveAuditAnswers(tx: Queryable, items: readonly AuditItem[], blind: boolean): Promise<void> {
  await lockRaters(tx, items);
  for (const itemChunk of chunk(items, rowsPerStatement)) {
    // An answer changed after an adjudication is not blind: the annotator may know the adjudicated label.
    const saved = await tx.query<AuditItem & { isAdjudicated: boolean }>(sql`
      UPDATE audit_item i SET skipped = given.skipped, note = given.note
      FROM json_to_recordset(${JSON.stringify(itemChunk)}::json)
        given ("auditId" text, "raterId" int, position int, label text, skipped bool, note text)
      WHERE i.audit_id = given."auditId" AND i.rater_id = given."raterId" AND i.position = given.position
        AND i.seq = ANY (${listDistinctRunKeys(itemChunk)}::int[])
      RETURNING given.*, i.seq, i.unit, EXISTS (
        SELECT FROM human_label j JOIN rater r ON r.id = j.rater_id JOIN audit a ON a.taxonomy = r.taxonomy
        WHERE a.id = i.audit_id AND j.seq = i.seq AND j.unit = i.unit AND j.adjudicated AND j.replaced_at IS NULL
      ) AND NOT EXISTS (
        SELECT FROM human_label p WHERE p.rater_id = i.rater_id AND p.seq = i.seq AND p.unit = i.unit
          AND p.audit = i.audit_id AND p.replaced_at IS NULL AND p.blind AND p.label = given.label
      ) AS "isAdjudicated"`);
    const labels = saved.map(({ auditId, raterId, seq, unit, label, note, isAdjudicated }) => {
      return { raterId, seq, unit, label, note, audit: auditId, blind: blind && !isAdjudicated, adjudicated: false };
    });
    await replaceHumanLabels(tx, labels);
  }
}
