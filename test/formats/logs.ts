/** One short run in each agent's log format. */
export const task = 'Make the parser accept empty input.';
export const steps = [
  { thought: 'Find the parser.', command: 'grep -rn parse src', output: 'src/app.py:3: def parse(rows):' },
  { thought: 'Run the tests.', command: 'pytest -q', output: '1 failed' },
];

export const toJsonLines = (records: unknown[]) => `${records.map((record) => JSON.stringify(record)).join('\n')}\n`;

const user = { role: 'user', content: task };
const createToolCall = (command, id) => ({
  id,
  type: 'function',
  function: { name: 'bash', arguments: JSON.stringify({ command }) },
});

export const chat = [
  { role: 'system', content: 'You are a programmer.' },
  user,
  ...steps.flatMap(({ thought, command, output }, index) => [
    { role: 'assistant', content: thought, tool_calls: [createToolCall(command, `c${index}`)] },
    { role: 'tool', tool_call_id: `c${index}`, content: output },
  ]),
];

const createTextChat = (formatResponse) => [
  user,
  ...steps.flatMap((step) => [
    { role: 'assistant', content: `${step.thought}\n${formatResponse(step.command)}` },
    { role: 'user', content: step.output },
  ]),
];
const fenced = createTextChat((command) => `\`\`\`bash\n${command}\n\`\`\``);

const anthropic = steps.flatMap(({ thought, command, output }, index) => [
  {
    id: `m${index}`,
    role: 'assistant',
    model: 'small',
    usage: { input_tokens: 10, cache_read_input_tokens: 90, output_tokens: 5 },
    content: [
      { type: 'thinking', thinking: thought },
      { type: 'tool_use', id: `c${index}`, name: 'Bash', input: { command } },
    ],
  },
  {
    role: 'user',
    content: [{ type: 'tool_result', tool_use_id: `c${index}`, content: [{ type: 'text', text: output }] }],
  },
]);

/** A line for each block of a response. */
export const createClaudeLines = (extra: object) =>
  anthropic.flatMap((message) =>
    message.content.map((block) => ({ type: message.role, message: { ...message, content: [block] }, ...extra })),
  );

export const claudeSession = [
  { type: 'queue-operation', sessionId: 'main-1' },
  { type: 'user', message: user, sessionId: 'main-1' },
  ...createClaudeLines({ sessionId: 'main-1', isSidechain: false }),
];

export const claudeStream = [
  { type: 'system', subtype: 'init', session_id: 'main-1', model: 'small' },
  ...createClaudeLines({ session_id: 'main-1', parent_tool_use_id: null }),
  { type: 'result', subtype: 'success', stop_reason: 'end_turn', total_cost_usd: 0.25 },
];

const items = steps.flatMap(({ thought, command, output }, index) => [
  { type: 'reasoning', summary: [] },
  { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: thought }] },
  { type: 'function_call', call_id: `c${index}`, name: 'shell', arguments: JSON.stringify({ command }) },
  { type: 'function_call_output', call_id: `c${index}`, output },
]);

export const createCodexTurn = (turn_id: string) => [
  { type: 'event_msg', payload: { type: 'task_started', turn_id } },
  { type: 'response_item', payload: { type: 'message', role: 'user', content: '<environment_context/>' } },
  { type: 'event_msg', payload: { type: 'user_message', message: task } },
  ...items.map((payload) => ({ type: 'response_item', payload })),
];

export const createCodexExec = (thread_id: string) => [
  { type: 'thread.started', thread_id },
  { type: 'turn.started' },
  ...steps.flatMap(({ thought, command, output }, index) => {
    const item = { id: `c${index}`, type: 'command_execution', command };
    return [
      { type: 'item.completed', item: { id: `m${index}`, type: 'agent_message', text: thought } },
      { type: 'item.started', item: { ...item, aggregated_output: '' } },
      { type: 'item.completed', item: { ...item, aggregated_output: output, exit_code: index } },
    ];
  }),
  { type: 'turn.completed', usage: { input_tokens: 200, output_tokens: 10 } },
];

export const atifSteps = steps.map(({ thought, command, output }, index) => ({
  source: 'agent',
  message: thought,
  tool_calls: [{ tool_call_id: `c${index}`, function_name: 'bash', arguments: { command } }],
  observation: { results: [{ source_call_id: `c${index}`, content: output }] },
}));

export const createAtif = (agentSteps: object[] = atifSteps, root: object = {}) => ({
  schema_version: 'ATIF-v1.6',
  session_id: 'main-1',
  agent: { name: 'test-agent', version: '1' },
  steps: [{ source: 'user', message: task }, ...agentSteps].map((step, index) => ({ step_id: index + 1, ...step })),
  ...root,
});

