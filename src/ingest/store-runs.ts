import { isEqual, omit, sortBy } from 'es-toolkit';
import type { ImportResult } from '../api/import.ts';
import type { FileMessage } from '../formats/files/read-bundle.ts';
import { unpackJson } from '../store/blob.ts';
import type { Database } from '../store/database.ts';
import { markArrivals } from '../store/runs/arrivals.ts';
import type { Dataset } from '../store/runs/datasets.ts';
import {
  computeRunId,
  mayMatch,
  type PreparedRun,
  type StoredSteps,
  splitAttributes,
  unpackEvidence,
} from '../store/runs/prepare-run.ts';
import { countHumanLabelsOnChangedSteps, replaceSteps, type StepChange } from '../store/runs/replace-steps.ts';
import { readMatchCandidates, readRunContent, type StoredRun, saveRunSources } from '../store/runs/run-sources.ts';
import { saveTaskColumns } from '../store/runs/task-metadata.ts';
import { insertRuns, updateEvidence, updateRuns } from '../store/runs/write-runs.ts';
import type { Evidence, Outcome } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import {
  compareSnapshots,
  countUnchangedSteps,
  getAttributeSources,
  hasSameOrigin,
  maySharePrefix,
  mergeAttributes,
  sharesPrefix,
} from './run-identity.ts';

/** The state of one import, which spans many commits. */
export interface ImportState {
  dataset: Dataset;
  overwrite: boolean;
  isKindStated: boolean;
  hasLegacyRuns: boolean;
  /** The runs that this import added, by id. */
  imported: Map<string, ImportResult['imported'][number]>;
  duplicateIds: string[];
  extendedIds: Set<string>;
  updatedIds: Set<string>;
  correctedIds: string[];
  tasks: Set<string>;
  errors: FileMessage[];
  /** By stored id: the file from which this import last read the run. */
  origins: Map<string, string | null>;
  /** By incoming id: the stored run that a run was matched with, or null after a conflict. */
  matches: Map<string, Pick<StoredRun, 'id' | 'attributes' | 'kind'> | null>;
}

/** How the incoming steps relate to the stored ones. */
type StepRelation = 'same' | 'older' | 'newer' | 'diverged';

interface Match {
  stored: StoredRun;
  relation: StepRelation;
  change: StepChange;
  /** Other stored runs fit as well, typically the same steps under other settings. */
  hasAlternatives: boolean;
}

interface Update {
  before: StoredRun;
  after: StoredRun;
  incoming: PreparedRun;
  /** Set if the incoming steps replace the stored ones. */
  change?: StepChange;
}

/** Inserts new runs, and merges the others into their stored runs. The caller holds the dataset's lock. */
export async function storeRuns(db: Database, state: ImportState, runs: PreparedRun[]): Promise<void> {
  // Two snapshots of one execution go into separate commits, so that the second finds the first in the store.
  let start = 0;
  for (const [index, run] of runs.entries()) {
    if (!runs.slice(start, index).some((other) => other.id === run.id || mayMatch(run.matchKey, other.matchKey)))
      continue;
    await commitRuns(db, state, runs.slice(start, index));
    start = index;
  }
  await commitRuns(db, state, runs.slice(start));
}

