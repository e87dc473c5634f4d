// Measures the latency of each audit and agreement endpoint on a study of the paper's size.

import { range } from 'es-toolkit';
import { getAgreement, listComparedUnits } from '../src/api/agreement.ts';
import { getItem, getQueue, saveAnswer } from '../src/api/annotation.ts';
import { createAudit, getAnnotatorSheet, getAudit } from '../src/api/audits.ts';
import { createApiClient } from '../src/api/client.ts';
import { selectRuns } from '../src/store/runs/selection.ts';
import { readRuns } from '../src/store/runs/trajectories.ts';
import { startTestService } from '../test/support/service.ts';
import { fillStore } from './support/fill-store.ts';
import { getRunCount, measureElapsed } from './support/measure.ts';
import { studySize } from './support/study.ts';

const size = getRunCount(studySize, 5_000);
const service = await startTestService();
const { client, db } = service;
const params = { dataset: 'study' };
const rows: { call: string; 'median ms': number; 'ratio to baseline': string }[] = [];

async function timeCall(call: string, operation: (round: number) => Promise<unknown>, rounds = 3): Promise<void> {
  const times: number[] = [];
  for (const round of range(rounds)) times.push((await measureElapsed(() => operation(round))).ms);
  const median = times.sort((a, b) => a - b)[rounds >> 1] ?? 0;
  const ratio = (median / (rows[0]?.['median ms'] ?? median)).toFixed(2);
  rows.push({ call, 'median ms': Math.round(median), 'ratio to baseline': ratio });
}

try {
  await fillStore(db, params.dataset, size);
  const fetchAgreement = (by: string[]) => client.call(getAgreement, { params, query: { by } });
  const cell = { taxonomy: 'turn-phase', a: 'first' };
  await timeCall("baseline: read every run's row", async () => readRuns(db, await selectRuns(db, params.dataset)));
  await timeCall('two judges, pooled', () => fetchAgreement([]));
  await timeCall('two judges, by setting', () => fetchAgreement(['setting']));
  await timeCall('their disagreements', () =>
    client.call(listComparedUnits, { params, query: { ...cell, b: 'second' } }),
  );

  const body = { people: ['a', 'b', 'c'], taxonomy: 'turn-phase', design: 'runs' as const, size: 200, seed: 1 };
  const createSampleAudit = () => client.call(createAudit, { params, body });
  const audit = await createSampleAudit();
  const auditParams = { ...params, audit: audit.id };
  for (const person of body.people) {
    const sheet = await (await client.send(getAnnotatorSheet, { params: auditParams, query: { person } })).text();
    const items = sheet.match(/^au\w+-\d+-\d+(?=,)/gm) ?? [];
    const answers = ['item,label', ...items.map((item, index) => `${item},${'LRFVO'[index % 5]}`)].join('\n');
    await timeCall(`store a sheet of ${items.length} answers`, () => service.post('/v1/audit-sheets', answers), 1);
  }
  await timeCall('two judges and three annotators, by setting', () => fetchAgreement(['setting']));
  await timeCall("an annotator's disagreements", () =>
    client.call(listComparedUnits, { params, query: { ...cell, b: 'a' } }),
  );
  await timeCall('audit status', () => client.call(getAudit, { params: auditParams }));

  const annotator = createApiClient({ url: service.url, token: audit.tokens[0]?.token ?? '' });
  const buildItemParams = (round: number) => ({ audit: audit.id, position: round + 1 });
  await timeCall('a whole queue', () => annotator.call(getQueue, { params: { audit: audit.id } }));
  await timeCall('an item with context', (round) => annotator.call(getItem, { params: buildItemParams(round) }), 50);
  await timeCall(
    'save a label',
    (round) => annotator.call(saveAnswer, { params: buildItemParams(round), body: { label: 'F' } }),
    50,
  );
  await timeCall('draw 200 whole runs', createSampleAudit, 1);

  const labels = (await fetchAgreement([])).raters.reduce((total, rater) => total + rater.labelled, 0);
  console.log(`${size} runs, ${labels} labels`);
  console.table(rows);
} finally {
  await service.close();
}
