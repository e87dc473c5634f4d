import { Tinypool } from 'tinypool';
import { lowerThreadPriority } from '../util/thread-pool.ts';

if ((Tinypool.workerData as { hasLowPriority: boolean }).hasLowPriority) lowerThreadPriority();

export { convertTable, prepareBatch, serializeRuns, splitFile } from './prepare-batch.ts';
