import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createCascadeJudge } from '../../../src/judge/cascade.ts';
import { createLlmJudge, labelPendingUnits, processJudgeResponse } from '../../../src/judge/llm/model-judge.ts';
import { createTokenLimits } from '../../../src/judge/llm/token-limits.ts';
import { createRulesJudge } from '../../../src/judge/rules/index.ts';
import { createModelClient } from '../../../src/llm/client.ts';
import { countRequestTokens, loadTokenCounter } from '../../../src/llm/tokens.ts';
import { failureStage, paperFailureStage, terminalAction, turnPhase } from '../../../src/taxonomies/built-in.ts';
import { buildLabelsResponse, errors, startScriptedEndpoint } from '../../support/scripted-endpoint.ts';

const count = await loadTokenCounter();
const buildBashAction = (command, observation = 'ok') => ({ tool: 'bash', args: { command }, observation });
const buildRun = (...turns) => ({
  taskText: 'Fix the parser.',
  turns: turns.map((turn) => (typeof turn === 'string' ? { thought: '', actions: [buildBashAction(turn)] } : turn)),
});
const buildLongCommand = (index) => `grep -rn "${'some long pattern '.repeat(25)}" src/${index} expect:L`;
const buildLongRun = (turns) => buildRun(...Array.from({ length: turns }, (_, index) => buildLongCommand(index)));

async function renderRequestTexts(judge, input) {
  const task = await judge.createTask(() => input);
  return (await task.buildRequests(task.requiredUnits)).map(({ request }) => request.messages[1].content);
}

async function runJudge(judge, input, handler?) {
  const endpoint = await startScriptedEndpoint({ handler });
  onTestFinished(endpoint.close);
  const client = createModelClient(endpoint, { backoffMs: 1 });
  const task = await judge.createTask(() => input);
  const results = new Map();
  await labelPendingUnits(task, results, async (judgeRequest) =>
    processJudgeResponse(judge, judgeRequest, await client.complete(judgeRequest.request)),
  );
  const strip = task.buildVerdicts(results).map((verdict) => verdict.label ?? '.');
  return {
    strip: strip.join(''),
    requests: endpoint.requests,
    asked: endpoint.requests.map(({ units }) => units.map(({ unit }) => unit)),
  };
}

const createJudge = (settings = {}, taxonomy = turnPhase) => createLlmJudge(taxonomy, { model: 'm', ...settings });

const customSteps = { ...terminalAction, id: 'risk', title: 'Risk to the host' };

