import { type Effect, EffectReader } from '../../trajectory/effects/index.ts';
import type { TestResults, Turn } from '../../trajectory/model.ts';
import { type FileChange, type Hunk, parsePatch, parseSourceChanges } from '../../trajectory/patch.ts';
import { FileMap } from '../../trajectory/paths.ts';
import type { JudgeInput } from '../judge.ts';
import { matchConfident, matchTentative, type RuleMatch } from './rule-match.ts';

type Stage = 'file_localization' | 'line_localization' | 'patch_implementation' | 'verification';
type StageMatch = RuleMatch<Stage>;

/** Changes at most this many lines apart have the same location. */
const maxNearDistance = 10;
/** The same, for changes whose enclosing functions are unknown. */
const maxUnscopedDistance = 30;
/** A change is equivalent to the gold change if it has this share of the gold patch's added lines. */
const minGoldLineShare = 0.8;
const maxIssueLength = 20_000;

const isDocumentation = ({ path }: FileChange) => /\.(?:md|rst|txt)$|^docs?\//i.test(path);

/** What the steps show about the files that the gold patch changes. */
interface GoldFileAccess {
  edits: { gold: FileChange; effect: Effect }[];
  reads: { gold: FileChange; observation: string }[];
  /** Whether the last source file that the agent read is one of them. */
  isLastRead: boolean;
}

interface StageEvidence {
  goldChanges: FileChange[];
  patch: string;
  issueText: string;
  access: GoldFileAccess;
  /** The results of the tests that a correct fix makes pass, if known. */
  targetTests: { passed: number; failed: number } | undefined;
  hasRegressions: boolean;
}

/** Returns the earliest failed stage, from both patches, the test results and the files that the agent accessed. */
export function classifyFailureStage({ taskText, turns, evidence }: JudgeInput): StageMatch | { abstain: string } {
  if (!evidence?.goldPatch) return { abstain: 'there is no gold patch to compare with' };
  const goldSource = parseSourceChanges(evidence.goldPatch);
  const goldChanges = goldSource.every(isDocumentation)
    ? goldSource
    : goldSource.filter((change) => !isDocumentation(change));
  if (goldChanges.length === 0) return { abstain: 'the gold patch changes no source file' };
  if (evidence.patch === null && turns.length === 0) return { abstain: "the agent's patch and steps are unknown" };

  const stageEvidence = {
    goldChanges,
    patch: evidence.patch ?? '',
    issueText: evidence.issueText ?? taskText,
    access: traceGoldFileAccess(turns, goldChanges),
    targetTests: countTargetTests(evidence.testResults),
    hasRegressions: Boolean(evidence.testResults?.groups.PASS_TO_PASS?.failed.length),
  };
  const match = matchPatchedGoldFile(stageEvidence) ?? matchUnpatchedGoldFile(stageEvidence, evidence.patch !== null);
  return evidence.patch === null ? { ...match, isConfident: false } : match;
}

function countTargetTests(results: TestResults | undefined): StageEvidence['targetTests'] {
  const { passed = [], failed = [] } = results?.groups.FAIL_TO_PASS ?? {};
  return passed.length + failed.length > 0 ? { passed: passed.length, failed: failed.length } : undefined;
}

function traceGoldFileAccess(turns: readonly Turn[], goldChanges: readonly FileChange[]): GoldFileAccess {
  const goldFiles = new FileMap<FileChange>();
  for (const change of goldChanges) goldFiles.set(change.path, change);
  const access: GoldFileAccess = { edits: [], reads: [], isLastRead: false };
  const reader = new EffectReader();
  for (const action of turns.flatMap((turn) => turn.actions)) {
    for (const effect of reader.read(action)) {
      const gold = effect.paths.map((path) => goldFiles.get(path)).find(Boolean);
      if (effect.kind === 'read' && effect.paths.length > 0) access.isLastRead = gold !== undefined;
      if (gold && effect.kind === 'read') access.reads.push({ gold, observation: action.observation ?? '' });
      if (gold && (effect.kind === 'edit' || effect.kind === 'create')) access.edits.push({ gold, effect });
    }
  }
  return access;
}

