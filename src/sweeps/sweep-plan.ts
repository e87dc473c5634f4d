import { readFileSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { memoize, omit, sumBy, uniqBy } from 'es-toolkit';
import type { SettingGrid, StudyConfig, StudyModel } from '../api/study.ts';
import type { RefusedTask } from '../api/sweeps.ts';
import { formatCount } from '../charts/format.ts';
import { decodeText } from '../formats/records.ts';
import {
  buildHarnessSetting,
  type HarnessComponents,
  type HarnessConfig,
  parseExtraSettingKeys,
  parseHarnessComponents,
  parseHarnessLimits,
} from '../harness/config.ts';
import { applySandboxOptions, type Task } from '../harness/task/task.ts';
import { createPermissions } from '../harness/tools/permissions.ts';
import { buildModelPlan } from '../jobs/model-plan.ts';
import { resolveBudgetLimit } from '../llm/budget.ts';
import { computeMaxCostUsd, lookUpModel, type Price, parsePrice } from '../llm/prices.ts';
import { findProvider, type Providers } from '../llm/provider.ts';
import { normaliseSetting, normaliseSettingKey, type Setting, type SettingValue } from '../settings/setting.ts';
import { computeShortHash } from '../store/blob.ts';
import type { PlannedRun } from '../store/jobs/sweeps.ts';
import { InputError } from '../util/input-error.ts';
import { findStudyTasks, type StudyTask } from './find-tasks.ts';

/** The 22 settings of Fan et al. (2026). */
const paperSettings: SettingGrid[] = [
  { tier: ['T0', 'T1', 'T2', 'T3', 'T4'], window: ['32k', '64k', '96k', '128k'] },
  { tier: 'T4', window: '128k', planning: false },
  { tier: 'T4', window: '128k', action_space: 'bash' },
];

const maxGridSize = 10_000;

function expandGrid(grid: SettingGrid): Setting[] {
  const axes = Object.entries(grid).map(([key, values]) => ({ key, values: [values].flat() }));
  if (axes.reduce((size, { values }) => size * values.length, 1) > maxGridSize) {
    throw new InputError(`settings: one entry may expand to at most ${maxGridSize} settings`, 'too-large');
  }
  return axes.reduce<Setting[]>(
    (partial, { key, values }) => partial.flatMap((setting) => values.map((value) => ({ ...setting, [key]: value }))),
    [{}],
  );
}

function readSystemPrompt(path: SettingValue): string | undefined {
  if (path === 'default') return undefined;
  if (typeof path !== 'string' || !isAbsolute(path)) {
    throw new InputError(`settings: system_prompt (${path}) must be "default" or the absolute path of a file`);
  }
  let text: string;
  try {
    text = decodeText(readFileSync(path)).replaceAll('\r\n', '\n').trim();
  } catch (error) {
    throw new InputError(`settings: system_prompt (${path}) cannot be read: ${(error as Error).message}`);
  }
  if (text === '') throw new InputError(`settings: system_prompt (${path}) is empty`);
  return text;
}

type SweepSetting = HarnessComponents &
  Pick<HarnessConfig, 'systemPrompt' | 'isWindowDefault'> & { systemPromptPath?: string };

export function expandSettings(settings: StudyConfig['settings']): SweepSetting[] {
  const grids = settings === 'paper' ? paperSettings : [settings].flat();
  const readPromptOnce = memoize(readSystemPrompt);
  const expanded = grids.flatMap(expandGrid).map((setting): SweepSetting => {
    const promptKey = Object.keys(setting).find((key) => normaliseSettingKey(key) === 'system_prompt');
    const { [promptKey ?? 'system_prompt']: path = 'default', ...components } = setting;
    const systemPrompt = readPromptOnce(path);
    return {
      ...parseHarnessComponents(components),
      ...(!('window' in normaliseSetting(components)) && { isWindowDefault: true }),
      ...(systemPrompt && { systemPrompt, systemPromptPath: String(path) }),
    };
  });
  return uniqBy(expanded, (setting) => JSON.stringify(omit(setting, ['systemPromptPath', 'isWindowDefault'])));
}

/** One model under one setting, on one benchmark. */
export interface SweepArm {
  config: HarnessConfig;
  extraKeys: Setting;
  benchmark: string;
  price: Price | null;
  rpm: number | undefined;
}

/** Everything that a worker needs, stored with the sweep. */
export interface SweepPlan {
  study: StudyConfig;
  /** By the hash of their setting. */
  arms: Record<string, SweepArm>;
  tasks: { benchmark: string; id: string; directory: string }[];
  /** By `computeTaskKey`, the file hash of each task that the sweep has ever had. Absent in plans of version 1. */
  taskHashes?: Record<string, string>;
  refusedTasks?: RefusedTask[];
  /** The file of each `system_prompt` setting value. */
  systemPrompts?: Record<string, string>;
  sandbox: string;
  /** The unit of the cap: tokens if any model has no price. */
  unit: 'usd' | 'tokens';
  where: string[];
}

export interface ExpandedStudy {
  plan: Required<SweepPlan>;
  cap: number;
  settings: number;
  /** Ordered by task, so that a sweep that stops early has complete pairs to compare. */
  runs: PlannedRun[];
}

const maxStudyRuns = 250_000;

/** Runs with equal keys are paired in reports, so they must come from the same files. `set` is part of the key. */
export const computeTaskKey = ({ extraKeys }: Pick<SweepArm, 'extraKeys'>, taskId: string): string =>
  computeShortHash([normaliseSetting(extraKeys), taskId]);

/** Chooses the sandbox, and lists the tasks that it cannot run. */
export type SandboxSelector = (tasks: StudyTask[]) => Promise<{ sandbox: string; refusedTasks: RefusedTask[] }>;

export const applyStudyOptions = (task: Task, study: StudyConfig, hiddenPaths: string[] = []): Task =>
  applySandboxOptions(task, { network: study.network, skipInstalls: study.skip_installs, hiddenPaths });

async function resolveModelPrice({ name, price }: StudyModel, providers: Providers): Promise<Price | null> {
  return typeof price === 'string'
    ? parsePrice(price)
    : (price ?? (await lookUpModel(name, findProvider(providers, name))).price);
}

/** Validates the whole study before any call. Refused tasks are listed and excluded, unless no other task remains. */
export async function expandStudy(
  dataset: string,
  study: StudyConfig,
  providers: Providers,
  selectSandbox: SandboxSelector,
): Promise<ExpandedStudy> {
  const [settings, extraKeys] = [expandSettings(study.settings), parseExtraSettingKeys(study.set)];
  createPermissions(study.permissions);
  await buildModelPlan({ ...study.label, dataset, where: [] }, providers);
  const found = await findStudyTasks(study.tasks, (task) => applyStudyOptions(task, study));
  const { sandbox, refusedTasks: incompatibleTasks } = await selectSandbox(found.tasks);
  const refusedTasks = [...found.refusedTasks, ...incompatibleTasks];
  const refusedDirectories = new Set(refusedTasks.map(({ directory }) => directory));
  const tasks = found.tasks.filter(({ directory }) => !refusedDirectories.has(directory));
  if (tasks.length === 0) {
    const errors = refusedTasks.slice(0, 10).map(({ directory, error }) => `\n${directory}: ${error}`);
    throw new InputError(`tasks: the study has no task that can run${errors.join('')}`);
  }
  const size = study.models.length * settings.length * tasks.length * study.trials;
  if (size > maxStudyRuns)
    throw new InputError(`The study has ${size} runs, and the limit is ${maxStudyRuns}`, 'too-large');

  const benchmarks = [...new Set(tasks.map((task) => task.benchmark))];
  if (benchmarks.length > 1 && 'benchmark' in extraKeys) throw new InputError('set: name the benchmarks under "tasks"');
  const prices = await Promise.all(study.models.map((model) => resolveModelPrice(model, providers)));
  const arms: SweepPlan['arms'] = {};
  const systemPrompts: Record<string, string> = {};
  for (const [index, { name, api, reasoning_effort, rpm, limits: modelLimits }] of study.models.entries()) {
    const [model, limits] = [
      { name, api, reasoningEffort: reasoning_effort },
      parseHarnessLimits({ ...study.limits, ...modelLimits }),
    ];
    for (const { systemPromptPath, ...components } of settings) {
      for (const benchmark of benchmarks) {
        const arm = { config: { ...components, model, limits }, extraKeys: { benchmark, ...extraKeys } };
        const setting = buildHarnessSetting(arm.config, arm.extraKeys);
        if (systemPromptPath) systemPrompts[String(setting.system_prompt)] = systemPromptPath;
        const hash = computeShortHash(setting);
        if (hash in arms) throw new InputError(`models or tasks: "${name}" on "${benchmark}" is listed twice`);
        arms[hash] = { ...arm, benchmark, price: prices[index] ?? null, rpm };
      }
    }
  }

  const trials = Array.from({ length: study.trials }, (_, trial) => String(trial + 1));
  const listTrialRuns = (trial: string) =>
    tasks.flatMap(({ benchmark, task }) =>
      Object.keys(arms).flatMap((settingHash) =>
        arms[settingHash]?.benchmark === benchmark ? { settingHash, task: task.id, trial } : [],
      ),
    );
  const capModelIndex = prices.includes(null) ? prices.indexOf(null) : 0;
  return {
    plan: {
      study,
      arms,
      tasks: tasks.map(({ benchmark, task, directory }) => ({ benchmark, id: task.id, directory })),
      taskHashes: Object.fromEntries(
        tasks.map(({ benchmark, task, hash }) => [
          computeTaskKey({ extraKeys: { benchmark, ...extraKeys } }, task.id),
          hash,
        ]),
      ),
      refusedTasks,
      systemPrompts,
      sandbox,
      unit: prices.includes(null) ? 'tokens' : 'usd',
      where: Object.entries({ harness: 'turnmark', ...extraKeys }).map(([key, value]) => `${key}=${value}`),
    },
    cap: resolveBudgetLimit(study, study.models[capModelIndex]?.name ?? '', prices[capModelIndex] ?? null),
    settings: settings.length,
    runs: trials.flatMap(listTrialRuns),
  };
}

/** Throws if the files of a task differ from those that its stored runs had. */
export function assertTasksUnchanged(
  { arms, tasks, taskHashes }: ExpandedStudy['plan'],
  previousHashes: Record<string, string>,
  storedRuns: readonly { task: string; setting: Setting }[],
): void {
  const armByBenchmark = new Map(Object.values(arms).map((arm) => [arm.benchmark, arm]));
  const runsByTask = Map.groupBy(storedRuns, ({ task }) => task);
  const changedTasks = tasks.filter(({ benchmark, id }) => {
    const extraKeys = normaliseSetting(armByBenchmark.get(benchmark)?.extraKeys ?? {});
    const key = computeTaskKey({ extraKeys }, id);
    if ((previousHashes[key] ?? taskHashes[key]) === taskHashes[key]) return false;
    const keys = Object.entries({ harness: 'turnmark', ...extraKeys });
    return runsByTask.get(id)?.some(({ setting }) => keys.every(([name, value]) => setting[name] === value));
  });
  if (changedTasks.length === 0) return;
  const names = changedTasks.slice(0, 10).map(({ directory }) => directory);
  throw new InputError(
    `tasks: the files of ${formatCount(changedTasks.length, 'task')} changed after runs were stored, so new runs ` +
      `would not be comparable: ${names.join(', ')}. Restore the files, delete those tasks' runs, ` +
      'mark the new version under `set` (such as {task_version: 2}), or use another dataset',
    'conflict',
  );
}

/** The cost if every step of `runs` filled its window and its output limit. Excludes summary calls. */
export function estimateMaxSweepCost({ arms, unit }: ExpandedStudy['plan'], runs: PlannedRun[]): number {
  return sumBy(runs, ({ settingHash }) => {
    const arm = arms[settingHash];
    if (!arm) return 0;
    const { window, limits } = arm.config;
    const step =
      unit === 'usd' && arm.price
        ? computeMaxCostUsd(arm.price, window, limits.max_output_tokens)
        : window + limits.max_output_tokens;
    return step * limits.max_steps;
  });
}
