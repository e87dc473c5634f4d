import { type Logger, pino } from 'pino';
import type { JobContext } from '../jobs/context.ts';
import { createLabelJobService, type LabelJobService } from '../jobs/job-service.ts';
import { createDispatcher, type Dispatcher, defaultIntervals, type Intervals } from '../queue/dispatcher.ts';
import { connectDatabase } from '../store/database.ts';
import { runMaintenance } from '../store/embedded/maintenance.ts';
import type { EmbeddedDatabase } from '../store/embedded/start.ts';
import { expireAllWorkers } from '../store/jobs/workers.ts';
import { applyPendingLabelChunks } from '../store/labels/pending-labels.ts';
import { migrateDatabase } from '../store/migrate.ts';
import { refreshSummaries } from '../store/runs/bodies.ts';
import { createSweepService, type SweepService } from '../sweeps/sweep-service.ts';
import { startPeriodicTask } from '../util/periodic-task.ts';
import type { ServiceConfig } from './config.ts';

export interface ServiceOptions {
  config: ServiceConfig;
  /** `serve` and `worker` take any queued work; a `command` does only its own. */
  mode: 'serve' | 'worker' | 'command';
  /** How many runs of sweeps this process makes at once. Unless it is set, no agent's command runs here. */
  agents?: number;
  intervals?: Intervals;
}

/** All that routes may use. */
export interface Service extends JobContext, ServiceOptions {
  log: Logger;
  /** The imports that this process is executing. */
  activeImports: Set<{ dataset: string }>;
  intervals: Intervals;
  dispatcher: Dispatcher;
  labelling: LabelJobService;
  sweeps: SweepService;
  /** Adds a step to shutdown. Steps run last in, first out. */
  onClose: (step: () => Promise<unknown>) => void;
}

const maintenanceIntervalMs = 1_000;

/** Puts the store and the queue together. `onClose` receives what must be undone, also when a later step fails. */
export async function openService(
  options: ServiceOptions,
  embedded: EmbeddedDatabase | undefined,
  onClose: Service['onClose'],
): Promise<Service> {
  const { config, mode } = options;
  const log = pino({ level: config.logLevel ?? (mode === 'command' ? 'error' : 'info') }, process.stderr);
  const db = connectDatabase(embedded?.connection ?? { connectionString: config.databaseUrl });
  onClose(() => db.close());
  await migrateDatabase(db).catch((error: NodeJS.ErrnoException) => {
    if (embedded) throw error;
    throw new Error(`The database in TURNMARK_DATABASE_URL cannot be used: ${error.message || error.code}`);
  });
  await refreshSummaries(db);
  await applyPendingLabelChunks(db);
  if (embedded) {
    // So that even a command that only lists jobs knows that their workers are gone.
    await expireAllWorkers(db);
    onClose(
      startPeriodicTask(
        maintenanceIntervalMs,
        () => runMaintenance(db),
        (err) => log.warn({ err }, 'database upkeep failed'),
      ),
    );
  }

  const context = {
    db,
    log,
    providers: await config.loadProviders(),
    intervals: options.intervals ?? defaultIntervals,
  };
  const role = { isCommandScoped: mode === 'command', hasExclusiveDatabase: embedded !== undefined };
  const dispatcher = createDispatcher(context, { redisUrl: config.redisUrl, ...role });
  const labelling = createLabelJobService(context, dispatcher);
  const agentHost = { agents: options.agents ?? 0, dataDirectory: config.dataDirectory };
  const sweeps = createSweepService({ ...context, ...role, ...agentHost, dispatcher, labelling });
  onClose(() => labelling.close());
  onClose(() => dispatcher.close());
  return { activeImports: new Set(), ...options, ...context, dispatcher, labelling, sweeps, onClose };
}