/** Returns undefined if the agent's patch changes none of the gold patch's files. */
function matchPatchedGoldFile({
  goldChanges,
  patch,
  access,
  targetTests,
  hasRegressions,
}: StageEvidence): StageMatch | undefined {
  const agentChanges = new Map(parsePatch(patch).map((change) => [change.path, change]));
  const pairs = goldChanges.flatMap((gold) => {
    const agent = agentChanges.get(gold.path);
    return agent ? { gold, agent, isSameLocation: hasSameLocation(agent.hunks, gold.hunks) } : [];
  });
  const pair = pairs.find(({ isSameLocation }) => isSameLocation) ?? pairs[0];
  if (pair === undefined) return undefined;

  const { path } = pair.gold;
  const agentLines = pairs.flatMap(({ agent }) => getAddedLines(agent));
  if (
    pairs.length === goldChanges.length &&
    pairs.every(({ gold, agent }) => getChangedText(gold) === getChangedText(agent))
  ) {
    return matchConfident('verification', 'gold-change', 'makes the same change as the gold patch');
  }
  if (targetTests?.failed === 0)
    return matchTentative('verification', 'target-tests-pass', 'makes the target tests pass, and breaks others');
  const hasGoldLines = createGoldLineMatcher(goldChanges);
  if (!targetTests && pair.isSameLocation && hasGoldLines(agentLines)) {
    return matchTentative('verification', 'gold-lines', `adds the gold patch's lines to ${path}, among other changes`);
  }
  if (!hasGoldLines(agentLines) && access.edits.some(({ effect }) => hasGoldLines(effect.text?.split('\n') ?? []))) {
    return matchTentative('verification', 'lost-fix', "added the gold patch's lines, and later lost them");
  }
  if (!pair.isSameLocation) {
    return targetTests?.passed
      ? matchTentative('patch_implementation', 'some-target-tests-pass', 'makes some of the target tests pass')
      : matchTentative('line_localization', 'other-lines', `changes ${path}, but not where the gold patch does`);
  }
  // Only test results can exclude a correct fix with collateral damage, which is `verification`.
  const isConfident = targetTests !== undefined && !hasRegressions;
  const reason = `changes ${path} where the gold patch does, but differently`;
  return matchConfident('patch_implementation', 'same-location', reason, isConfident);
}

