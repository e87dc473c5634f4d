import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { sumBy } from 'es-toolkit';
import pLimit from 'p-limit';
import { type CascadeJudge, isCascadeJudge } from '../judge/cascade.ts';
import { certificationConfidence, certifyRules, type RuleLabelledRun } from '../stats/rule-certification.ts';
import type { Queryable } from '../store/database.ts';
import { type Chunk, listChunks } from '../store/jobs/job-chunks.ts';
import { readRunHarnesses, type StoredCertification } from '../store/jobs/jobs.ts';
import { readBodies } from '../store/runs/bodies.ts';
import type { Verdict } from '../taxonomies/verdict.ts';
import { buildJudgeInput } from './chunk-result.ts';
import type { TrustedRules } from './pending-runs.ts';
import type { JobExecution } from './request-executor.ts';

/** Has the model label the units of run `seq` that no trusted rule covers, and returns all the run's verdicts. */
export type LabelRun = (judge: CascadeJudge, seq: number, trustedRules: ReadonlySet<string>) => Promise<Verdict[]>;

function countIds(ids: Iterable<string | undefined>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const id of ids) if (id !== undefined) counts.set(id, (counts.get(id) ?? 0) + 1);
  return counts;
}

async function applyRules({ db, stopSignal }: JobExecution, judge: CascadeJudge, chunks: Chunk[]) {
  const runs: (RuleLabelledRun & { seq: number })[] = [];
  for (const { seqs } of chunks) {
    stopSignal.throwIfAborted();
    const harnesses = await readRunHarnesses(db, seqs);
    for (const body of await readBodies(db, seqs)) {
      const verdicts = await judge.rules.label(buildJudgeInput(judge.taxonomy, body));
      const unitsByRule = countIds(
        verdicts.map((verdict) => (verdict.status === 'labelled' ? verdict.rule : undefined)),
      );
      runs.push({ seq: body.seq, harness: harnesses.get(body.seq) ?? '', unitCount: verdicts.length, unitsByRule });
      await yieldToEventLoop();
      await db.requestPriority.yieldToInteractiveRequests();
    }
  }
  // The sample must not depend on the order in which the database returned the rows.
  return runs.filter(({ unitCount }) => unitCount > 0).sort((a, b) => a.seq - b.seq);
}

/**
 * Certifies the rules on the job's pending runs, in each taxonomy. It keeps no state of its own: after a pause, it
 * draws the same sample and finds the earlier answers in the call cache.
 */
export async function certifyCascade(execution: JobExecution, labelRun: LabelRun): Promise<StoredCertification[]> {
  const { db, job } = execution;
  const limit = pLimit(job.plan.concurrency);
  const certifications: StoredCertification[] = [];
  for (const [taxonomy, chunks] of Map.groupBy(await listChunks(db, job.id), (chunk) => chunk.taxonomy)) {
    const judge = execution.getJudge(taxonomy);
    if (!isCascadeJudge(judge)) continue;
    const runs = await applyRules(execution, judge, chunks);
    const { strata, sampledRuns } = await certifyRules(runs, job.plan.check, async (index, trustedRules) => {
      const { seq, unitsByRule } = runs[index] as (typeof runs)[number];
      const verdicts = await limit(labelRun, judge, seq, trustedRules);
      const agreements = countIds(
        verdicts.map((verdict) =>
          verdict.status === 'labelled' && verdict.rule_verdict?.label === verdict.label
            ? verdict.rule_verdict.rule
            : undefined,
        ),
      );
      // A unit without a valid answer counts as a disagreement.
      return new Map(unitsByRule.entries().map(([rule, units]) => [rule, units - (agreements.get(rule) ?? 0)]));
    });
    certifications.push({
      taxonomy,
      min_agreement: job.plan.check.minAgreement,
      confidence: certificationConfidence,
      units: sumBy(runs, ({ unitCount }) => unitCount),
      saved_units: sumBy(strata, ({ certified, units, checked }) => (certified ? units - checked : 0)),
      sampled_runs: sampledRuns.length,
      rules: strata.toSorted((a, b) => b.units - a.units),
      sampledSeqs: sampledRuns.flatMap((index) => runs[index]?.seq ?? []),
    });
  }
  return certifications;
}

/** The certified rules of each run of `chunk`. A run that was sampled whole has none. */
export async function readTrustedRules(
  db: Queryable,
  certifications: StoredCertification[],
  { taxonomy, seqs }: Chunk,
): Promise<TrustedRules> {
  const { rules = [], sampledSeqs = [] } = certifications.find((entry) => entry.taxonomy === taxonomy) ?? {};
  const harnesses = await readRunHarnesses(
    db,
    seqs.filter((seq) => !sampledSeqs.includes(seq)),
  );
  const listCertified = (harness: string): string[] =>
    rules.flatMap((stratum) => (stratum.certified && stratum.harness === harness ? stratum.rule : []));
  return new Map(harnesses.entries().map(([seq, harness]) => [seq, new Set(listCertified(harness))]));
}
