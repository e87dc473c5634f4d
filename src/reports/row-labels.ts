import { median, sum, sumBy, uniq } from 'es-toolkit';
import { emptyJudgeEvidence, type JudgeEvidence, loadJudgeEvidence } from '../agreement/judge-evidence.ts';
import { type AgreementResult, pooledHumansName } from '../api/agreement.ts';
import type { SettingValues } from '../api/fields.ts';
import {
  type JudgeAgreement,
  type LabelShare,
  minAuditedUnits,
  type Profile,
  type ReportAudit,
  type RowLabels,
} from '../api/reports.ts';
import { pickSettingKeys } from '../settings/grouping.ts';
import { estimateCorrectedShares } from '../stats/corrected-shares.ts';
import type { Queryable } from '../store/database.ts';
import { filterRatersWithLabels, listRaters } from '../store/labels/raters.ts';
import type { ReportRun } from '../store/runs/report-runs.ts';
import { narrowToTaxonomy, type Selection } from '../store/runs/selection.ts';
import { countPhases, getLabelIndex, getPhases, hasGroups, type Phases } from '../taxonomies/taxonomy.ts';
import { computeUnsureShare } from './data-quality.ts';
import { estimateRate, groupByTask, type TaskClusters } from './estimates.ts';
import type { RaterLabelCounts, RunLabelCounts } from './label-counts.ts';
import { estimateProfileSummary } from './measures.ts';

/** Counts active runs by phase at each unit index. */
export function buildProfile(
  runs: readonly RunLabelCounts[],
  { names, phaseByLabel }: Phases,
): Pick<Profile, 'median' | 'bands'> {
  const maxUnits = runs.reduce((maxCount, run) => Math.max(maxCount, run.units), 0);
  const missing = names.length;
  const counts = new Int32Array((missing + 1) * maxUnits);
  for (const { packed, units } of runs) {
    for (let offset = 0; offset < units; offset++) {
      const label = offset < packed.length ? getLabelIndex(packed, offset) : -1;
      const index = (label < 0 ? missing : (phaseByLabel[label] ?? missing)) * maxUnits + offset;
      counts[index] = (counts[index] ?? 0) + 1;
    }
  }
  const bands = [...names, null].map((name, band) => ({
    name,
    counts: Array.from(counts.subarray(band * maxUnits, (band + 1) * maxUnits)),
  }));
  return {
    median: median(runs.map((run) => run.units)),
    bands: bands.filter((band) => band.name !== null || band.counts.some((count) => count > 0)),
  };
}

/** Shares are not corrected if a larger share of units is outside the audit's sampling frame. */
const maxShareOutsideFrame = 0.2;

const sumVectors = (size: number, vectors: readonly (readonly number[])[]): number[] =>
  Array.from({ length: size }, (_, index) => sumBy(vectors, (vector) => vector[index] ?? 0));

/** Raw and PPI++-corrected share of each label or group among the labelled units of `runs`. */
export function estimateShares(runs: readonly RunLabelCounts[], phases: Phases, evidence: JudgeEvidence) {
  const sumPhaseCounts = (subset: readonly RunLabelCounts[]) =>
    countPhases(
      phases,
      sumVectors(
        phases.phaseByLabel.length,
        subset.map((run) => run.counts),
      ),
    );
  const counts = sumPhaseCounts(runs);
  const total = sum(counts);
  const shares = phases.names.map((label, phase): LabelShare => {
    const count = counts[phase] ?? 0;
    return { label, count, raw: total > 0 ? count / total : null, corrected: null, ci95: null };
  });
  const audited = sumBy(runs, ({ seq }) => evidence.audited.get(seq)?.length ?? 0);
  if (audited < minAuditedUnits)
    return { shares, uncorrected: `${audited > 0 ? 'too few' : 'no'} labels from a random audit` };

  const runsInFrame = runs.filter(({ seq }) => evidence.isInSamplingFrame(seq));
  const countsInFrame = sumPhaseCounts(runsInFrame);
  const shareOutsideFrame = 1 - sum(countsInFrame) / total;
  if (shareOutsideFrame > maxShareOutsideFrame) {
    return { shares, uncorrected: `the audit could not draw ${Math.round(100 * shareOutsideFrame)}% of these units` };
  }

  const getPhase = (label: number) => phases.phaseByLabel[label] ?? -1;
  const { shares: estimates, reason } = estimateCorrectedShares(
    phases.names.length,
    runsInFrame.map(({ seq, counts: judged }) => ({
      judged: countPhases(phases, judged),
      audited: (evidence.audited.get(seq) ?? []).map(({ judge, humans, weight }) => ({
        judge: getPhase(judge),
        humans: humans.map(getPhase),
        weight,
      })),
    })),
  );
  for (const [phase, share] of shares.entries()) {
    const { estimate, ci95 } = estimates?.[phase] ?? {};
    if (estimate === undefined || !ci95) continue;
    // Units outside the sampling frame keep the judge's labels; the interval allows for all of them being wrong.
    share.corrected = (1 - shareOutsideFrame) * estimate + (share.count - (countsInFrame[phase] ?? 0)) / total;
    share.ci95 = [(1 - shareOutsideFrame) * ci95[0], (1 - shareOutsideFrame) * ci95[1] + shareOutsideFrame];
  }
  return { shares, uncorrected: reason };
}

/** A cascade diagnoses only the runs that its rules are unsure of, and shares of those would be biased. */
const minDiagnosedShare = 0.95;