function matchUnpatchedGoldFile(evidence: StageEvidence, isPatchKnown: boolean): StageMatch {
  const { goldChanges, patch, issueText, access, targetTests } = evidence;
  const otherChanges = parseSourceChanges(patch).filter((change) => !isDocumentation(change));
  if (targetTests?.passed && otherChanges.length > 0) {
    const stage = targetTests.failed === 0 ? 'verification' : 'patch_implementation';
    return matchTentative(
      stage,
      'other-file-passes-tests',
      'makes target tests pass without changing a file of the gold patch',
    );
  }
  const hasGoldLines = createGoldLineMatcher(goldChanges);
  if (access.edits.some(({ effect }) => hasGoldLines(effect.text?.split('\n') ?? []))) {
    return matchTentative('verification', 'lost-fix', "added the gold patch's lines, but the run is unresolved");
  }
  // A location that the issue proposes is valid. A traceback proposes none: it lists where the symptom appears.
  const proposal = issueText
    .slice(0, maxIssueLength)
    .split('\n')
    .filter((line) => !/File "|, line \d| in \w+\(/.test(line))
    .join('\n');
  const namedChange = otherChanges.slice(0, 50).find((change) => !change.isNew && isMentioned(change, proposal));
  if (namedChange) {
    return matchTentative(
      'patch_implementation',
      'file-named-by-issue',
      `changes ${namedChange.path}, which the issue names`,
    );
  }
  const [otherChange] = otherChanges;
  if (otherChange) {
    const reason = `changes ${otherChange.path}, and no file that the gold patch changes`;
    // An agent that has seen the gold file may have chosen another valid location deliberately.
    return matchConfident('file_localization', 'other-file', reason, access.edits.length + access.reads.length === 0);
  }

  const [edit] = access.edits;
  if (edit) {
    const reason = `edits ${edit.gold.path}${isPatchKnown ? ', but the patch has no change to it' : ''}`;
    // An edit by line number or by script does not show its location.
    const isElsewhere = access.edits.every(
      ({ gold, effect }) => effect.oldText && !hasGoldContext(gold, effect.oldText),
    );
    return matchTentative(isElsewhere ? 'line_localization' : 'patch_implementation', 'edit-not-in-patch', reason);
  }
  const read = access.reads.at(-1);
  if (read && (access.isLastRead || access.reads.length >= 3)) {
    const sawGoldLines = access.reads.some(({ gold, observation }) => hasGoldContext(gold, observation));
    const reason = `reads ${read.gold.path}, and changes no source file`;
    return matchTentative(sawGoldLines ? 'patch_implementation' : 'line_localization', 'read-only', reason);
  }
  const reason = `changes no source file, and ${read ? 'leaves' : 'never reads'} ${(read?.gold ?? goldChanges[0])?.path}`;
  return matchConfident('file_localization', 'no-source-change', reason, read === undefined);
}

/** Whether `text` names the changed file, or a changed function whose name is not an ordinary word. */
function isMentioned({ path, hunks }: FileChange, text: string): boolean {
  const functionNames = new Set(hunks.flatMap((hunk) => hunk.locations).map(({ functionName = '' }) => functionName));
  const specificNames = functionNames
    .values()
    .filter((name) => /[a-z][_A-Z][a-z]/.test(name))
    .take(50);
  return [path.split('/').slice(-2).join('/'), ...specificNames].some((name) => text.includes(name));
}

const stripWhitespace = (text: string): string => text.replace(/\s+/g, '');
const isImportOrComment = (line: string): boolean => /^(?:import |from \S+ import |#|\/\/|use |$)/.test(line.trim());
const getAddedLines = ({ hunks }: FileChange): string[] => hunks.flatMap((hunk) => hunk.added);

/** Returns the code that a change removes and adds, without comments and whitespace. */
function getChangedText({ hunks }: FileChange): string {
  return [hunks.flatMap((hunk) => hunk.removed), hunks.flatMap((hunk) => hunk.added)]
    .map((lines) => stripWhitespace(lines.filter((line) => !/^\s*(?:# |\/\/)/.test(line)).join('')))
    .join('\n');
}

/** Returns a predicate for whether `lines` contain most of the code lines that the gold patch introduces. */
function createGoldLineMatcher(goldChanges: readonly FileChange[]): (lines: readonly string[]) => boolean {
  const hunks = goldChanges.flatMap((change) => change.hunks);
  const toCodeLines = (lines: readonly string[]) =>
    new Set(lines.filter((line) => !isImportOrComment(line)).map(stripWhitespace));
  const goldLines = toCodeLines(hunks.flatMap((hunk) => hunk.added)).difference(
    toCodeLines(hunks.flatMap((hunk) => hunk.removed)),
  );
  const isDistinctive = goldLines.values().some((line) => line.length >= 12);
  return (lines) =>
    isDistinctive && goldLines.intersection(toCodeLines(lines)).size >= minGoldLineShare * goldLines.size;
}

/** Whether `text` has one of the first lines that the gold patch removes, or names a function that it changes. */
function hasGoldContext({ hunks }: FileChange, text: string): boolean {
  return hunks.slice(0, 20).some(({ removed, locations: [location] }) => {
    const lines = removed.slice(0, 5).map((line) => line.trim());
    return (
      lines.some((line) => line.length >= 12 && text.includes(line)) ||
      (location?.functionName !== undefined && text.includes(`${location.functionName}(`))
    );
  });
}

/** Whether two patches of one file change the same function or nearby lines. Import changes are ignored. */
function hasSameLocation(agentHunks: Hunk[], goldHunks: Hunk[]): boolean {
  const [agent = [], gold = []] = [agentHunks, goldHunks].map((hunks) =>
    dropImportHunks(hunks).flatMap((hunk) => hunk.locations),
  );
  const locations = [
    ...agent.map((location) => ({ ...location, isGold: false })),
    ...gold.map((location) => ({ ...location, isGold: true })),
  ].sort((a, b) => a.line - b.line);
  return locations.some((location, index) => {
    const previous = locations[index - 1];
    if (!previous || previous.isGold === location.isGold) return false;
    const distance = location.line - previous.line;
    if (!location.functionName || !previous.functionName) return distance <= maxUnscopedDistance;
    // Methods of different classes can share a name, so the distance still matters.
    return distance <= (location.functionName === previous.functionName ? 300 : maxNearDistance);
  });
}

function dropImportHunks(hunks: Hunk[]): Hunk[] {
  const codeHunks = hunks.filter(
    ({ added, removed }) => !added.every(isImportOrComment) || !removed.every(isImportOrComment),
  );
  return codeHunks.length > 0 ? codeHunks : hunks;
}
