import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { zip } from 'es-toolkit';
import { readTrajectories } from '../../src/formats/files/read-trajectories.ts';
import { readLabelSheet, type SheetRow } from '../../src/formats/label-sheet.ts';
import { parseReportTestResults } from '../../src/formats/task-rows.ts';
import { createRulesJudge } from '../../src/judge/rules/index.ts';
import type { Taxonomy } from '../../src/taxonomies/taxonomy.ts';
import type { Verdict } from '../../src/taxonomies/verdict.ts';
import type { Evidence, Steps, Trajectory, Turn } from '../../src/trajectory/model.ts';
import { truncateObservations } from '../../src/trajectory/outline.ts';
import { computeLabelKappa } from '../../test/support/kappa.ts';

export const sharedDataDirectory = join('..', 'shared', 'data');

export interface LabelledRun extends Steps {
  name: string;
  evidence?: Evidence;
  /** One for each unit; null where the source has none. */
  labels: (string | null)[];
}

export interface ReferenceSplit {
  tuning: LabelledRun[];
  heldOut: LabelledRun[];
}

export const readSharedFile = (path: string): string => readFileSync(join(sharedDataDirectory, path), 'utf8');
export const readJsonLines = (path: string) =>
  readSharedFile(path)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function readFirstRun(path: string): Trajectory {
  const [run] = readTrajectories(readFileSync(path), basename(path));
  if (!run) throw new Error(`${path} holds no run`);
  return run;
}

interface PublishedRun {
  id: string;
  instance: string;
  steps: { thought: string | null; action: string; observation: string | null }[];
}

/** Loads the runs of Bouzenia and Pradel, with their labels under each mapping to turn-phase. */
export function loadPublishedRuns() {
  const { per_step: mappings } = JSON.parse(readSharedFile('bouzenia-pradel/baselines.json'));
  return readJsonLines('bouzenia-pradel/openhands.jsonl').map(({ id, instance, steps }: PublishedRun) => ({
    name: id,
    instance,
    taskText: '',
    turns: steps.map(({ thought, action, observation }): Turn => {
      const call = JSON.parse(action);
      return { thought: thought ?? '', actions: [{ tool: call.name, args: call.arguments, observation }] };
    }),
    getLabels: (mapping: 'A' | 'B' | 'C') =>
      Array.from<string, string | null>(mappings[id][`mapping_${mapping}`], (label) => (label === '-' ? null : label)),
  }));
}

/** Loads the model-labelled runs of `taxonomy` as a judge receives them, split by task with a fixed seed. */
export async function loadReferenceRuns({ id }: Taxonomy): Promise<ReferenceSplit> {
  return id === 'failure-stage'
    ? splitByTask(loadFailedRuns(), 1 / 2)
    : splitByTask(await loadStepLabelledRuns(id), 1 / 3);
}

function loadFailedRuns(): LabelledRun[] {
  const instances = new Map(readJsonLines('swebench/verified.jsonl').map((row) => [row.instance_id, row]));
  return readJsonLines('failures/labels.jsonl').map(({ file, task, stage }) => {
    const { taskText, turns, patch } = readFirstRun(join(sharedDataDirectory, 'failures/runs', file));
    const reportPath = `failures/runs/${dirname(file)}/logs/${task}/report.json`;
    const report = existsSync(join(sharedDataDirectory, reportPath)) && JSON.parse(readSharedFile(reportPath));
    const { problem_statement: issueText, patch: goldPatch } = instances.get(task);
    const evidence = { issueText, patch, goldPatch, testResults: report ? parseReportTestResults(report) : undefined };
    return {
      name: `${dirname(file)}.${task}`,
      taskText,
      turns: truncateObservations(turns).turns,
      evidence,
      labels: [stage],
    };
  });
}

async function loadStepLabelledRuns(id: string): Promise<LabelledRun[]> {
  const directory = join(sharedDataDirectory, 'reference', id);
  const rows: SheetRow['cells'][] = [];
  for await (const batch of readLabelSheet(readFileSync(`${directory}.csv`)))
    rows.push(...batch.map((row) => row.cells));
  // Native logs are used where they exist, because converted copies hide reader errors.
  const runDirectory = id === 'terminal-action' ? join(sharedDataDirectory, 'native', id) : directory;
  return readdirSync(runDirectory).map((file) => {
    const { taskText, turns } = readFirstRun(join(runDirectory, file));
    const name = file.replace(/\.(?:json|txt)$/, '');
    const runRows = rows.filter((row) => row.trajectory === name).sort((a, b) => Number(a.unit) - Number(b.unit));
    return {
      name,
      taskText,
      turns: truncateObservations(turns).turns,
      labels: runRows.map((row) => row.label ?? null),
    };
  });
}

function splitByTask(runs: LabelledRun[], heldOutShare: number): ReferenceSplit {
  const getTaskName = ({ name }: LabelledRun) => name.slice(name.indexOf('.') + 1);
  const hashTaskName = (task: string) => hash('sha256', `turnmark-1:${task}`);
  const tasks = [...new Set(runs.map(getTaskName))].sort((a, b) => (hashTaskName(a) < hashTaskName(b) ? -1 : 1));
  const heldOutTasks = new Set(tasks.slice(0, Math.round(tasks.length * heldOutShare)));
  return {
    tuning: runs.filter((run) => !heldOutTasks.has(getTaskName(run))),
    heldOut: runs.filter((run) => heldOutTasks.has(getTaskName(run))),
  };
}

/** How the rules judge agrees with the runs' labels, on all units and on those that it marks sure. */
export async function scoreRules(taxonomy: Taxonomy, runs: readonly LabelledRun[]) {
  const judge = createRulesJudge(taxonomy);
  const pairs: { verdict: Verdict; label: string }[] = [];
  for (const run of runs) {
    const verdicts = await judge.label(run);
    if (verdicts.length !== run.labels.length)
      throw new Error(`${run.name}: the units and the labels differ in number`);
    for (const [verdict, label] of zip(verdicts, run.labels)) if (label !== null) pairs.push({ verdict, label });
  }
  const computeAgreement = (subset: typeof pairs) =>
    computeLabelKappa(
      subset.map(({ verdict }) => (verdict.status === 'labelled' ? verdict.label : 'none')),
      subset.map(({ label }) => label),
    );
  const sure = pairs.filter(({ verdict }) => verdict.status === 'labelled' && verdict.sure);
  const { kappa, raw } = computeAgreement(pairs);
  return {
    units: pairs.length,
    kappa,
    raw,
    sureShare: sure.length / pairs.length,
    sureRaw: computeAgreement(sure).raw,
  };
}
