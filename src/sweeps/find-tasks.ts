import { existsSync, statSync } from 'node:fs';
import { glob } from 'node:fs/promises';
import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { StudyConfig } from '../api/study.ts';
import type { RefusedTask } from '../api/sweeps.ts';
import { hashTaskDirectory, isTaskDirectory, readHarborTask } from '../harness/task/harbor.ts';
import type { Task } from '../harness/task/task.ts';
import { InputError } from '../util/input-error.ts';

export interface StudyTask {
  benchmark: string;
  directory: string;
  /** Of the task's files. */
  hash: string;
  task: Task;
}

/** Returns the message of the `InputError` that `check` throws, if any. */
export function catchRefusal(check: () => void): string | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
}

/** `directory` if it is a task; else its child tasks; else its grandchildren, as in Harbor's download cache. */
async function listTaskDirectories(directory: string): Promise<string[]> {
  if (isTaskDirectory(directory)) return [directory];
  const found = await Array.fromAsync(glob('*/{task.toml,instruction.md}', { cwd: directory, followSymlinks: true }));
  const nested =
    found.length > 0 ? found : await Array.fromAsync(glob('*/*/task.toml', { cwd: directory, followSymlinks: true }));
  return nested.map((file) => resolve(directory, dirname(file))).sort();
}

async function findTaskDirectories(pattern: string): Promise<{ directory: string; parent: string }[]> {
  if (!isAbsolute(pattern)) throw new InputError(`tasks: "${pattern}" must be an absolute path`);
  const paths = existsSync(pattern) ? [pattern] : await Array.fromAsync(glob(pattern, { followSymlinks: true }));
  const matches = paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isDirectory());
  const found: { directory: string; parent: string }[] = [];
  for (const match of matches.map((path) => resolve(path)).sort()) {
    const parent = basename(isTaskDirectory(match) ? dirname(match) : match);
    for (const directory of await listTaskDirectories(match)) found.push({ directory, parent });
  }
  if (found.length === 0) throw new InputError(`tasks: there is no Harbor task at ${pattern}`);
  return found;
}

/**
 * Reads the tasks of a study, and lists those that the loader refuses. A benchmark that the study does not name is
 * named after the directory of its tasks.
 */
export async function findStudyTasks(
  patterns: StudyConfig['tasks'],
  adjustTask: (task: Task) => Task,
): Promise<{ tasks: StudyTask[]; refusedTasks: RefusedTask[] }> {
  const isList = typeof patterns === 'string' || Array.isArray(patterns);
  const tasks = new Map<string, StudyTask>();
  const refusedTasks = new Map<string, RefusedTask>();
  for (const [name, paths] of isList ? [[undefined, patterns] as const] : Object.entries(patterns)) {
    for (const { directory, parent } of (await Promise.all([paths].flat().map(findTaskDirectories))).flat()) {
      await yieldToEventLoop();
      const benchmark = name ?? parent;
      let task: Task | undefined;
      const error = catchRefusal(() => {
        task = adjustTask(readHarborTask(directory));
      });
      if (error) refusedTasks.set(directory, { directory, error });
      if (!task) continue;
      const key = JSON.stringify([benchmark, task.id]);
      const existingDirectory = tasks.get(key)?.directory ?? directory;
      if (existingDirectory !== directory) {
        throw new InputError(`tasks: ${existingDirectory} and ${directory} are both "${task.id}" in ${benchmark}`);
      }
      tasks.set(key, { benchmark, directory, hash: hashTaskDirectory(directory), task });
    }
  }
  return { tasks: [...tasks.values()], refusedTasks: [...refusedTasks.values()] };
}
