import { describe, expect, test } from 'vitest';
import { readTrajectories } from '../../src/formats/files/read-trajectories.ts';
import { formats } from '../../src/formats/formats.ts';
import { getRunName } from '../../src/formats/run-metadata.ts';
import { applyRunOverrides } from '../../src/formats/run-overrides.ts';
import { createTrajectory } from '../../src/trajectory/model.ts';
import { summariseTrajectory } from '../../src/trajectory/summary.ts';
import * as fixtures from './logs.ts';
import { atifSteps, createAtif, logs, steps, task, toJsonLines } from './logs.ts';

const readText = (text: string, name = 'run.json') => readTrajectories(Buffer.from(text), name);
const readLog = (log: object, name?: string) => readText(JSON.stringify(log), name)[0];
const createAssistantMessage = (content, ...ids: string[]) => ({
  role: 'assistant',
  content,
  tool_calls: ids.map((id) => ({ id, function: { name: 'bash', arguments: `{"command":"${id}"}` } })),
});
const createToolResult = (tool_call_id, content) => ({ role: 'tool', tool_call_id, content });
const taskMessage = { role: 'user', content: task };

describe.each(Object.entries(logs))('%s', (name, log) => {
  const text = Array.isArray(log) ? toJsonLines(log) : JSON.stringify(log, null, 2);

  test('gives the same turns as every other log of the run', () => {
    const runs = readText(text);
    expect(runs).toHaveLength(1);
    expect(runs[0].taskText).toBe(/stream|exec/.test(name) ? '' : task);
    expect(runs[0].turns).toMatchObject(
      steps.map(({ thought, command, output }) => ({
        thought: expect.stringContaining(thought),
        actions: [{ args: { command }, observation: output }],
      })),
    );
  });

  test('reads the same with a BOM, CRLF and UTF-16', () => {
    const windows = `\uFEFF${text.replaceAll('\n', '\r\n')}\r\n\r\n`;
    expect(readText(windows, 'RUN.JSON')).toEqual(readText(text));
    expect(readTrajectories(Buffer.from(windows, 'utf16le'), 'run.json')).toEqual(readText(text));
    expect(readText(JSON.stringify(log))).toEqual(readText(text));
  });

  test('is rejected with its file name when truncated', () => {
    expect(() => readText(text.slice(0, -12))).toThrow(/^run\.json: .*cut off/);
  });
});

test('every format has a log above', () => {
  const records = [...Object.values(logs).flat(), fixtures.inspectSample, fixtures.createHarborResult('a', 1)];
  const untested = formats.filter((format) => !records.some((record) => format.matchesRecord(record)));
  expect(untested.map(({ name }) => name)).toEqual(['ATIF v2']);
});

describe.each([
  [
    'ATIF',
    'agent',
    (sources) => ({
      schema_version: 'ATIF-v1.6',
      steps: sources.map((source) => ({ source, tool_calls: [{ function_name: 'ls' }] })),
    }),
  ],
  ['chat', 'assistant', (roles) => roles.map((role) => ({ role, tool_calls: [{ function: { name: 'ls' } }] }))],
])('no turn of %s is dropped for its role', (_, agent, createLog) => {
  const readLog = (...roles) => readText(JSON.stringify(createLog(roles)));
  test('with another spelling', () =>
    expect(readLog(agent, ` ${agent.toUpperCase()}`, 'assistant')[0].turns).toHaveLength(3));
  test('with an unknown role', () => expect(() => readLog(agent, 'bot')).toThrow(/has a tool call \("ls"\)/));
});

describe.each([
  ['ATIF', (extra) => ({ schema_version: 'ATIF-v1.6', steps: [], extra })],
  ['chat', (row) => ({ messages: [taskMessage], ...row })],
])('run metadata in %s', (_, createLog) => {
  const metadata = { task: '7', kind: 'repair', outcome: 'resolved' };
  test.each([
    { task: 7, kind: 'Repair', outcome: 'Resolved', setting: { tier: 'T1' } },
    { task_id: '7', task: 'Fix the parser.', kind: 'repair', resolved: 'true', setting: { tier: 'T1' } },
    { setting: { tier: 'T1', ...metadata } },
  ])('is read from %j', (row) => {
    const run = readLog(createLog(row));
    expect(run).toMatchObject(metadata);
    expect(run.setting).toEqual({ tier: 'T1' });
  });

  test("does not make a task's text its id", () => {
    expect(readLog(createLog({ task: 'Fix the parser. '.repeat(100) })).task).toBeNull();
  });
});

