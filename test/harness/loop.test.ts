import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readTrajectories } from '../../src/formats/files/read-trajectories.ts';
import { recordToAtif } from '../../src/harness/record.ts';
import { getRunError } from '../../src/harness/run-task.ts';
import { createPermissions } from '../../src/harness/tools/permissions.ts';
import { errors } from '../support/scripted-endpoint.ts';
import { buildBashCall, buildReadCall, buildToolCall, runScriptedTask } from './support.ts';

const workspaceTools = [
  'read_file',
  'write_file',
  'edit_file',
  'list_files',
  'glob_files',
  'grep_text',
  'bash',
  'web_fetch',
];
const getFirstRequest = async (components) => (await runScriptedTask([], { components })).requests[0];
const buildPlanCall = (step) => buildToolCall('update_plan', { plan: [{ step, status: 'in_progress' }] });

describe('components', () => {
  test("the defaults are the paper's", async () => {
    const { body, tools } = await getFirstRequest({ planning: true });
    expect(tools).toEqual([...workspaceTools, 'update_plan', 'recall_event']);
    expect(body).toMatchObject({ temperature: 0, top_p: 0.95, max_completion_tokens: 16_384 });
  });

  test('tiers differ in nothing but the recall tool and its rule', async () => {
    const [t0, t1, t2, t3, t4] = await Promise.all(
      ['T0', 'T1', 'T2', 'T3', 'T4'].map((tier) => getFirstRequest({ tier })),
    );
    expect([t1.body, t3.body, t4.body]).toEqual([t0.body, t0.body, t2.body]);
    expect(t2.body.tools.slice(0, -1)).toEqual(t0.body.tools);
    expect(t2.messages[0].content.replace(/\n- recall_event: .*/, '')).toBe(t0.messages[0].content);
  });

  test('planning adds its block, reminder and tool, and nothing else', async () => {
    const [on, off] = await Promise.all([true, false].map((planning) => getFirstRequest({ planning })));
    expect(JSON.stringify(off.body)).not.toMatch(/\bplan|update_plan/i);
    expect(on.body.tools.filter((tool) => tool.function.name !== 'update_plan')).toEqual(off.body.tools);
    expect(on.messages[0].content.replace(/\n- update_plan: .*|\n\n# Planning\n.*/g, '')).toBe(off.messages[0].content);
    expect(on.messages[1].content.replace(/\n\n<reminder>.*/, '')).toBe(off.messages[1].content);
  });

  test('systemPrompt replaces the prompt, keeps the tool rules, and is part of the setting', async () => {
    const [first, second] = await Promise.all(
      ['Work in {root}. {constructor}', 'Be brief.'].map((systemPrompt) => runScriptedTask([], { systemPrompt })),
    );
    expect(first.requests[0].messages[0].content).toMatch(/^Work in \/app\. \{constructor\}\n\n# Tool rules/);
    expect(first.trajectory.setting.system_prompt).toMatch(/^sha256-\w{12}$/);
    expect(first.trajectory.setting.system_prompt).not.toBe(second.trajectory.setting.system_prompt);
  });

  test('bash-only keeps the tools of the other components, and executes no other', async () => {
    const steps = [buildToolCall('write_file', { path: 'done', content: '' })];
    const run = await runScriptedTask(steps, { components: { action_space: 'bash', planning: true } });
    expect(run.requests[0].tools).toEqual(['bash', 'update_plan', 'recall_event']);
    expect(JSON.stringify(run.requests[0].body)).not.toMatch(/read_file|file tools|dedicated/);
    expect(run.results[0]).toMatch(/There is no tool "write_file"/);
    expect(run.trajectory.outcome).toBe('unresolved');
  });

  test('the reminder, and then the current plan, end the last message of each request and never enter the history', async () => {
    const steps = [
      buildBashCall('true'),
      buildPlanCall('first idea'),
      buildBashCall('echo a'),
      buildPlanCall('second idea'),
      buildBashCall('echo b'),
    ];
    const { requests } = await runScriptedTask(steps, { components: { planning: true } });
    const closings = requests.map(({ messages }) => /no plan yet|\[>\] \w+/.exec(messages.at(-1).content)[0]);
    expect(closings).toEqual(['no plan yet', 'no plan yet', '[>] first', '[>] first', '[>] second', '[>] second']);
    for (const { messages } of requests) {
      expect(messages.slice(0, -1).filter(({ content }) => /no plan yet|current_plan|idea/.test(content))).toEqual([]);
    }
  });

  test.each(['chat', 'responses'])('over %s, cache breakpoints precede the message with the plan', async (api) => {
    const steps = [buildPlanCall('idea'), [buildBashCall('echo a'), buildBashCall('echo b')]];
    const { requests } = await runScriptedTask(steps, {
      components: { planning: true },
      model: { name: 'gpt-5.6-luna', api },
    });
    const breakpoints = requests.map(({ messages }) =>
      messages.filter(({ endsCache }) => endsCache).map(({ role, content }) => (role === 'system' ? role : content)),
    );
    expect(breakpoints).toEqual([['system'], ['system', 'Do the task.'], ['Do the task.', 'a\n[Exit code 0]']]);
  });

  test.each([['a\nb'], [['a', 'b']], ['["a", "b"]']])('a plan sent as %j is understood', async (sent) => {
    const { requests } = await runScriptedTask([buildToolCall('update_plan', { plan: sent })], {
      components: { planning: true },
    });
    expect(requests[1].messages.at(-1).content).toContain('[>] a\n[ ] b');
  });
});

test('reasoning fields and extra_content are sent back as the server sent them', async () => {
  const call = { id: 'a', type: 'function', function: { name: 'bash', arguments: '{"command":"true"}' } };
  const message = {
    role: 'assistant',
    reasoning_content: 'Hm.',
    reasoning_details: [{ type: 'reasoning.encrypted', data: 'opaque' }],
    tool_calls: [{ ...call, extra_content: { google: { thought_signature: 'signature' } } }],
  };
  const response = { status: 200, body: { choices: [{ finish_reason: 'tool_calls', message }] } };
  const { requests } = await runScriptedTask([response, buildBashCall('true')], { components: { planning: true } });
  expect(requests.slice(1).map(({ body }) => body.messages[2])).toEqual([message, message]);
});

describe('stuck detection', () => {
  const repeatStep = (count, step) => Array(count).fill(step);
  const getReminders = ({ messages }) => messages.filter(({ content }) => content.includes('\n\n<reminder>'));
  const countReminders = ({ requests }) => requests.map((request) => getReminders(request).length);

  test('the fifth identical call triggers one reminder, and a new streak another', async () => {
    const run = await runScriptedTask([
      ...repeatStep(9, buildBashCall('true')),
      ...repeatStep(5, buildBashCall('echo')),
    ]);
    expect(countReminders(run)).toEqual([...repeatStep(5, 0), ...repeatStep(9, 1), 2]);
    expect(getReminders(run.requests.at(-1))[0].content).toMatch(/same bash call 5 times/);
    expect(run.trajectory.turns[4].observation).toMatch(/same bash call 5 times/);
    expect(run.trajectory.stopReason).toBe('completed');
  });

  test('the fifth identical failure triggers the failure reminder, and the eighth ends the run', async () => {
    const run = await runScriptedTask([buildBashCall('touch done'), ...repeatStep(20, buildBashCall('false'))]);
    expect(countReminders(run)).toEqual([...repeatStep(6, 0), 1, 1, 1]);
    expect(getReminders(run.requests.at(-1))[0].content).toMatch(/has failed 5 times/);
    expect(run.trajectory).toMatchObject({ stopReason: 'stuck', outcome: 'resolved' });
  });

  test('seven failures, or arguments that differ by a byte, do not', async () => {
    const spaced = buildToolCall('bash', '{"command": "false"}');
    const run = await runScriptedTask([
      ...repeatStep(7, buildBashCall('false')),
      spaced,
      ...repeatStep(7, buildBashCall('false')),
    ]);
    expect(run.trajectory.stopReason).toBe('completed');
  });

  test('calls within one turn count, and those after the eighth are not run', async () => {
    const run = await runScriptedTask([[...repeatStep(8, buildBashCall('false')), buildBashCall('touch done')]]);
    expect(run.trajectory).toMatchObject({ stopReason: 'stuck', outcome: 'unresolved' });
    expect(run.results.at(-1)).toMatch(/^Not run/);
  });

  test('a denial is not a failure', async () => {
    const permissions = createPermissions({ deny: ['bash'], ask: [] });
    const run = await runScriptedTask(repeatStep(10, buildBashCall('false')), { access: { permissions } });
    expect(run.trajectory.stopReason).toBe('completed');
    expect(getReminders(run.requests.at(-1))[0].content).toMatch(/same bash call 5 times/);
  });
});

describe('stop conditions', () => {
  test('the step limit, which then shows in the setting', async () => {
    const { trajectory } = await runScriptedTask(
      [buildBashCall('touch done'), buildBashCall('true'), buildBashCall('echo')],
      { limits: { max_steps: 2 } },
    );
    expect(trajectory).toMatchObject({ stopReason: 'max_steps', outcome: 'resolved', setting: { max_steps: 2 } });
    expect(trajectory.turns).toHaveLength(2);
  });

  test("the task's time limit kills the command, and the work is still verified", async () => {
    const run = await runScriptedTask([buildBashCall('sleep 600'), buildBashCall('sleep 600')], {
      files: { 'task.toml': '[agent]\ntimeout_sec = 0.5' },
    });
    expect(run.trajectory).toMatchObject({ stopReason: 'timeout', outcome: 'unresolved' });
  });

  test.each([
    ['a rate limit is not', errors.rateLimit(), { stopReason: 'completed', outcome: 'resolved' }],
    ["the model's own reply is", buildBashCall('true'), { stopReason: 'timeout', outcome: 'unresolved' }],
  ])('a two-hour delay in %s counted toward the agent timeout', async (_, reply, expected) => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const respondAfterDelay = () => {
      vi.advanceTimersByTime(7_200_000);
      return reply;
    };
    const run = await runScriptedTask([respondAfterDelay, buildBashCall('touch done')], {
      limits: { agent_seconds: 3600 },
    });
    expect(run.trajectory).toMatchObject(expected);
  });

  test('a response truncated before any tool call does not end the run', async () => {
    const run = await runScriptedTask([{ content: 'Let me th', finish: 'length' }, buildBashCall('touch done')]);
    expect(run.requests[1].messages.at(-1).content).toMatch(/output limit/);
    expect(run.trajectory.outcome).toBe('resolved');
  });

  test("an endpoint's failure gives no outcome", async () => {
    const { trajectory, record } = await runScriptedTask([buildBashCall('touch done'), errors.quota()]);
    expect(trajectory).toMatchObject({ stopReason: 'model_error', outcome: null });
    expect(getRunError(record)).toMatch(/quota/);
  });

  test('tools with reasoning that need the other API name the remedy, which works', async () => {
    const respond = ({ api }) => (api === 'chat' ? errors.needsResponses() : buildBashCall('touch done'));
    const model = { name: 'gpt-5.4', reasoningEffort: 'high' };
    expect(getRunError((await runScriptedTask([respond], { model })).record)).toMatch(/set the api to responses/);
    expect((await runScriptedTask([respond], { model: { ...model, api: 'responses' } })).trajectory.outcome).toBe(
      'resolved',
    );
  });

  test('a refused temperature names the remedy, which works', async () => {
    expect(getRunError((await runScriptedTask([errors.parameter('temperature')])).record)).toMatch(
      /limit temperature to none/,
    );
    expect((await runScriptedTask([], { limits: { temperature: 'none' } })).requests[0].body).not.toHaveProperty(
      'temperature',
    );
  });
});

test('invalid JSON arguments get an error, are replayed as valid JSON, and are logged as written', async () => {
  const broken = '{"command": "touch do';
  const run = await runScriptedTask([buildToolCall('bash', broken)]);
  expect(run.results[0]).toMatch(/not a JSON object/);
  expect(JSON.parse(run.requests[1].body.messages[2].tool_calls[0].function.arguments)).toBeTypeOf('object');
  expect(run.trajectory.turns[0].actions[0].args).toEqual({ input: broken });
});

test('solution lookups in git history or on the web are flagged', async () => {
  const commands = ['git status; git diff; git log -3', 'git log --oneline --all', 'git show 4f2a9c1', 'git reflog'];
  const steps = [...commands, 'echo curl http://localhost:8000/', 'echo curl https://host.invalid/1.patch'].map((c) =>
    buildBashCall(c),
  );
  const { record } = await runScriptedTask(steps, {
    access: { permissions: createPermissions({ deny: ['*'], ask: [] }) },
  });
  expect(recordToAtif(record).extra.harness.look_up_turns).toEqual([2, 3, 4, 6]);
});

test('the ATIF file reads back as the same run', async () => {
  const turn = { reasoning: 'Hm.', content: 'Go.', toolCalls: [buildBashCall('touch done'), buildReadCall('nothing')] };
  const { record, trajectory } = await runScriptedTask([turn], { price: { input: 1, output: 2 } });
  const [again] = readTrajectories(Buffer.from(JSON.stringify(recordToAtif(record))), 'run.json');
  expect(again).toEqual(trajectory);
  expect(trajectory.usage.costUsd).toBeCloseTo(
    (trajectory.usage.inputTokens + 2 * trajectory.usage.outputTokens) / 1e6,
    9,
  );
});

test('tokens and cost are unknown when the endpoint leaves any call unreported', async () => {
  const { trajectory } = await runScriptedTask([{ toolCalls: [buildBashCall('true')], usage: null }], {
    price: { input: 1, output: 2 },
  });
  expect(trajectory.usage).toEqual({});
});
