import type { Queryable } from '../store/database.ts';
import {
  countAuditUnits,
  listStoredAudits,
  readAuditProgress,
  readStrata,
  type StoredAudit,
} from '../store/labels/audits.ts';
import { type HumanLabelQuery, type RankedHumanLabel, readHumanLabels } from '../store/labels/effective-labels.ts';

export interface SamplingWeights {
  audits: StoredAudit[];
  /**
   * The inverse probability that a unit of run `seq` has an audit label from `raterId`, or from any annotator if
   * `raterId` is undefined. Infinite for a run outside every labelled audit's sampling frame.
   */
  getWeight(seq: number, raterId?: number): number;
}

async function readInclusionProbabilities(db: Queryable, { id }: StoredAudit) {
  const [strata, units, progress] = await Promise.all([
    readStrata(db, id),
    countAuditUnits(db, id),
    readAuditProgress(db, id),
  ]);
  const drawProbabilities = new Map(strata.flatMap(({ seqs, probability }) => seqs.map((seq) => [seq, probability])));
  const labelledByRater = new Map(progress.map(({ raterId, labelled }) => [raterId, labelled]));
  // Items are presented in random order, so a half-finished audit is a sample of half the size.
  return (seq: number, raterId?: number): number => {
    const labelled = raterId === undefined ? units.labelled : (labelledByRater.get(raterId) ?? 0);
    return ((drawProbabilities.get(seq) ?? 0) * labelled) / Math.max(units.drawn, 1);
  };
}

/** Weights do not depend on a run selection, so one export reproduces the agreement of any subset. */
export async function loadSamplingWeights(
  db: Queryable,
  { datasetId, taxonomy, auditIds }: { datasetId: number; taxonomy: string; auditIds?: readonly string[] },
): Promise<SamplingWeights> {
  const audits = (await listStoredAudits(db, datasetId)).filter(
    (audit) => audit.taxonomy === taxonomy && (auditIds?.includes(audit.id) ?? true),
  );
  const probabilities = await Promise.all(audits.map((audit) => readInclusionProbabilities(db, audit)));
  return {
    audits,
    getWeight(seq, raterId) {
      const inclusion = probabilities.reduce((total, get) => total + (1 - total) * get(seq, raterId), 0);
      return 1 / inclusion;
    },
  };
}

/** Like `readHumanLabels`, with `weight` and `pooledWeight` set for every label that an audit sampled. */
export async function readWeightedLabels(
  db: Queryable,
  weights: SamplingWeights,
  query: HumanLabelQuery,
): Promise<RankedHumanLabel[]> {
  return (await readHumanLabels(db, query)).map((label) =>
    label.assigned && !label.adjudicated && Number.isFinite(weights.getWeight(label.seq))
      ? { ...label, weight: weights.getWeight(label.seq, label.raterId), pooledWeight: weights.getWeight(label.seq) }
      : label,
  );
}