describe('invalid input', () => {
  test.each([
    ['{"steps": [{"speaker": "bot"}]}', /not in a known trajectory format/],
    ['{"history": [{"what": "ls"}], "instruction": "x"}', /no turn was found/],
    ['{"schema_version": "ATIF-v1.6", "steps": [{"source": "bot", "message": "ls"}]}', /unknown type "bot"/],
    ['[{"role": "user", "content": "Hi"}, {"role": "narrator", "content": "ls"}]', /unknown type "narrator"/],
    [toJsonLines([fixtures.geminiHeader, { id: 'm', type: 'model' }]), /unknown type "model"/],
    [toJsonLines([{ type: 'item.completed', item: { type: 'speech' } }]), /unknown type "speech"/],
    ['{"schema_version": "ATIF-v1.6"}', /"steps" must be a list/],
    [
      '{"type": "meta", "meta": {"schema_version": "ATIF-v2.0"}}\n{"type": "step"}',
      /ATIF v2 is a draft and is not supported/,
    ],
    ['{"messages": [{"role": "user",, }]}', /not valid JSON/],
    ['{"messages": []}{"messages": [', /not valid JSON|follows position 16/],
    ['{"a": after JSON}', /not valid JSON/],
    ['{"a": position 99}', /not valid JSON/],
    ['{"a": Unterminated}', /not valid JSON/],
    ['', /empty/],
    [`{"messages": ${'['.repeat(50_000)}${']'.repeat(50_000)}}`, /nesting .* limit of 200/],
    [JSON.stringify(Array(20_001).fill(createAssistantMessage('.'))), /limit of 20000 turns/],
  ])('is an error that names the file and the cause: %#', (text, cause) => {
    expect(() => readText(text, 'odd.json')).toThrow(cause);
    expect(() => readText(text, 'odd.json')).toThrow(/^odd\.json: /);
  });

  test('a run in which the agent never answered is still a run', () => {
    expect(readLog(createAtif([]))).toMatchObject({ taskText: task, turns: [] });
    expect(readLog({ trajectory: [], info: { exit_status: 'exit_error' } })).toMatchObject({ turns: [] });
    expect(readLog({ instance_id: 'a', test_result: {}, history: null })).toMatchObject({ task: 'a', turns: [] });
  });
});

