import { clamp, sum, sumBy } from 'es-toolkit';
import { checkRunCount, computeEffectiveSize, getCriticalValue, type Interval } from './intervals.ts';

/**
 * Ratio of two sums over runs, with each run's influence on it. Influences are linear, and their sum of squares is
 * a cluster-robust variance.
 */
export function computeRunRatio(numerators: readonly number[], denominators: readonly number[]) {
  const total = sum(denominators);
  const value = total > 0 ? sum(numerators) / total : 0;
  return {
    value,
    getInfluence: (run: number) =>
      total > 0 ? ((numerators[run] ?? 0) - value * (denominators[run] ?? 0)) / total : 0,
  };
}

/** A sampled unit with judge and human labels, as label indexes. */
export interface AuditedUnit {
  judge: number;
  /** One label per annotator; they share the unit's weight equally. */
  humans: readonly number[];
  /** Proportional to the inverse inclusion probability. */
  weight: number;
}

export interface AuditedRun {
  /** How many of the run's units the judge gave each label, the audited ones included. */
  judged: readonly number[];
  audited: readonly AuditedUnit[];
}

export interface CorrectedShare {
  /** Share estimated from human labels only. */
  humans: number;
  estimate: number;
  /** Asymptotic standard error. `ci95` has additional small-sample corrections. */
  standardError: number;
  ci95: Interval;
}

type CorrectedShares = { shares: CorrectedShare[]; reason: null } | { shares: null; reason: string };

/**
 * Estimates each label's share under human labelling by prediction-powered inference (PPI++), with sampling weights
 * and errors clustered by run. `runs` must be the whole sampling frame. All labels share one λ, so the estimates sum
 * to 1; they are rescaled if a negative one is clamped to 0.
 */
export function estimateCorrectedShares(labelCount: number, runs: readonly AuditedRun[]): CorrectedShares {
  const auditedRuns = runs.filter((run) => run.audited.length > 0);
  const units = auditedRuns.flatMap((run) => run.audited);
  const reason = checkRunCount(auditedRuns.length);
  if (reason !== null) return { shares: null, reason };

  const sizes = computeSetSizes(runs);
  const judged = sum(sizes.judged);
  const unauditedShare = 1 - units.length / judged;
  const labels = Array.from({ length: labelCount }, (_, label) => computeLabelRatios(runs, sizes, label));
  const covariance = sumBy(labels, (label) => label.covariance);
  const variance = sumBy(labels, ({ raw }) => raw * (1 - raw)) / (1 - 1 / judged);
  const lambda = variance > 0 ? clamp(covariance / variance, 0, 1 / unauditedShare) : 0;

  const independentRuns = computeEffectiveSize(auditedRuns.map(sumAuditWeights));
  const critical = getCriticalValue(independentRuns);
  // Add one pseudo-error, so that a label without observed errors has a non-zero interval width.
  const unseenError = 1 / computeEffectiveSize(units.map((unit) => unit.weight)) ** 2;

  const clamped = labels.map(({ raw, humans, judgeInAudit }) =>
    Math.max(0, humans.value + lambda * (raw - judgeInAudit.value)),
  );
  const shares = labels.map(({ humans, judgeInAudit, judgeOnAudited, judgeOnRest }, label) => {
    const estimate = (clamped[label] ?? 0) / sum(clamped);
    const squaredError = sumBy(runs, (_, run) => {
      const onRaw =
        unauditedShare * judgeOnRest.getInfluence(run) + (1 - unauditedShare) * judgeOnAudited.getInfluence(run);
      return (humans.getInfluence(run) + lambda * (onRaw - judgeInAudit.getInfluence(run))) ** 2;
    });
    const halfWidth = critical * Math.sqrt(squaredError / (1 - 1 / Math.max(independentRuns, 2)) + unseenError);
    const ci95: Interval = [Math.max(0, estimate - halfWidth), Math.min(1, estimate + halfWidth)];
    return { humans: humans.value, estimate, standardError: Math.sqrt(squaredError), ci95 };
  });
  return { shares, reason: null };
}

const sumAuditWeights = (run: AuditedRun) => sumBy(run.audited, (unit) => unit.weight);

/** Per-run size of each set of units. */
function computeSetSizes(runs: readonly AuditedRun[]) {
  return {
    judged: runs.map((run) => sum(run.judged)),
    audited: runs.map((run) => run.audited.length),
    rest: runs.map((run) => sum(run.judged) - run.audited.length),
    weighted: runs.map(sumAuditWeights),
  };
}

/** One label's share among each set of units, by each rater. */
function computeLabelRatios(runs: readonly AuditedRun[], sizes: ReturnType<typeof computeSetSizes>, label: number) {
  const getJudgeIndicator = (unit: AuditedUnit) => Number(unit.judge === label);
  const getHumanShare = (unit: AuditedUnit) =>
    unit.humans.filter((humanLabel) => humanLabel === label).length / unit.humans.length;
  function estimateInAudit(value: (unit: AuditedUnit) => number) {
    const weighted = (unit: AuditedUnit) => unit.weight * value(unit);
    const parts = runs.map((run) => sumBy(run.audited, weighted));
    return computeRunRatio(parts, sizes.weighted);
  }

  const judged = runs.map((run) => run.judged[label] ?? 0);
  const judgedAudited = runs.map((run) => sumBy(run.audited, getJudgeIndicator));
  const judgedRest = judged.map((count, run) => count - (judgedAudited[run] ?? 0));
  const [humans, judgeInAudit] = [estimateInAudit(getHumanShare), estimateInAudit(getJudgeIndicator)];
  return {
    raw: computeRunRatio(judged, sizes.judged).value,
    humans,
    judgeInAudit,
    covariance:
      estimateInAudit((unit) => getHumanShare(unit) * getJudgeIndicator(unit)).value -
      humans.value * judgeInAudit.value,
    judgeOnAudited: computeRunRatio(judgedAudited, sizes.audited),
    judgeOnRest: computeRunRatio(judgedRest, sizes.rest),
  };
}
