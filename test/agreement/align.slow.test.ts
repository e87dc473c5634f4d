import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { splitTasks } from '../../src/agreement/alignment-split.ts';
import { isAlignmentActive } from '../../src/api/alignments.ts';
import { PairTally } from '../../src/stats/kappa.ts';
import { estimateKappaDifference, getAttemptErrorRate } from '../../src/stats/kappa-difference.ts';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { createStudy, generateArray } from '../audits/study.ts';
import { runCli } from '../support/cli.ts';
import { waitUntil } from '../support/http.ts';
import { buildEntryResponse, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { addedRule, createAlignHandler, createAlignStudy, listRulesRequests } from './align-study.ts';

const directory = createTemporaryDirectory();
let endpoint, service;
beforeAll(async () => {
  endpoint = await startScriptedEndpoint();
  service = await startTestService(endpoint.env);
});
beforeEach(() => {
  endpoint.requests.length = 0;
  endpoint.script.handler = createAlignHandler();
});
afterAll(async () => {
  await service.close();
  await endpoint.close();
  directory.remove();
});

async function runAlignment({ path }, options = {}) {
  const { id } = await service.post(`${path}/alignments`, { taxonomy: 'turn-phase', model: 'm', ...options });
  return waitUntil(async () => {
    const alignment = await service.get(`${path}/alignments/${id}`);
    return !isAlignmentActive(alignment) && alignment;
  });
}

test('align shows a real gain, and its training labels never count, also when edited or exported', async () => {
  const study = await createAlignStudy(service, 'gain');
  const promptPath = join(directory.path, 'rules.md');
  const run = (...args) =>
    runCli([...args, '-d', 'gain', '--taxonomy', 'turn-phase', '--model', 'm'], { env: service.env });
  expect((await run('align', '--dry-run')).stdout).toMatch(/Requests: +19\n/);
  expect(endpoint.requests).toEqual([]);

  const { code, stdout, stderr } = await run('align', '--out', promptPath);
  expect(code, stderr).toBe(0);
  expect(stdout).toContain('The gain is shown on held-out tasks');
  expect(endpoint.requests).toHaveLength(19);
  const prompt = readFileSync(promptPath, 'utf8');
  expect(prompt).toBe(`- ${addedRule}\n- Example: A command that only echoes a letter -> R\n`);
  const [{ result, added_input_share }] = (await service.get(`${study.path}/alignments`)).alignments;
  expect(result).toMatchObject({ runs: 6, disagreements_before: 12, disagreements_after: 0, confidence: 0.95 });
  expect(added_input_share).toBeLessThan(0.3);

  const heldOutNames = new Set((await service.getLabelRows('gain', `rater=${result.rater}`)).map(({ name }) => name));
  const trainingNames = new Set(listRulesRequests(endpoint)[0].messages[1].content.match(/task-\d+/g));
  expect([heldOutNames.size, trainingNames.size, heldOutNames.intersection(trainingNames).size]).toEqual([6, 6, 0]);

  const labelWithPrompt = (...args) => run('label', '--prompt', promptPath, '--prompt-mode', 'append', ...args);
  await labelWithPrompt();
  writeFileSync(promptPath, `- ${addedRule}\n- One more rule.`);
  await labelWithPrompt('--rater', 'edited');
  const copy = await createAlignStudy(service, 'gain-copy');
  await service.post(`${copy.path}/labels`, await service.get(`${study.path}/labels?format=csv`));
  for (const dataset of [study, copy]) {
    for (const rater of [result.rater, 'edited']) {
      expect(await dataset.getPairResults(rater, 'first')).toMatchObject([{ n: result.n, runs: 6, tuning_runs: 6 }]);
    }
    expect((await service.get(`${dataset.path}/report?rater=edited`)).methods.join(' ')).toContain(
      'reference labels of 6 runs',
    );
  }
  expect(await runAlignment(study)).toMatchObject({ attempt: 3 });
});

test('without a gain it says so, and another seed keeps the held-out tasks and widens the interval', async () => {
  const study = await createAlignStudy(service, 'no-gain');
  endpoint.script.handler = createAlignHandler('A rule that changes nothing at all.');
  const first = await runAlignment(study);
  expect(first.result).toMatchObject({
    difference: 0,
    gain_shown: false,
    summary: expect.stringContaining('No gain is shown'),
  });
  const second = await runAlignment(study, { seed: 99 });
  expect(second).toMatchObject({ attempt: 2, held_out: first.held_out, result: { n: first.result.n } });
  expect(second.result.interval[1]).toBeGreaterThan(first.result.interval[1]);
});

test('it stops within its budget, and the same request continues without repeating a call', async () => {
  const study = await createAlignStudy(service, 'budget');
  const stopped = await runAlignment(study, { model: 'other', budget_tokens: 8_000 });
  expect(stopped).toMatchObject({ state: 'failed', reason: expect.stringMatching(/budget/i) });
  expect(stopped.spend.spent).toBeLessThanOrEqual(8_000);
  expect(await runAlignment(study, { model: 'other' })).toMatchObject({ id: stopped.id, state: 'done', attempt: 1 });
  expect(endpoint.requests).toHaveLength(19);
});

test('a question about whole runs is aligned too', async () => {
  const study = await createAlignStudy(service, 'question');
  const handleRules = createAlignHandler();
  endpoint.script.handler = (request) => {
    const [system, user] = request.messages.map(({ content }) => content);
    if (system.startsWith('You improve')) return handleRules(request);
    const isLong = user.split('echo').length > 12;
    return buildEntryResponse({
      quotes: [{ turn: 1, quote: 'echo L' }],
      why: 'Counted',
      label: isLong === system.includes(addedRule) ? 'yes' : 'no',
    });
  };
  const { id } = await service.post(`${study.path}/ask`, {
    question: 'Is it long?',
    id: 'long',
    answer: 'boolean',
    model: 'm',
  });
  await service.waitForJobEnd(id);
  const judged = await service.getLabelRows('question', 'taxonomy=long');
  const rows = judged.map(({ trajectory, label }) => `${trajectory},long,1,${label === 'yes' ? 'no' : 'yes'},first`);
  await service.post(`${study.path}/labels`, ['trajectory,taxonomy,unit,label,rater', ...rows].join('\n'));
  expect(await runAlignment(study, { taxonomy: 'long' })).toMatchObject({
    result: { disagreements_before: 6, disagreements_after: 0 },
  });
});

test('too few labelled tasks are refused before any call', async () => {
  const study = createStudy(service, 'small');
  await study.addRun('run', 'LF');
  const start = async () =>
    (await service.request('POST', `${study.path}/alignments`, { taxonomy: 'turn-phase', model: 'm' })).json.detail;
  expect(await start()).toContain('run an audit or import labels');
  await study.importLabels('first', { run: 'LF' });
  expect(await start()).toContain('too few tasks');
  expect(endpoint.requests).toEqual([]);
});

test('new tasks are split evenly, and earlier ones keep their part', () => {
  const first = splitTasks(generateArray(10, String), 1, []);
  const second = splitTasks(generateArray(20, String), 2, [first]);
  expect([second.training.length, second.heldOut.length]).toEqual([10, 10]);
  expect(second.heldOut).toEqual(expect.arrayContaining(first.heldOut));
  expect(second.training).toEqual(expect.arrayContaining(first.training));
});

/** Returns a function that tallies a new judge on one study. Each judge's error rate varies from run to run. */
function simulateStudy(seed: number, runCount: number, unitCount: number) {
  const random = createSeededRandom(seed);
  const drawLabel = () => Math.floor(4 * random() ** 2);
  const runs = generateArray(runCount, () => generateArray(unitCount, drawLabel));
  return (errorRate: number) => {
    const tally = new PairTally(4);
    for (const truth of runs) {
      const runErrorRate = Math.min(1, -errorRate * Math.log(1 - random()));
      tally.addRun(
        truth.map((label) => (random() < runErrorRate ? drawLabel() : label)),
        [truth],
      );
    }
    return tally;
  };
}

test.each([
  [5, 20],
  [20, 25],
  [40, 1],
  [100, 3],
])(
  'with %i runs of %i units and no real gain, at most 50 of 1,000 seeds claim one in five attempts',
  (runCount, unitCount) => {
    const claims = generateArray(1_000, (seed) => {
      const tallyJudge = simulateStudy(seed, runCount, unitCount);
      const baseline = tallyJudge(0.25);
      return generateArray(5, (index) => {
        const { interval } = estimateKappaDifference(baseline, tallyJudge(0.25), getAttemptErrorRate(index + 1));
        return interval !== null && interval[0] > 0;
      });
    });
    expect(claims.filter((attempts) => attempts.includes(true)).length).toBeLessThanOrEqual(50);
  },
);

test('halving the errors is detected in most studies of 40 runs', () => {
  const detections = generateArray(500, (seed) => {
    const tallyJudge = simulateStudy(seed, 40, 25);
    return estimateKappaDifference(tallyJudge(0.3), tallyJudge(0.15)).interval[0] > 0;
  });
  expect(detections.filter(Boolean).length).toBeGreaterThan(250);
});
