import { availableParallelism, getPriority, setPriority } from 'node:os';
import { pathToFileURL } from 'node:url';
import type { Options, Tinypool } from 'tinypool';
import { resolvePackagePath } from './package-path.ts';

/** The size of a pool for CPU-bound work. */
export const cpuThreadCount = Math.min(availableParallelism(), 4);

/** Call in a worker thread, to keep requests and the database responsive. Only Linux has a priority per thread. */
export function lowerThreadPriority(): void {
  if (process.platform === 'linux') setPriority(Math.max(5, getPriority()));
}

type ThreadFunctions = Record<string, (task: never) => unknown>;

export interface ThreadPool<Module extends ThreadFunctions> {
  run<Name extends keyof Module & string>(
    name: Name,
    task: Parameters<Module[Name]>[0],
  ): Promise<Awaited<ReturnType<Module[Name]>>>;
  close(): Promise<void>;
}

/** Runs the functions of `NAME.thread.ts`. Threads start when a task first needs them, and end when idle. */
export function createThreadPool<Module extends ThreadFunctions>(
  module: string,
  options: Pick<Options, 'maxThreads' | 'idleTimeout' | 'workerData'>,
): ThreadPool<Module> {
  // `filename` is passed per task: as a pool option, a module that fails to load leaves the task pending for ever.
  const filename = pathToFileURL(resolvePackagePath('dist', `${module}.thread.js`)).href;
  let pool: Promise<Tinypool> | undefined;
  return {
    async run(name, task) {
      pool ??= import('tinypool').then(({ Tinypool }) => new Tinypool({ minThreads: 0, ...options }));
      return (await (await pool).run(task, { name, filename })) as never;
    },
    close: async () => (await pool)?.destroy(),
  };
}