async function commitRuns(db: Database, state: ImportState, runs: PreparedRun[]): Promise<void> {
  const { dataset } = state;
  const candidates = await readMatchCandidates(db, dataset.id, runs, state.hasLegacyRuns);
  const inserts: PreparedRun[] = [];
  const updates: Update[] = [];
  for (const run of runs) {
    const parent = run.parent === null ? undefined : state.matches.get(run.parent);
    if (parent === null) {
      state.matches.set(run.id, null);
      continue;
    }
    const incoming = parent ? { ...run, parent: parent.id, attributes: parent.attributes, kind: parent.kind } : run;
    try {
      const match = await findMatch(db, state, incoming, candidates);
      if (match) {
        updates.push(await planUpdate(db, state, incoming, match));
        candidates.splice(candidates.indexOf(match.stored), 1);
      } else inserts.push(incoming);
      recordRun(state, incoming, match && updates.at(-1));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      state.errors.push({ file: run.origin ?? run.name, message: error.message, kind: error.kind });
      state.matches.set(run.id, null);
    }
  }

  await db.transaction(async (tx) => {
    const insertedKeys = await insertRuns(tx, dataset.id, inserts);
    for (const { change, incoming } of updates) if (change) await replaceSteps(tx, change, incoming);
    const selectChanged = (isChanged: (update: Update) => boolean): StoredRun[] =>
      updates.filter(isChanged).map(({ after }) => after);
    await updateRuns(
      tx,
      dataset.id,
      selectChanged(({ before, after }) => !isEqual(omit(before, ['source']), omit(after, ['source']))),
    );
    await saveRunSources(
      tx,
      selectChanged(({ before, after }) => before.matchKey !== after.matchKey || !isEqual(before.source, after.source)),
    );
    await saveTaskColumns(
      tx,
      dataset.id,
      updates.map(({ after, incoming }) => ({
        ...splitAttributes(after.attributes),
        taskColumns: incoming.taskColumns,
      })),
    );
    // A log's evidence replaces stored evidence, which may come from a side file, only if the log is newer.
    const [replacements, additions] = [new Map<number, Evidence>(), new Map<number, Evidence>()];
    for (const { before, incoming, change } of updates) {
      if (!incoming.evidence || (incoming.evidenceHash === before.source.evidenceHash && !state.overwrite)) continue;
      const isNewer = state.overwrite ? incoming.turns >= before.turns : change && before.source.logged;
      (isNewer ? replacements : additions).set(before.seq, unpackEvidence(incoming.evidence));
    }
    const evidenceChanges = [
      await updateEvidence(tx, replacements),
      await updateEvidence(tx, additions, { keepExisting: true }),
    ];
    const changedKeys = selectChanged(isVisibleChange).map(({ seq }) => seq);
    await markArrivals(tx, dataset.id, [
      ...insertedKeys,
      ...changedKeys,
      ...evidenceChanges.flatMap(({ runKeys }) => runKeys),
    ]);
  });
}

function isVisibleChange({ before, after, change }: Update): boolean {
  return change !== undefined || !isEqual(omit(before, ['source', 'origin']), omit(after, ['source', 'origin']));
}

function recordRun(state: ImportState, incoming: PreparedRun, update: Update | undefined): void {
  const { id, name, turns, actions, parent, attributes, kind } = update?.after ?? incoming;
  state.origins.set(id, incoming.origin);
  if (attributes.task !== undefined) state.tasks.add(String(attributes.task));
  if (!update || state.imported.has(id)) {
    state.imported.set(id, { id, name, turns, actions, ...(parent !== null && { parent }) });
  }
  if (!update) return;
  const { before } = update;
  state.duplicateIds.push(id);
  state.matches.set(incoming.id, { id, attributes, kind });
  if (!isEqual(attributes, incoming.attributes)) state.correctedIds.push(id);
  if (state.imported.has(id)) return;
  if (turns > before.turns || actions > before.actions) state.extendedIds.add(id);
  else if (isVisibleChange(update)) state.updatedIds.add(id);
}

/** Whether both runs come from the same records. An id stored without a source hash is checked by recomputing it. */
function hasSameLog(stored: StoredRun, incoming: PreparedRun): boolean {
  const { hash } = incoming.source;
  if (hash === undefined) return stored.id === incoming.id;
  if (stored.source.hash !== undefined) return stored.source.hash === hash;
  const fields = { ...splitAttributes(stored.attributes), sessionId: stored.source.sessionId };
  return stored.id === incoming.id || stored.id === computeRunId(hash, fields, null);
}

