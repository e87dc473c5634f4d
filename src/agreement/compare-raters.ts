import { sumBy, uniq, unzip } from 'es-toolkit';
import type { AgreementFigures, AgreementResult, AlphaResult, KappaDifferenceResult } from '../api/agreement.ts';
import { AlphaTally } from '../stats/alpha.ts';
import { computeKappa, computeLabelScores, estimateKappa, getUnitWeight, PairTally } from '../stats/kappa.ts';
import { estimateKappaDifference } from '../stats/kappa-difference.ts';
import { estimateStepKappa, type StepChoices } from '../stats/step-agreement.ts';
import { detectWorseGroups } from '../stats/worse-groups.ts';
import type { RunGroups } from '../store/runs/run-groups.ts';
import { getPhases, hasGroups, hasValueLabels, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { absentLabel, hasLabel, isLabelledOrAssigned, poolHumanRaters, type RaterLabels } from './human-ratings.ts';
import { type Ratings, selectWeights } from './ratings.ts';
import { decodeTurn, getClassIndex } from './step-labels.ts';

/** Granularity of a comparison: individual labels or label groups. */
interface LabelLevel {
  names: string[];
  /** Maps taxonomy indexes to indexes in `names`. The result is valid until `bufferIndex` is reused. */
  mapLabels(labels: Int16Array, bufferIndex: number): ArrayLike<number>;
}

function createLabelLevel(taxonomy: Taxonomy): LabelLevel {
  return {
    names: taxonomy.labels.map(({ symbol }) => symbol),
    mapLabels: (labels) => (taxonomy.answer === 'step' ? labels.map((code) => getClassIndex(taxonomy, code)) : labels),
  };
}

/** Null if the taxonomy has no groups. */
function createGroupLevel(taxonomy: Taxonomy): LabelLevel | null {
  if (!hasGroups(taxonomy)) return null;
  const { names, phaseByLabel } = getPhases(taxonomy);
  const buffers: Int16Array[] = [];
  return {
    names,
    mapLabels(labels, bufferIndex) {
      const cached = buffers[bufferIndex];
      const buffer = cached && cached.length >= labels.length ? cached : new Int16Array(labels.length);
      buffers[bufferIndex] = buffer;
      for (let unit = 0; unit < labels.length; unit++) {
        const label = labels[unit] ?? -1;
        buffer[unit] = label < 0 ? -1 : (phaseByLabel[label] ?? -1);
      }
      return buffer.subarray(0, labels.length);
    },
  };
}

function computeFigures(tally: PairTally, { names }: LabelLevel): AgreementFigures {
  const supports = computeLabelScores(unzip(tally.counts));
  const unweighted = computeKappa(tally.counts);
  return {
    ...estimateKappa(tally),
    weighted: tally.hasUnequalWeights(),
    unweighted_raw: unweighted.raw,
    unweighted_kappa: unweighted.kappa,
    confusion: { labels: names, counts: tally.counts },
    per_label: computeLabelScores(unzip(tally.weighted)).map((score, position) => {
      return { label: names[position] ?? '', ...score, support: supports[position]?.support ?? 0 };
    }),
  };
}

/** κ on the classes of a number or a text would only say that both raters gave some answer. */
const incomparableFigures = {
  raw: null,
  kappa: null,
  ci95: null,
  unweighted_raw: null,
  unweighted_kappa: null,
  worse_than_elsewhere: null,
  reason: 'number and text answers have no κ',
};

/** Replaces the figures on the two classes of a step question with figures on the turns themselves. */
function computeStepFigures(steps: readonly StepChoices[]) {
  const unweighted = estimateStepKappa(
    steps.map((step) => ({ ...step, weight: 1 })),
    0,
  );
  return {
    ...estimateStepKappa(steps, 0),
    unweighted_raw: unweighted.raw,
    unweighted_kappa: unweighted.kappa,
    within_two_turns: estimateStepKappa(steps, 2),
    worse_than_elsewhere: null,
  };
}

/** True if one of `raters` was tuned on the run and another could be its reference. Two judges are compared on all runs. */
function isTuningRun(seq: number, raters: readonly RaterLabels[]): boolean {
  return raters.some(({ tuningRuns }) => tuningRuns?.has(seq)) && raters.some(({ kind }) => kind !== 'judge');
}

/** Counts units expected from both raters: all units for a judge, assigned or labelled units for other raters. */
function countExpectedUnits(units: number, listsA: Int16Array[] | 'all', listsB: Int16Array[] | 'all'): number {
  if (listsA === 'all' && listsB === 'all') return units;
  let expectedCount = 0;
  for (let offset = 0; offset < units; offset++) {
    if (
      (listsA === 'all' || isLabelledOrAssigned(listsA, offset)) &&
      (listsB === 'all' || isLabelledOrAssigned(listsB, offset))
    )
      expectedCount++;
  }
  return expectedCount;
}

/** Returns the pooled result, then one per setting with shared units; empty without any. `a` must be a single rater. */
export function compareRaterPair(ratings: Ratings, a: RaterLabels, b: RaterLabels, by: RunGroups): AgreementResult[] {
  const isStep = ratings.taxonomy.answer === 'step';
  const [labels, groups] = [createLabelLevel(ratings.taxonomy), createGroupLevel(ratings.taxonomy)];
  const createPart = () => ({
    expectedCount: 0,
    tuningRunCount: 0,
    steps: [] as StepChoices[],
    labels: new PairTally(labels.names.length),
    groups: new PairTally(groups?.names.length ?? 0),
  });
  const parts = Array.from({ length: Math.max(by.groups.length, 1) }, createPart);
  const getWeight = selectWeights(ratings, [a, b]);

  for (const seq of b.kind === 'judge' ? ratings.runs.keys() : b.byRun.keys()) {
    const [run, listsA = [], listsB = []] = [ratings.runs.get(seq), a.byRun.get(seq), b.byRun.get(seq)];
    const part = run && parts[by.indexOf({ seq, settingId: run.settingId })];
    if (!part || listsA.length + listsB.length === 0) continue;
    if (isTuningRun(seq, [a, b])) {
      part.tuningRunCount++;
      continue;
    }
    part.expectedCount += countExpectedUnits(
      run.units,
      a.kind === 'judge' ? 'all' : listsA,
      b.kind === 'judge' ? 'all' : listsB,
    );
    if (!listsA[0] || listsB.length === 0) continue;
    const weight = getWeight(seq);
    if (isStep) {
      const [codeA = absentLabel] = listsA[0];
      const turnsB = listsB.flatMap(([code = absentLabel]) => (code < 0 ? [] : [decodeTurn(code)]));
      if (codeA >= 0 && turnsB.length > 0)
        part.steps.push({ a: decodeTurn(codeA), b: turnsB, weight: getUnitWeight(weight, 0) });
    }
    part.labels.addRun(
      labels.mapLabels(listsA[0], 0),
      isStep ? listsB.map((list) => labels.mapLabels(list, 0)) : listsB,
      weight,
    );
    if (!groups) continue;
    const groupsB = listsB.map((list, listIndex) => groups.mapLabels(list, listIndex + 1));
    part.groups.addRun(groups.mapLabels(listsA[0], 0), groupsB, weight);
  }

  const pooled = {
    ...createPart(),
    expectedCount: sumBy(parts, (part) => part.expectedCount),
    tuningRunCount: sumBy(parts, (part) => part.tuningRunCount),
    steps: parts.flatMap((part) => part.steps),
  };
  for (const part of parts) for (const level of ['labels', 'groups'] as const) pooled[level].merge(part[level]);
  if (pooled.expectedCount === 0) return [];

  const shared = describePair(ratings, a, b);
  const toResult = (part: typeof pooled, setting: AgreementResult['setting'], worse: boolean | null) => ({
    ...shared,
    setting,
    n: part.labels.n,
    runs: part.labels.runs.length,
    tuning_runs: part.tuningRunCount,
    missing: part.expectedCount - part.labels.n,
    ...computeFigures(part.labels, labels),
    groups: groups && computeFigures(part.groups, groups),
    weighted_mean_kappa: null,
    worse_than_elsewhere: worse,
    ...(isStep && computeStepFigures(part.steps)),
    ...(hasValueLabels(ratings.taxonomy) && !isStep && incomparableFigures),
  });
  const hasReference = a.kind !== 'human' && b.kind !== 'judge';
  const worse = hasReference ? detectWorseGroups(parts.map((part) => part.labels)) : [];
  return [
    toResult(pooled, null, null),
    ...by.groups.flatMap(({ setting }, index) => {
      const part = parts[index];
      return part && part.expectedCount > 0 ? toResult(part, setting, worse[index] ?? null) : [];
    }),
  ];
}

function describePair({ taxonomy, sampling }: Ratings, a: RaterLabels, b: RaterLabels) {
  const origins = [a, b].flatMap(({ origin }) => origin ?? []);
  const { createdAt } = a;
  return {
    taxonomy: taxonomy.id,
    a: a.name,
    b: b.name,
    a_kind: a.kind,
    b_kind: b.kind,
    blind: origins.length > 0 ? origins.every(({ blind }) => blind) : null,
    random: origins.length > 0 ? origins.every(({ random }) => random) : null,
    judge_made_after_results: sampling.audits.some(
      (audit) => b.origin?.audits.has(audit.id) && createdAt && audit.resultsSeenAt && audit.resultsSeenAt < createdAt,
    ),
  };
}

/** Tallies `a` and `b` against `reference` on the units that all three labelled, outside their tuning runs. */
export function tallyPairedRaters(ratings: Ratings, a: RaterLabels, b: RaterLabels, reference: RaterLabels) {
  const isStep = ratings.taxonomy.answer === 'step';
  // Each distinct turn is a class of its own. Only the codes that occur get an index, which keeps the tallies small.
  const codes = isStep
    ? uniq(
        [...reference.byRun.keys()].flatMap((seq) =>
          [a, b, reference].flatMap(({ byRun }) => (byRun.get(seq) ?? []).flatMap((list) => [...list])),
        ),
      )
    : [];
  const toIndexes = (list: Int16Array) => (isStep ? list.map((code) => (code < 0 ? code : codes.indexOf(code))) : list);
  const labelCount = isStep ? codes.length : ratings.taxonomy.labels.length;
  const [tallyA, tallyB] = [new PairTally(labelCount), new PairTally(labelCount)];
  const getWeight = selectWeights(ratings, [reference]);
  const restrictTo = (labels: Int16Array, other: Int16Array) =>
    labels.map((label, offset) => ((other[offset] ?? absentLabel) < 0 ? absentLabel : label));
  for (const [seq, referenceLists] of reference.byRun) {
    const [labelsA, labelsB] = [a.byRun.get(seq)?.[0], b.byRun.get(seq)?.[0]];
    if (!labelsA || !labelsB || isTuningRun(seq, [a, b, reference])) continue;
    tallyA.addRun(toIndexes(restrictTo(labelsA, labelsB)), referenceLists.map(toIndexes), getWeight(seq));
    tallyB.addRun(toIndexes(restrictTo(labelsB, labelsA)), referenceLists.map(toIndexes), getWeight(seq));
  }
  return [tallyA, tallyB] as const;
}

/** The paired difference in κ between two automated raters. Empty if they share no unit with `reference`. */
export function compareKappas(
  ratings: Ratings,
  a: RaterLabels,
  b: RaterLabels,
  reference: RaterLabels,
): KappaDifferenceResult[] {
  const [tallyA, tallyB] = tallyPairedRaters(ratings, a, b, reference);
  if (tallyA.n === 0 || (hasValueLabels(ratings.taxonomy) && ratings.taxonomy.answer !== 'step')) return [];
  const { kappaA, kappaB, difference, interval, reason } = estimateKappaDifference(tallyA, tallyB);
  const names = { taxonomy: ratings.taxonomy.id, a: a.name, b: b.name, reference: reference.name };
  const sample = { n: tallyA.n, runs: tallyA.runs.length, weighted: tallyA.hasUnequalWeights() };
  return [{ ...names, ...sample, kappa_a: kappaA, kappa_b: kappaB, difference, ci95: interval, reason }];
}

/**
 * Computes Krippendorff's α, pooled and by setting. If `raters` includes humans, only human-labelled units count;
 * otherwise the units shared by two judges would dominate the result.
 */
export function computeAlphas(ratings: Ratings, raters: readonly RaterLabels[], by: RunGroups): AlphaResult[] {
  if (hasValueLabels(ratings.taxonomy)) return [];
  const levels = [createLabelLevel(ratings.taxonomy), createGroupLevel(ratings.taxonomy)].filter(
    (level) => level !== null,
  );
  const unweightedLevel = createLabelLevel(ratings.taxonomy);
  const tallyLevels = [unweightedLevel, ...levels];
  const createTallies = () => tallyLevels.map((level) => new AlphaTally(level.names.length));
  const parts = Array.from({ length: Math.max(by.groups.length, 1) }, createTallies);
  const humanRaters = raters.filter(({ kind }) => kind === 'human');
  const pooledHumans = humanRaters.length > 0 ? poolHumanRaters(humanRaters) : null;
  const getWeight = selectWeights(ratings, pooledHumans ? [pooledHumans] : []);

  for (const seq of (pooledHumans?.byRun ?? ratings.runs).keys()) {
    const [run, weight, humanLists] = [ratings.runs.get(seq), getWeight(seq), pooledHumans?.byRun.get(seq)];
    const lists = raters
      .flatMap(({ byRun }) => byRun.get(seq) ?? [])
      .map((list) =>
        humanLists ? list.map((label, offset) => (hasLabel(humanLists, offset) ? label : absentLabel)) : list,
      );
    if (!run || lists.length < 2 || isTuningRun(seq, raters)) continue;
    tallyLevels.forEach((level, index) => {
      if (level === unweightedLevel && !pooledHumans) return;
      const mapped = lists.map((list, rater) => level.mapLabels(list, rater));
      parts[by.indexOf({ seq, settingId: run.settingId })]?.[index]?.addRun(
        mapped,
        level === unweightedLevel ? 1 : weight,
      );
    });
  }

  const pooled = createTallies();
  for (const part of parts) part.forEach((tally, index) => pooled[index]?.merge(tally));
  const toResults = ([unweighted, labels, groups]: AlphaTally[], setting: AlphaResult['setting']): AlphaResult[] => {
    if (!labels?.n) return [];
    const metadata = { taxonomy: ratings.taxonomy.id, raters: raters.map(({ name }) => name), setting, n: labels.n };
    const { alpha, reason } = labels.result();
    const unweightedAlpha = unweighted?.result().alpha ?? alpha;
    const weighted = Math.abs((alpha ?? 0) - (unweightedAlpha ?? 0)) > 1e-9;
    const groupsAlpha = groups?.result().alpha ?? null;
    return [{ ...metadata, alpha, reason, weighted, unweighted_alpha: unweightedAlpha, groups_alpha: groupsAlpha }];
  };
  return [
    ...toResults(pooled, null),
    ...by.groups.flatMap(({ setting }, groupIndex) => toResults(parts[groupIndex] ?? [], setting)),
  ];
}
