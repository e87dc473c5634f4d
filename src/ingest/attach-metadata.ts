import { uniq, uniqBy } from 'es-toolkit';
import type { ImportResult } from '../api/import.ts';
import { type FileMessage, toFileError } from '../formats/files/read-bundle.ts';
import type { TaskMetadata } from '../formats/side-files.ts';
import type { Database } from '../store/database.ts';
import { markArrivals } from '../store/runs/arrivals.ts';
import type { Dataset } from '../store/runs/datasets.ts';
import { type SelectionRequest, selectRuns } from '../store/runs/selection.ts';
import {
  linkPendingMetadata,
  type PendingMetadataRow,
  readPendingMetadata,
  savePendingMetadata,
  saveTaskColumns,
} from '../store/runs/task-metadata.ts';
import { readJoinCandidates } from '../store/runs/trajectories.ts';
import { updateEvidence, updateOutcomes } from '../store/runs/write-runs.ts';
import type { Evidence, Outcome } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';
import { groupFilesByRuns, type JoinCandidate, matchTaskMetadata, type ScopedFile } from './match-metadata.ts';

/** Stored and hashed with each pending row, so its keys cannot be renamed. */
type FileKey = Pick<ScopedFile, 'path' | 'kind' | 'where'> & { folders: string[] };

/** A file is part of this request, or is pending from an earlier one for runs that were not stored yet. */
type FileSource = 'uploaded' | 'pending';

type Match = [JoinCandidate, TaskMetadata];

export interface JoinRequest {
  dataset: Dataset;
  files: ScopedFile[];
  /** The tasks of the runs that this request imported or corrected. */
  tasks: Set<string>;
  /** Runs of this request whose setting was corrected, and so no longer matches the request's options. */
  correctedIds?: string[];
  overwrite: boolean;
}

export interface JoinReport {
  joined: ImportResult['joined'];
  /** The number of the request's side files that were not rejected. */
  acceptedCount: number;
  errors: FileMessage[];
  notes: FileMessage[];
}

/**
 * Attaches the request's side files to stored runs, and pending side files to the request's runs. The caller holds the
 * dataset's lock, so of two concurrent requests with runs and with their results, the later sees the other's work.
 */
export async function attachTaskMetadata(db: Database, request: JoinRequest): Promise<JoinReport> {
  const report: JoinReport = {
    joined: { outcomes: 0, patches: 0, issues: 0 },
    acceptedCount: 0,
    errors: [],
    notes: [],
  };
  const uploadedKeys = new Set(request.files.map((file) => JSON.stringify(getFileKey(file))));
  const pendingFiles = (request.tasks.size > 0 ? await readPendingFiles(db, request) : []).filter(
    (file) => !uploadedKeys.has(JSON.stringify(getFileKey(file))),
  );
  // Outcomes come first, because an empty prediction sets only an outcome that is unknown.
  for (const kind of ['outcomes', 'predictions', 'tasks']) {
    await joinFiles(db, { ...request, files: pendingFiles.filter((file) => file.kind === kind) }, 'pending', report);
    await joinFiles(db, { ...request, files: request.files.filter((file) => file.kind === kind) }, 'uploaded', report);
  }
  const rows = request.files.flatMap((file) => (file.kind === 'tasks' ? file.entries : []));
  await saveTaskColumns(db, request.dataset.id, rows);
  return report;
}

function getFileKey({ path, kind, directories, where }: ScopedFile): FileKey {
  return { path, kind, folders: directories, where };
}

async function readPendingFiles(db: Database, { dataset, tasks }: JoinRequest): Promise<ScopedFile[]> {
  const rows = await readPendingMetadata<FileKey, TaskMetadata>(db, dataset.id, [...tasks]);
  return [...Map.groupBy(rows, ({ file }) => JSON.stringify(file))].map(([key, fileRows]) => {
    const { folders: directories, ...file } = JSON.parse(key) as FileKey;
    const absent = fileRows.find(({ task }) => task === '')?.metadata?.outcome ?? undefined;
    const entries = fileRows.filter(({ task }) => task !== '').map(({ task, metadata }) => metadata ?? { task });
    return { ...file, directories, entries, absent };
  });
}

