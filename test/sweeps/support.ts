import { join } from 'node:path';
import { stringify } from 'yaml';
import { buildBashCall, buildTaskFiles, createTestDirectory, startTestEndpoint } from '../harness/support.ts';
import type { Handler } from '../support/scripted-endpoint.ts';

/** Tasks `tasks/t1`, `tasks/t2`, ..., whose instruction is their name. */
export function createTasksDirectory(count, files = {}) {
  const names = Array.from({ length: count }, (_, index) => `t${index + 1}`);
  const entries = names.flatMap((name) =>
    Object.entries(buildTaskFiles({ 'instruction.md': name, ...files[name] })).map(([path, text]) => [
      `tasks/${name}/${path}`,
      text,
    ]),
  );
  return createTestDirectory(Object.fromEntries(entries));
}

export const getTaskName = ({ messages }): string => messages[1].content;
export const isFirstTurn = ({ messages }) => messages.length === 2;

/** An agent that solves its task in one command, unless `interfere` returns another response. */
export async function startSolvingEndpoint(interfere: Handler = () => undefined) {
  const script = { interfere };
  const endpoint = await startTestEndpoint(
    async (request) =>
      (await script.interfere(request)) ??
      (isFirstTurn(request) ? { toolCalls: [buildBashCall('touch done')] } : { content: 'Done.' }),
  );
  return { ...endpoint, script, started: () => endpoint.requests.filter(isFirstTurn).map(getTaskName) };
}

export const buildSmallStudy = (tasks, overrides = {}) => ({
  models: ['m'],
  settings: { planning: false },
  tasks: join(tasks, 'tasks'),
  sandbox: 'none',
  ...overrides,
});

export const writeStudyFile = (study) => join(createTestDirectory({ 'study.yaml': stringify(study) }), 'study.yaml');

export const createSweepStopCheck = (user, dataset) => async () => {
  const sweep = await user.get(`/v1/datasets/${dataset}/sweep`);
  return sweep.state !== 'running' && sweep;
};
