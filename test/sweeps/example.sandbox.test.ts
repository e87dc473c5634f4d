import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { countBy } from 'es-toolkit';
import { expect, test } from 'vitest';
import { createTestDirectory } from '../harness/support.ts';
import { runCli } from '../support/cli.ts';

test('the scripted example goes from tasks to verifier to labels to report, in all 22 settings', async () => {
  const [env, out] = [{ TURNMARK_DATA: createTestDirectory() }, createTestDirectory()];
  const example = ['examples/sweep/run.mjs', '--out', out];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, example, {
    env: { PATH: process.env.PATH, ...env },
  });
  expect(stderr).toMatch(/^SCRIPTED[^]*Stored 176 of 176 runs/);
  for (const family of [/against T0: success/, /off against on: success/, /bash against tools: success/])
    expect(stdout).toMatch(family);
  expect(existsSync(join(out, 'report.html'))).toBe(true);

  const cli = async (...args) => (await runCli([...args, '--dataset', 'scripted-sweep'], { env })).stdout;
  const runs = (await cli('export'))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).extra);
  const failures = runs.filter(({ outcome }) => outcome !== 'resolved');
  const describeFailure = ({ setting, stop_reason, outcome }) =>
    `${outcome} ${stop_reason} ${setting.tier} ${setting.window / 1024}k ${setting.planning ? 'planned' : setting.model}`;
  expect(countBy(failures, describeFailure)).toEqual({
    'unresolved context_overflow T0 32k planned': 2,
    'unresolved context_overflow T0 64k planned': 2,
    'unresolved completed T4 128k scripted-hasty': 3,
  });
  expect(runs.filter(({ context, setting }) => context.peak_tokens > setting.window)).toEqual([]);

  const report = JSON.parse(await cli('report', '--json'));
  expect(report.rows).toHaveLength(2 * 2 * 22);
  expect(report.rows.flatMap((row) => row.labels).filter(({ units, missing }) => units === 0 || missing > 0)).toEqual(
    [],
  );
}, 600_000);