export const createSweAgentLog = (info: object = {}) => ({
  trajectory: steps.map(({ thought, command, output }) => ({ thought, action: `${command}\n`, observation: output })),
  history: [
    { role: 'user', content: 'Another issue.', agent: 'main', is_demo: true },
    { ...user, agent: 'main' },
  ],
  info: { exit_status: 'submitted', ...info },
});

export const createMiniLog = (instance_id?: string, model_name = 'small') => ({
  trajectory_format: 'mini-swe-agent-1',
  instance_id,
  messages: fenced,
  info: { exit_status: 'Submitted', config: { model: { model_name } } },
});

const openHands = [
  { id: 1, source: 'user', action: 'message', args: { content: task } },
  { id: 2, source: 'user', action: 'recall', args: {} },
  ...steps.flatMap(({ thought, command, output }, index) => [
    { id: 10 + index, source: 'agent', action: 'run', args: { command, thought } },
    { id: 20 + index, source: 'agent', observation: 'run', cause: 10 + index, content: output, extras: {} },
  ]),
];

export const openHandsSdk = [
  { kind: 'MessageEvent', source: 'user', llm_message: user },
  ...steps.flatMap(({ thought, command, output }, index) => [
    { kind: 'ActionEvent', source: 'agent', id: `a${index}`, thought, tool_name: 'terminal', action: { command } },
    { kind: 'ObservationEvent', source: 'environment', action_id: `a${index}`, observation: { content: output } },
  ]),
];

export const geminiHeader = { sessionId: 'abcdef12-main', projectHash: 'p' };
export const gemini = [
  { id: 'u', type: 'user', content: [{ text: task }] },
  ...steps.map(({ thought, command, output }, index) => ({
    id: `m${index}`,
    type: 'gemini',
    content: thought,
    toolCalls: [
      { name: 'run_shell_command', args: { command }, result: [{ functionResponse: { response: { output } } }] },
    ],
  })),
];

const openCodeParts = steps.map(({ thought, command, output }, index) => [
  { messageID: `m${index}`, type: 'reasoning', text: thought },
  { messageID: `m${index}`, type: 'tool', tool: 'bash', state: { input: { command }, output } },
]);

export const inspectHeader = { eval: { task: 'parsers', model: 'small' } };
export const inspectSample = {
  id: 'empty-input',
  epoch: 1,
  target: '',
  scores: { tests: { value: 'C' } },
  attachments: Object.fromEntries(steps.map(({ output }, index) => [`h${index}`, output])),
  messages: [
    user,
    ...steps.flatMap(({ thought, command }, index) => [
      {
        role: 'assistant',
        content: thought,
        tool_calls: [{ id: `c${index}`, function: 'bash', arguments: { command } }],
      },
      { role: 'tool', tool_call_id: `c${index}`, content: `attachment://h${index}` },
    ]),
  ],
};

export const createHarborResult = (name: string, reward: number | null, overrides: object = {}) => ({
  task_name: name,
  trial_name: `${name}__a1`,
  source: 'terminal-bench',
  agent_info: { name: 'claude-code' },
  config: { agent: { model_name: 'small', kwargs: { reasoning_effort: 'high', api_key: 'sk-secret' } } },
  verifier_result: reward === null ? null : { rewards: { reward } },
  ...overrides,
});

const createTextAtif = (formatResponse) =>
  createAtif(
    steps.map((step) => ({
      source: 'agent',
      message: formatResponse(step),
      observation: { results: [{ content: step.output }] },
    })),
  );

const createEventStream = (header: object, createEvents: (step: (typeof steps)[number], id: string) => object[]) => [
  header,
  ...steps.flatMap((step, index) => createEvents(step, `c${index}`)),
];

export const piSession = createEventStream(
  { type: 'session', version: 3, id: 'pi-1', cwd: '/app' },
  ({ thought, command, output }, id) =>
    [
      ...(id === 'c0' ? [user] : []),
      {
        role: 'assistant',
        model: 'small',
        provider: 'local',
        stopReason: 'toolUse',
        usage: { input: 10, cacheRead: 90, cacheWrite: 0, output: 5, cost: { total: 0.125 } },
        content: [
          { type: 'thinking', thinking: thought },
          { type: 'toolCall', id, name: 'bash', arguments: { command } },
        ],
      },
      { role: 'toolResult', toolCallId: id, content: [{ type: 'text', text: output }] },
    ].map((message) => ({ type: 'message', message })),
);

export const createCopilotEvents = (extra: object = {}) =>
  steps.flatMap(({ thought, command, output }, index) => {
    const call = { toolCallId: `${Object.values(extra).join()}c${index}`, arguments: { command } };
    return [
      {
        type: 'assistant.message',
        data: { content: thought, model: 'small', outputTokens: 5, toolRequests: [{ ...call, name: 'bash' }] },
      },
      { type: 'tool.execution_start', data: { ...call, toolName: 'bash' } },
      { type: 'tool.execution_complete', data: { toolCallId: call.toolCallId, result: { content: output } } },
    ].map((event) => ({ ...event, ...extra }));
  });