/** Applies every test of identity that needs no steps. */
function isCandidate(state: ImportState, stored: StoredRun, incoming: PreparedRun): boolean {
  if (stored.id === incoming.id) return true;
  if (incoming.isExported) return false;
  if (!mayMatch(incoming.matchKey, stored.matchKey) && !hasSameOrigin(stored, incoming)) return false;
  if (stored.parent !== null && incoming.parent !== null) {
    return stored.parent === incoming.parent && maySharePrefix(stored, incoming);
  }
  if (!mergeAttributes(stored, incoming)) return false;
  if (hasSameLog(stored, incoming)) return true;
  const hasSameLength = stored.turns === incoming.turns && stored.actions === incoming.actions;
  // Two rows of one file are two executions, unless they are snapshots of one session.
  const isSiblingRow = state.origins.get(stored.id) === incoming.origin;
  if (isSiblingRow && (hasSameLength || incoming.source.sessionId === null)) return false;
  // A copy of a log with another outcome is reported as a conflict, rather than counted as a second trial.
  const outcomes = stored.source.outcomes ?? [];
  const isRegradedCopy =
    hasSameLength &&
    stored.source.sessionId === incoming.source.sessionId &&
    !state.origins.has(stored.id) &&
    incoming.outcome !== null &&
    outcomes.length > 0 &&
    !outcomes.includes(incoming.outcome);
  return isRegradedCopy || maySharePrefix(stored, incoming);
}

async function findMatch(
  db: Database,
  state: ImportState,
  incoming: PreparedRun,
  storedRuns: StoredRun[],
): Promise<Match | undefined> {
  const candidates = sortBy(
    storedRuns.filter((stored) => isCandidate(state, stored, incoming)),
    [
      (stored) => !hasSameOrigin(stored, incoming),
      (stored) => !isEqual(stored.attributes, incoming.attributes),
      (stored) => stored.id !== incoming.id && !hasSameLog(stored, incoming),
    ],
  );
  for (const stored of candidates) {
    const comparison = await compareSteps(db, stored, incoming);
    if (comparison.relation !== 'diverged' || stored.id === incoming.id || hasSameLog(stored, incoming)) {
      return { stored, ...comparison, hasAlternatives: candidates.length > 1 };
    }
  }
  return undefined;
}

async function compareSteps(
  db: Database,
  stored: StoredRun,
  incoming: PreparedRun,
): Promise<Pick<Match, 'relation' | 'change'>> {
  const [before, after] = [stored, incoming].map(({ turns, actions }) => ({ turns, actions })) as [
    StepChange['before'],
    StepChange['after'],
  ];
  const change = { seq: stored.seq, before, after, unchanged: before };
  const isSameLog = hasSameLog(stored, incoming);
  // An export may have masked credentials, so its text never replaces steps of the same length.
  if (isEqual(before, after) && (incoming.isExported || (isSameLog && stored.source.logged)))
    return { relation: 'same', change };

  const storedSteps = unpackJson<StoredSteps>((await readRunContent(db, stored.seq)).steps);
  const incomingSteps = unpackJson<StoredSteps>(incoming.steps);
  change.unchanged = countUnchangedSteps(storedSteps.turns, incomingSteps.turns);
  if (!sharesPrefix(storedSteps, incomingSteps)) return { relation: 'diverged', change };
  // A difference in the same log, at the same length, is an improvement in its reader.
  const order =
    isSameLog && isEqual(before, after)
      ? Number(!isEqual(storedSteps, incomingSteps))
      : compareSnapshots(incomingSteps, storedSteps);
  return { relation: order === 0 ? 'same' : order > 0 ? 'newer' : 'older', change };
}

const describeRun = ({ name, id }: StoredRun): string => `the stored run "${name}" (id ${id})`;

