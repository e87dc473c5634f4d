import { groupBy } from 'es-toolkit';
import type { ComparedUnit } from '../api/agreement.ts';
import type { Queryable } from '../store/database.ts';
import { readUnlabelledNotes } from '../store/labels/audit-items.ts';
import { listRaters } from '../store/labels/raters.ts';
import { findTaxonomy } from '../store/labels/taxonomies.ts';
import { narrowToRuns, type Selection } from '../store/runs/selection.ts';
import { readRuns } from '../store/runs/trajectories.ts';
import { parseLabel, type Taxonomy } from '../taxonomies/taxonomy.ts';
import { InputError } from '../util/input-error.ts';
import { markRatingsSeen } from './agreement.ts';
import { absentLabel, type RaterLabels } from './human-ratings.ts';
import { listRaterLabels, loadRatings, type Ratings } from './ratings.ts';
import { decodeLabel, getClassIndex } from './step-labels.ts';
import { loadReasons, readStepSummaries } from './unit-details.ts';

export interface ComparedUnitsRequest {
  taxonomy: string;
  a: string;
  b: string;
  a_label?: string;
  b_label?: string;
  open: boolean;
  steps: boolean;
  audit: readonly string[];
  offset: number;
  limit: number;
}

/** Returns a predicate on label indexes for the label or group `name`. An undefined `name` matches every label. */
function createLabelFilter(taxonomy: Taxonomy, name: string | undefined): (position: number) => boolean {
  const isGroup = name === undefined || taxonomy.labels.some(({ group }) => group === name);
  const symbol = isGroup ? null : parseLabel({ ...taxonomy, answer: undefined }, name);
  const matchesUnit = taxonomy.labels.map(
    (label) => name === undefined || label.symbol === symbol || label.group === name,
  );
  return (position) => position >= 0 && matchesUnit[getClassIndex(taxonomy, position)] === true;
}

function findRaterLabels(ratings: Ratings, name: string): RaterLabels {
  const allLabels = listRaterLabels(ratings);
  const raterLabels = allLabels.find((candidate) => candidate.name === name);
  if (raterLabels) return raterLabels;
  const names = allLabels.map((candidate) => candidate.name).join(', ');
  throw new InputError(`"${name}" has no ${ratings.taxonomy.id} labels in the selected runs; use one of: ${names}`);
}

/** Results are ordered by import order, then by unit number. */
export async function findComparedUnits(db: Queryable, selection: Selection, request: ComparedUnitsRequest) {
  const taxonomy = await findTaxonomy(db, request.taxonomy);
  const raters = (await listRaters(db, selection.dataset.id)).filter((rater) => rater.taxonomy === taxonomy.id);
  const isAutomated = (name: string) => raters.some((rater) => rater.name === name && rater.kind !== 'human');
  const onlyAnnotatedRuns = !isAutomated(request.a) || !isAutomated(request.b);
  const ratings = await loadRatings(db, { selection, taxonomy, raters, audits: request.audit, onlyAnnotatedRuns });
  await markRatingsSeen(db, ratings);

  const [a, b] = [findRaterLabels(ratings, request.a), findRaterLabels(ratings, request.b)];
  const [matchesFilterA, matchesFilterB] = [
    createLabelFilter(taxonomy, request.a_label),
    createLabelFilter(taxonomy, request.b_label),
  ];
  const isSingleCell = request.a_label !== undefined && request.b_label !== undefined;
  const rowsByUnit = groupBy(ratings.rows, ({ seq, unit }) => `${seq} ${unit}`);
  const getUnitRows = (seq: number, offset: number) => rowsByUnit[`${seq} ${offset + 1}`] ?? [];

  function matchesUnit(listsA: Int16Array[], listsB: Int16Array[], offset: number): boolean {
    for (const first of listsA) {
      const label = first[offset] ?? absentLabel;
      if (!matchesFilterA(label)) continue;
      for (const second of listsB)
        if ((isSingleCell || second[offset] !== label) && matchesFilterB(second[offset] ?? absentLabel)) return true;
    }
    return false;
  }

  let total = 0;
  const page: { seq: number; offset: number }[] = [];
  for (const seq of [...b.byRun.keys()].sort((first, second) => first - second)) {
    if (b.kind !== 'judge' && a.tuningRuns?.has(seq)) continue;
    const [listsA = [], listsB = []] = [a.byRun.get(seq), b.byRun.get(seq)];
    for (let offset = 0; offset < (listsA[0]?.length ?? 0); offset++) {
      if (!matchesUnit(listsA, listsB, offset)) continue;
      if (request.open && getUnitRows(seq, offset).some((row) => row.adjudicated)) continue;
      if (total++ >= request.offset && page.length < request.limit) page.push({ seq, offset });
    }
  }

  const pageSelection = narrowToRuns(
    selection,
    page.map(({ seq }) => seq),
  );
  const runs = new Map((await readRuns(db, pageSelection)).map((run) => [run.seq, run]));
  const getReason = await loadReasons(db, taxonomy, raters, page);
  const steps = request.steps ? await readStepSummaries(db, taxonomy, page) : [];
  const notes = await readUnlabelledNotes(
    db,
    ratings.sampling.audits.map(({ id }) => id),
  );
  const notesByUnit = Map.groupBy(notes, ({ seq, unit }) => `${seq} ${unit}`);
  const units = page.flatMap(({ seq, offset }, index): ComparedUnit[] => {
    const run = runs.get(seq);
    if (!run) return [];
    const rows = getUnitRows(seq, offset);
    const adjudication = rows.findLast((row) => row.adjudicated);
    const automatedLabels = ratings.automatedRaters.flatMap(({ name, kind, byRun }) => {
      const label = decodeLabel(taxonomy, byRun.get(seq)?.[0]?.[offset] ?? absentLabel);
      return label === undefined ? [] : { rater: name, kind, label, note: getReason(name, { seq, offset }) };
    });
    const humanLabels = rows.flatMap(({ rater, label, note, adjudicated }) =>
      adjudicated ? [] : { rater, kind: 'human' as const, label, note },
    );
    return [
      {
        trajectory: run.id,
        name: run.name,
        unit: offset + 1,
        setting: selection.settings.get(run.settingId) ?? {},
        labels: [...automatedLabels, ...humanLabels],
        step: steps[index] ?? null,
        skips: (notesByUnit.get(`${seq} ${offset + 1}`) ?? []).map(({ raterId, note }) => {
          return { rater: raters.find(({ id }) => id === raterId)?.name ?? '', note: note ?? '' };
        }),
        adjudicated: adjudication
          ? { by: adjudication.rater, label: adjudication.label, note: adjudication.note }
          : null,
      },
    ];
  });
  return { total, units };
}