async function joinFiles(db: Database, request: JoinRequest, source: FileSource, report: JoinReport): Promise<void> {
  const outcomes = new Map<number, Outcome>();
  const evidence = new Map<number, Partial<Evidence>>();
  const pendingRows = new Map<string, PendingMetadataRow<FileKey, TaskMetadata>>();
  const filesWithoutLogs = new Map<number, FileKey[]>();

  for (const sameScopeFiles of Map.groupBy(request.files, (file) => JSON.stringify(file.where)).values()) {
    const candidates = await readCandidates(db, request, sameScopeFiles, source);
    for (const { files, runs } of groupFilesByRuns(sameScopeFiles, candidates)) {
      try {
        const matches = [...matchTaskMetadata(files, runs)].filter(
          ([run]) => source === 'uploaded' || request.tasks.has(run.task),
        );
        const isOutcomeFile = files[0]?.kind === 'outcomes';
        if (source === 'uploaded') {
          validateUploadedFiles(files, matches, request, report);
          report.acceptedCount += files.length;
        }
        for (const [run, metadata] of matches) {
          const { outcome, issueText, patch, goldPatch, testPatch, testResults } = metadata;
          const mayChange = run.outcome === null || (source === 'uploaded' && isOutcomeFile);
          if (outcome && outcome !== run.outcome && mayChange) outcomes.set(run.seq, outcome);
          if ((issueText ?? patch ?? testResults) != null) {
            evidence.set(run.seq, { issueText, patch, goldPatch, testPatch, testResults });
          }
        }
        const matchedTasks = new Set(matches.map(([run]) => run.task));
        for (const row of files.flatMap((file) => buildPendingRows(file, matchedTasks, source))) {
          pendingRows.set(JSON.stringify([row.file, row.task]), row);
        }
        const [peer] = matches.find(([run]) => run.turns > 0) ?? matches[0] ?? [];
        const note = peer && isOutcomeFile ? describeTasksWithoutLog(files, runs) : undefined;
        if (peer && note) {
          report.notes.push(note);
          filesWithoutLogs.set(peer.seq, [...(filesWithoutLogs.get(peer.seq) ?? []), ...files.map(getFileKey)]);
        }
      } catch (error) {
        report[source === 'uploaded' ? 'errors' : 'notes'].push(describeRejection(files, error));
      }
    }
  }

  await updateOutcomes(db, outcomes);
  const { patches, issues, runKeys } = await updateEvidence(db, evidence);
  await markArrivals(db, request.dataset.id, [...outcomes.keys(), ...runKeys]);
  await savePendingMetadata(db, request.dataset.id, [...pendingRows.values()]);
  for (const [runKey, files] of filesWithoutLogs) await linkPendingMetadata(db, request.dataset.id, files, runKey);
  report.joined.outcomes += outcomes.size;
  report.joined.patches += patches;
  report.joined.issues += issues;
}

/** A success rate over the logs alone differs from the evaluator's, which counts every task. */
function describeTasksWithoutLog(files: ScopedFile[], runs: JoinCandidate[]): FileMessage | undefined {
  const loggedTasks = new Set(runs.map((run) => run.task));
  const tasks = uniq(files.flatMap((file) => file.entries.map((entry) => entry.task)));
  const missing = tasks.filter((task) => !loggedTasks.has(task));
  const file = files.find(({ entries }) => entries.some(({ task }) => task === missing[0]));
  if (!file) return undefined;
  const examples = `${missing.slice(0, 5).join(', ')}${missing.length > 5 ? ', ...' : ''}`;
  return {
    file: file.path,
    message: `no run matches ${missing.length} of the ${tasks.length} tasks in the results (${examples}); success rates omit a task until its log is imported`,
  };
}

