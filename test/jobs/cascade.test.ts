import { range } from 'es-toolkit';
import { expect, test } from 'vitest';
import { getLabelStrings } from '../support/model-jobs.ts';
import { buildAtifRun } from '../support/runs.ts';
import { buildLabelsResponse } from '../support/scripted-endpoint.ts';
import { setUpModelFixture } from './model-fixture.ts';

const fixture = setUpModelFixture();
const { stopped, control } = fixture;

/** Both harnesses search and then install. The model labels the installs of `new` as F, against the rules. */
async function seedHarnesses(dataset: string) {
  for (const [harness, runCount] of Object.entries({ known: 100, new: 20 })) {
    const runs = range(runCount).map((index) =>
      buildAtifRun(`${harness}-${index}`, [
        `grep -rn ${dataset}${harness}${index} src`,
        `pip install ${harness}${index}`,
      ]),
    );
    const path = `/v1/datasets/${dataset}/trajectories?filename=runs.jsonl&set=harness=${harness}`;
    await fixture.service.post(path, runs.map((run) => JSON.stringify(run)).join('\n'));
  }
  fixture.endpoint.script.handler = (request) => ({
    ...buildLabelsResponse(request, ({ unit, text }) => (unit === 1 ? 'L' : text.includes('install new') ? 'F' : 'O')),
    usage: { output: 100 },
  });
  return { dataset, taxonomy: 'turn-phase', judge: 'cascade', model: 'm', min_agreement: 0.9 };
}

async function assertLabelsMatchModel(dataset: string) {
  const labels = Object.entries(await getLabelStrings(fixture.service, dataset));
  expect(labels).toHaveLength(120);
  expect(labels.filter(([name, strip]) => strip !== (name.startsWith('new') ? 'LF' : 'LO'))).toEqual([]);
}

test('a cascade keeps certified rules, escalates a rule on the harness where it is wrong, and resumes', async () => {
  const { service, endpoint } = fixture;
  const request = await seedHarnesses('certified');
  const limits = { price: { input: 0, output: 1000 }, max_output_tokens: 200, budget: 2.05 };
  const { id } = await service.post('/v1/jobs', { ...request, ...limits });
  expect(await stopped(id)).toMatchObject({ state: 'paused', pause_cause: 'budget', certification: null });
  expect(endpoint.counts.calls).toBe(19);

  await control(id, 'resume', { budget: 100 });
  const job = await stopped(id);
  expect(job).toMatchObject({ state: 'done', done: 240, certification: [{ min_agreement: 0.9, units: 240 }] });
  await assertLabelsMatchModel('certified');
  const [{ rules, saved_units: savedUnits }] = job.certification;
  expect(rules.filter(({ harness }) => harness === 'known').map(({ certified }) => certified)).toEqual([true, true]);
  expect(rules.filter(({ disagreed }) => disagreed > 0)).toMatchObject([{ harness: 'new', certified: false }]);

  // No unit is requested twice, and the saving is what the job reports.
  const requestedUnits = endpoint.requests.flatMap(({ units }) => units.map(({ text }) => text));
  expect([new Set(requestedUnits).size, requestedUnits.length]).toEqual([240 - savedUnits, 240 - savedUnits]);
  expect(savedUnits).toBeGreaterThan(50);

  const [{ verdict }] = (await service.get('/v1/datasets/certified/trace?trajectory=new-3&unit=2')).traces;
  expect(verdict).toMatchObject({ by: 'llm', label: 'F', rule_verdict: { label: 'O', sure: true } });
  expect(job.check.agreed).toBe(job.check.units - 20);
});

test('with batch, the escalated units are batched after a live certification', async () => {
  const request = await seedHarnesses('batched');
  const { id } = await fixture.service.post('/v1/jobs', { ...request, batch: true });
  expect(await stopped(id)).toMatchObject({ state: 'done', done: 240 });
  await assertLabelsMatchModel('batched');
  expect(fixture.endpoint.batches).toHaveLength(1);
});

test('a job that was planned for an earlier version of its judge continues under a new rater', async () => {
  const { service, endpoint } = fixture;
  const runs = await fixture.seed('outdated', 2);
  endpoint.script.handler = () => ({ status: 401, body: { error: { message: 'Bad key' } } });
  const modelJob = await stopped(runs.start({ judge: 'cascade' }));
  const rulesJob = await service.runJob({ dataset: 'outdated', taxonomy: 'turn-phase' });
  const query = (text: string) => service.db.query({ text, values: [] } as never);
  await query(`INSERT INTO job_chunk SELECT '${rulesJob.id}', 1, rater_ids[1], ARRAY(SELECT seq FROM packed_labels
    WHERE rater_id = rater_ids[1]) FROM label_job WHERE id = '${rulesJob.id}'`);
  await query(`UPDATE label_job SET state = 'paused' WHERE id = '${rulesJob.id}'`);
  await query(`UPDATE rater SET config_hash = 'earlier' || id WHERE dataset_id = (
    SELECT id FROM dataset WHERE name = 'outdated')`);

  endpoint.script.handler = undefined;
  for (const { id } of [modelJob, rulesJob]) {
    await control(id, 'resume');
    expect(await stopped(id)).toMatchObject({ state: 'done', done: 12 });
    const outdatedRaters = `SELECT FROM label_job j JOIN rater r ON r.id = ANY (rater_ids)
      WHERE j.id = '${id}' AND config_hash LIKE 'earlier%'`;
    expect(await query(outdatedRaters)).toEqual([]);
  }
});
