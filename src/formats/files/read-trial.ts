import { posix } from 'node:path';
import { groupBy, maxBy, partition, uniqBy } from 'es-toolkit';
import { countActions, type TestResults, type Trajectory } from '../../trajectory/model.ts';
import { InputError } from '../../util/input-error.ts';
import type { Json } from '../../util/json.ts';
import { asIdentifier, asObject, asObjects, asString, getNested, omitUndefined } from '../json-fields.ts';
import { hashSource, type ParsedRun } from '../read-records.ts';
import { applyTrialResult, buildRunWithoutLog, harborResult } from '../readers/harbor-result.ts';
import { decodeTextLossily } from '../records.ts';
import { parseReportTestResults } from '../task-rows.ts';
import { sumUsage } from '../usage.ts';
import { getParentSession, type TrialBundle } from './bundles.ts';
import { type LogReadResult, readLog, readRelatedFile } from './read-log.ts';
import { getLowercaseName, type LoadFile, type SourceFile } from './source-file.ts';

const maxTestOutputBytes = 4_000;

/** Reads the trial as one run. Returns undefined if the directory is not a Harbor trial. */
export function readTrial(trial: TrialBundle, load: LoadFile): LogReadResult | undefined {
  const result = loadTrialResult(trial, load);
  if (!result) return undefined;
  const logs = trial.logs
    .filter(({ path }) => path.includes('/agent/', trial.path.length))
    .map((log) => ({
      name: log.path.slice(trial.path.length + 1),
      size: log.parts[0]?.size,
      isSubagent: getParentSession(log) !== undefined,
      ...readLog(log, load),
    }));
  const errors = logs.flatMap(({ name, errors: [error] }) => (error ? `${name}: ${error.message}` : []));
  const hasException = Boolean(result.exception_info);
  // Harbor kills an agent on timeout, so a log that is truncated mid-line is then expected.
  const usableLogs = logs.filter((log) => hasException || log.errors.length === 0);
  const [subagentLogs, mainLogs] = partition(usableLogs, (log) => log.isSubagent);
  const parsedRuns = mainLogs.flatMap((log) => log.runs);
  const selected = selectMostComplete(parsedRuns);
  if (!selected) {
    const unreadLog = logs.find(({ name, size }) => /^agent\/(?!oracle)[^/]+\.txt$/.test(name) && size);
    const error =
      errors[0] ?? (unreadLog && !hasException ? `${unreadLog.name} is not in a known trajectory format` : undefined);
    if (error) throw new InputError(error);
  }
  const run = selected ? applyTrialResult(selected.run, result) : buildRunWithoutLog(result);
  // The selected log may be a stream, which has neither the task text nor the subagents' turns.
  const taskText = run.taskText || (parsedRuns.find((log) => log.run.taskText !== '')?.run.taskText ?? '');
  const linkedChildren =
    maxBy([run, ...parsedRuns.map((log) => log.run)], ({ children }) => children.length)?.children ?? [];
  const children =
    linkedChildren.length > 0 ? linkedChildren : subagentLogs.flatMap((log) => log.runs.map((child) => child.run));
  const notes = [
    ...errors.map((error) => `${error}; the run was read from the remaining records`),
    ...logs.flatMap((log) => log.notes.map((note) => `${log.name}: ${note}`)),
  ];
  const testResults = loadTestResults(trial, load, notes);
  return {
    runs: [
      {
        run: { ...run, taskText, children, ...omitUndefined({ testResults }) },
        format: selected?.format ?? harborResult,
        sourceHash: selected?.sourceHash ?? hashSource(result),
      },
    ],
    errors: [],
    notes,
  };
}

function findRecordFile({ records }: TrialBundle, name: string): SourceFile | undefined {
  return records.find((file) => getLowercaseName(file) === name);
}

/** Reads the verifier's CTRF or SWE-bench report, and the end of its output. An invalid report adds to `notes`. */
function loadTestResults(trial: TrialBundle, load: LoadFile, notes: string[]): TestResults | undefined {
  const reportFile = findRecordFile(trial, 'ctrf.json') ?? findRecordFile(trial, 'report.json');
  let report: Json = {};
  try {
    if (reportFile) report = readRelatedFile(reportFile, load)[0] ?? {};
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    notes.push(`${error.message}; the run has no test results`);
  }
  const tests = asObjects(getNested(report, 'results', 'tests'));
  const listTests = (status: string) => tests.flatMap((test) => (test.status === status && asString(test.name)) || []);
  const results =
    tests.length > 0
      ? { groups: { verifier: { passed: listTests('passed'), failed: listTests('failed') } } }
      : parseReportTestResults('tests_status' in report ? report : asObject(Object.values(report)[0]));

  const outputFile = findRecordFile(trial, 'test-stdout.txt');
  if (!outputFile?.size) return results;
  const size = Math.min(outputFile.size, maxTestOutputBytes);
  const tail = load({ ...outputFile, offset: outputFile.offset + outputFile.size - size, size });
  return { groups: {}, ...results, output: decodeTextLossily(tail) };
}

function loadTrialResult(trial: TrialBundle, load: LoadFile): Json | undefined {
  const resultFile = findRecordFile(trial, 'result.json');
  const configFile = findRecordFile(trial, 'config.json');
  const rewardFile = findRecordFile(trial, 'reward.txt');
  const verifierResult = rewardFile && { rewards: { reward: Number.parseFloat(decodeTextLossily(load(rewardFile))) } };
  if (resultFile) {
    const result = readRelatedFile(resultFile, load).find((record) => harborResult.matchesRecord(record));
    return result && { ...result, verifier_result: result.verifier_result ?? verifierResult };
  }
  const [config] = configFile ? readRelatedFile(configFile, load) : [];
  if (!config?.trial_name) return undefined;
  if (!verifierResult) throw new InputError('this Harbor trial has not finished: it has no result.json and no reward');
  const task = asIdentifier(getNested(config, 'task', 'name') ?? getNested(config, 'task', 'path'));
  return {
    config,
    trial_name: config.trial_name,
    task_name: task && posix.basename(task),
    verifier_result: verifierResult,
  };
}

/**
 * A trial may contain one run in several formats, and conversion drops calls. Selects the log with the most actions,
 * preferring a native log to a derived one.
 */
function selectMostComplete(parsedRuns: ParsedRun[]): ParsedRun | undefined {
  const candidates = Object.values(groupBy(parsedRuns, ({ format }) => format.name)).flatMap(joinSessions);
  return candidates.sort(
    (a, b) => compareActionCounts(a, b) || Number(a.format.isDerived ?? 0) - Number(b.format.isDerived ?? 0),
  )[0];
}

const compareActionCounts = (a: ParsedRun, b: ParsedRun) => countActions(b.run.turns) - countActions(a.run.turns);

/** An agent that works in rounds writes one session per round. Concatenates them in file name order. */
function joinSessions(logs: ParsedRun[]): ParsedRun[] {
  const longestPerSession = new Set(uniqBy(logs.toSorted(compareActionCounts), ({ run }) => run.sessionId));
  const sessions = logs.filter((log) => longestPerSession.has(log));
  const last = sessions.at(-1);
  if (!last || sessions.length === 1) return sessions;
  const run: Trajectory = {
    ...last.run,
    taskText: sessions[0]?.run.taskText ?? '',
    turns: sessions.flatMap((session) => session.run.turns),
    children: sessions.flatMap((session) => session.run.children),
    usage: sumUsage(sessions.map((session) => session.run.usage)),
  };
  return [{ ...last, run, sourceHash: hashSource(sessions.map((session) => session.sourceHash)) }];
}
