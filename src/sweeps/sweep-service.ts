import { toSpend } from '../api/spend.ts';
import type { StudyConfig } from '../api/study.ts';
import type { Sweep, SweepEstimate } from '../api/sweeps.ts';
import { requireProvider } from '../llm/provider.ts';
import { readBudgets } from '../store/jobs/budgets.ts';
import {
  computePlannedRunKey,
  findSweepByDataset,
  readStoredRunKeys,
  readStoredTaskSettings,
  readSweepProgress,
  requestSweepPause,
  saveSweep,
} from '../store/jobs/sweeps.ts';
import { ensureDataset } from '../store/runs/datasets.ts';
import { InputError } from '../util/input-error.ts';
import type { StudyTask } from './find-tasks.ts';
import type { SandboxSelector, SweepPlan } from './sweep-plan.ts';
import { createSweepWorkload, type SweepHost } from './sweep-workload.ts';

export interface SweepService {
  /** Resolves once the sweep is committed. */
  start(dataset: string, study: StudyConfig): Promise<void>;
  estimate(dataset: string, study: StudyConfig): Promise<SweepEstimate>;
  read(dataset: string): Promise<Sweep>;
  pause(dataset: string): Promise<void>;
}

// The harness is slow to load, and most commands never need it.
const loadPlanning = () => import('./sweep-plan.ts');

/** Chooses a sandbox that accepts every task or, failing that, the first that works here. */
async function selectSweepSandbox(host: SweepHost, requestedName: string | undefined, tasks: StudyTask[]) {
  if (host.agents === 0 && host.hasExclusiveDatabase) {
    const advice = 'Start it with --run-agents, or stop it and let the sweep command run its own';
    throw new InputError(`This service does not run agents. ${advice}`, 'forbidden');
  }
  const { selectSandbox, getSandboxBackend } = await import('../harness/sandbox/backends.ts');
  const { catchRefusal } = await import('./find-tasks.ts');
  const environments = tasks.map(({ task }) => task.environment);
  const sandbox =
    host.agents > 0
      ? await selectSandbox(environments, requestedName).catch(() => selectSandbox([], requestedName))
      : requestedName;
  if (!sandbox) throw new InputError('sandbox: required, because other processes will run the agents');
  const backend = getSandboxBackend(sandbox);
  const refusedTasks = tasks.flatMap(({ directory, task }) => {
    const error = catchRefusal(() => backend.checkEnvironment(task.environment));
    return error ? { directory, error: `sandbox ${sandbox}: ${error}` } : [];
  });
  return { sandbox, refusedTasks };
}

export function createSweepService(host: SweepHost): SweepService {
  const { db, dispatcher, providers } = host;
  dispatcher.register(createSweepWorkload(host));

  /** Expands `study`, and lists the errors that would prevent it from starting here. */
  async function prepareSweep(dataset: string, study: StudyConfig) {
    const { assertTasksUnchanged, expandStudy } = await loadPlanning();
    const obstacles: InputError[] = [];
    async function collectObstacle(check: () => unknown): Promise<void> {
      try {
        await check();
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        obstacles.push(error);
      }
    }

    const expansion = await expandStudy(dataset, study, providers, async (tasks) => {
      let selection: Awaited<ReturnType<SandboxSelector>> = { sandbox: '', refusedTasks: [] };
      await collectObstacle(async () => {
        selection = await selectSweepSandbox(host, study.sandbox, tasks);
      });
      return selection;
    });
    const { plan } = expansion;
    if (host.agents > 0) await collectObstacle(() => study.models.map(({ name }) => requireProvider(providers, name)));
    const previousPlan = (await findSweepByDataset<SweepPlan>(db, dataset))?.plan;
    if (previousPlan && previousPlan.unit !== plan.unit) {
      const unit = previousPlan.unit === 'usd' ? 'dollars: give every model a price' : 'tokens: use a new dataset';
      obstacles.push(new InputError(`The sweep of "${dataset}" counts its spending in ${unit}`, 'conflict'));
    }
    const previousHashes = previousPlan?.taskHashes ?? {};
    await collectObstacle(async () =>
      assertTasksUnchanged(plan, previousHashes, await readStoredTaskSettings(db, dataset)),
    );
    plan.taskHashes = { ...previousHashes, ...plan.taskHashes };
    return { ...expansion, obstacles };
  }

  async function read(dataset: string): Promise<Sweep> {
    const sweep = await findSweepByDataset<SweepPlan>(db, dataset);
    const used = sweep && (await readBudgets(db, [sweep.id])).get(sweep.id);
    if (!sweep || !used) throw new InputError(`The dataset "${dataset}" has no sweep`, 'not-found');

    const { state, reason, plan, labelJob } = sweep;
    const spend = toSpend(used, plan.unit);
    return {
      dataset,
      state,
      reason,
      ...(await readSweepProgress(db, sweep.id)),
      refused_tasks: plan.refusedTasks ?? [],
      system_prompts: plan.systemPrompts ?? {},
      spend,
      where: plan.where,
      label_job: labelJob,
    };
  }

  return {
    read,

    async start(dataset, study) {
      const { obstacles, ...expansion } = await prepareSweep(dataset, study);
      if (obstacles[0]) throw obstacles[0];
      await dispatcher.start();
      await saveSweep(db, await ensureDataset(db, dataset), { ...expansion, queueScope: dispatcher.queueScope });
      await dispatcher.reconcile();
    },

    async estimate(dataset, study) {
      const { estimateMaxSweepCost } = await loadPlanning();
      const { plan, runs, settings, cap, obstacles } = await prepareSweep(dataset, study);
      const stored = await readStoredRunKeys(db, dataset);
      const remaining = runs.filter((run) => !stored.has(computePlannedRunKey(run)));
      const existingSweep = (await findSweepByDataset(db, dataset)) && (await read(dataset));
      const spent = existingSweep?.spend.spent ?? 0;
      const storedCount = runs.length - remaining.length;
      return {
        models: study.models.length,
        settings,
        tasks: plan.tasks.length,
        trials: study.trials,
        runs: runs.length,
        stored: storedCount,
        sandbox: plan.sandbox || null,
        cap: { unit: plan.unit, amount: cap, used: spent + (existingSweep?.spend.unconfirmed ?? 0) },
        at_most: estimateMaxSweepCost(plan, remaining),
        projected: spent > 0 && storedCount > 0 ? (spent / storedCount) * remaining.length : null,
        refused_tasks: plan.refusedTasks,
        obstacles: obstacles.map(({ message }) => message),
      };
    },

    async pause(dataset) {
      const sweep = await findSweepByDataset(db, dataset);
      if (sweep) await requestSweepPause(db, sweep.id, 'It was paused on request');
      await dispatcher.reconcile();
    },
  };
}
