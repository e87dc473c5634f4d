import { parse } from 'csv-parse/sync';
import { stringify } from 'csv-stringify/sync';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createHttpUser, waitUntil } from '../support/http.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createStudy, generateArray } from './study.ts';

let service;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

const parseRows = (sheet) => parse<Record<string, string>>(sheet, { columns: true, bom: true });
const fillSheet = (sheet) => parseRows(sheet).map((row) => ({ ...row, label: row.step.at(-1) }));
const formatCsv = (rows, options = {}) => stringify(rows, { header: true, ...options });

test('an audit goes from the command line to sheets, and back to κ and an adjudication', async () => {
  const study = createStudy(service, 'cli');
  for (const index of generateArray(12, (n) => n)) await study.addRun(`run-${index}`, 'LRFVO', `tier=T${index % 2}`);
  await study.addJudgeLabels('judge', () => 'LRFVV');
  async function runCommand(line, stdin?) {
    const { code, stdout, stderr } = await runCli([...line.split(' '), '-d', 'cli'], { env: service.env, stdin });
    expect(code, stderr).toBe(0);
    return stdout;
  }

  const created = await runCommand('audit create --people first,second --size 60 --overlap 50% --seed 3');
  const [, url, token] = /first +45 +(\S+)\/#token=(\S+)/.exec(created);
  expect(await createHttpUser(url, token).get('/v1/me')).toEqual({ name: 'first', role: 'annotator' });
  expect(await runCommand('audit link --person second')).toContain(`${service.url}/#token=`);
  for (const [person, commandGroup] of Object.entries({ first: 'audit', second: 'labels' })) {
    const sheet = await runCommand(`audit sheet --person ${person}`);
    expect(await runCommand(`${commandGroup} import -`, formatCsv(fillSheet(sheet)))).toContain('Stored 45');
  }

  expect(await runCommand('audit status')).toMatch(/second +45 +45 +0 +0\n[^]*judge +all +60 +±0\.\d+ +\d+/);
  const table = await runCommand('agreement --by tier --details');
  expect(table).toMatch(/judge \(judge\) and all people; blind, randomly drawn\n.*\nall +60 +12 +0 +0\.800 +0\.750/);
  expect(table).toMatch(/tier=T1 +30[^]*precision[^]*Krippendorff/);
  const { units } = JSON.parse(await runCommand('agreement --disagreements --json'));
  expect(units.map(({ unit }) => unit)).toEqual(generateArray(12, () => 5));
  await runCommand(`audit adjudicate ${units[0].trajectory} 5 verify --taxonomy turn-phase`);
  expect(await runCommand('agreement')).toMatch(/after adjudication; not blind.*\n.*\nall +60 +12 +0 +0\.817/);
});

test('--min-kappa sets the exit code, and --disagreements shows the step and the reason', async () => {
  const study = createStudy(service, 'gate');
  const run = (...args) => runCli(['agreement', '-d', 'gate', ...args], { env: service.env });
  await service.importRun('gate', buildAtifRun('run\u009B', phaseCommands), 'kind=repair');
  await service.runJob({ dataset: 'gate', taxonomy: 'turn-phase' });
  expect(await run('--min-kappa', '0.1')).toMatchObject({ code: 1, stderr: expect.stringContaining('no two raters') });

  const [{ trajectory }] = await service.getLabelRows('gate');
  await study.importLabels('first', { [trajectory]: 'VRFVO' });
  expect((await run('--min-kappa', '0.75')).code).toBe(0);
  const failed = await run('--min-kappa', '0.8', '--json');
  expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('rules and first, all: κ is 0.750') });
  expect(JSON.parse(failed.stdout).results).toHaveLength(1);

  const { stdout } = await run('--disagreements');
  expect(stdout).toContain('rules=L first=V');
  expect(stdout).toContain(phaseCommands[0]);
  expect(stdout).toMatch(/\n +rules: \w/);
  const json = (await run('--disagreements', '--json')).stdout;
  expect(json).toContain('"run\\u009b"');
  expect(JSON.parse(json).units[0].name).toBe('run\u009B');
});

test('a sheet of 240,000 labels is stored whole while answers are still saved', async () => {
  const study = createStudy(service, 'large');
  const names = generateArray(240, (index) => `run-${index}`);
  for (const name of names) await study.addRun(name, 'L'.repeat(250));
  const [annotator] = (await study.audit({ people: ['a'], size: 1 })).people;
  const countLabels = async () => (await service.db.query(sql`SELECT count(*)::int FROM human_label`))[0].count;
  const initialCount = await countLabels();
  const rows = ['w', 'x', 'y', 'z'].flatMap((rater) =>
    names.flatMap((name) => generateArray(250, (offset) => `${name},turn-phase,${offset + 1},L,${rater}`)),
  );
  const upload = (lastRow) =>
    service.request(
      'POST',
      `${study.path}/labels`,
      ['trajectory,taxonomy,unit,label,rater', ...rows, lastRow].join('\n'),
    );

  expect((await upload('run-0,turn-phase,1,Q,v')).json.detail).toContain('row 240002');
  expect(await countLabels()).toBe(initialCount);

  const response = upload('');
  await waitUntil(async () => (await countLabels()) > initialCount);
  expect((await annotator.saveAnswer(1, { label: 'L' })).status).toBe(200);
  expect(await countLabels()).toBeLessThan(initialCount + 240_000);
  expect((await response).json).toEqual({ stored: 240_000 });
  expect(await countLabels()).toBe(initialCount + 240_001);
});

test("a model's labels for more runs than one chunk holds are all stored", async () => {
  const names = generateArray(600, (index) => `run-${index}`);
  await service.post(
    '/v1/datasets/many/trajectories',
    names.map((name) => JSON.stringify(buildAtifRun(name, ['ls']))).join('\n'),
  );
  await createStudy(service, 'many').importLabels('m', Object.fromEntries(names.map((name) => [name, 'L'])), {
    kind: 'model',
  });
  expect(await service.getLabelRows('many')).toHaveLength(600);
});
