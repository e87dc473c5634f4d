import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { sumBy } from 'es-toolkit';
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
afterAll(() => directory.remove());

test('real runs of many agents give consistent counts and no undefined values', async () => {
  const runCommand = (...args) => runCli([...args, '--dataset', 'corpus'], { cwd: directory.path });
  await runCommand('import', resolve('../shared/data/corpus'));
  await runCommand('label');
  const { code, stdout } = await runCommand('report', '--json', '--out', 'out');
  expect(code).toBe(0);

  const { runs, rows, sources } = JSON.parse(stdout);
  expect(runs).toBeGreaterThan(100);
  expect(sumBy(rows, ({ success }) => success.resolved + success.unresolved + success.unknown)).toBe(runs);
  for (const { taxonomy, labelled } of sources) {
    const shares = rows
      .flatMap(({ labels }) => labels.filter((entry) => entry.taxonomy === taxonomy))
      .flatMap((entry) => entry.shares);
    expect(sumBy(shares, ({ count }) => count)).toBe(labelled);
  }
  const page = readFileSync(join(directory.path, 'out/report.html'), 'utf8');
  expect(page).toContain('Turn phase profile');
  expect(page).not.toMatch(/NaN|Infinity|undefined|\bnull\b|\[object/);
});
