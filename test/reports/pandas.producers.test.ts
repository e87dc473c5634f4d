import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createLabelledRun, createStudy, generateArray, getTrueLabel } from '../audits/study.ts';
import { runCli } from '../support/cli.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

/** The virtual environment that `.ci/install-producers` creates. */
const environment = process.env.TURNMARK_TEST_PRODUCERS ?? join(tmpdir(), 'turnmark-producers');

test('pandas reads the Parquet tables, and the documented example reproduces a weighted κ', async () => {
  const [service, directory] = [await startTestService(), createTemporaryDirectory()];
  onTestFinished(async () => {
    await service.close();
    directory.remove();
  });
  // Settings of unequal size give unequal weights, and 130 runs span two row groups.
  for (const [tier, runCount] of [
    ['T0', 120],
    ['T4', 10],
  ]) {
    const runs = generateArray(runCount, (index) => JSON.stringify(createLabelledRun(`${tier}-${index}`, 'LLRFV')));
    await service.post(`/v1/datasets/study/trajectories?set=tier=${tier}&set=window=32k`, runs.join('\n'));
  }
  const study = createStudy(service, 'study');
  await study.addJudgeLabels('rules', (name) => (name.startsWith('T0') ? 'LLRFO' : 'LVVVV'));
  const { people } = await study.audit({ people: ['ada', 'bo'], size: 80 });
  for (const annotator of people) await annotator.labelItems(getTrueLabel);

  for (const table of ['runs', 'steps']) {
    const args = ['export', '--dataset', 'study', '--table', table, '--out', `${table}.parquet`];
    expect(await runCli(args, { env: service.env, cwd: directory.path })).toMatchObject({ code: 0 });
  }
  const runPython = (code) =>
    execFileSync(join(environment, 'bin/python'), ['-c', code], { cwd: directory.path, encoding: 'utf8' });
  const summary = runPython(`
import pandas as pd
runs, steps = pd.read_parquet("runs.parquet"), pd.read_parquet("steps.parquet")
print(len(runs), len(steps), runs.window.dtype, runs.cost_usd.isna().all(), steps.first_in_turn.dtype, steps.command.iloc[-1])`);
  expect(summary.trim()).toBe('130 650 int64 True bool echo V');

  const [, example] = /```python\n(.*?)```/s.exec(readFileSync('docs/export.md', 'utf8'));
  const [{ kappa, unweighted_kappa }] = await study.getPairResults('rules', 'ada');
  expect(Math.abs(kappa - unweighted_kappa)).toBeGreaterThan(0.05);
  expect(Number(runPython(example))).toBeCloseTo(kappa, 9);

  const { methods } = await service.get(`${study.path}/report`);
  expect(methods.join(' ')).toMatch(/sampling weights; the plain κ of the checked units was 0\.\d{3}/);
  expect(await service.get(`${study.path}/report/success.md?by=window`)).toMatch(/ weighted \(plain 0\.\d\d\)/);
});
