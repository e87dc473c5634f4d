import { posix } from 'node:path';
import { importLimits } from '../limits.ts';
import { isTrialRecord, resolveCandidatePaths } from './file-relations.ts';
import { getParentDirectory, joinSourcePath, listAncestorDirectories, type SourceFile } from './source-file.ts';

/** A log and its related files. */
export interface LogBundle {
  kind: 'log';
  path: string;
  /** One file, or one file per event. */
  parts: SourceFile[];
  /** Files that the reader may load with `readReference`. */
  companions: SourceFile[];
  subagents: LogBundle[];
  /** Other sessions that start with the same message. Each of them also has its own bundle. */
  relatedSessions?: SourceFile[];
}

/** A Harbor trial directory. */
export interface TrialBundle {
  kind: 'trial';
  path: string;
  /** The trial's `result.json` and `config.json`, and the verifier's reward and test results. */
  records: SourceFile[];
  logs: LogBundle[];
}

/** Files that describe one run and must be read together. Most bundles have a single file. */
export type Bundle = LogBundle | TrialBundle;

/** Each session is compared with its related sessions, so an unbounded number would take quadratic time. */
const maxRelatedSessions = 32;

const comparePaths = (a: { path: string }, b: { path: string }) => (a.path < b.path ? -1 : Number(a.path > b.path));
const numericCollator = new Intl.Collator('en', { numeric: true });

export const createLogBundle = (file: SourceFile): LogBundle => ({
  kind: 'log',
  path: file.path,
  parts: [file],
  companions: [],
  subagents: [],
});

export function listBundleFiles(bundle: Bundle): SourceFile[] {
  if (bundle.kind === 'trial') return [...bundle.records, ...bundle.logs.flatMap(listBundleFiles)];
  return [...bundle.parts, ...bundle.companions, ...bundle.subagents.flatMap(listBundleFiles)];
}

export const getParentSession = ({ parts }: LogBundle): string | undefined =>
  parts.find((part) => part.parentSession)?.parentSession;

/** The result is independent of the order of `files`. */
export function planBundles(files: readonly SourceFile[]): Bundle[] {
  const sorted = files.toSorted(comparePaths);
  const trialDirectories = new Set(
    sorted.filter((file) => file.belongsToTrial).map(({ path }) => getParentDirectory(path)),
  );
  const trials = new Map<string, SourceFile[]>();
  for (const { path } of sorted) {
    const directory = /^(.*?)\/(?:steps\/[^/]+\/)?(?:agent|verifier)\/(?!.*\/(?:agent|verifier)\/)/.exec(path)?.[1];
    if (directory !== undefined && trialDirectories.has(directory)) trials.set(directory, []);
  }
  const standaloneFiles: SourceFile[] = [];
  for (const file of sorted) {
    const directories = trials.size > 0 ? listAncestorDirectories(file.path) : [];
    (trials.get(directories.findLast((directory) => trials.has(directory)) ?? '') ?? standaloneFiles).push(file);
  }
  const trialBundles = [...trials].map(([path, trialFiles]) => planTrial(path, trialFiles));
  return [...trialBundles, ...planLogs(standaloneFiles)].sort(comparePaths);
}

function planTrial(path: string, files: SourceFile[]): TrialBundle {
  const isRecord = (file: SourceFile) =>
    (isTrialRecord(file) && getParentDirectory(file.path) === path) ||
    /^\/verifier\/(?:reward\.txt|ctrf\.json|report\.json|test-stdout\.txt)$/.test(file.path.slice(path.length));
  const logs = planLogs(files.filter((file) => !isRecord(file)));
  return { kind: 'trial', path, records: files.filter(isRecord), logs };
}

function planLogs(files: SourceFile[]): LogBundle[] {
  const filesByPath = new Map(files.map((file) => [file.path, file]));
  const bundles = groupEventFiles(omitDuplicateLogs(files, filesByPath));
  for (const bundle of bundles) bundle.companions = findCompanions(bundle, filesByPath);
  linkRelatedSessions(bundles);
  const subagents = linkSubagents(bundles);
  const parents = bundles.filter((bundle) => !subagents.has(bundle));
  // Files in a reference cycle are read starting from the first of them.
  const companions = new Set(bundles.flatMap((bundle) => bundle.companions));
  const isRoot = ({ parts }: LogBundle) => !parts.some((part) => companions.has(part));
  const reached = new Set(parents.filter(isRoot).flatMap(listBundleFiles));
  return parents.filter((bundle) => {
    if (isRoot(bundle)) return true;
    if (bundle.parts.some((part) => reached.has(part))) return false;
    for (const file of listBundleFiles(bundle)) reached.add(file);
    return true;
  });
}