describe('a tool call that no reader understands fails the file', () => {
  const call = { name: 'run', arguments: { command: 'ls' } };
  const claudeLine = (content) => ({ type: 'assistant', message: { role: 'assistant', content } });
  test.each([
    ['a content block', [taskMessage, { role: 'assistant', content: [{ type: 'invocation', ...call }] }]],
    ['a message field', [taskMessage, { role: 'assistant', content: 'Listing.', toolCalls: [call] }]],
    ['a Bedrock block', [taskMessage, { role: 'assistant', content: [{ toolUse: { name: 'run', input: {} } }] }]],
    ['an event between messages', [...fixtures.chat, { event: 'tool.call', data: { cmd: 'ls' } }]],
    ['a Claude Code line', [...fixtures.claudeSession, claudeLine([{ type: 'future_tool_use', input: {} }])]],
    ['a second list in a row', { messages: [taskMessage], completion: [createAssistantMessage('', 'a')] }],
    ['a JSON string', { messages: JSON.stringify([taskMessage, { role: 'assistant', content: '', actions: [call] }]) }],
    ['an ATIF step', createAtif([{ source: 'agent', message: 'Listing.', actions: [call] }])],
    ['an OpenAI call in ATIF', createAtif([{ source: 'agent', tool_calls: [{ id: 'a', function: call }] }])],
    ['the `extra` of ATIF without actions', createAtif([{ source: 'agent', extra: { tool_calls: [call] } }])],
    [
      'Inspect events without messages',
      { ...fixtures.inspectSample, messages: [], events: [{ event: 'tool', function: 'bash', arguments: {} }] },
    ],
    [
      'a Responses list',
      [taskMessage, { type: 'function_call', call_id: 'b', ...call }, createAssistantMessage('', 'a')],
    ],
  ])('in %s', (_location, log) => {
    expect(() => readLog(log)).toThrow(/^run\.json: .*has a tool call/);
  });

  test.each([
    '<run_terminal>\n<cmd>ls</cmd>\n</run_terminal>',
    '<tool_call>bash<arg_key>command</arg_key></tool_call>',
    '[TOOL_CALLS]bash{"command": "ls"}',
    'Action: bash\nAction Input: ls',
    '{"tool": "bash", "args": {"command": "ls"}}',
    '```python\nprint(1)\n```',
  ])('in the text %j, unless the harness rejected it too', (content) => {
    const createLog = (observation) => [
      taskMessage,
      { role: 'assistant', content },
      { role: 'user', content: observation },
    ];
    expect(() => readLog(createLog('Observation: app.py'))).toThrow(/response 1 has a tool call in an unknown text/);
    expect(readLog(createLog('Invalid format; try again.')).turns).toMatchObject([{ actions: [] }]);
  });

  test('and so does a log whose responses are all in an unknown field', () => {
    expect(() => readLog([taskMessage, { role: 'assistant', says: 'ls' }])).toThrow(/no "content" .*role, says/);
  });

  test('but tool definitions, counters and calls quoted in results do not', () => {
    const tools = [{ type: 'function', function: { name: 'run', parameters: {} } }];
    const row = { messages: fixtures.chat, tools, stats: { tool_calls: { total: 2 } }, expected_action: call };
    expect(readLog(row).turns).toHaveLength(2);
    const progress = { type: 'progress', data: { message: claudeLine([{ type: 'tool_use', id: 'other', ...call }]) } };
    expect(readLog([...fixtures.claudeSession, progress]).turns).toHaveLength(2);
  });
});

test.each([
  ['Copilot CLI', { harness: 'copilot-cli', model: 'small' }, 'copilot-1', { outputTokens: 10 }],
  [
    'pi',
    { harness: 'pi', model: 'small' },
    'pi-1',
    { inputTokens: 200, cachedTokens: 180, outputTokens: 10, costUsd: 0.25 },
  ],
  ['Qwen Code', { harness: 'qwen-code', model: 'small' }, 'qwen-1', { inputTokens: 200, outputTokens: 10 }],
  ['Cursor', { harness: 'cursor' }, null, {}],
  ['Gemini CLI stream', { harness: 'gemini-cli', model: 'small' }, 'gemini-1', {}],
  ['Droid stream', { harness: 'droid' }, 'droid-1', {}],
  ['Goose session', { harness: 'goose' }, null, {}],
  ['OpenCode storage', { harness: 'opencode', model: 'small' }, 'ses_1', {}],
])('%s gives its setting, session id and usage', (name, setting, sessionId, usage) => {
  const run = readLog(logs[name]);
  expect([run.setting, run.sessionId, run.usage]).toEqual([setting, sessionId, usage]);
});

test.each([
  [
    { verified: true, patch: 'mine' },
    { outcome: 'resolved', patch: 'mine', goldPatch: null },
  ],
  [
    { target: false, generated_patch: 'mine', model_name: 'small' },
    { outcome: 'unresolved', setting: { model: 'small' } },
  ],
  [
    { target: '1', output_patch: 'mine', patch: 'gold' },
    { outcome: null, patch: 'mine', goldPatch: 'gold' },
  ],
  [
    { patch: 'gold', test_patch: 'tests' },
    { patch: null, goldPatch: 'gold' },
  ],
])('the dataset columns %j are read', (columns, expected) => {
  expect(readLog({ messages: fixtures.chat, ...columns })).toMatchObject(expected);
});

