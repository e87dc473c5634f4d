import { maxBy, omit, sortBy } from 'es-toolkit';
import type { DuplicateGroup } from '../api/datasets.ts';
import { unpackJson } from '../store/blob.ts';
import type { Database } from '../store/database.ts';
import { withDatasetLock } from '../store/runs/datasets.ts';
import { assertNoActiveJob, assertNoPausedJob } from '../store/runs/delete-runs.ts';
import { getBaseMatchKey, mayMatch, type StoredSteps, unpackEvidence } from '../store/runs/prepare-run.ts';
import {
  absorbDuplicate,
  countHumanLabelsOnChangedSteps,
  replaceSteps,
  resetChangedLabels,
  type StepChange,
} from '../store/runs/replace-steps.ts';
import {
  backfillMatchKeys,
  readRunContent,
  readStoredChildren,
  readStoredRuns,
  type StoredRun,
  saveRunSources,
} from '../store/runs/run-sources.ts';
import { type Selection, selectNonEmptyRuns } from '../store/runs/selection.ts';
import { updateEvidence, updateRuns } from '../store/runs/write-runs.ts';
import {
  compareSnapshots,
  countUnchangedSteps,
  hasCompatibleAttributes,
  hasSameOrigin,
  maySharePrefix,
  sharesPrefix,
} from './run-identity.ts';

interface Snapshot {
  run: StoredRun;
  steps: StoredSteps;
}

const countAttributes = ({ attributes }: StoredRun): number => Object.keys(attributes).length;

/** Yields the groups of `runs` that are one execution each, with their members in import order. */
async function* findGroups(db: Database, runs: StoredRun[]): AsyncGenerator<Snapshot[]> {
  for (const bucket of Map.groupBy(runs, (run) => `${run.parent} ${getBaseMatchKey(run.matchKey)}`).values()) {
    if (bucket.length === 1) continue;
    await db.requestPriority.yieldToInteractiveRequests();
    const stepsByRun = new Map<StoredRun, StoredSteps>();
    async function loadSnapshot(run: StoredRun): Promise<Snapshot> {
      const steps = stepsByRun.get(run) ?? unpackJson<StoredSteps>((await readRunContent(db, run.seq)).steps);
      stepsByRun.set(run, steps);
      return { run, steps };
    }
    async function findGroup(run: StoredRun, groups: StoredRun[][]): Promise<StoredRun[] | undefined> {
      const candidates = groups.filter(
        (group) =>
          group.every((member) => mayMatch(member.matchKey, run.matchKey) && hasCompatibleAttributes(member, run)) &&
          group.some((member) => maySharePrefix(member, run) && !isSiblingRow(member, run)),
      );
      for (const group of sortBy(candidates, [(members) => !members.some((member) => hasSameOrigin(member, run))])) {
        const { steps } = await loadSnapshot(run);
        const members = await Array.fromAsync(group, loadSnapshot);
        if (members.every((member) => sharesPrefix(member.steps, steps))) return group;
      }
      return undefined;
    }
    const groups: StoredRun[][] = [];
    // Runs with a stated setting found the groups, so that a copy without one cannot join two settings.
    for (const run of sortBy(bucket, [(member) => -countAttributes(member)])) {
      const group = await findGroup(run, groups);
      if (group) group.push(run);
      else groups.push([run]);
    }
    for (const group of groups) if (group.length > 1) yield await Array.fromAsync(sortBy(group, ['seq']), loadSnapshot);
  }
}

/** An import records sources, and stores two runs from one file only if they are two rows of it. */
function isSiblingRow(a: StoredRun, b: StoredRun): boolean {
  return (
    hasSameOrigin(a, b) && a.source.hash !== undefined && b.source.hash !== undefined && a.source.hash !== b.source.hash
  );
}

function findLatest(group: Snapshot[]): Snapshot {
  return group.reduce((latest, snapshot) => (compareSnapshots(snapshot.steps, latest.steps) > 0 ? snapshot : latest));
}

function toStepChange({ run, steps }: Snapshot, latest: Snapshot): StepChange {
  return {
    seq: run.seq,
    before: run,
    after: latest.run,
    unchanged: countUnchangedSteps(steps.turns, latest.steps.turns),
  };
}