/** Adds each subagent's bundle to its parent's, and returns the subagents whose parent was found. */
function linkSubagents(bundles: LogBundle[]): Set<LogBundle> {
  const linked = new Set<LogBundle>();
  const children = bundles.filter(getParentSession);
  if (children.length === 0) return linked;
  // An import may contain a session several times, so a session is looked up in the nearest directory first.
  const sessions = new Map<string, LogBundle>();
  for (const bundle of bundles) {
    const session = getSessionKey(bundle);
    for (const directory of listAncestorDirectories(bundle.path)) sessions.set(`${directory}\0${session}`, bundle);
  }
  const childrenByParent = Map.groupBy(children, (child) => {
    const session = getParentSession(child) ?? '';
    return listAncestorDirectories(child.path)
      .map(
        (directory) => sessions.get(`${directory}\0${session}`) ?? sessions.get(`${directory}\0${session.slice(0, 8)}`),
      )
      .find(Boolean);
  });
  // Breadth-first from the bundles without a parent, so that a cycle of parent ids stays unlinked.
  const queue = [
    ...bundles.filter((bundle) => !getParentSession(bundle)),
    ...(childrenByParent.get(undefined) ?? []),
  ].map((bundle) => ({ bundle, depth: 0 }));
  for (const { bundle, depth } of queue) {
    bundle.subagents = depth < importLimits.subagentDepth ? (childrenByParent.get(bundle) ?? []) : [];
    for (const child of bundle.subagents) {
      linked.add(child);
      queue.push({ bundle: child, depth: depth + 1 });
    }
  }
  return linked;
}

/** Claude Code names a session file after its id; Gemini CLI ends the name with the id's first 8 characters. */
function getSessionKey({ path, parts }: LogBundle): string {
  const stem = posix.basename(path).replace(/\.jsonl?$/i, '');
  return parts.find((part) => part.session)?.session ?? (stem.startsWith('session-') ? stem.slice(-8) : stem);
}

function linkRelatedSessions(bundles: LogBundle[]): void {
  const sessionLogs = bundles.filter(({ parts }) => parts[0]?.firstMessageId);
  const families = Map.groupBy(
    sessionLogs,
    ({ path, parts }) => `${getParentDirectory(path)}\0${parts[0]?.firstMessageId}`,
  );
  for (const family of families.values()) {
    const candidates = family.slice(0, maxRelatedSessions);
    for (const bundle of family) {
      bundle.relatedSessions = candidates.flatMap((other) => (other === bundle ? [] : other.parts));
    }
  }
}

/** Next to `output.jsonl`, OpenHands stores copies of the same runs and a log of every model call. */
function omitDuplicateLogs(files: SourceFile[], filesByPath: Map<string, SourceFile>): SourceFile[] {
  const lastCompletions = new Map<string, SourceFile>();
  const kept = files.filter((file) => {
    const [, outputDirectory, completionsDirectory] =
      /^(.*)\/(?:(llm_completions\/)|output\.(?:with_completions|critic_attempt|jsonl\.bak))/.exec(file.path) ?? [];
    if (outputDirectory === undefined) return true;
    if (filesByPath.has(`${outputDirectory}/output.jsonl`)) return false;
    // Each completion log contains the whole conversation up to that call.
    const directory = getParentDirectory(file.path);
    if (!completionsDirectory || directory.endsWith('/llm_completions')) return true;
    lastCompletions.set(directory, file);
    return false;
  });
  return [...kept, ...lastCompletions.values()];
}

/** OpenHands writes one file per event, and OpenCode one per session, message and message part. */
function groupEventFiles(files: SourceFile[]): LogBundle[] {
  const findOpenCodeSession = indexOpenCodeSessions(files);
  const groups = Map.groupBy(
    files,
    (file) => /^(.*)\/events\/(?:event-\d+-[^/]+|\d+)\.json$/.exec(file.path)?.[1] ?? findOpenCodeSession(file) ?? file,
  );
  return [...groups].map(([key, parts]) => {
    if (typeof key !== 'string') return createLogBundle(key);
    parts.sort((a, b) => (key.includes('/message/') ? comparePaths(a, b) : numericCollator.compare(a.path, b.path)));
    return { kind: 'log', path: key, parts, companions: [], subagents: [] };
  });
}

/** Returns a function that maps a file of OpenCode's storage to its session's directory, `message/<session id>`. */
function indexOpenCodeSessions(files: SourceFile[]): (file: SourceFile) => string | undefined {
  const directories = new Map<string, string>();
  for (const { path, storedMessageId } of files) {
    const [, root, session] = /^(.*)\/message\/([^/]+)\/[^/]+\.json$/.exec(path) ?? [];
    if (root === undefined || !storedMessageId) continue;
    for (const id of [session, storedMessageId]) directories.set(`${root}\0${id}`, getParentDirectory(path));
  }
  return ({ path, session, storedMessageId }) => {
    if (directories.size === 0) return undefined;
    const [, root, kind, directory] =
      /^(.*)\/(message|part|info|session)\/(?:(?:[^/]+\/)??([^/]+)\/)?[^/]+\.json$/.exec(path) ?? [];
    return directories.get(`${root}\0${kind === 'message' ? storedMessageId : kind === 'part' ? directory : session}`);
  };
}

function findCompanions({ path, parts }: LogBundle, filesByPath: Map<string, SourceFile>): SourceFile[] {
  const reached = new Set(parts);
  for (const file of reached) {
    for (const reference of file.references ?? []) {
      const [target] = resolveCandidatePaths(reference, file.path).flatMap(
        (candidate) => filesByPath.get(candidate) ?? [],
      );
      if (target) reached.add(target);
    }
  }
  const inspectLog = /^(.*)\/samples\/[^/]+\.json$/.exec(path)?.[1];
  const headers = inspectLog
    ? ['header.json', '_journal/start.json'].map((name) => joinSourcePath(inspectLog, name))
    : [];
  const conventional = [...headers, `${path}/base_state.json`].flatMap((candidate) => filesByPath.get(candidate) ?? []);
  return [...[...reached].slice(parts.length), ...conventional];
}
