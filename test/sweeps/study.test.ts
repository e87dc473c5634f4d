import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readStudyFile } from '../../src/cli/files/study-file.ts';
import { expandSettings, expandStudy } from '../../src/sweeps/sweep-plan.ts';
import { createTestDirectory } from '../harness/support.ts';
import { buildSmallStudy, createTasksDirectory, writeStudyFile } from './support.ts';

const expandStudyFile = async (study) =>
  expandStudy('d', readStudyFile(writeStudyFile(study)), [], async () => ({ sandbox: 'none', refusedTasks: [] }));

test("the paper's preset is its 22 settings", () => {
  const settings = expandSettings('paper');
  const defaultComponents = settings.filter(({ planning, action_space }) => planning && action_space === 'tools');
  expect(new Set(defaultComponents.map(({ tier, window }) => `${tier} ${window / 1024}`))).toEqual(
    new Set(['T0', 'T1', 'T2', 'T3', 'T4'].flatMap((tier) => [32, 64, 96, 128].map((size) => `${tier} ${size}`))),
  );
  expect(settings.slice(20)).toEqual([
    { tier: 'T4', window: 131_072, planning: false, action_space: 'tools' },
    { tier: 'T4', window: 131_072, planning: true, action_space: 'bash' },
  ]);
});

test('lists multiply, and one setting spelled twice counts once', () => {
  const grids = [
    { tier: ['t0', 'T4'], planning: ['on', 'off'], window: '32k' },
    { Tier: 'T0', window: 32_768, 'action-space': 'Tools' },
  ];
  expect(expandSettings(grids)).toHaveLength(4);
});

test('runs come task by task, and tasks from directories, globs or named benchmarks', async () => {
  const tasks = createTasksDirectory(3);
  const { runs, plan } = await expandStudyFile(buildSmallStudy(tasks, { models: ['a', 'b'], trials: 2 }));
  expect(runs.map(({ task, trial }) => task + trial).join(' ')).toBe('t11 t11 t21 t21 t31 t31 t12 t12 t22 t22 t32 t32');
  expect(plan.tasks[0].benchmark).toBe('tasks');
  const named = { one: [join(tasks, 'tasks/t[12]'), join(tasks, 'tasks/t1')], two: join(tasks, 'tasks/t3') };
  const found = (await expandStudyFile(buildSmallStudy(tasks, { tasks: named }))).plan.tasks;
  expect(found.map(({ benchmark, id }) => `${benchmark}/${id}`)).toEqual(['one/t1', 'one/t2', 'two/t3']);
});

test('a file saved on Windows reads the same, with paths relative to itself', () => {
  const directory = createTestDirectory({
    'study.yaml': '\uFEFFmodels: [m]\r\nsettings: paper\r\ntasks: ../tasks\r\n',
  });
  expect(readStudyFile(join(directory, 'study.yaml'))).toMatchObject({
    settings: 'paper',
    tasks: [join(directory, '../tasks')],
  });
});

test.each([
  [{ model: 'm' }, /Unrecognized key: "model"/],
  [{ settings: 'papers' }, /Give "paper"/],
  [{ settings: { teir: 'T0' } }, /"teir"; expected one of tier/],
  [{ settings: { system_prompt: 'absent.md' } }, /system_prompt \(.*absent.md\) cannot be read/],
  [{ models: ['m', 'm'] }, /listed twice/],
  [{ models: [{ name: 'm', base_url: 'x' }] }, /base_url/],
  [{ limits: { max_steps: 0 } }, /max_steps/],
  [{ tasks: 'nowhere' }, /no Harbor task at .*nowhere/],
  [{ budget: 10 }, /no price is known for "m"/],
  [{ label: { judge: 'llm' } }, /needs a model/],
  [{ permissions: { deny: ['shell'] } }, /names no tool/],
  [{ trials: 1000, settings: 'paper', models: 'abcdefghijkl'.split('') }, /264000 runs/],
])('%j is refused with its cause', async (change, cause) => {
  await expect(expandStudyFile(buildSmallStudy(createTasksDirectory(1), change))).rejects.toThrow(cause);
});