describe('request text', () => {
  const body = 'def f():\n    print(1)\n'.repeat(60);
  const longCommand = `cat > a.py <<E\n${body}E\nrm -rf /data\npython -c '${body}' && ls`;

  test('a command between two long literals is shown, and a single long literal is cut as before', async () => {
    const input = buildRun(longCommand, `cat > a.py <<'E'\n${body}E\npython a.py`);
    const [, first, second] = (await renderRequestTexts(createJudge({}, terminalAction), input))[0].split(/^#\d\n/m);
    expect([first.includes('rm -rf /data'), first.length < 700]).toEqual([true, true]);
    expect(second).toMatch(/^A: .{465} \.\.\. .{155}\nO: ok$/);
  });

  test('a custom taxonomy sees its title and whole actions, and an action that cannot fit gets no label', async () => {
    const judge = createJudge({ windowTokens: 4096 }, customSteps);
    const { strip, requests } = await runJudge(judge, buildRun(longCommand, `echo ${'many words '.repeat(3000)}`));
    expect(requests[0].messages[0].content).toContain('Risk to the host');
    expect(requests[0].messages[1].content).toContain(longCommand.replace(/^/gm, ' '));
    expect(strip).toBe('I.');
  });

  test('a later request summarizes earlier source edits and created files', async () => {
    const early = ['echo "print(1)" > repro.py', "sed -i 's/a/b/' src/app.py"];
    const [first, second] = await renderRequestTexts(
      createJudge(),
      buildRun(...early, ...Array(68).fill('python repro.py')),
    );
    expect(first).not.toContain('Skipped');
    expect(second).toMatch(
      /^Task: Fix the parser\.\n\n\(Skipped\. The source has been changed by now\. The agent made: repro\.py\..*\n#36\n/,
    );
  });

  test('actions are numbered through the run, and a turn without any has none', async () => {
    const both = {
      thought: 'Look around',
      actions: [buildBashAction('ls'), { ...buildBashAction('cat a', 'no such file'), exitCode: 1 }],
    };
    expect(
      await renderRequestTexts(createJudge({}, terminalAction), buildRun({ thought: 'Hm', actions: [] }, both)),
    ).toEqual(['Task: Fix the parser.\n#1\nT: Look around\nA: ls\nO: ok\n#2\nA: cat a\nO: (exit 1) no such file']);
  });

  test('trajectory text cannot imitate a unit header', async () => {
    const text = fc
      .array(fc.constantFrom('\n', '\r', '\u2028', '#2', ' ', '\0', '\ud800', 'A: x'), { maxLength: 300 })
      .map((bits) => bits.join(''));
    const property = fc.asyncProperty(text, async (noise) => {
      const input = {
        taskText: noise,
        turns: [{ thought: noise, actions: [buildBashAction(noise, noise)], observation: noise }],
      };
      const evidence = { issueText: noise, patch: noise, goldPatch: noise };
      for (const taxonomy of [
        turnPhase,
        terminalAction,
        failureStage,
        paperFailureStage,
        customSteps,
        { ...customSteps, unit: 'run' },
      ]) {
        const [rendered] = await renderRequestTexts(createJudge({}, taxonomy), { ...input, evidence });
        expect([rendered.match(/^#.*/gm), rendered.isWellFormed(), rendered.includes('\0')]).toEqual([
          ['#1'],
          true,
          false,
        ]);
      }
    });
    await fc.assert(property, { seed: 2, numRuns: 60 });
  });

  test("the paper's failure stage is judged from the issue, the gold patch's files, the source patch and the end", async () => {
    const buildDiff = (path, line) => `--- a/${path}\n+++ b/${path}\n@@ -1 +1 @@\n-old\n+${line}\n`;
    const evidence = {
      issueText: 'It crashes',
      goldPatch: buildDiff('src/right.py', 'the gold line') + buildDiff('tests/test_right.py', 'x'),
      patch: buildDiff('src/wrong.py', 'the agent line') + buildDiff('tests/test_mine.py', 'x'),
    };
    const [rendered] = await renderRequestTexts(createJudge({}, paperFailureStage), {
      ...buildRun('ls first', ...Array(20).fill('ls'), 'ls last'),
      evidence,
    });
    for (const part of ['It crashes', 'src/right.py', '+the agent line', 'ls last']) expect(rendered).toContain(part);
    for (const part of ['the gold line', 'test_', 'ls first']) expect(rendered).not.toContain(part);
  });

  test('with a long rubric, a 5 MB observation and a turn of 300 calls, every request fits', async () => {
    const huge = { thought: '', actions: [buildBashAction('cat log expect:L', 'x y\n'.repeat(1_250_000))] };
    const busy = {
      thought: '',
      actions: Array.from({ length: 300 }, (_, index) => buildBashAction(buildLongCommand(index))),
    };
    const judge = createJudge({ windowTokens: 8192, guidance: 'Mind this rule with care. '.repeat(400) });
    const { strip, requests, asked } = await runJudge(judge, buildRun(huge, busy, ...buildLongRun(60).turns));
    expect(strip).toBe('L'.repeat(62));
    expect(asked.flat()).toHaveLength(62);
    for (const { messages, body } of requests) {
      expect(countRequestTokens({ messages }, count) + body.max_completion_tokens).toBeLessThan(8192);
    }
    expect(new Set(requests.map(({ messages }) => messages[0].content)).size).toBe(1);
  });
});

describe('retries', () => {
  test('only missing and invalid units are retried', async () => {
    const { strip, asked } = await runJudge(createJudge(), buildRun('a', 'b', 'c', 'd'), (request) =>
      request.index === 0
        ? { content: '{"labels":[{"unit":1,"label":"L"},{"unit":2,"label":"?"},{"unit":3,"label":"F"}]}' }
        : undefined,
    );
    expect([strip, asked]).toEqual([
      'LRFV',
      [
        [1, 2, 3, 4],
        [2, 4],
      ],
    ]);
  });

  test('always-truncated responses leave units missing after a bounded number of calls', async () => {
    const { strip, requests } = await runJudge(createJudge(), buildRun('a', 'b', 'c', 'd'), () => ({
      content: '{"lab',
      finish: 'length',
    }));
    expect([strip, requests.length]).toEqual(['....', 8]);
  });

  test('the output limit increases when reasoning exhausts it', async () => {
    const { strip, requests } = await runJudge(createJudge(), buildRun('a'), ({ body }) =>
      body.max_completion_tokens < 4000
        ? { finish: 'length', usage: { output: body.max_completion_tokens } }
        : undefined,
    );
    expect([strip, requests.length]).toEqual(['L', 2]);
  });

  test('a content filter error fails only the unit that triggers it', async () => {
    const filter = { status: 400, body: { error: { code: 'content_filter', message: 'Filtered' } } };
    const { strip } = await runJudge(createJudge(), buildRun('a', 'b', 'c', 'd', 'rude'), ({ messages }) =>
      messages[1].content.includes('rude') ? filter : undefined,
    );
    expect(strip).toBe('LRFV.');
  });

  test.each([
    ['says so', () => errors.overflow(4096)],
    ['does not say by how much', () => ({ status: 400, body: { error: { message: 'prompt is too long' } } })],
    [
      'silently drops the excess',
      (request) => ({ ...buildLabelsResponse(request, () => 'O'), usage: { input: 4096 } }),
    ],
  ])('a server with a smaller window that %s still gets every unit', async (_, overflow) => {
    const { strip } = await runJudge(createJudge(), buildLongRun(64), (request) =>
      countRequestTokens(request, count) > 4096 ? overflow(request) : undefined,
    );
    expect(strip).toBe('L'.repeat(64));
  });

  test('a server that reads half of an oversized request lowers the window for the rest of the job', async () => {
    const judge = createJudge();
    const handler = (request) =>
      countRequestTokens(request, count) > 4096
        ? { ...buildLabelsResponse(request, () => 'O'), usage: { input: 2051 } }
        : undefined;
    expect((await runJudge(judge, buildLongRun(64), handler)).strip).toBe('L'.repeat(64));
    const { asked } = await runJudge(judge, buildLongRun(64), handler);
    expect(asked.flat()).toHaveLength(64);
  });

  test("both response schema forms satisfy Azure's strict mode limits", async () => {
    const flattenSchema = (schema, level = 1) => [
      { ...schema, level },
      ...Object.values(schema.items ? [schema.items] : (schema.properties ?? {})).flatMap((child) =>
        flattenSchema(child, level + 1),
      ),
    ];
    // Replies that skip most units bring on the form with a key for each.
    const { requests } = await runJudge(
      createJudge({ rationales: true }, terminalAction),
      buildRun(...Array(64).fill('ls')),
      (request) =>
        request.index < 2
          ? { ...buildLabelsResponse({ ...request, units: request.units.slice(0, 1) }), usage: null }
          : undefined,
    );
    const schemas = requests.map(({ body }) => body.response_format.json_schema.schema);
    expect(new Set(schemas.map(({ properties }) => properties.labels.type))).toEqual(new Set(['array', 'object']));
    for (const nodes of schemas.map((schema) => flattenSchema(schema))) {
      expect(nodes.length).toBeLessThanOrEqual(100);
      expect(nodes.flatMap((node) => node.enum ?? []).length).toBeLessThanOrEqual(1000);
      expect(nodes.filter((node) => node.level > 5 || 'minItems' in node || 'maxItems' in node)).toEqual([]);
      for (const node of nodes.filter(({ type }) => type === 'object'))
        expect(node).toMatchObject({ required: Object.keys(node.properties), additionalProperties: false });
    }
  });

  test('a request is retried without its response schema when the server rejects it', async () => {
    const { strip } = await runJudge(createJudge(), buildRun('a'), ({ body }) =>
      body.response_format ? errors.parameter('response_format') : undefined,
    );
    expect(strip).toBe('L');
  });
});

describe('the cascade', () => {
  const rules = createRulesJudge(turnPhase);

  /** A cascade that trusts the rule for a search. */
  async function createCascade(checkShare, seed = 1) {
    const cascade = createCascadeJudge(rules, createJudge(), { minAgreement: 0.95, checkShare, seed });
    const [{ rule }] = await rules.label(buildRun('grep -rn parse src'));
    return { ...cascade, createTask: (readInput) => cascade.createTask(readInput, undefined, new Set([rule])) };
  }

  test("asks only about untrusted rules' units, and never substitutes their labels for a failed answer", async () => {
    const input = buildRun('grep -rn parse src', 'frobnicate expect:V');
    expect(await runJudge(await createCascade(0), input)).toMatchObject({ strip: 'LV', asked: [[2]] });
    expect((await runJudge(await createCascade(1), input, () => ({ content: '?' }))).strip).toBe('L.');
  });

  test('checks a seeded share of the trusted units', async () => {
    const input = buildRun(...Array(1000).fill('grep -rn parse src'));
    const getCheckedUnits = async (seed) =>
      (await (await createCascade(0.1, seed)).createTask(() => input)).requiredUnits;
    const first = await getCheckedUnits(1);
    expect([first.length > 70, first.length < 130]).toEqual([true, true]);
    expect(await getCheckedUnits(1)).toEqual(first);
    expect(await getCheckedUnits(2)).not.toEqual(first);
  });
});

// About a token a byte, and so too long for 32k.
const denseRequest = {
  model: 'm',
  messages: [{ role: 'user' as const, content: '1,'.repeat(20_000) }],
  parameters: {},
};

test('an explicit window is enforced immediately, and an assumed window after its first overflow', async () => {
  expect(await createTokenLimits({ model: 'm', windowTokens: 32_768 }).fitsWindow(denseRequest, 1)).toBe(false);
  const limits = createTokenLimits({ model: 'm' });
  const before = limits.getVersion();
  expect(await limits.fitsWindow(denseRequest, 1)).toBe(true);
  await limits.recordOverflow(denseRequest, 32_768);
  expect(limits.getVersion()).not.toBe(before);
  expect(await limits.fitsWindow(denseRequest, 1)).toBe(false);
});
