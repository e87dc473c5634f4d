import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { mapValues } from 'es-toolkit';
import { parse } from 'yaml';
import { z } from 'zod';
import { type SettingGrid, type StudyConfig, studyConfigSchema } from '../../api/study.ts';
import { readConfigFile } from '../../formats/config-file.ts';
import { normaliseSettingKey } from '../../settings/setting.ts';
import { requireReadable } from './file-io.ts';

const studyFile = studyConfigSchema.extend({ concurrency: z.int().min(1).optional() });

/** Task and prompt paths are resolved against the file, so a study does not depend on the working directory. */
export function readStudyFile(path: string): StudyConfig & { concurrency?: number } {
  requireReadable(path);
  const config = readConfigFile(path, (text) => parse(text, { merge: true }), studyFile);
  const resolvePaths = (paths: string | string[]) =>
    [paths].flat().map((taskPath) => resolve(dirname(path), taskPath.replace(/^~(?=\/)/, homedir)));
  const resolvePrompts = (grid: SettingGrid): SettingGrid =>
    mapValues(grid, (values, key) =>
      normaliseSettingKey(key) === 'system_prompt'
        ? [values].flat().flatMap((value) => (value === 'default' ? value : resolvePaths(String(value))))
        : values,
    );
  const { tasks, settings } = config;
  return {
    ...config,
    settings: settings === 'paper' ? settings : [settings].flat().map(resolvePrompts),
    tasks: typeof tasks === 'string' || Array.isArray(tasks) ? resolvePaths(tasks) : mapValues(tasks, resolvePaths),
  };
}
