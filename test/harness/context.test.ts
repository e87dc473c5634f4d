import { describe, expect, test } from 'vitest';
import { contextPolicies } from '../../src/harness/context/policies.ts';
import { createAgentClient } from '../../src/harness/model.ts';
import { recordToAtif } from '../../src/harness/record.ts';
import { errors } from '../support/scripted-endpoint.ts';
import {
  buildBashCall,
  buildToolCall,
  countWireTokens,
  createScriptHandler,
  runScriptedTask,
  startTestEndpoint,
} from './support.ts';

const window = 32_768;
const [soft, hard] = [0.6 * window, 0.85 * window];

/** About 2,000 tokens, and different each time. */
const buildLargeOutputCall = (turn) => buildBashCall(`seq -f 'turn ${turn} line %g' 280`);
const longTask = [
  ...Array.from({ length: 40 }, (_, turn) => buildLargeOutputCall(turn + 1)),
  buildBashCall('touch done'),
];
const runLongTask = (tier, more = {}) => runScriptedTask(longTask, { components: { tier, window }, ...more });

const isStub = ({ content }) => content.startsWith('[Output removed');
const getToolMessages = ({ messages }) => messages.filter(({ role }) => role === 'tool');

/** Per request: its size without compaction (`grown`), its actual size, and the compactions applied. */
function listCompactions({ record, turnRequests }) {
  const replies = record.events.filter((event) => event.type === 'reply');
  return turnRequests.slice(1).map((request, index) => {
    const { body } = turnRequests[index];
    const between = record.events.slice(replies[index].id, replies[index + 1].id).map((event) => event.type);
    return {
      grown: countWireTokens({ body: { ...body, messages: [...body.messages, ...request.body.messages.slice(-2)] } }),
      sent: countWireTokens(request),
      elided: between.includes('elision'),
      summarised: between.includes('summary'),
    };
  });
}

describe('a long task at 32k', () => {
  test('T0 compacts nothing, and stops rather than send a request over the window', async () => {
    const run = await runLongTask('T0');
    expect(run.trajectory).toMatchObject({ stopReason: 'context_overflow', outcome: 'unresolved' });
    expect(run.trajectory.context).toMatchObject({ elisions: 0, summaries: 0 });
    const last = countWireTokens(run.requests.at(-1));
    expect(last).toBeGreaterThan(window - 2500);
    expect(last).toBeLessThanOrEqual(window);
    expect(run.trajectory.context.peakTokens).toBe(last);
  });

  test.each(['T1', 'T2', 'T3', 'T4'])('%s finishes, with preamble and recent window verbatim', async (tier) => {
    const { trajectory, requests, turnRequests, results: originals } = await runLongTask(tier);
    expect(trajectory).toMatchObject({ stopReason: 'completed', outcome: 'resolved' });
    expect(Math.max(...requests.map(countWireTokens))).toBeLessThanOrEqual(window);
    turnRequests.forEach((request, turn) => {
      const preamble = request.messages.slice(0, 2).map(({ content }) => content.split('\n\n<summary')[0]);
      expect(preamble).toEqual(turnRequests[0].messages.map(({ content }) => content));
      // 0.3 of the window holds four of these turns.
      const recent = getToolMessages(request).slice(-4);
      expect(recent.map(({ content }) => content)).toEqual(originals.slice(Math.max(0, turn - 4), turn));
    });
  });

  test.each([
    ['T1', hard, Infinity],
    ['T2', hard, Infinity],
    ['T3', Infinity, hard],
    ['T4', soft, Infinity],
  ])('%s acts exactly at its threshold', async (tier, elideAt, summariseAt) => {
    const run = await runLongTask(tier);
    const steps = listCompactions(run);
    expect(steps.map((step) => step.elided)).toEqual(steps.map((step) => step.grown >= elideAt));
    expect(steps.map((step) => step.summarised)).toEqual(steps.map((step) => step.grown >= summariseAt));
    const { elisions, summaries } = run.trajectory.context;
    expect(elisions + summaries).toBe(steps.filter((step) => step.sent < step.grown).length);
    expect(elisions + summaries).toBeGreaterThan(1);
    expect(run.requests[0].tools.includes('recall_event')).toBe(tier === 'T2' || tier === 'T4');
  });

  test('T4 summarises only if the request is still at the hard threshold after elision', async () => {
    // What the model itself writes is never elided.
    const verboseSteps = longTask.map((step, turn) => ({ content: `thought ${turn} `.repeat(400), toolCalls: [step] }));
    const run = await runScriptedTask(verboseSteps, { components: { tier: 'T4', window } });
    const steps = listCompactions(run);
    expect(steps.some((step) => step.grown >= hard && step.elided && !step.summarised)).toBe(true);
    expect(steps.filter((step) => step.summarised)).not.toEqual([]);
    expect(steps.filter((step) => step.summarised && step.grown < hard)).toEqual([]);
    expect(steps.filter((step) => step.sent >= hard)).toEqual([]);
    expect(run.trajectory.outcome).toBe('resolved');
  });
});

