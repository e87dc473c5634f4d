// Report and compare over HTTP and by command, on a study of the paper's size.
import { join } from 'node:path';
import { median, range, sumBy } from 'es-toolkit';
import { createAudit, getAnnotatorSheet } from '../src/api/audits.ts';
import { getReport } from '../src/api/reports.ts';
import { selectRuns } from '../src/store/runs/selection.ts';
import { readRuns } from '../src/store/runs/trajectories.ts';
import { runCli } from '../test/support/cli.ts';
import { startTestService } from '../test/support/service.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { fillStore } from './support/fill-store.ts';
import { formatDuration, getRunCount, isSmallRun, measureElapsed, printRow } from './support/measure.ts';
import { studySize } from './support/study.ts';

const service = await startTestService();
const directory = createTemporaryDirectory();
const params = { dataset: 'study' };
let baselineMs: number | undefined;

async function timeOperation(name: string, operation: () => Promise<unknown>): Promise<void> {
  const times: number[] = [];
  const cpuBefore = process.cpuUsage();
  for (const _ of range(3)) times.push((await measureElapsed(operation)).ms);
  const { user, system } = process.cpuUsage(cpuBefore);
  baselineMs ??= median(times);
  printRow(
    name,
    formatDuration(times[0] ?? 0),
    formatDuration(median(times)),
    `${(median(times) / baselineMs).toFixed(1)}x`,
    formatDuration((user + system) / 1000 / times.length),
  );
}

const fetchEndpoint = (call: string, query = '') => service.get(`/v1/datasets/study/${call}?rater=first&${query}`);

async function runCommand(...args: string[]): Promise<void> {
  const { code, stderr } = await runCli([...args, '-d', 'study', '--rater', 'first'], { env: service.env });
  if (code !== 0) throw new Error(stderr);
}

/** Samples individual units, which touches the most runs and is the slower design to report on. */
async function completeAudit(taxonomy: string, symbols: string, size: number): Promise<void> {
  const people = ['a', 'b', 'c'];
  const { id } = await service.client.call(createAudit, { params, body: { people, taxonomy, size, seed: 1 } });
  for (const person of people) {
    const sheet = await service.client.send(getAnnotatorSheet, { params: { ...params, audit: id }, query: { person } });
    const items = (await sheet.text()).match(/^au\w+-\d+-\d+(?=,)/gm) ?? [];
    const answers = items.map((item, index) => `${item},${symbols[index % symbols.length]}`);
    await service.post('/v1/audit-sheets', ['item,label', ...answers].join('\n'));
  }
}

try {
  await fillStore(service.db, params.dataset, getRunCount(studySize, 5_000));
  printRow('', 'first', 'median', 'ratio to baseline', 'service CPU, mean');
  await timeOperation("baseline: read every run's row", async () =>
    readRuns(service.db, await selectRuns(service.db, 'study')),
  );
  await timeOperation('report, every setting', () => fetchEndpoint('report'));
  await timeOperation("compare, the paper's families", () => fetchEndpoint('compare', 'preset=paper'));
  await timeOperation('compare, one key', () => fetchEndpoint('compare', 'by=tier&baseline=T0'));
  await timeOperation('report, by outcome and pattern', () =>
    fetchEndpoint('report', 'by=outcome&by=turn-phase~F[^V]*$'),
  );
  await timeOperation('report, negated glob', () => fetchEndpoint('report', 'where=task!=*7'));
  await timeOperation('runs table, Parquet', () => fetchEndpoint('tables/runs', 'format=parquet'));

  await completeAudit('turn-phase', 'LRFVO', isSmallRun ? 1_000 : 10_000);
  await completeAudit('terminal-action', 'ISCMEXTVNG', isSmallRun ? 500 : 5_000);
  const { runs, sources, audits } = await service.client.call(getReport, { params, query: { rater: ['first'] } });
  const [labels, audited] = [sumBy(sources, ({ labelled }) => labelled), sumBy(audits, ({ agreement }) => agreement.n)];
  printRow(`${runs} runs, ${labels} labels, ${audited} audited:`);
  await timeOperation('report, every setting', () => fetchEndpoint('report'));
  await timeOperation('report, by tier', () => fetchEndpoint('report', 'by=tier'));
  await timeOperation('one table', () => fetchEndpoint('report/success.tex'));
  await timeOperation('report.html', () => fetchEndpoint('report/report.html'));
  await timeOperation('turnmark compare --preset paper', () => runCommand('compare', '--preset', 'paper'));
  await timeOperation('turnmark report --out', () => runCommand('report', '--out', join(directory.path, 'out')));
} finally {
  await service.close();
  directory.remove();
}
