import { toAtif } from '../formats/to-atif.ts';
import { type PackedBody, type ReadOptions, unpackFullBody } from '../store/runs/bodies.ts';
import type { Trajectory } from '../trajectory/model.ts';

/** A stored run with its body still compressed, which is cheap to post to a worker thread. */
export interface PackedRun {
  metadata: Required<Pick<Trajectory, 'id'>> &
    Pick<Trajectory, 'sessionId' | 'task' | 'taskColumns' | 'trial' | 'kind' | 'outcome' | 'stopReason' | 'setting'>;
  parent: string | null;
  body: PackedBody;
}

/** Returns a line of ATIF for each top-level run of `runs`, with its subagents inside it. */
export function serializeRuns({ runs, options }: { runs: PackedRun[]; options: ReadOptions }): Uint8Array[] {
  const runsByParent = Map.groupBy(runs, (run) => run.parent);
  const toTrajectory = ({ metadata, body }: PackedRun): Trajectory => ({
    ...unpackFullBody(body, options),
    ...metadata,
    children: (runsByParent.get(metadata.id) ?? []).map(toTrajectory),
  });
  return (runsByParent.get(null) ?? []).map((run) => Buffer.from(`${JSON.stringify(toAtif(toTrajectory(run)))}\n`));
}