/** Returns the outcome that the stored run gets, or throws on a conflict. */
function resolveOutcome(
  { overwrite }: ImportState,
  { outcome }: PreparedRun,
  { stored, relation }: Match,
): Outcome | null {
  if (outcome === null || (!overwrite && stored.source.outcomes?.includes(outcome))) return stored.outcome;
  if (stored.outcome === null || stored.outcome === outcome) return outcome;
  if (relation === 'older') return stored.outcome;
  if (overwrite) return outcome;
  throw new InputError(
    `its outcome is ${outcome}, and ${describeRun(stored)} is ${stored.outcome}; add --overwrite if the file is right, or give each run a trial if they are two executions`,
    'conflict',
  );
}

/** Whether the incoming steps replace the stored ones. Throws on a conflict. */
async function shouldReplaceSteps(
  db: Database,
  state: ImportState,
  incoming: PreparedRun,
  match: Match,
): Promise<boolean> {
  const { stored, relation, change } = match;
  if (relation === 'same' || relation === 'older' || (relation === 'diverged' && incoming.isExported)) return false;
  if (match.hasAlternatives && !hasSameOrigin(stored, incoming) && !isEqual(stored.attributes, incoming.attributes)) {
    throw new InputError(
      `it may extend ${describeRun(stored)} or a run of another setting; state its setting with --set or --pattern`,
      'conflict',
    );
  }
  if (state.overwrite) return true;
  // Without a recorded source, the stored steps are an earlier version's reading of the same log.
  if (relation === 'diverged' && stored.source.logged) {
    throw new InputError(
      `its turn ${change.unchanged.turns + 1} differs from that of ${describeRun(stored)}; add --overwrite if the file is right`,
      'conflict',
    );
  }
  const labelCount = await countHumanLabelsOnChangedSteps(db, change);
  if (labelCount === 0) return true;
  throw new InputError(
    `it changes ${describeRun(stored)} from turn ${change.unchanged.turns + 1} on, which invalidates ${labelCount} of its human labels; add --overwrite to move them to the label history`,
    'conflict',
  );
}

async function planUpdate(db: Database, state: ImportState, incoming: PreparedRun, match: Match): Promise<Update> {
  const { stored, relation } = match;
  const parent = stored.parent ?? incoming.parent;
  const outcome = parent === null ? resolveOutcome(state, incoming, match) : null;
  const replacesSteps = await shouldReplaceSteps(db, state, incoming, match);
  const isOlder = relation === 'older';
  const mergedAttributes = stored.parent === null ? mergeAttributes(stored, incoming) : undefined;
  const attributes = incoming.parent === null ? (mergedAttributes ?? stored.attributes) : incoming.attributes;
  const isKindCorrected = stored.kind !== (stored.source.kind ?? 'unknown');
  const takesKind =
    incoming.kind !== stored.source.kind && (state.isKindStated || (stored.kind === 'unknown' && !isKindCorrected));
  const { logged, stated } = getAttributeSources(stored, incoming);
  // A log that omits the stored run's setting may be a copy from another setting's directory.
  const keepsOrigin =
    isOlder || match.hasAlternatives || Object.keys(stated).some((key) => !(key in incoming.attributes));
  const after: StoredRun = {
    ...stored,
    ...(replacesSteps && { turns: incoming.turns, actions: incoming.actions, matchKey: incoming.matchKey }),
    name: attributes.task === stored.attributes.task ? stored.name : incoming.name,
    attributes,
    kind: takesKind ? incoming.kind : stored.kind,
    outcome,
    stopReason: (replacesSteps ? incoming.stopReason : stored.stopReason) ?? (isOlder ? null : incoming.stopReason),
    parent,
    origin: keepsOrigin ? stored.origin : incoming.origin,
    source: {
      ...(isOlder ? stored.source : incoming.source),
      logged: { ...incoming.source.logged, ...logged },
      stated: { ...incoming.source.stated, ...stated },
      outcomes: (isOlder || incoming.outcome === null ? stored : incoming).source.outcomes,
      kind: takesKind ? incoming.kind : (stored.source.kind ?? incoming.kind),
    },
  };
  return { before: stored, after, incoming, change: replacesSteps ? match.change : undefined };
}
