import { onTestFinished } from 'vitest';
import { parseHarnessComponents, parseHarnessLimits } from '../../src/harness/config.ts';
import { createAgentClient } from '../../src/harness/model.ts';
import { recordToTrajectory } from '../../src/harness/record.ts';
import { runTask } from '../../src/harness/run-task.ts';
import { readHarborTask } from '../../src/harness/task/harbor.ts';
import { countRequestTokens, loadTokenCounter } from '../../src/llm/tokens.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

export const countTokens = await loadTokenCounter();

export const buildToolCall = (name, args) => ({ name, arguments: args });
export const buildBashCall = (command, extraArguments = {}) => buildToolCall('bash', { command, ...extraArguments });
export const buildReadCall = (path, extraArguments = {}) => buildToolCall('read_file', { path, ...extraArguments });

export function createTestDirectory(files = {}) {
  const directory = createTemporaryDirectory(files);
  onTestFinished(directory.remove);
  return directory.path;
}

/** A Harbor task that is resolved once /app/done exists. */
export const buildTaskFiles = (files = {}) => ({
  'instruction.md': 'Do the task.',
  'task.toml': '',
  'tests/test.sh': 'if [ -e /app/done ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt',
  ...files,
});

export const buildWorkspaceFiles = (files) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [`environment/${name}`, content]));

/** Each step is one turn: a call, an array of calls, a response, or a function from the request to one of these. */
export function createScriptHandler(steps, summarise = (_request) => ({ content: 'A summary.' })) {
  let next = 0;
  return async (request) => {
    if (request.tools.length === 0) return summarise(request);
    const step = steps[next++] ?? { content: 'Done.' };
    const reply = typeof step === 'function' ? await step(request) : step;
    return Array.isArray(reply) || reply.name ? { toolCalls: [reply].flat() } : reply;
  };
}

export async function startTestEndpoint(handler) {
  const endpoint = await startScriptedEndpoint({ handler });
  onTestFinished(endpoint.close);
  return endpoint;
}

/** Runs a task against a scripted model over HTTP, with real commands. */
export async function runScriptedTask(
  steps,
  { files = {}, components = {}, limits = {}, model = { name: 'm' }, summarise, systemPrompt, ...run } = {},
) {
  const endpoint = await startTestEndpoint(createScriptHandler(steps, summarise));
  const record = await runTask({
    task: run.task ?? readHarborTask(createTestDirectory(buildTaskFiles(files))),
    config: {
      ...parseHarnessComponents({ planning: false, ...components }),
      model,
      limits: parseHarnessLimits(limits),
      isWindowDefault: !('window' in components),
      systemPrompt,
    },
    client: createAgentClient(endpoint),
    sandbox: 'none',
    ...run,
  });
  const trajectory = recordToTrajectory(record);
  const results = trajectory.turns.flatMap((turn) => turn.actions.map((action) => action.observation));
  const { requests } = endpoint;
  return { record, trajectory, results, requests, turnRequests: requests.filter(({ tools }) => tools.length > 0) };
}

/** Counts tokens from the HTTP request body, independently of the harness's own count. */
export function countWireTokens({ body }) {
  const messages = body.messages.map(({ role, content, tool_calls }) => ({
    role,
    content: content ?? '',
    toolCalls: (tool_calls ?? []).map((toolCall) => toolCall.function),
  }));
  return countRequestTokens({ messages, tools: body.tools?.map((tool) => tool.function) }, countTokens);
}
