import sql from 'sql-template-tag';
import { packJson, unpackJson } from '../blob.ts';
import type { Database, Queryable } from '../database.ts';
import { type HumanLabel, listDistinctRunKeys, writeHumanLabels } from './human-labels.ts';
import { type PackedRow, writePackedLabels } from './packed-labels.ts';

// Inserting a large import's rows in one transaction would block all other clients of the embedded database for
// seconds. The import instead commits compressed chunks, which are then applied one transaction each.

/** Inserting this many rows takes tens of milliseconds in the embedded database. */
export const rowsPerChunk = 500;

export type UnattributedLabel = Omit<HumanLabel, 'raterId'>;

/** Rows of one rater. `packed` rows have no verdicts. */
interface LabelChunk {
  human?: UnattributedLabel[];
  packed?: Omit<PackedRow, 'raterId'>[];
}

export const packLabelChunk = (chunk: LabelChunk): Uint8Array => packJson(chunk);

export async function insertPendingLabelChunks(tx: Queryable, raterId: number, chunks: readonly Uint8Array[]) {
  await tx.query(sql`INSERT INTO pending_label_chunk (rater_id, labels) SELECT ${raterId}, unnest(${chunks}::bytea[])`);
}

async function applyChunk(tx: Queryable, id: number): Promise<void> {
  const [stored] = await tx.query<{ raterId: number; labels: Buffer }>(
    sql`DELETE FROM pending_label_chunk WHERE id = ${id} RETURNING rater_id AS "raterId", labels`,
  );
  if (!stored) return;
  const { human = [], packed = [] } = unpackJson<LabelChunk>(stored.labels);
  // A run may have been deleted since the chunk was committed.
  const runs = await tx.query<{ seq: number }>(sql`
    SELECT seq FROM trajectory WHERE seq = ANY (${listDistinctRunKeys([...human, ...packed])}::int[]) FOR KEY SHARE`);
  const seqs = new Set(runs.map(({ seq }) => seq));
  const attributeRows = <Row extends { seq: number }>(rows: Row[]) =>
    rows.filter(({ seq }) => seqs.has(seq)).map((row) => ({ ...row, raterId: stored.raterId }));
  await writeHumanLabels(tx, attributeRows(human));
  await writePackedLabels(tx, attributeRows(packed));
}

/** Applies all pending chunks, oldest first. At startup this completes interrupted imports. */
export async function applyPendingLabelChunks(db: Database): Promise<void> {
  for (const { id } of await db.query<{ id: number }>(sql`SELECT id FROM pending_label_chunk ORDER BY id`)) {
    await db.requestPriority.yieldToInteractiveRequests();
    await db.transaction((tx) => applyChunk(tx, id));
  }
}
