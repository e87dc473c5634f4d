import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { shortenNames } from '../../src/charts/setting-text.ts';
import { runCli } from '../support/cli.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { createStudy, hostileName, smallStudy } from './study.ts';

const directory = createTemporaryDirectory();
let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
  await createStudy(service, 'small', smallStudy);
});
afterAll(async () => {
  await service.close();
  directory.remove();
});

const runCommand = (...args) => runCli([...args, '--dataset', 'small'], { env: service.env, cwd: directory.path });
const readOutputFile = (path) => readFileSync(join(directory.path, path), 'utf8');

test("report prints the rater's coverage, and each measure beside κ", async () => {
  const { code, stdout } = await runCommand('report');
  expect(code).toBe(0);
  expect(stdout).toContain('Turn phase: judge (judge) labelled 48 of 50 turns (96.0%)');
  expect(stdout).toMatch(
    /^T0 +8 +28\.6% \[8\.2, 64\.1\] +1 \[25\.0, 37\.5\] +\$0\.40 \(n=7\) +2\.5 +2\.8 +200 +not audited$/m,
  );
  expect(stdout).toMatch(/^T4 .*\+83\.3 vs T0/m);
  expect(stdout).toMatch(/^T0 +8 +2 +42\.9% \(n=7; 38–50%\)/m);
});

test('compare prints its tests, or the response as JSON', async () => {
  const options = ['compare', '--by', 'tier', '--baseline', 'T0'];
  expect((await runCommand(...options)).stdout).toMatch(
    /^T4 +7 +1 +1 +16\.7% +100\.0% +\+83\.3 \[14\.3, 100\.0\] \(n=6\) +5 +0 +0\.06[23] +0\.06[23]$/m,
  );
  expect(JSON.parse((await runCommand(...options, '--json')).stdout)).toEqual(
    await service.get('/v1/datasets/small/compare?by=tier&baseline=T0'),
  );
  expect(await runCommand('compare')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('--preset paper'),
  });
});

test('--out writes the files that the API serves', async () => {
  expect((await runCommand('report', '--out', 'out')).code).toBe(0);
  expect(readdirSync(join(directory.path, 'out/figures'))).toEqual([
    'compare-tier.svg',
    'profile-turn-phase.svg',
    'shares-turn-phase.svg',
    'success.svg',
  ]);
  for (const path of ['report.html', 'methods.tex', 'figures/success.svg', 'tables/success.tex', 'tables/edits.md']) {
    expect(readOutputFile(`out/${path}`)).toBe(
      await service.get(`/v1/datasets/small/report/${path.split('/').at(-1)}`),
    );
  }
  const [row] = parse(readOutputFile('out/tables/success.csv'), { columns: true });
  expect(row).toMatchObject({ tier: 'T0', success: String(2 / 7), unknown: '1', mean_cost_n: '7', kappa: '' });
  const page = readOutputFile('out/report.html');
  expect(page.match(/<figcaption><b>Figure/g)).toHaveLength(4);
  expect(page.match(/<figcaption><b>Table/g)).toHaveLength(readdirSync(join(directory.path, 'out/tables')).length / 3);
});

test('a second report removes stale files and preserves user files', async () => {
  await runCommand('report', '--out', 'again');
  writeFileSync(join(directory.path, 'again/figures/mine.svg'), 'mine');
  writeFileSync(join(directory.path, 'again/tables/compare-tier-effort.tex'), 'edited');
  expect((await runCommand('report', '--out', 'again', '--where', 'tier=T4')).code).toBe(0);
  expect(existsSync(join(directory.path, 'again/figures/compare-tier.svg'))).toBe(false);
  expect([readOutputFile('again/figures/mine.svg'), readOutputFile('again/tables/compare-tier-effort.tex')]).toEqual([
    'mine',
    'edited',
  ]);

  const page = readOutputFile('again/report.html');
  const refused = await runCommand('report', '--out', 'again');
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('compare-tier-effort.tex was written or edited'),
  });
  expect([readOutputFile('again/report.html'), readOutputFile('again/tables/compare-tier-effort.tex')]).toEqual([
    page,
    'edited',
  ]);
  expect((await runCommand('report', '--out', 'again/report.html')).stderr).toContain('is not a directory');
});