function describeRejection(files: ScopedFile[], error: unknown): FileMessage {
  const fileError = toFileError(files[0]?.path ?? '', error);
  const others = files.length > 1 ? ` or from ${files.length - 1} more files about the same runs` : '';
  return { ...fileError, message: `${fileError.message}. Nothing was stored from it${others}` };
}

async function readCandidates(db: Database, request: JoinRequest, files: ScopedFile[], source: FileSource) {
  const { where, kind } = files[0] ?? {};
  const isUnscoped = files.some(({ directories }) => directories.length === 0);
  const filter = {
    directories: isUnscoped ? undefined : uniq(files.flatMap(({ directories }) => directories.slice(-1))),
    tasks: kind === 'tasks' && source === 'pending' ? [...request.tasks] : undefined,
  };
  async function readSelected(selectionRequest: SelectionRequest): Promise<JoinCandidate[]> {
    const selection = await selectRuns(db, request.dataset.name, selectionRequest);
    const runs = await readJoinCandidates(db, selection, filter);
    return runs.map((run) => ({ ...run, setting: selection.settings.get(run.settingId) ?? {} }));
  }
  const candidates = await readSelected({ where, allowUnknownKeys: true });
  if (isUnscoped || source === 'pending' || !request.correctedIds?.length) return candidates;
  return uniqBy([...candidates, ...(await readSelected({ trajectories: request.correctedIds }))], (run) => run.seq);
}

function validateUploadedFiles(files: ScopedFile[], matches: Match[], request: JoinRequest, report: JoinReport): void {
  const [file] = files;
  if (!file || file.kind === 'tasks') return;
  const [run, metadata] =
    matches.find(([{ outcome }, incoming]) => outcome && incoming.outcome && outcome !== incoming.outcome) ?? [];
  if (run && file.kind === 'outcomes' && !request.overwrite) {
    throw new InputError(
      `it has ${run.task} as ${metadata?.outcome}, and the stored run is ${run.outcome}; add --overwrite if the file is right`,
      'conflict',
    );
  }
  if (matches.length > 0) return;
  const example = file.entries[0] ? ` (such as ${file.entries[0].task})` : '';
  if (file.directories.length === 0) {
    const message = `no run with ${file.where.join(' and ')} has one of its tasks${example} yet; it is kept for such runs`;
    report.notes.push({ file: file.path, message });
    return;
  }
  const remedy = 'to select the runs that it applies to, import it with --where';
  if (files.some(({ entries }) => entries.some(({ task }) => request.tasks.has(task)))) {
    const condition = file.where.length > 0 ? `, or do not have ${file.where.join(' and ')}` : '';
    throw new InputError(`the runs of its tasks are from another directory${condition}; ${remedy}`);
  }
  const message = `no run from its directory has one of its tasks${example} yet; it is kept for such runs. Or, ${remedy}`;
  report.notes.push({ file: file.path, message });
}

/** An outcome or a patch belongs to one run, which consumes its row. A dataset row applies to every run of its task. */
function buildPendingRows(
  file: ScopedFile,
  matchedTasks: Set<string>,
  source: FileSource,
): PendingMetadataRow<FileKey, TaskMetadata>[] {
  const key = getFileKey(file);
  const rows =
    source === 'uploaded' ? file.entries.map((metadata) => ({ file: key, task: metadata.task, metadata })) : [];
  if (file.kind === 'tasks') return rows;
  // The row with the empty task holds the outcome of every task that the file does not list.
  const fallback = file.absent ? { task: '', outcome: file.absent } : null;
  const consumedTasks = file.absent
    ? [...matchedTasks]
    : file.entries.map(({ task }) => task).filter((task) => matchedTasks.has(task));
  return [
    ...rows,
    ...(source === 'uploaded' && (fallback || file.onlyResolved) ? [{ file: key, task: '', metadata: fallback }] : []),
    ...consumedTasks.map((task) => ({ file: key, task, metadata: null })),
  ];
}