describe('task, kind and name', () => {
  test('the task of a Terminus log excludes the format instructions and the first screen', () => {
    const content = `Reply in JSON.\n\nTask Description:\n${task}\n\nCurrent terminal state:\n$ `;
    expect(readLog([{ role: 'user', content }]).taskText).toBe(task);
    expect(readLog({ ...createAtif(), steps: [{ source: 'user', message: content }] }).taskText).toBe(task);
  });

  test.each([
    [{ trial: 'sort-logs__aB3dE9x' }, 'terminal'],
    [{ trial: 'sort-logs.1-of-5.2026-01-01' }, 'terminal'],
    [{ setting: { harness: 'terminus-2' } }, 'terminal'],
    [{ setting: { harness: 'terminus-2' }, task: 'acme__app-12', trial: 'acme__app-12__aB3dE9x' }, 'repair'],
    [{ setting: { benchmark: 'swebench-verified' }, trial: 'a__aB3dE9x' }, 'repair'],
    [{ goldPatch: '--- a' }, 'repair'],
    [{ taskText: '<pr_description>Fix it.</pr_description>' }, 'repair'],
    [{ task: 'sort-logs', trial: '1' }, 'unknown'],
  ])('the kind of %j is %s', (fields, kind) => {
    expect(applyRunOverrides(createTrajectory(fields), 'run.json').kind).toBe(kind);
  });

  const uuid = '0b9e7f0c-1111-4222-8333-444455556666';
  test.each([
    [uuid, 'sort-logs__aB3dE9x', 'sort-logs__aB3dE9x'],
    [uuid, '1', uuid],
    ['baseline-7', 'sort-logs__aB3dE9x', 'baseline-7'],
    [null, null, 'stem'],
  ])('session %s with trial %s is named %s', (sessionId, trial, name) => {
    expect(getRunName(createTrajectory({ sessionId, trial }), 'stem')).toBe(name);
  });
});

describe('calls and results', () => {
  test('pair by id; a textless turn and a missing last result survive', () => {
    const run = readLog([
      taskMessage,
      createAssistantMessage(null, 'a', 'b'),
      createToolResult('b', 'B'),
      createToolResult('a', 'A'),
      createAssistantMessage('', 'c'),
    ]);
    expect(run.turns.map((turn) => turn.actions.map((action) => action.observation))).toEqual([['A', 'B'], [null]]);
  });

  test('pair in order when the model reuses an id', () => {
    const run = readLog([
      taskMessage,
      createAssistantMessage('', 'a'),
      createAssistantMessage('', 'a', 'a'),
      createToolResult('a', '1'),
      createToolResult('a', '2'),
    ]);
    expect(run.turns.map((turn) => turn.actions.map((action) => action.observation))).toEqual([[null], ['1', '2']]);
  });

  test('arguments that are not JSON are kept', () => {
    const call = { role: 'assistant', tool_calls: [{ function: { name: 'bash', arguments: '{"command": "l' } }] };
    expect(readLog([taskMessage, call]).turns[0].actions[0].args).toEqual({ input: '{"command": "l' });
  });

  test.each([
    ['<returncode>2</returncode>\n<output>', 2],
    ['{\n  "returncode": 127,\n  "output": ""}', 127],
    ['Exit code 1\nno such file', 1],
    ['Output: x\nExit Code: 101\nProcess Group PGID: 3', 101],
    ['the script prints Exit code 3', undefined],
  ])('the exit code in %j is %s', (output, code) => {
    expect(
      readLog([taskMessage, createAssistantMessage('', 'a'), createToolResult('a', output)]).turns[0].actions[0]
        .exitCode,
    ).toBe(code);
  });

  test('a response with two fenced commands, or with an unexecuted one, has no action', () => {
    const block = '```bash\nls\n```\n';
    const messages = [
      taskMessage,
      createAssistantMessage(block + block),
      { role: 'user', content: 'One action, please.' },
    ];
    expect(readLog({ ...fixtures.createMiniLog(), messages }).turns).toMatchObject([
      { actions: [], observation: 'One action, please.' },
    ]);
    expect(readLog([taskMessage, createAssistantMessage(block)]).turns[0].actions).toEqual([]);
  });

  test("Terminus's keystrokes share a screen", () => {
    const tool_calls = ['ls\n', 'pwd\n'].map((keystrokes, index) => ({
      tool_call_id: `c${index}`,
      function_name: 'bash_command',
      arguments: { keystrokes },
    }));
    const [turn] = readLog(
      createAtif([{ source: 'agent', tool_calls, observation: { results: [{ content: '$' }] } }]),
    ).turns;
    expect(turn).toMatchObject({ observation: '$', actions: [{ observation: null }, { observation: null }] });
  });
});

