import type { JudgeInput } from '../judge/judge.ts';
import { packJson } from '../store/blob.ts';
import type { ChunkResult } from '../store/jobs/job-chunks.ts';
import { countUnsureVerdicts } from '../store/labels/packed-labels.ts';
import type { RunBody } from '../store/runs/bodies.ts';
import { packLabels, type Taxonomy } from '../taxonomies/taxonomy.ts';
import type { Verdict } from '../taxonomies/verdict.ts';

export interface JudgedRun {
  seq: number;
  evidenceHash: string;
  stepsVersion: string;
  verdicts: Verdict[];
}

export function buildJudgeInput(taxonomy: Taxonomy, body: RunBody): JudgeInput {
  const { taskText, turns } = body.steps();
  return { taskText, turns, ...(taxonomy.unit === 'run' && { evidence: body.evidence() }) };
}

export function buildChunkResult(taxonomy: Taxonomy, raterId: number, runs: readonly JudgedRun[]): ChunkResult {
  const result: ChunkResult = { rows: [], done: 0, abstained: 0, failed: 0, reason: null };
  for (const { seq, evidenceHash, stepsVersion, verdicts } of runs) {
    for (const verdict of verdicts) {
      result[verdict.status === 'failed' ? 'failed' : 'done']++;
      if (verdict.status === 'abstained') result.abstained++;
      if (verdict.status === 'failed') result.reason ??= verdict.reason;
    }
    const symbols = verdicts.map((verdict) => (verdict.status === 'labelled' ? verdict.label : null));
    const checks = verdicts.flatMap((verdict) =>
      verdict.status === 'labelled' && verdict.rule_verdict?.sure ? [verdict.rule_verdict.label === verdict.label] : [],
    );
    result.rows.push({
      raterId,
      seq,
      stepsVersion,
      labels: packLabels(taxonomy, symbols),
      evidenceHash: taxonomy.unit === 'run' ? evidenceHash : null,
      verdicts: packJson(verdicts),
      details: verdicts[0]?.status === 'labelled' ? verdicts[0].details : undefined,
      unsure: countUnsureVerdicts(verdicts),
      checked: checks.length,
      agreed: checks.filter(Boolean).length,
    });
  }
  return result;
}