test("a setting's text stays text in every format", async () => {
  await createStudy(
    service,
    'hostile',
    [hostileName, 'plain'].map((model) => ({ outcome: 'resolved', setting: { model } })),
  );
  const fetchFile = (name) => service.get(`/v1/datasets/hostile/report/${name}`);
  expect(parse(await fetchFile('success.csv'), { columns: true })[0].model).toBe(`'${hostileName}`);
  expect(await fetchFile('success.tex')).toContain(
    String.raw`=1\&\textless{}b\textgreater{}\textbar{}\textbackslash{}input\{x\}\%[a](b)'' z &`,
  );
  expect(await fetchFile('success.md')).toContain(String.raw`| =1\&\<b\>\|\\input{x}%[a]\(b)" z |`);
  for (const name of ['report.html', 'success.svg']) expect(await fetchFile(name)).not.toMatch(/&<b>|\p{Cc}z/u);
});

test('figure headings keep the part in which long names differ', async () => {
  const runs = [8, 70].flatMap((size) =>
    ['T0', 'T4'].map((tier) => ({
      outcome: 'resolved',
      setting: { tier, model: `together_ai/meta-llama/Meta-Llama-3.1-${size}B-Instruct-Turbo-long-context` },
    })),
  );
  await createStudy(service, 'long-names', runs);
  const svg = await service.get('/v1/datasets/long-names/report/success.svg');
  expect(svg.match(/>[^<]*\dB-[^<]*</g)).toHaveLength(2);
});

test('shortened names stay distinct', async () => {
  const name = fc
    .array(fc.constantFrom('model-', 'a', 'b/', '8B-', '70B-', 'Instruct'), { maxLength: 12 })
    .map((words) => words.join(''));
  const property = fc.property(fc.uniqueArray(name), fc.integer({ min: 5, max: 30 }), (names, maxLength) => {
    expect(new Set(shortenNames(names, maxLength)).size).toBe(names.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('compare prints why one side wins', async () => {
  const { stdout } = await runCommand('compare', '--by', 'tier', '--baseline', 'T0');
  expect(stdout).toContain('Won 5 tasks: b, c, d, f, g');
  expect(stdout).toMatch(/^context_overflow +2 +0 +\+33\.3 /m);
  expect(stdout).toContain('associations, not causes');
});

test('report --compare accepts the option that its error names', async () => {
  const settings = [
    { harness: 'a', version: 1 },
    { harness: 'b', version: 2 },
    { harness: 'b', version: 3 },
  ];
  await createStudy(
    service,
    'versions',
    settings.map((setting) => ({ setting, task: 't' })),
  );
  const runReport = (...args) =>
    runCli(['report', '-d', 'versions', '--compare', 'harness=a', ...args], { env: service.env });
  const [option] = /--ignore version$/m.exec((await runReport()).stderr);
  expect((await runReport(...option.split(' '))).code).toBe(0);
});

test('export --table prints rows, and never overwrites a file', async () => {
  const { stdout } = await runCommand('export', '--table', 'runs', '--where', 'tier=T0');
  expect(parse(stdout, { columns: true })).toHaveLength(8);
  const runExport = () => runCommand('export', '--table', 'steps', '--out', 'steps.jsonl');
  expect((await runExport()).code).toBe(0);
  expect(JSON.parse(readOutputFile('steps.jsonl').split('\n')[0])).toMatchObject({ turn: 1, 'turn-phase:judge': 'L' });
  expect(await runExport()).toMatchObject({ code: 1, stderr: expect.stringContaining('exists already') });
});