describe('records excluded from turns', () => {
  test('copied context', () => {
    const copied = atifSteps.map((step) => ({ ...step, is_copied_context: true }));
    expect(readLog(createAtif([...copied, atifSteps[1]])).turns).toHaveLength(1);
  });

  test("a forked Codex session's copy of its parent", () => {
    const createSessionMeta = (id) => ({ type: 'session_meta', payload: { id } });
    const run = readLog([
      createSessionMeta('05'),
      createSessionMeta('01'),
      ...fixtures.createCodexTurn('02'),
      ...fixtures.createCodexTurn('06'),
    ]);
    expect(run).toMatchObject({ sessionId: '05', turns: { length: 2 } });
  });

  const withSession = (sessionId, extra = {}) =>
    fixtures.claudeSession.slice(1).map((line, index) => ({
      ...line,
      message: { ...line.message, id: `${sessionId}-${line.message.id}` },
      sessionId,
      uuid: `${sessionId}-${index}`,
      parentUuid: index > 0 ? `${sessionId}-${index - 1}` : null,
      ...extra,
    }));

  test("a Claude Code fork's copy of its parent, marked by `forkedFrom` or by the parent's session id", () => {
    const [prompt, ...ownLines] = withSession('fork');
    const marked = withSession('parent', { sessionId: 'fork', forkedFrom: { sessionId: 'parent' } });
    for (const copied of [marked, withSession('parent')]) {
      const run = readLog([...copied, { ...prompt, parentUuid: copied.at(-1).uuid }, ...ownLines]);
      expect(run).toMatchObject({ sessionId: 'fork', turns: { length: 2 }, usage: { inputTokens: 200 } });
    }
    expect(readLog(marked)).toMatchObject({ sessionId: 'fork', taskText: task, turns: [] });
    expect(readLog([...withSession('first'), ...withSession('second')]).turns).toHaveLength(4);
  });

  test("a pi fork's copy of its parent", () => {
    const [header, ...entries] = fixtures.piSession;
    const atTime = (timestamp) => entries.map((entry) => ({ ...entry, timestamp }));
    const forkHeader = { ...header, parentSession: 'parent.jsonl', timestamp: '2026-02' };
    expect(readLog([forkHeader, ...atTime('2026-01'), ...atTime('2026-03')]).turns).toHaveLength(2);
  });

  test("a Copilot CLI subagent's turns", () => {
    const run = readLog([...fixtures.copilotSession, ...fixtures.createCopilotEvents({ agentId: 'helper' })]);
    expect(run).toMatchObject({ turns: { length: 2 }, children: [{ sessionId: 'helper', turns: { length: 2 } }] });
  });

  test("a subagent's turns, which are a run of their own", () => {
    const run = readLog([...fixtures.claudeStream, ...fixtures.createClaudeLines({ parent_tool_use_id: 'c0' })]);
    expect(run).toMatchObject({ turns: { length: 2 }, children: [{ turns: { length: 2 } }] });
  });

  test('the step that SWE-agent writes itself at a limit', () => {
    const log = fixtures.createSweAgentLog();
    log.trajectory.push({ thought: 'Exit due to cost limit', action: 'exit_cost', observation: '' });
    expect(readLog(log).turns).toHaveLength(2);
  });
});