export const copilotSession = [
  { type: 'session.start', data: { sessionId: 'copilot-1' } },
  { type: 'user.message', data: { content: task } },
  ...createCopilotEvents(),
];

const geminiContents = [
  { role: 'user', parts: [{ text: task }] },
  ...steps.flatMap(({ thought, command, output }, index) => [
    {
      role: 'model',
      parts: [
        { text: thought, thought: true },
        { functionCall: { id: `c${index}`, name: 'shell', args: { command } } },
      ],
    },
    { role: 'user', parts: [{ functionResponse: { id: `c${index}`, response: { output } } }] },
  ]),
];

export const qwenSession = geminiContents.map((message, index) => ({
  sessionId: 'qwen-1',
  type: message.role === 'model' ? 'assistant' : index === 0 ? 'user' : 'tool_result',
  message,
  ...(message.role === 'model' && {
    model: 'small',
    usageMetadata: { promptTokenCount: 100, candidatesTokenCount: 5, thoughtsTokenCount: 2, totalTokenCount: 105 },
  }),
}));

const gooseMessages = [
  { ...user, created: 1 },
  ...steps.flatMap(({ thought, command, output }, index) => [
    {
      role: 'assistant',
      content: [
        { type: 'text', text: thought },
        {
          type: 'toolRequest',
          id: `c${index}`,
          toolCall: { value: { name: 'developer__shell', arguments: { command } } },
        },
      ],
    },
    {
      role: 'user',
      content: [
        {
          type: 'toolResponse',
          id: `c${index}`,
          toolResult: {
            value: ['assistant', 'user'].map((audience) => ({ text: output, annotations: { audience: [audience] } })),
          },
        },
      ],
    },
  ]),
];

export const cursorTranscript = [
  { role: 'user', message: { content: [{ type: 'text', text: `<user_query>\n${task}\n</user_query>` }] } },
  ...anthropic.map(({ role, content }) => ({ role, message: { content } })),
];

/** Messages and parts, each of which is one file of the storage directory. */
export const createOpenCodeRecords = (sessionID: string) =>
  [
    { id: 'u', role: 'user' },
    { id: 'p', messageID: 'u', type: 'text', text: task },
    ...steps.map((_step, index) => ({ id: `m${index}`, role: 'assistant', modelID: 'small' })),
    ...openCodeParts.flat().map((part, index) => ({ id: `p${index}`, ...part })),
  ].map((record) => ({
    ...record,
    id: `${sessionID}-${record.id}`.replace('ses', 'msg'),
    ...('messageID' in record && { messageID: `${sessionID}-${record.messageID}`.replace('ses', 'msg') }),
    time: { created: record.id === 'u' ? 1 : 2 },
    sessionID,
  }));

const plainFenced = createTextChat((command) => `\`\`\`\n${command}\n\`\`\``);

