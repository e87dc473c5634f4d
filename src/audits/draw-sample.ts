import { range, sum } from 'es-toolkit';
import { type AuditRequest, maxAuditItems } from '../api/audits.ts';
import { compareNatural } from '../settings/grouping.ts';
import { assignItems, createSeededRandom, drawStratified } from '../stats/sampling.ts';
import type { Stratum } from '../store/labels/audits.ts';
import type { RunGroups } from '../store/runs/run-groups.ts';
import { InputError } from '../util/input-error.ts';

export interface FrameRun {
  seq: number;
  id: string;
  settingId: number;
  units: number;
}

export interface DrawnUnit {
  seq: number;
  unit: number;
  probability: number;
}

type DrawPlan = Pick<AuditRequest, 'design' | 'allocation' | 'overlap' | 'people'> & { size: number; seed: number };

/** The sample depends on the seed and the run ids, not on import order. */
export function drawAuditSample(frame: readonly FrameRun[], by: RunGroups, plan: DrawPlan) {
  const groups = (by.groups.length > 0 ? by.groups : [{ setting: {} }]).map(({ setting }) => {
    return { setting, runs: [] as FrameRun[] };
  });
  for (const run of frame.toSorted((a, b) => (a.id < b.id ? -1 : 1))) groups[by.indexOf(run)]?.runs.push(run);
  // A seed's sample depends on the order of strata, so that order must not follow the display order.
  const nonEmptyGroups = groups
    .filter(({ runs }) => runs.length > 0)
    .sort((a, b) => compareNatural(JSON.stringify(a.setting), JSON.stringify(b.setting)));

  const random = createSeededRandom(plan.seed);
  const sizes = nonEmptyGroups.map(({ runs }) =>
    plan.design === 'runs' ? runs.length : sum(runs.map(({ units }) => units)),
  );
  const samples = drawStratified(random, sizes, plan.size, plan.allocation);

  const strata: Stratum[] = [];
  const items = samples.map(({ probability, members }, index) => {
    const { setting = {}, runs = [] } = nonEmptyGroups[index] ?? {};
    const seqs = runs.map(({ seq }) => seq);
    strata.push({ setting, population: sizes[index] ?? 0, drawn: members.length, probability, seqs });
    const unitRanges = plan.design === 'runs' ? toRunRanges(runs, members) : toUnitRanges(runs, members);
    return unitRanges.map((unitRange) => ({ ...unitRange, probability }));
  });

  const assignments = assignItems(random, items, plan.people.length, plan.overlap);
  const itemCount = sum(assignments.flat().map(({ count }) => count));
  if (itemCount > maxAuditItems) {
    throw new InputError(`size: ${itemCount} items exceed the limit of ${maxAuditItems} per audit`, 'too-large');
  }
  const queues = assignments.map((assignment): DrawnUnit[] =>
    assignment.flatMap(({ seq, first, count, probability }) =>
      range(first, first + count).map((unit) => ({ seq, unit, probability })),
    ),
  );
  return { strata, queues, size: items.flat().length, units: sum(items.flat().map(({ count }) => count)) };
}

/** Consecutive units of one run, assigned to an annotator together. */
interface UnitRange {
  seq: number;
  first: number;
  count: number;
}

function toRunRanges(runs: readonly FrameRun[], members: readonly number[]): UnitRange[] {
  return members.flatMap((member) => runs[member] ?? []).map(({ seq, units }) => ({ seq, first: 1, count: units }));
}

/** `members` are indexes into the concatenated units of `runs`. */
function toUnitRanges(runs: readonly FrameRun[], members: readonly number[]): UnitRange[] {
  const pending = [...members.entries()].sort(([, a], [, b]) => b - a);
  const unitRanges: UnitRange[] = [];
  let start = 0;
  for (const { seq, units } of runs) {
    for (let next = pending.at(-1); next && next[1] < start + units; next = pending.at(-1)) {
      const [index, member] = next;
      unitRanges[index] = { seq, first: member - start + 1, count: 1 };
      pending.pop();
    }
    start += units;
  }
  return unitRanges;
}
