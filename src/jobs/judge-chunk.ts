import { judgeKinds, type LocalJudgeKind } from '../judge/judge-kinds.ts';
import type { ChunkResult } from '../store/jobs/job-chunks.ts';
import { type BodyRow, toRunBody } from '../store/runs/bodies.ts';
import type { Taxonomy } from '../taxonomies/taxonomy.ts';
import { buildChunkResult, buildJudgeInput, type JudgedRun } from './chunk-result.ts';

interface JudgeChunkTask {
  kind: LocalJudgeKind;
  taxonomy: Taxonomy;
  raterId: number;
  rows: BodyRow[];
}

/** Labels `rows` with a judge that calls no model. This is all the CPU-bound work of a chunk, and needs no database. */
export async function judgeChunk({ kind, taxonomy, raterId, rows }: JudgeChunkTask): Promise<ChunkResult> {
  const judge = judgeKinds[kind].create(taxonomy);
  const runs: JudgedRun[] = [];
  for (const body of rows.map((row) => toRunBody(row))) {
    const { seq, evidenceHash, stepsVersion } = body;
    runs.push({ seq, evidenceHash, stepsVersion, verdicts: await judge.label(buildJudgeInput(taxonomy, body)) });
  }
  return buildChunkResult(taxonomy, raterId, runs);
}