/** Objects are documents, and arrays are logs of events. */
export const logs: Record<string, object> = {
  ATIF: createAtif(),
  'ATIF, wrapped': { task_name: 'empty-input', reward: 1, trajectory: createAtif() },
  'ATIF with Terminus JSON': createTextAtif(({ thought, command }) =>
    JSON.stringify({ analysis: thought, commands: [{ keystrokes: command }] }),
  ),
  'ATIF with Terminus XML': createTextAtif(
    ({ thought, command }) => `${thought}<keystrokes duration="1">${command}</keystrokes>`,
  ),
  'ATIF converted from Claude Code': createAtif(
    atifSteps.flatMap(({ message, ...call }, index) => [
      { source: 'agent', message: '', reasoning_content: message, metrics: { prompt_tokens: 100 } },
      { ...call, message: `Executed bash c${index}`, reasoning_content: message },
    ]),
  ),
  'SWE-agent': createSweAgentLog(),
  'SWE-agent, history only': {
    history: [
      { ...user, agent: 'main' },
      ...steps.flatMap(({ thought, command, output }) => [
        { role: 'assistant', thought, action: command, agent: 'main' },
        { role: 'tool', content: output, agent: 'main' },
      ]),
    ],
  },
  'mini-swe-agent 1': createMiniLog(),
  'mini-swe-agent 1, bare list': fenced,
  'mini-swe-agent 2': { trajectory_format: 'mini-swe-agent-1.1', messages: [...chat, { role: 'exit', content: '' }] },
  'OpenHands events': openHands,
  'OpenHands output': { instance_id: 'acme__app-1', instruction: task, history: openHands },
  'OpenHands resolver': {
    git_patch: '',
    history: openHands.map(({ source: _source, args, ...event }) => ({ ...event, ...args })),
  },
  'OpenHands SDK': openHandsSdk,
  'Claude Code session': claudeSession,
  'Claude Code stream': claudeStream,
  'Codex rollout': [{ type: 'session_meta', payload: { id: '01' } }, ...createCodexTurn('02')],
  'Codex exec': createCodexExec('one'),
  'Gemini CLI': { ...geminiHeader, messages: gemini },
  'Gemini CLI lines': [
    geminiHeader,
    ...gemini.flatMap((message) => [{ ...message, toolCalls: [] }, { $set: {} }, message]),
  ],
  'OpenCode export': {
    info: { id: 's' },
    messages: [
      { info: { role: 'user' }, parts: [{ type: 'text', text: task }] },
      ...openCodeParts.map((parts) => ({ info: { role: 'assistant' }, parts })),
    ],
  },
  'OpenCode stream': openCodeParts.flat().map((part) => ({ type: part.type, sessionID: 's', part })),
  'OpenCode storage': createOpenCodeRecords('ses_1'),
  'Copilot CLI': copilotSession,
  pi: piSession,
  'pi, JSON mode': piSession.flatMap((event) =>
    'message' in event ? ['message_start', 'message_end'].map((type) => ({ ...event, type })) : event,
  ),
  'Qwen Code': qwenSession,
  Cursor: cursorTranscript,
  'Cursor stream': createEventStream({ type: 'system', subtype: 'init' }, ({ thought, command, output }, call_id) => [
    { type: 'assistant', message: { role: 'assistant', content: [{ type: 'text', text: thought }] } },
    { type: 'tool_call', subtype: 'started', call_id, tool_call: { shellToolCall: { args: { command } } } },
    { type: 'tool_call', subtype: 'completed', call_id, tool_call: { shellToolCall: { result: { success: output } } } },
  ]),
  'Gemini CLI stream': createEventStream(
    { type: 'init', session_id: 'gemini-1', model: 'small' },
    ({ thought, command, output }, tool_id) => [
      ...thought.split(/(?= )/).map((content) => ({ type: 'message', role: 'assistant', content, delta: true })),
      { type: 'tool_use', tool_id, tool_name: 'run_shell_command', parameters: { command } },
      { type: 'tool_result', tool_id, output },
    ],
  ),
  'Droid stream': createEventStream(
    { type: 'system', subtype: 'init', session_id: 'droid-1' },
    ({ thought, command, output }, id) => [
      { type: 'message', role: 'assistant', text: thought },
      { type: 'tool_call', id, toolName: 'Execute', parameters: { command } },
      { type: 'tool_result', id, value: output },
    ],
  ),
  'Droid session': [
    { type: 'session_start', id: 'droid-1' },
    ...[user, ...anthropic].map((message) => ({ type: 'message', message })),
  ],
  'Goose session': [{ working_dir: '/app', message_count: 5 }, ...gooseMessages],
  'Goose export': { id: 'goose-1', conversation: gooseMessages },
  'Goose JSON events': gooseMessages.map((message) => ({ type: 'message', message })),
  'Gemini contents': { contents: geminiContents },
  Cline: createTextChat((command) => `<execute_command>\n<command>${command}</command>\n</execute_command>`),
  'chat with invoke tags': createTextChat(
    (command) => `<invoke name="bash"><parameter name="command">${command}</parameter></invoke>`,
  ),
  'chat with CodeAct tags': createTextChat((command) => `<execute_bash>\n${command}\n</execute_bash>`),
  'SWE-agent dataset row': {
    trajectory: plainFenced.map(({ role, content }) => ({ role: role.replace('assistant', 'ai'), text: content })),
  },
  'ShareGPT row': {
    conversations: fenced.map(({ role, content }) => ({ from: role === 'user' ? 'human' : 'gpt', value: content })),
  },
  'Parquet row with null cells and JSON strings': {
    messages: JSON.stringify(
      chat.map((message) => ({
        function_call: null,
        tool_call_id: null,
        ...message,
        tool_calls: 'tool_calls' in message ? JSON.stringify(message.tool_calls) : null,
      })),
    ),
  },
  'OpenAI chat': { messages: chat },
  'OpenAI chat, bare list': chat,
  'OpenAI chat with function tags': createTextChat(
    (command) => `<function=bash>\n<parameter=command>${command}</parameter>\n`,
  ),
  'OpenAI chat with tool_call tags': createTextChat(
    (command) => `<tool_call>${JSON.stringify({ name: 'bash', arguments: { command } })}</tool_call>`,
  ),
  'OpenAI Responses': { responses_create_params: { input: [user] }, response: { output: items } },
  'OpenAI Responses, bare list': [user, ...items],
  'Anthropic messages': { system: 'You are a programmer.', messages: [user, ...anthropic] },
  Inspect: { ...inspectHeader, samples: [inspectSample] },
};
