// npm run demo: the main job on the shipped examples, through the CLI, in a temporary data directory.
import { execFileSync } from 'node:child_process';
import { mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Agreement } from '../src/api/agreement.ts';
import type { Comparisons } from '../src/api/compare.ts';
import { formatChange, formatEstimate, formatValue } from '../src/charts/format.ts';
import { formatSetting } from '../src/charts/setting-text.ts';
import { formatEnding, listExplainedComparisons } from '../src/charts/tables/explanation-tables.ts';
import { printTable } from '../src/cli/terminal/table.ts';
import { resolvePackagePath } from '../src/util/package-path.ts';

using directory = mkdtempDisposableSync(join(tmpdir(), 'turnmark-demo-'));
// The demo must never reach the user's own service or database.
const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('TURNMARK_'));
const env = { ...Object.fromEntries(inherited), TURNMARK_DATA: directory.path };

function runCommand(command: string): string {
  const args = [resolvePackagePath('dist', 'turnmark.js'), ...command.split(' '), '--dataset', 'demo'];
  return execFileSync(process.execPath, args, { cwd: resolvePackagePath(), env, encoding: 'utf8', stdio: 'pipe' });
}

function showCommand(command: string, outputOption = ''): string {
  console.log(`$ turnmark ${command} --dataset demo`);
  return runCommand(`${command} ${outputOption}`.trim());
}

function showLabels(): void {
  console.log('1. Label invented runs of two settings: L localize, R reproduce, F fix, V verify, O other; ✓ resolved.');
  showCommand('label examples/runs');
  const lines = runCommand('export --table runs --format jsonl').trim().split('\n');
  const runs = lines.map((line) => JSON.parse(line) as Record<string, string>);
  const settings = ['tools', 'bash'];
  const formatRun = (run?: Record<string, string>) =>
    `${run?.outcome === 'resolved' ? '✓' : '✗'} ${run?.['turn-phase:rules']?.replaceAll(' ', '')}`;
  printTable(
    ['task', ...settings],
    [...Map.groupBy(runs, ({ task }) => task)].map(([task, taskRuns]) => [
      task,
      ...settings.map((setting) => formatRun(taskRuns.find((run) => run.action_space === setting))),
    ]),
  );
}

function showAgreement(): void {
  console.log('\n2. How far can the labels be trusted? The second opinion here is model-labelled.');
  showCommand('labels import examples/labels.csv');
  const { results } = JSON.parse(showCommand('agreement --by action_space', '--json')) as Agreement;
  printTable(
    ['setting', 'turns', 'κ [95% interval]'],
    results
      .filter(({ taxonomy }) => taxonomy === 'turn-phase')
      .map(({ setting, n, kappa, ci95 }) => [
        setting ? formatSetting(setting) : 'all',
        n,
        formatEstimate(kappa, ci95, 'fine'),
      ]),
  );
}

function showExplanation(): void {
  console.log('\n3. Why does one setting win?');
  const output = showCommand('compare --by action_space --baseline bash', '--json');
  const [comparison] = listExplainedComparisons((JSON.parse(output) as Comparisons).families);
  if (!comparison) throw new Error('The example runs gave no comparison');
  const { title, success, gap, behaviours } = comparison;
  const verdict = success.significant ? 'significant' : `not significant on ${success.n} tasks`;
  console.log(
    `${title}: ${formatChange(success.difference, 'points')} points, ${verdict} (p ${formatValue(success.p, 'p')})`,
  );
  printTable(
    ['the losing run failed at', 'won', 'lost', 'points'],
    (gap[0]?.parts ?? []).map(({ value, won, lost, difference }) => [
      formatEnding(value),
      won,
      lost,
      formatChange(difference, 'points'),
    ]),
  );
  const [largest] = behaviours
    .filter(({ unit }) => unit === 'share')
    .sort((a, b) => Math.abs(b.difference ?? 0) - Math.abs(a.difference ?? 0));
  if (!largest) return;
  const [value, baseline] = [largest.value, largest.baseline].map((share) => formatValue(share, 'percent'));
  console.log(`Largest difference in behaviour (an association): ${largest.title}, ${value} against ${baseline}`);
}

showLabels();
showAgreement();
showExplanation();