function summarizeTaskDefects(
  { runs: labelsByRun, details }: RaterLabelCounts,
  rowRuns: readonly ReportRun[],
  labels: Phases,
): RowLabels['task_defects'] {
  if (details.size === 0) return null;
  const isDefect = ({ seq }: { seq: number }) => details.get(seq)?.task_defect ?? null;
  const labelled = rowRuns.flatMap(({ seq }) => labelsByRun.get(seq) ?? []).filter((run) => run.labelled > 0);
  const diagnosed = labelled.filter((run) => isDefect(run) !== null);
  if (diagnosed.length === 0) return null;
  const agentFailures = diagnosed.filter((run) => !isDefect(run));
  const isRepresentative = diagnosed.length >= minDiagnosedShare * labelled.length;
  const tasks = [...groupByTask(rowRuns.filter((run) => isDefect(run) !== null)).values()];
  const { value, ci95 } = isRepresentative ? estimateRate(tasks, isDefect) : { value: null, ci95: null };
  const { shares } = estimateShares(agentFailures, labels, emptyJudgeEvidence);
  return {
    diagnosed: diagnosed.length,
    count: diagnosed.length - agentFailures.length,
    share: value,
    ci95,
    shares_without: isRepresentative ? shares : shares.map((share) => ({ ...share, raw: null })),
  };
}

/** A rater's label statistics with the audit evidence for them. */
export interface AuditedLabels {
  audit: ReportAudit | null;
  /** Returns null if the taxonomy applies to none of `runs`. */
  summarizeRow(setting: SettingValues, runs: readonly ReportRun[], tasks: TaskClusters): RowLabels | null;
}

function toJudgeAgreement(result: AgreementResult): JudgeAgreement {
  const { n, runs, raw, kappa, weighted, unweighted_kappa, ci95, reason, worse_than_elsewhere: worse } = result;
  if (n >= minAuditedUnits) return { n, runs, raw, kappa, weighted, unweighted_kappa, ci95, reason, worse };
  const withheld = { raw: null, kappa: null, unweighted_kappa: null, ci95: null, worse: null };
  return { n, runs, weighted, ...withheld, reason: `not audited yet: ${n} of ${minAuditedUnits} units` };
}

export async function readAuditedLabels(
  db: Queryable,
  selection: Selection,
  labelCounts: RaterLabelCounts,
  by: string[],
): Promise<AuditedLabels> {
  const { taxonomy, rater } = labelCounts;
  const evidence =
    rater.kind === 'human'
      ? emptyJudgeEvidence
      : await loadJudgeEvidence(db, { selection: narrowToTaxonomy(selection, taxonomy), taxonomy, judge: rater, by });
  const getSettingId = (setting: SettingValues | null) => JSON.stringify(setting && pickSettingKeys(setting, by));
  const results = new Map(evidence.agreement.map((result) => [getSettingId(result.setting), result]));

  const phases = getPhases(taxonomy);
  const labels = { names: taxonomy.labels.map(({ symbol }) => symbol), phaseByLabel: [...taxonomy.labels.keys()] };

  return {
    audit: await buildReportAudit(db, selection, evidence),
    summarizeRow(setting, rowRuns, rowTasks) {
      const runs = rowRuns.map(({ seq }) => labelCounts.runs.get(seq)).filter((run) => run !== undefined);
      if (runs.length === 0) return null;
      const getProfiledTasks = () =>
        runs.length === rowRuns.length
          ? rowTasks
          : [...groupByTask(rowRuns.filter(({ seq }) => labelCounts.runs.has(seq))).values()];
      const result = results.get(getSettingId(by.length > 0 ? setting : null));
      return {
        taxonomy: taxonomy.id,
        runs: runs.length,
        units: sumBy(runs, (run) => run.units),
        missing: sumBy(runs, (run) => run.units - run.labelled),
        unsure_share: computeUnsureShare(labelCounts, runs),
        agreement: result?.n ? toJudgeAgreement(result) : null,
        ...estimateShares(runs, labels, evidence),
        groups: hasGroups(taxonomy) ? estimateShares(runs, phases, evidence).shares : [],
        task_defects: summarizeTaskDefects(labelCounts, rowRuns, labels),
        profile:
          taxonomy.unit === 'run'
            ? null
            : {
                ...buildProfile(runs, phases),
                ...estimateProfileSummary(getProfiledTasks()),
              },
      };
    },
  };
}

async function buildReportAudit(
  db: Queryable,
  selection: Selection,
  { agreement, audits }: JudgeEvidence,
): Promise<ReportAudit | null> {
  const [pooled] = agreement;
  if (!pooled || pooled.n < minAuditedUnits) return null;
  let names = [pooled.b];
  if (pooled.b === pooledHumansName) {
    names =
      audits.length > 0
        ? uniq(audits.flatMap(({ people }) => people))
        : await listAnnotatorNames(db, selection, pooled.taxonomy);
  }
  return {
    taxonomy: pooled.taxonomy,
    raters: names.map((name) => ({ name, kind: pooled.b_kind })),
    samples: audits.map(({ name, design, seed, units, where }) => ({ name, design, seed, units, where })),
    blind: pooled.blind === true,
    tuned_after: pooled.judge_made_after_results,
    agreement: toJudgeAgreement(pooled),
    confusion: pooled.confusion.counts,
  };
}

async function listAnnotatorNames(db: Queryable, selection: Selection, taxonomy: string): Promise<string[]> {
  const raters = await listRaters(db, selection.dataset.id);
  const people = raters.filter((rater) => rater.kind === 'human' && rater.taxonomy === taxonomy);
  const active = await filterRatersWithLabels(db, people, selection);
  return active.map(({ name }) => name);
}