describe('cost and tokens', () => {
  test("SWE-agent's cost is the instance's and not the batch's; a missing one stays unknown", () => {
    const readCost = (model_stats) => readLog(fixtures.createSweAgentLog({ model_stats })).usage.costUsd;
    expect(readCost({ total_cost: 64, instance_cost: 0.5 })).toBe(0.5);
    expect(readCost({ total_cost: 64 })).toBeUndefined();
    expect(readCost({ instance_cost: 0, tokens_sent: 900 })).toBeUndefined();
  });

  test('a Claude Code response counts once, however many lines it spans', () => {
    expect(readLog(fixtures.claudeStream).usage).toEqual({
      inputTokens: 200,
      cachedTokens: 180,
      outputTokens: 10,
      costUsd: 0.25,
    });
  });

  test('a blank Claude Code response is no turn, but its tokens count', () => {
    const message = { id: 'blank', content: [{ type: 'text', text: '\n\n' }], usage: { input_tokens: 50 } };
    const run = readLog([...fixtures.claudeSession, { type: 'assistant', message }]);
    expect(run).toMatchObject({ turns: { length: 2 }, usage: { inputTokens: 250 } });
  });

  test('a repeated Codex token count counts once, and so does that of a call without items', () => {
    const createCount = (last, total) => ({
      type: 'event_msg',
      payload: {
        type: 'token_count',
        info: { last_token_usage: { input_tokens: last }, total_token_usage: { input_tokens: total } },
      },
    });
    const counts = [createCount(100, 100), createCount(100, 100), createCount(30, 130)];
    expect(readLog([...logs['Codex rollout'], ...counts]).usage.inputTokens).toBe(130);
  });

  test('a response that mini-swe-agent rejected is a turn without actions, with its tokens', () => {
    const response = { choices: [{ message: createAssistantMessage('Hm.', 'a') }], usage: { prompt_tokens: 70 } };
    const rejection = { role: 'user', content: 'Unknown tool.', extra: { interrupt_type: 'FormatError', response } };
    expect(readLog({ ...fixtures.createMiniLog(), messages: [taskMessage, rejection] })).toMatchObject({
      turns: [{ thought: 'Hm.', actions: [], observation: 'Unknown tool.' }],
      usage: { inputTokens: 70 },
    });
  });

  test('Inspect model events give the usage of each turn, and the submit call that its agent removes', () => {
    const message = { role: 'assistant', source: 'generate', content: 'Done.' };
    const original = { ...message, id: 'old', tool_calls: [{ id: 's', function: 'submit', arguments: {} }] };
    const output = { choices: [{ message: original }], usage: { total_tokens: 75, output_tokens: 5 } };
    const messages = [taskMessage, { ...message, id: 'new', tool_calls: [] }];
    expect(readLog({ ...fixtures.inspectSample, messages, events: [{ event: 'model', output }] }).turns).toMatchObject([
      { actions: [{ tool: 'submit' }], usage: { inputTokens: 70 } },
    ]);
  });

  test("SWE-agent's input tokens per call come from its totals", () => {
    const run = readLog(fixtures.createSweAgentLog({ model_stats: { tokens_sent: 900, api_calls: 3 } }));
    expect(summariseTrajectory(run).meanInputTokens).toBe(300);
  });

  test("a completion log's usage is its last call's alone", () => {
    const response = { choices: [{ message: createAssistantMessage('Done.') }], usage: { prompt_tokens: 70 } };
    const run = readLog({ messages: fixtures.chat, response });
    expect(run.turns[2]).toMatchObject({ thought: 'Done.', usage: { inputTokens: 70 } });
    expect(run.usage).toEqual({});
  });

  test("Python's NaN is an unknown value, and is preserved inside strings", () => {
    const log = fixtures.createSweAgentLog({ submission: 'x = "\\" NaN', model_stats: { instance_cost: 'BARE' } });
    const [run] = readText(JSON.stringify(log).replace('"BARE"', 'NaN'));
    expect([run.usage, run.patch]).toEqual([{}, 'x = "\\" NaN']);
  });
});

test('a file may hold many runs: as lines, as an array, or concatenated', () => {
  const many = [createAtif(), fixtures.createSweAgentLog()];
  const indented = many.map((log) => JSON.stringify(log, null, 2)).join('');
  for (const text of [toJsonLines(many), JSON.stringify(many), indented, toJsonLines([fixtures.chat, fixtures.chat])]) {
    expect(readText(text).map((run) => run.turns.length)).toEqual([2, 2]);
  }
});

test('a record that was appended without a line break is read', () => {
  const text = toJsonLines(fixtures.claudeSession).replace('\n', '{"type": "summary", "summary": "} {"}');
  expect(readText(text)).toEqual([readLog(fixtures.claudeSession)]);
});

test('invalid UTF-8 is refused with its line and the remedy', () => {
  const bytes = Buffer.from(toJsonLines([taskMessage, { role: 'assistant', content: 'café' }]), 'latin1');
  expect(() => readTrajectories(bytes, 'run.jsonl')).toThrow(/line 2 has bytes that are not valid UTF-8; save/);
  expect(readLog([{ role: 'user', content: '\uFFFD' }]).taskText).toBe('\uFFFD');
});