test('a stub reports the removed size, and all compactable results are elided except short ones', async () => {
  const run = await runScriptedTask([buildBashCall('echo short'), ...longTask], { components: { tier: 'T1', window } });
  const toolMessages = getToolMessages(run.turnRequests.find((request) => request.messages.some(isStub)));
  expect(toolMessages[0].content).toBe('short\n[Exit code 0]');
  expect(toolMessages[1].content).toBe(
    `[Output removed to save space: ${run.results[1].length} characters, 281 lines.]`,
  );
  expect(toolMessages.slice(1, -4).every(isStub)).toBe(true);
});

test('the recent window keeps two turns even when they exceed recent_share', async () => {
  const steps = [1, 2, 3, 4].map(buildLargeOutputCall);
  const run = await runScriptedTask(steps, { components: { tier: 'T1', window: 6000, action_space: 'bash' } });
  expect(getToolMessages(run.requests.at(-1)).map(isStub)).toEqual([true, true, false, false]);
});

test('the run overflows if the non-compactable turns exceed the window', async () => {
  const run = await runScriptedTask([[1, 2, 3, 4].map(buildLargeOutputCall)], {
    components: { tier: 'T4', window: 6000 },
  });
  expect(run.trajectory.stopReason).toBe('context_overflow');
  expect(run.requests).toHaveLength(1);
});

test.each(['T2', 'T4'])('%s recalls an elided result verbatim, by the id in its stub', async (tier) => {
  const recall = (request) =>
    buildToolCall('recall_event', { id: /event (\d+)/.exec(getToolMessages(request)[0].content)[1] });
  const run = await runScriptedTask([...longTask.slice(0, 20), recall, buildToolCall('recall_event', { id: 1 })], {
    components: { tier, window },
  });
  expect(run.results[20]).toBe(run.results[0]);
  expect(run.results[21]).toMatch(/No output is stored/);
  expect(run.trajectory.context.recalls).toBe(2);
});

test('a summary is one tool-free call, revises the last one, follows the preamble, and counts toward cost', async () => {
  let summaryCount = 0;
  const summarise = () => ({ content: `Summary number ${++summaryCount}.`, usage: { output: 1_000_000 } });
  const run = await runLongTask('T3', { summarise, price: { input: 0, output: 1 } });
  const [first, second] = run.requests.filter(({ tools }) => tools.length === 0);
  expect(first.body.model).toBe('m');
  expect(first.messages[0].content).toContain('## Remaining work');
  expect(first.messages[1].content).toContain('turn 1 line 280');
  expect(second.messages[1].content).toContain('Summary number 1.');
  expect(second.messages[1].content).not.toContain('turn 1 line');

  const { messages } = run.requests.at(-1);
  expect(messages[1].content).toMatch(/^Do the task\.\n\n<summary/);
  expect(messages[1].content).toContain(`Summary number ${summaryCount}.`);
  expect(messages.filter(({ content }) => content.includes('Summary number'))).toHaveLength(1);
  expect(messages[2].role).toBe('assistant');
  expect(run.trajectory.context.summaries).toBe(summaryCount);
  expect(Math.floor(run.trajectory.usage.costUsd)).toBe(summaryCount);
  expect(recordToAtif(run.record).extra.harness.compactions).toHaveLength(summaryCount);
});

test('summaries that do not shrink the history end in an overflow, not an infinite loop', async () => {
  const run = await runLongTask('T3', { summarise: () => ({ content: '' }) });
  expect(run.trajectory.stopReason).toBe('context_overflow');
  expect(run.trajectory.context.summaries).toBeLessThan(5);
});

test('a summary that is too long is truncated to summary_share', async () => {
  const run = await runLongTask('T3', { summarise: () => ({ content: 'word '.repeat(50_000) }) });
  expect(run.trajectory.outcome).toBe('resolved');
  expect(run.requests.at(-1).messages[1].content.length / 5).toBeLessThan(0.1 * window);
});

test("the endpoint's token count is used when it exceeds the local count", async () => {
  const withInflatedUsage = (step) => (request) => ({
    toolCalls: [step],
    usage: { input: Math.round(countWireTokens(request) * 1.5) },
  });
  const run = await runScriptedTask(longTask.map(withInflatedUsage), { components: { tier: 'T0', window } });
  expect(countWireTokens(run.requests.at(-1)) * 1.5).toBeLessThanOrEqual(window);
  expect(countWireTokens(run.requests.at(-1)) * 1.5).toBeGreaterThan(window * 0.85);
});

