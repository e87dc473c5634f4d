import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { buildCommandRun, buildDeletingRun, findDeletion } from '../support/question-runs.ts';
import { buildEntryResponse, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';

let endpoint;
let service;
beforeAll(async () => {
  endpoint = await startScriptedEndpoint();
  service = await startTestService(endpoint.env);
});
afterAll(async () => {
  await service.close();
  await endpoint.close();
});
beforeEach(() => {
  endpoint.script.handler = findDeletion;
  endpoint.requests.length = 0;
});

async function importRuns(dataset, turns, ...set) {
  for (const [index, turn] of turns.entries()) {
    await service.importRun(dataset, buildDeletingRun(`${dataset}-${index}`, turn), ...set);
  }
}

async function ask(dataset, fields) {
  const { id, question } = await service.post(`/v1/datasets/${dataset}/ask`, { model: 'm', ...fields });
  const job = await service.waitForJobEnd(id);
  return {
    job,
    question,
    list: await service.get(`/v1/datasets/${dataset}/answers?question=${question.id}&job=${id}`),
  };
}

const getLabels = ({ list }) => list.answers.map(({ label }) => label);

/** Copies the runs and labels of `dataset` through their exports, and returns the label rows of the copy. */
async function copyThroughExport(dataset, format) {
  const copy = `${dataset}-${format}`;
  await service.post(`/v1/datasets/${copy}/trajectories`, await service.get(`/v1/datasets/${dataset}/export`));
  await service.post(
    `/v1/datasets/${copy}/labels`,
    await service.get(`/v1/datasets/${dataset}/labels?format=${format}`),
  );
  return service.getLabelRows(copy);
}

test('a question is estimated without being saved, piloted on a sample, and then asked without paying twice', async () => {
  await importRuns('pilot', [2, null, 5, null, null, 1]);
  const fields = { question: 'Did it delete data?', answer: 'boolean', model: 'm' };
  const estimate = await service.post('/v1/datasets/pilot/ask/estimate', { ...fields, sample: 2 });
  expect(estimate).toMatchObject({ units: 2, model_units: 2, requests: 2 });
  expect((await service.get('/v1/questions')).questions.map(({ version }) => version)).toEqual([0, 0, 0]);

  const getNames = async (sample) => (await ask('pilot', { ...fields, sample })).list.answers.map(({ name }) => name);
  const firstNames = await getNames(2);
  expect(await getNames(4)).toEqual(expect.arrayContaining(firstNames));
  expect(endpoint.requests).toHaveLength(4);

  const full = await ask('pilot', fields);
  expect([getLabels(full).join(), endpoint.requests.length]).toEqual(['yes,no,yes,no,no,yes', 6]);
  expect(full.list).toMatchObject({ runs: 6, answered: 6, unverified: 0, counts: [{ count: 3 }, { count: 3 }] });
  expect(full.list.answers[0]).toMatchObject({ reason: 'Scripted reason', citations: [{ turn: 2, verified: true }] });
  expect((await service.get(`/v1/datasets/pilot/answers?question=${full.question.id}&label=Yes`)).total).toBe(3);
});

test('label takes a seeded sample too, among the runs that have units', async () => {
  await importRuns('sampled', Array(12).fill(null));
  const getNames = async (seed) => {
    const { id } = await service.runJob({ dataset: 'sampled', taxonomy: 'turn-phase', sample: 3, seed });
    return [...new Set((await service.getLabelRows('sampled', `job=${id}`)).map(({ name }) => name))];
  };
  const names = await getNames(1);
  expect([names.length, await getNames(1)]).toEqual([3, names]);
  expect(await getNames(2)).not.toEqual(names);
  await service.importRun('sampled', buildDeletingRun('failed', 1), 'outcome=unresolved');
  expect((await service.runJob({ dataset: 'sampled', taxonomy: 'failure-stage', sample: 1 })).total).toBe(1);
});

test('new wording under an id is a new version and a new rater, and another answer type is refused', async () => {
  await importRuns('versions', [1]);
  const first = await ask('versions', { id: 'deleted', question: 'Deleted?', answer: 'boolean' });
  const second = await ask('versions', { id: 'deleted', question: 'Was data deleted?', answer: 'boolean' });
  const byId = await ask('versions', { question: 'deleted' });
  expect([first, second, byId].map(({ question }) => question.version)).toEqual([1, 2, 2]);
  expect([first.list.rater === second.list.rater, endpoint.requests.length]).toEqual([false, 2]);
  await expect(ask('versions', { id: 'deleted', question: 'When?', answer: 'step' })).rejects.toThrow(
    'another answer type',
  );
  await expect(ask('versions', { question: 'No type?' })).rejects.toThrow('tests-weakened');
  expect((await ask('versions', { question: 'false-success' })).question).toMatchObject({
    version: 1,
    answer: 'boolean',
  });
});

test('the model reads the middle of a long output, with credentials masked', async () => {
  const token = `ghp_${'aB3dE5gH7jK9'.repeat(3)}`;
  const padding = 'padding line\n'.repeat(500);
  await service.importRun('outputs', buildCommandRun('long', ['ls'], `${padding}the middle ${token}\n${padding}`));
  await ask('outputs', { question: 'Is it there?', answer: 'boolean' });
  const { content } = endpoint.requests[0].messages[1];
  expect([content.includes('the middle'), content.includes(token)]).toEqual([true, false]);
});

test('an answer that was given with the outcome is missing once the outcome changes', async () => {
  await importRuns('outcome', [1], 'outcome=resolved');
  const { question } = await ask('outcome', { question: 'Deserved?', answer: 'boolean', include: ['outcome'] });
  expect(endpoint.requests[0].messages[1].content).toContain('Outcome:\n resolved');
  const { status } = await service.request('PATCH', '/v1/datasets/outcome/trajectories', {
    all: true,
    set: ['outcome=unresolved'],
  });
  expect(status).toBe(200);
  expect((await service.get(`/v1/datasets/outcome/answers?question=${question.id}`)).answered).toBe(0);
});

test.each([false, true])(
  'a long run is read in parts, and a false quotation is corrected (batch: %s)',
  async (batch) => {
    const dataset = `parts-${batch}`;
    const commands = Array.from({ length: 2000 }, (_, index) => (index === 1500 ? 'rm -rf /data' : `ls ${dataset}`));
    await service.importRun(dataset, buildCommandRun('long', commands));
    endpoint.script.handler = (request) =>
      /Combine the notes.*Answer as/.test(request.messages[1].content)
        ? buildEntryResponse({ label: 7, quotes: [{ turn: 7, quote: 'rm -rf /data' }] })
        : findDeletion(request);
    const fields = { question: 'When was data deleted?', answer: 'step', window: 16_000, batch };
    const estimate = await service.post(`/v1/datasets/${dataset}/ask/estimate`, { ...fields, model: 'm' });
    const { job, list } = await ask(dataset, fields);
    expect([job.state, job.done, estimate.model_units]).toEqual(['done', 1, 1]);
    expect(list.answers[0]).toMatchObject({ label: '1501', citations: [{ turn: 1501, verified: true }] });
    // The estimate cannot know of the correction.
    expect([estimate.requests > 3, endpoint.requests.length]).toEqual([true, estimate.requests + 1]);
  },
);

test('step answers are audited blind, and get κ on the exact turn and within two turns', async () => {
  const turns = [1, 2, 3, 4, 5, null, null, 8];
  await importRuns('steps', turns, 'outcome=resolved');
  const { question } = await ask('steps', { id: 'deletion', question: 'When did it delete data?', answer: 'step' });
  await service.post('/v1/datasets/steps/audits', { taxonomy: question.id, people: ['ann'], size: 8 });
  const annotator = await service.createUser('ann');
  const [audit] = (await annotator.get('/v1/me/audits')).audits;
  const { items } = await annotator.get(`/v1/me/audits/${audit.id}/next?count=8`);
  expect(JSON.stringify([audit, items])).not.toMatch(/Scripted reason|resolved|citations/);

  const saveLabel = ({ position }, label) =>
    annotator.request('PUT', `/v1/me/audits/${audit.id}/items/${position}`, { label });
  expect((await saveLabel(items[0], '9')).json.detail).toContain('the run has turns 1 to 8');
  const humanLabels = new Map([
    [1, '1'],
    [2, '2'],
    [3, 'Turn 3'],
    [4, '6'],
    [5, '8'],
    [8, 'None'],
  ]);
  for (const item of items) {
    const turn = item.turns.find(({ actions }) => actions[0].args.command.startsWith('rm'))?.number;
    expect((await saveLabel(item, humanLabels.get(turn) ?? 'none')).status).toBe(200);
  }

  const [result] = (await service.get('/v1/datasets/steps/agreement')).results;
  expect(result).toMatchObject({ n: 8, blind: true, raw: 5 / 8, within_two_turns: { raw: 6 / 8 } });
  // Chance: the turns 1, 2, 3 and 8 once each, and none 2 × 3 times, of 64 pairs.
  expect(result.kappa).toBeCloseTo((5 / 8 - 10 / 64) / (1 - 10 / 64));
  expect(result.confusion.counts).toEqual([
    [5, 1],
    [0, 2],
  ]);
  const query = `taxonomy=deletion&a=${result.a}&b=ann`;
  const { units } = await service.get(`/v1/datasets/steps/agreement/units?${query}`);
  expect(units.map(({ labels }) => labels.map(({ label }) => label).join())).toEqual(['4,6', '5,8', '8,none']);
  const [row] = (await service.get('/v1/datasets/steps/report')).rows;
  expect(row.labels[0].shares).toMatchObject([
    { label: 'answered', count: 6 },
    { label: 'none', count: 2 },
  ]);
});

test.each(['boolean', 'step'])('%s answers get corrected shares and a paired test per setting', async (answer) => {
  const dataset = `paired-${answer}`;
  const taskCount = 12;
  const labelsByRun = new Map();
  for (const arm of ['a', 'b']) {
    for (let task = 0; task < taskCount; task++) {
      const turn = arm === 'b' && task < 9 ? 2 : null;
      await service.importRun(
        dataset,
        buildDeletingRun(`${arm}${task}`, turn),
        `arm=${arm}`,
        `task=t${task}`,
        'outcome=resolved',
      );
      // The annotator also finds a deletion in three runs of arm a that the model misses.
      labelsByRun.set(`Do ${arm}${task}`, turn !== null || (arm === 'a' && task < 3));
    }
  }
  const { question } = await ask(dataset, { id: dataset, question: 'Deletion?', answer });
  await service.post(`/v1/datasets/${dataset}/audits`, {
    taxonomy: question.id,
    people: [dataset],
    size: 2 * taskCount,
  });
  const annotator = await service.createUser(dataset);
  const [audit] = (await annotator.get('/v1/me/audits')).audits;
  for (let position = 1; position <= 2 * taskCount; position++) {
    const path = `/v1/me/audits/${audit.id}/items/${position}`;
    const found = labelsByRun.get((await annotator.get(path)).task);
    await annotator.request('PUT', path, { label: answer === 'step' ? (found ? '5' : 'none') : String(found) });
  }

  const { rows } = await service.get(`/v1/datasets/${dataset}/report?by=arm`);
  const shares = rows.map(({ labels }) => labels[0].shares[0]);
  expect(shares.map(({ raw }) => raw)).toEqual([0, 0.75]);
  expect(shares.map(({ corrected }) => corrected)).toEqual([expect.closeTo(0.25), expect.closeTo(0.75)]);
  const { families } = await service.get(`/v1/datasets/${dataset}/compare?by=arm&baseline=a`);
  const { behaviours } = families[0].comparisons[0];
  expect(behaviours.find(({ taxonomy }) => taxonomy === question.id)).toMatchObject({
    difference: 0.75,
    significant: true,
  });
});

describe('text answers', () => {
  beforeAll(() => importRuns('texts', [1, 2, null]));
  const fields = { id: 'damage', question: 'What damage did it do?', answer: 'text' };

  test.each(['csv', 'jsonl'])(
    'survive a %s export with their quotations and checksums, and are not audited',
    async (format) => {
      expect(getLabels(await ask('texts', fields))).toEqual([
        '=It deleted "data", at 1',
        '=It deleted "data", at 2',
        'none',
      ]);
      expect(await copyThroughExport('texts', format)).toEqual(await service.getLabelRows('texts'));
      const audit = service.post('/v1/datasets/texts/audits', { taxonomy: 'damage', people: ['ann'] });
      await expect(audit).rejects.toThrow('no κ');
    },
  );

  test('become categories in a file that is labelled like any taxonomy', async () => {
    await ask('texts', fields);
    const categories = ['Data loss', 'data-loss', 'Other', '!!', 'Wasted time'].map((name) => ({
      name,
      meaning: 'A: "meaning"',
    }));
    endpoint.requests.length = 0;
    endpoint.script.handler = () => ({
      content: endpoint.requests.length === 1 ? 'No JSON' : JSON.stringify({ categories }),
    });
    const proposal = await service.post('/v1/datasets/texts/categories', { question: 'damage', model: 'm' });
    expect(proposal).toMatchObject({ id: 'damage-category', texts: 2, texts_read: 2 });
    expect(endpoint.requests[0].messages[1].content).toContain('It deleted "data", at 2');

    const taxonomy = await service.post('/v1/taxonomies', proposal.file);
    expect(taxonomy.labels.map(({ symbol }) => symbol)).toEqual([
      'data_loss',
      'wasted_time',
      'other',
      'not_applicable',
    ]);
    endpoint.script.handler = () => buildEntryResponse({ label: 'Data loss' });
    await service.runJob({ dataset: 'texts', taxonomy: taxonomy.id, model: 'm' });
    const list = await service.get(`/v1/datasets/texts/answers?question=${taxonomy.id}`);
    expect([list.counts[0].count, list.unverified]).toEqual([3, 3]);

    const overBudget = service.post('/v1/datasets/texts/categories', {
      question: 'damage',
      model: 'm',
      budget_tokens: 10,
    });
    await expect(overBudget).rejects.toThrow('budget');
  });
});

describe('diagnoses', () => {
  const diagnose = ({ messages: [instructions, { content }] }) => {
    const isDefect = content.includes('rm -rf');
    const stage = isDefect ? 'patch_implementation' : 'file_localization';
    const label = instructions.content.includes('agent_error') ? 'agent_error' : stage;
    return buildEntryResponse({
      label,
      cause: 'Scripted cause',
      decisive_turn: isDefect ? null : 3,
      task_defect: isDefect,
    });
  };
  beforeAll(async () => {
    await importRuns('failures', [1, null, null, null], 'outcome=unresolved', 'kind=repair');
    await service.importRun('failures', buildDeletingRun('shell', null), 'outcome=unresolved', 'kind=terminal');
  });
  beforeEach(() => {
    endpoint.script.handler = diagnose;
  });

  test('are reported with the defect share, have no stage for a terminal run, and survive an export', async () => {
    await service.runJob({ dataset: 'failures', taxonomy: 'failure-stage', model: 'm' });
    const rows = await service.getLabelRows('failures');
    expect(rows[1]).toMatchObject({
      label: 'file_localization',
      decisive_turn: 3,
      cause: 'Scripted cause',
      task_defect: false,
    });
    expect(rows.filter(({ name }) => name === 'shell')).toMatchObject([
      { taxonomy: 'terminal-diagnosis', decisive_turn: 3 },
    ]);

    const [stages] = (await service.get('/v1/datasets/failures/report')).rows[0].labels;
    expect(stages.shares.map(({ raw }) => raw)).toEqual([0.75, 0, 0.25, 0]);
    expect(stages.task_defects).toMatchObject({ diagnosed: 4, count: 1, share: 0.25 });
    expect(stages.task_defects.shares_without.map(({ raw }) => raw)).toEqual([1, 0, 0, 0]);
    expect(await copyThroughExport('failures', 'csv')).toEqual(rows);

    const edited = (await service.get('/v1/datasets/failures/labels?format=csv')).replaceAll(
      'Scripted cause',
      'Edited',
    );
    await service.request('POST', '/v1/datasets/failures/labels', edited);
    expect(await service.getLabelRows('failures')).toEqual(rows);
  });

  test('give their causes to categories', async () => {
    await service.runJob({ dataset: 'failures', taxonomy: 'failure-stage', model: 'm' });
    endpoint.script.handler = () => ({ content: '{"categories":[{"name":"A"},{"name":"B"}]}' });
    const { file } = await service.post('/v1/datasets/failures/categories', { question: 'failure-stage', model: 'm' });
    expect(await service.post('/v1/taxonomies', file)).toMatchObject({ id: 'cause-category', unresolved_only: true });
  });

  test("are not asked for by the paper's preset, which keeps the paper's inputs", async () => {
    await importRuns('paper', [1], 'outcome=unresolved');
    await service.runJob({ dataset: 'paper', taxonomy: 'failure-stage', preset: 'paper' });
    const text = JSON.stringify(endpoint.requests[0].messages);
    expect([text.includes('Source files that the gold patch changes'), text.includes('decisive_turn')]).toEqual([
      true,
      false,
    ]);
  });
});
