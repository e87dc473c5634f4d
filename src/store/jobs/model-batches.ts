import sql from 'sql-template-tag';
import type { Spending } from '../../api/spend.ts';
import type { Database, Queryable } from '../database.ts';
import { chargeBudget } from './budgets.ts';
import { insertModelCalls, type NewModelCall } from './model-calls.ts';
import { hasLease } from './workers.ts';

export interface StoredBatch {
  id: string;
  jobId: string;
  raterId: number;
  fileId: string;
  remoteId: string | null;
}

export interface OpenBatch extends StoredBatch {
  taxonomy: string;
  /** JSON: the plan of the job that submitted it. */
  plan: string;
  /** A live process is submitting batches of this rater. */
  isSubmitting: boolean;
}

/** With a rater's id, the key of the lease that submitting its batches requires. */
export const batchLeasePrefix = 'batches-';

export type BatchedCall = Pick<NewModelCall, 'id' | 'jobId' | 'key' | 'units' | 'request'> & { reserved: number };

/** Until it is collected, a batch counts against the budget at its maximum cost. */
export function insertBatch(
  db: Database,
  batch: StoredBatch,
  calls: NewModelCall[],
  reserved: Spending,
): Promise<void> {
  return db.transaction(async (tx) => {
    await tx.query(sql`
      INSERT INTO model_batch (id, job_id, rater_id, file_id)
      VALUES (${batch.id}, ${batch.jobId}, ${batch.raterId}, ${batch.fileId})`);
    await insertModelCalls(tx, calls);
    await chargeBudget(tx, batch.jobId, reserved);
  });
}

export async function confirmBatch(db: Queryable, id: string, remoteId: string): Promise<void> {
  await db.query(sql`UPDATE model_batch SET remote_id = ${remoteId} WHERE id = ${id}`);
}

/** Includes other jobs' batches, whose requests are paid for and must not be sent again. */
export function readOpenBatches(db: Queryable, raterIds: readonly number[]): Promise<OpenBatch[]> {
  return db.query<OpenBatch>(sql`
    SELECT b.id, job_id AS "jobId", rater_id AS "raterId", file_id AS "fileId", remote_id AS "remoteId", taxonomy, plan,
      ${hasLease(sql`lease.key = ${batchLeasePrefix}::text || rater_id`)} AS "isSubmitting"
    FROM model_batch b JOIN label_job j ON j.id = job_id JOIN rater r ON r.id = rater_id
    WHERE rater_id = ANY (${raterIds}::int[])`);
}

export function readBatchedCalls(db: Queryable, batchId: string): Promise<BatchedCall[]> {
  return db.query<BatchedCall>(
    sql`SELECT id, job_id AS "jobId", key, units, request, reserved FROM model_call WHERE batch_id = ${batchId}`,
  );
}

/** Replaces a batch and its batched calls with `completedCalls`. Idempotent. */
export function closeBatch(
  db: Database,
  batch: StoredBatch,
  completedCalls: NewModelCall[],
  used: Spending,
): Promise<void> {
  return db.transaction(async (tx) => {
    const closed = await tx.query(sql`DELETE FROM model_batch WHERE id = ${batch.id} RETURNING 1`);
    if (closed.length === 0) return;
    await insertModelCalls(tx, completedCalls);
    await chargeBudget(tx, batch.jobId, used);
  });
}