test.each([
  ['silently drops old turns gives no outcome', (sent) => Math.min(sent, 4096), 'model_error'],
  ['halves an oversized prompt gives no outcome', (sent) => (sent > 8192 ? 4096 : sent), 'model_error'],
  ['reports a constant count is not flagged as truncating', () => 4096, 'completed'],
  ['has a more efficient tokenizer is not flagged as truncating', (sent) => Math.round(sent * 0.8), 'completed'],
])('an endpoint that %s', async (_, counted, stopReason) => {
  const respond = (step) => (request) => ({ toolCalls: [step], usage: { input: counted(countWireTokens(request)) } });
  const steps = [...longTask.slice(0, 8).map(respond), { content: 'Done.', usage: null }];
  const { trajectory } = await runScriptedTask(steps, { components: { tier: 'T0' } });
  expect(trajectory).toMatchObject({ stopReason, outcome: stopReason === 'completed' ? 'unresolved' : null });
});

describe('the output allowance', () => {
  const getOutputAllowance = ({ body }) => body.max_completion_tokens ?? body.max_tokens;

  test('is clamped to endpoint_context minus the input tokens', async () => {
    const { requests } = await runScriptedTask([], { limits: { endpoint_context: 8192 } });
    expect(countWireTokens(requests[0]) + getOutputAllowance(requests[0])).toBe(8192);
  });

  test("is reduced to the context length in the endpoint's error", async () => {
    const respond = (request) =>
      countWireTokens(request) + getOutputAllowance(request) > 8192 ? errors.overflow(8192) : buildBashCall('true');
    const { trajectory, requests } = await runScriptedTask([respond, respond, respond]);
    expect(trajectory.turns).toHaveLength(3);
    expect(requests).toHaveLength(4);
  });

  test("ends the run with context_overflow if its minimum is rejected by a server with the window's context", async () => {
    const { trajectory } = await runScriptedTask(Array(9).fill(errors.overflow(window)), { components: { window } });
    expect(trajectory).toMatchObject({ stopReason: 'context_overflow', outcome: 'unresolved', turns: [] });
  });
});

describe('a server whose context is below the window gives no outcome', () => {
  const noOutcome = { stopReason: 'model_error', outcome: null };
  const unstatedOverflow = { status: 400, body: { error: { code: 'context_length_exceeded', message: 'Too long' } } };

  async function runWithStatedContext(steps, options) {
    const endpoint = await startTestEndpoint(createScriptHandler(steps));
    const client = { ...createAgentClient(endpoint), readContextTokens: async () => 8192 };
    return { ...(await runScriptedTask([], { ...options, client })), requests: endpoint.requests };
  }

  test.each([errors.overflow(2048), unstatedOverflow])(
    'if it rejects a request that fits the window',
    async (error) => {
      const { trajectory, record } = await runScriptedTask(Array(9).fill(error));
      expect(trajectory).toMatchObject(noOutcome);
      expect(record.stop.detail).toMatch(/context length.* is below window \(131072\)/);
    },
  );

  test('before any request, if it states its context and the user specified the window', async () => {
    const run = await runWithStatedContext([], { components: { window } });
    expect([run.trajectory, run.requests]).toMatchObject([noOutcome, []]);
    expect(run.record.stop.detail).toMatch(/\(8192 tokens\) is below window \(32768\)/);
  });

  test('with the default window, only once it truncates a response', async () => {
    expect((await runWithStatedContext([buildBashCall('touch done')], {})).trajectory.outcome).toBe('resolved');
    expect((await runWithStatedContext([{ content: 'Le', finish: 'length' }], {})).trajectory).toMatchObject(noOutcome);
  });
});

test('echoed reasoning that the server does not count does not fill the window', async () => {
  const respond = (turn) => (request) => ({
    reasoning: 'think '.repeat(3000),
    toolCalls: [buildBashCall(`echo ${turn}`)],
    usage: { input: countWireTokens(request) },
  });
  const run = await runScriptedTask([1, 2, 3, 4, 5, 6].map(respond), { components: { tier: 'T0', window: 8192 } });
  expect(JSON.stringify(run.requests.at(-1).body).length).toBeGreaterThan(100_000);
  expect(run.trajectory.stopReason).toBe('completed');
});

test('a sixth policy is one entry in the table', async () => {
  contextPolicies.T5 = {
    recall: false,
    compact({ history, log }) {
      const stale = history.turns.at(-2)?.[1];
      if (stale) log.append({ type: 'elision', stubs: [{ id: stale.eventId, content: 'gone' }] });
    },
  };
  const run = await runScriptedTask([buildBashCall('echo a'), buildBashCall('echo b')], {
    components: { tier: 't5' },
  }).finally(() => {
    delete contextPolicies.T5;
  });
  expect(getToolMessages(run.requests.at(-1)).map(({ content }) => content)).toEqual(['gone', 'b\n[Exit code 0]']);
  expect(run.trajectory.setting.tier).toBe('T5');
});
