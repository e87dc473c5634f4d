import { lowerThreadPriority } from '../util/thread-pool.ts';

lowerThreadPriority();

export { judgeChunk } from './judge-chunk.ts';
