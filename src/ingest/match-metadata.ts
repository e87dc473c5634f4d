import { posix } from 'node:path';
import { groupBy } from 'es-toolkit';
import { getParentDirectory, listAncestorDirectories } from '../formats/files/source-file.ts';
import type { SideFile, TaskMetadata } from '../formats/side-files.ts';
import type { Setting } from '../settings/setting.ts';
import type { Outcome } from '../trajectory/model.ts';
import { InputError } from '../util/input-error.ts';

/** The runs that a side file applies to. */
export interface SideFileScope {
  /** Selects the runs under the first of these that contains any. If empty, a run may have any origin. */
  directories: string[];
  where: string[];
}

export interface ScopedFile extends SideFile, SideFileScope {
  /** The outcome of runs whose task it does not list. */
  absent?: Outcome;
}

export interface JoinCandidate {
  seq: number;
  task: string;
  origin: string;
  outcome: Outcome | null;
  setting: Setting;
  turns: number;
}

const outputDirectoryPattern =
  /^(?:results?|reports?|logs?|run_evaluation|eval(?:uations?|_outputs?|_results?)?|preds|predictions)$/i;

/** Returns the file's directory, and its ancestors up to the first that is not a directory of evaluation output. */
export function getScopeDirectories({ path, entries }: SideFile): string[] {
  const directories = listAncestorDirectories(path);
  const [only, second] = entries;
  const isOutputDirectory = (directory: string) =>
    outputDirectoryPattern.test(posix.basename(directory)) ||
    (second === undefined && posix.basename(directory) === only?.task) ||
    // SWE-bench writes logs/run_evaluation/RUN/MODEL/TASK/report.json.
    /\/run_evaluation\/[^/]+(?:\/[^/]+)?$/.test(directory);
  const scopeIndex = directories.findIndex((directory) => !isOutputDirectory(directory));
  return scopeIndex < 0 ? directories : directories.slice(0, scopeIndex + 1);
}

/** Files of one kind that apply to the same runs are validated, and accepted or rejected, as a group. */
export function groupFilesByRuns(
  files: ScopedFile[],
  runs: JoinCandidate[],
): { files: ScopedFile[]; runs: JoinCandidate[] }[] {
  const runsByDirectory = new Map(
    files.flatMap(({ directories }) => directories.map((directory) => [directory, [] as JoinCandidate[]])),
  );
  for (const run of runs)
    for (const directory of listAncestorDirectories(run.origin)) runsByDirectory.get(directory)?.push(run);
  const findNearestDirectory = ({ directories, path }: ScopedFile) =>
    directories.length === 0
      ? ''
      : (directories.find((directory) => runsByDirectory.get(directory)?.length) ?? getParentDirectory(path));
  return Object.values(groupBy(files, (file) => `${file.kind} ${findNearestDirectory(file)}`)).map((group) => {
    const directory = group[0] ? findNearestDirectory(group[0]) : '';
    return { files: group, runs: directory === '' ? runs : (runsByDirectory.get(directory) ?? []) };
  });
}

/** Returns the entry for each run that `files` apply to. Throws if those runs are ambiguous. */
export function matchTaskMetadata(files: ScopedFile[], runs: JoinCandidate[]): Map<JoinCandidate, TaskMetadata> {
  const entries = mergeTaskMetadata(files);
  const absent = files.find((file) => file.absent)?.absent;
  const matches = new Map<JoinCandidate, TaskMetadata>();
  for (const run of runs) {
    const entry = entries.get(run.task) ?? (absent && { task: run.task, outcome: run.outcome ?? absent });
    if (entry) matches.set(run, entry);
  }
  if (files[0]?.kind !== 'tasks') assertSingleExperiment([...matches.keys()]);
  return matches;
}

function mergeTaskMetadata(files: ScopedFile[]): Map<string, TaskMetadata> {
  const [list, otherList] = files.filter((file) => file.onlyResolved);
  if (list && otherList) {
    throw new InputError(
      `${list.path} and ${otherList.path} both list the resolved tasks of the same runs; import one`,
    );
  }
  const merged = new Map<string, TaskMetadata & { path: string }>();
  for (const { path, entries } of files) {
    for (const entry of entries) {
      const earlier = merged.get(entry.task);
      const hasConflict = (key: 'outcome' | 'patch') =>
        earlier?.[key] && entry[key] && earlier[key].trim() !== entry[key].trim();
      if (hasConflict('outcome') || hasConflict('patch')) {
        throw new InputError(
          `${earlier?.path} and ${path} disagree on ${entry.task}; import only the one for these runs`,
        );
      }
      merged.set(entry.task, { ...earlier, ...entry, outcome: entry.outcome ?? earlier?.outcome, path });
    }
  }
  return merged;
}

function assertSingleExperiment(runs: JoinCandidate[]): void {
  // A log with no turns may not even name its model.
  const settings = [...new Set(runs.filter((run) => run.turns > 0).map((run) => run.setting))];
  const [first = {}, second] = settings;
  if (second) {
    const [key, value] = Object.entries({ ...second, ...first }).find(([name]) => first[name] !== second[name]) ?? [];
    throw new InputError(
      `the runs that it could be about span ${settings.length} settings; choose one, as with --where ${key}=${value}`,
    );
  }
  const seen = new Set<string>();
  for (const { task } of runs) {
    if (seen.has(task))
      throw new InputError(`several runs of ${task} could be meant; choose one with --where, by trial or id`);
    seen.add(task);
  }
}