async function describeConflict(db: Database, group: Snapshot[]): Promise<string | null> {
  if (new Set(group.flatMap(({ run }) => run.outcome ?? [])).size > 1) {
    return 'their outcomes differ; add --overwrite to take that of the run imported last';
  }
  const latest = findLatest(group);
  for (const snapshot of group) {
    if ((await countHumanLabelsOnChangedSteps(db, toStepChange(snapshot, latest))) === 0) continue;
    return `${snapshot.run.id} has human labels on steps that changed; add --overwrite to move them to the label history`;
  }
  return null;
}

/** The first run keeps its id, and gets the longest steps and the metadata and labels of all. */
async function mergeGroup(db: Database, datasetId: number, group: Snapshot[]): Promise<number> {
  const runs = group.map(({ run }) => run);
  const [kept, ...duplicates] = group as [Snapshot, ...Snapshot[]];
  const latest = findLatest(group);
  const mostStated = maxBy(runs, countAttributes) ?? kept.run;
  const merged: StoredRun = {
    ...kept.run,
    attributes: Object.assign({}, ...runs.map((run) => run.attributes)) as StoredRun['attributes'],
    kind: runs.find((run) => run.kind !== 'unknown')?.kind ?? 'unknown',
    outcome: runs.findLast((run) => run.outcome !== null)?.outcome ?? null,
    stopReason: latest.run.stopReason,
    origin: latest.run.origin,
    matchKey: latest.run.matchKey,
    source: {
      ...omit(latest.run.source, ['logged', 'stated']),
      logged: mostStated.source.logged,
      stated: mostStated.source.stated,
    },
  };
  return db.transaction(async (tx) => {
    if (latest !== kept) await replaceSteps(tx, toStepChange(kept, latest), await readRunContent(tx, latest.run.seq));
    let supersededCount = 0;
    for (const duplicate of duplicates) {
      const evidence = unpackEvidence((await readRunContent(tx, duplicate.run.seq)).evidence);
      await updateEvidence(tx, new Map([[merged.seq, evidence]]), { keepExisting: duplicate !== latest });
      await resetChangedLabels(tx, toStepChange(duplicate, latest));
      supersededCount += await absorbDuplicate(tx, merged.seq, duplicate.run.seq);
    }
    await updateRuns(tx, datasetId, [merged]);
    await saveRunSources(tx, [merged]);
    return supersededCount;
  });
}

function toDuplicateGroup(group: Snapshot[], conflict: string | null): DuplicateGroup {
  return {
    runs: group.map(({ run: { id, name, turns, outcome, origin } }) => ({ id, name, turns, outcome, origin })),
    conflict,
  };
}

async function readRootRuns(db: Database, selection: Selection): Promise<StoredRun[]> {
  await backfillMatchKeys(db, selection.dataset.id);
  return (await readStoredRuns(db, selection.condition)).filter((run) => run.parent === null);
}

export function findDuplicates(db: Database, dataset: string, where: string[]): Promise<DuplicateGroup[]> {
  return withDatasetLock(db, dataset, async () => {
    const runs = await readRootRuns(db, await selectNonEmptyRuns(db, dataset, { where }));
    return Array.fromAsync(findGroups(db, runs), async (group) =>
      toDuplicateGroup(group, await describeConflict(db, group)),
    );
  });
}

/** Merges each group in its own transaction. A group with a conflict is left as it is, unless `overwrite` is set. */
export function mergeDuplicates(
  db: Database,
  dataset: string,
  { where, overwrite }: { where: string[]; overwrite: boolean },
) {
  return withDatasetLock(db, dataset, async () => {
    const selection = await selectNonEmptyRuns(db, dataset, { where });
    await assertNoActiveJob(db, selection.dataset.id);
    const result = { merged: [] as DuplicateGroup[], conflicts: [] as DuplicateGroup[], superseded_labels: 0 };
    // Merging two parents makes their subagents siblings, so each pass handles one more level.
    let runs = await readRootRuns(db, selection);
    await assertNoPausedJob(
      db,
      selection.dataset.id,
      runs.map(({ seq }) => seq),
    );
    while (runs.length > 0) {
      for await (const group of findGroups(db, runs)) {
        const conflict = overwrite ? null : await describeConflict(db, group);
        if (!conflict) result.superseded_labels += await mergeGroup(db, selection.dataset.id, group);
        (conflict ? result.conflicts : result.merged).push(toDuplicateGroup(group, conflict));
      }
      runs = await readStoredChildren(
        db,
        selection.dataset.id,
        runs.map(({ id }) => id),
      );
    }
    return result;
  });
}
