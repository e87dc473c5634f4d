import type { CascadeJudge } from '../judge/cascade.ts';
import type { JudgeInput } from '../judge/judge.ts';
import {
  addAnswers,
  getUnansweredUnits,
  type JudgeTask,
  type ModelJudge,
  type UnitResult,
} from '../judge/llm/model-judge.ts';
import type { UnitAnswer } from '../judge/llm/prompt.ts';
import type { Database, Queryable } from '../store/database.ts';
import { type Chunk, checkpointChunk, commitChunk } from '../store/jobs/job-chunks.ts';
import { type CachedCall, linkRunsToCalls, readCachedCalls } from '../store/jobs/model-calls.ts';
import { type RunBody, readBodies, readLongOutputs } from '../store/runs/bodies.ts';
import { matchRunKeys } from '../store/runs/selection.ts';
import { readRunDetails } from '../store/runs/trajectories.ts';
import { restoreObservations } from '../trajectory/outline.ts';
import type { ThreadPool } from '../util/thread-pool.ts';
import { buildChunkResult, buildJudgeInput } from './chunk-result.ts';
import type * as renderModule from './render.thread.ts';

/** For a cascade: the ids of the rules that are certified for each run. */
export type TrustedRules = ReadonlyMap<number, ReadonlySet<string>>;

type RunTask = JudgeTask & Pick<RunBody, 'seq' | 'evidenceHash' | 'stepsVersion'>;

export interface PendingRun extends RunTask {
  calls: CachedCall<UnitAnswer>[];
  /** Initially the cached answers of all jobs. Runs with the same `key` share one map. */
  results: Map<number, UnitResult>;
}

/** Renders prompt text, which would be a third of a job's CPU time on the main thread. */
export type RenderThread = ThreadPool<typeof renderModule>;

/** Also loads the long outputs and the outcomes of `seqs`, if `judge` reads them. */
async function loadInputReader(db: Queryable, { taxonomy, style }: ModelJudge, seqs: readonly number[]) {
  const outputs = style === 'full-run' ? await readLongOutputs(db, seqs) : undefined;
  const runs = taxonomy.include?.includes('outcome') ? await readRunDetails(db, matchRunKeys(seqs)) : [];
  return (body: RunBody): JudgeInput => {
    const input = buildJudgeInput(taxonomy, body);
    if (!outputs) return input;
    const turns = restoreObservations(input.turns, outputs.get(body.seq) ?? {});
    return { ...input, turns, outcome: runs.find(({ seq }) => seq === body.seq)?.outcome };
  };
}

export async function readJudgeTasks(
  db: Queryable,
  judge: ModelJudge,
  seqs: readonly number[],
  { thread, trustedRules }: { thread?: RenderThread; trustedRules?: TrustedRules } = {},
): Promise<RunTask[]> {
  const { taxonomy, createTask }: Omit<CascadeJudge, 'rules'> = judge;
  const bodies = await readBodies(db, seqs);
  const readInput = await loadInputReader(db, judge, seqs);
  const renderedSteps =
    taxonomy.unit === 'run' || judge.style !== 'compact-steps'
      ? undefined
      : await thread?.run('renderRuns', { unit: taxonomy.unit, packed: bodies.map((body) => body.packedSteps) });
  return Promise.all(
    bodies.map(async (body, index) => {
      const task = await createTask(() => readInput(body), renderedSteps?.[index], trustedRules?.get(body.seq));
      return { ...task, seq: body.seq, evidenceHash: body.evidenceHash, stepsVersion: body.stepsVersion };
    }),
  );
}

/** With a null `jobId`, writes nothing. */
export async function attachCachedCalls(db: Queryable, jobId: string | null, tasks: RunTask[]): Promise<PendingRun[]> {
  if (jobId !== null) await linkRunsToCalls(db, jobId, tasks);
  const callsByKey = await readCachedCalls<UnitAnswer>(
    db,
    jobId,
    tasks.map(({ key }) => key),
  );
  const resultsByKey = new Map<string, PendingRun['results']>();
  return tasks.map((task) => {
    const calls = callsByKey[task.key] ?? [];
    const results = resultsByKey.getOrInsert(task.key, new Map());
    for (const { id, answers } of calls) addAnswers(task, results, answers, id);
    return { ...task, calls, results };
  });
}

export async function loadPendingRuns(
  db: Queryable,
  judge: ModelJudge,
  { jobId, seqs }: { jobId: string | null; seqs: readonly number[] },
  trustedRules?: TrustedRules,
): Promise<PendingRun[]> {
  return attachCachedCalls(db, jobId, await readJudgeTasks(db, judge, seqs, { trustedRules }));
}

export const getPendingUnits = (run: PendingRun): number[] => getUnansweredUnits(run, run.results);

/** Commits `chunk` if no unit is pending, and otherwise checkpoints it. */
export async function commitChunkProgress(
  db: Database,
  judge: ModelJudge,
  chunk: Chunk,
  runs: PendingRun[],
): Promise<void> {
  // A cascade's run is stored only once the model has answered: its rule labels alone are a biased sample.
  const judgedRuns = runs
    .filter((run) => run.results.size > 0 || run.requiredUnits.length === 0)
    .map((run) => ({ ...run, verdicts: run.buildVerdicts(run.results) }));
  const result = buildChunkResult(judge.taxonomy, chunk.raterId, judgedRuns);
  if (runs.every((run) => getPendingUnits(run).length === 0)) await commitChunk(db, chunk, result);
  else if (judgedRuns.length > 0) await checkpointChunk(db, chunk, result);
}
