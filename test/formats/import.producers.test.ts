import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createTestDataset, type TestService } from '../ingest/support.ts';
import { type Handler, type ScriptedResponse, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

/** The virtual environment that `.ci/install-producers` creates. */
const environment = process.env.TURNMARK_TEST_PRODUCERS ?? join(tmpdir(), 'turnmark-producers');
const task = 'Create greeting.txt.';
const usage = { input: 100, output: 10 };

let service: TestService;
beforeAll(async () => {
  service = await startTestService();
});
afterAll(() => service.close());

function createWorkingDirectory(files: Record<string, string> = {}): string {
  const directory = createTemporaryDirectory(files);
  onTestFinished(directory.remove);
  return directory.path;
}

/** Runs `program` in `directory` against a scripted endpoint, and returns the number of model calls that it made. */
async function runProducer(program: string, args: string[], directory: string, handler: Handler): Promise<number> {
  const endpoint = await startScriptedEndpoint({ handler });
  const env = {
    PATH: process.env.PATH,
    HOME: directory,
    ...endpoint.env,
    SCRIPTED_BASE_URL: endpoint.baseUrl,
    SCRIPTED_API_KEY: endpoint.apiKey,
    MSWEA_CONFIGURED: 'true',
    MSWEA_COST_TRACKING: 'ignore_errors',
    MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: '1',
    // Otherwise LiteLLM downloads its price list.
    LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  };
  try {
    await promisify(execFile)(join(environment, 'bin', program), args, { cwd: directory, env, timeout: 200_000 });
    return endpoint.counts.calls;
  } finally {
    await endpoint.close();
  }
}

async function importFile(path: string) {
  const dataset = createTestDataset(service);
  expect(await dataset.upload({ [path]: readFileSync(path) })).toMatchObject({ status: 200, errors: [], notes: [] });
  const runs = await dataset.exportRuns();
  return runs.map((run) => ({
    ...run.extra,
    taskText: run.steps[0].message,
    tokens: [run.final_metrics.total_prompt_tokens, run.final_metrics.total_completion_tokens],
    turns: run.steps.slice(1).map((step) => ({
      thought: step.message,
      commands: (step.tool_calls ?? []).map(
        (call) => call.arguments.command ?? call.arguments.cmd ?? call.function_name,
      ),
      exitCodes: (step.tool_calls ?? []).map((call) => call.extra?.exit_code),
      output: (step.observation?.results ?? []).map((result) => result.content).join('\n'),
    })),
  }));
}

const createToolResponse = (content: string, command: string): ScriptedResponse => ({
  content,
  toolCalls: [{ name: 'bash', arguments: { command } }],
  usage,
});
const createTextResponse = (content: string, command: string): ScriptedResponse => ({
  content: `${content}\n\`\`\`mswea_bash_command\n${command}\n\`\`\``,
  usage,
});

describe.each([
  ['litellm', 'mini.yaml', createToolResponse],
  ['litellm_response', 'mini.yaml', createToolResponse],
  ['litellm_textbased', 'mini_textbased.yaml', createTextResponse],
])('mini-swe-agent with the model class %s', (modelClass, config, createResponse) => {
  test('imports each response as a turn, including a rejected one, and counts the tokens of a compaction', async () => {
    const directory = createWorkingDirectory();
    const submit = 'echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT';
    const responses = [
      createResponse('Look first.', 'cat greeting.txt'),
      { content: 'No command.', usage },
      // Exceeds the compaction threshold of the 1,000-token window.
      { ...createResponse('Write it.', 'echo hello | tee greeting.txt'), usage: { input: 950, output: 10 } },
      { content: 'Summary: the file exists.', usage },
      createResponse('Done.', submit),
    ];
    const args = [
      ['--model', 'openai/scripted', '--model-class', modelClass, '--task', task, '--output', 'run.traj.json'],
      ['--config', config, '--config', 'model.context_window=1000', '--agent-class', 'default'],
    ].flat();
    expect(await runProducer('mini', args, directory, ({ index }) => responses[index])).toBe(5);
    expect(await importFile(join(directory, 'run.traj.json'))).toMatchObject([
      {
        setting: { harness: 'mini-swe-agent', model: 'openai/scripted' },
        taskText: expect.stringContaining(task),
        stop_reason: 'Submitted',
        tokens: [1350, 50],
        context: { summaries: 1 },
        turns: [
          { thought: expect.stringContaining('Look first.'), commands: ['cat greeting.txt'], exitCodes: [1] },
          { thought: 'No command.', commands: [] },
          { commands: ['echo hello | tee greeting.txt'], exitCodes: [0], output: expect.stringContaining('hello') },
          { commands: [submit] },
        ],
      },
    ]);
  });
});

const inspectTask = `
from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.tool import bash

@task
def greeting():
    samples = [Sample(id=target, input="${task}", target=target) for target in ("hello", "goodbye")]
    return Task(dataset=samples, solver=react(tools=[bash()]), scorer=includes(), sandbox="local", epochs=2)
`;

test.each(['eval', 'json'])('Inspect .%s logs import with one run per sample and epoch', async (logFormat) => {
  const directory = createWorkingDirectory({ 'greeting.py': inspectTask });
  const args = [
    ['eval', 'greeting.py', '--model', 'openai-api/scripted/small', '--display', 'none'],
    ['--log-dir', 'logs', '--log-format', logFormat],
  ].flat();
  // Inspect stores output of this length as an attachment.
  const command = 'seq 1000 1100';
  const callCount = await runProducer('inspect', args, directory, ({ messages }) =>
    messages.some(({ role }) => role === 'tool')
      ? { content: 'Done.', toolCalls: [{ name: 'submit', arguments: { answer: 'hello' } }], usage }
      : createToolResponse('Count.', command),
  );
  expect(callCount).toBe(8);
  const [logName] = readdirSync(join(directory, 'logs')).filter((name) => name.endsWith(logFormat));
  const runs = await importFile(join(directory, 'logs', logName));
  expect(runs.map((run) => `${run.task} ${run.trial} ${run.outcome}`).sort()).toEqual([
    'goodbye 1 unresolved',
    'goodbye 2 unresolved',
    'hello 1 resolved',
    'hello 2 resolved',
  ]);
  for (const run of runs) {
    expect(run).toMatchObject({
      setting: { harness: 'inspect', model: 'openai-api/scripted/small', benchmark: 'greeting' },
      taskText: task,
      tokens: [200, 20],
      turns: [
        { thought: 'Count.', commands: [command], output: expect.stringContaining('1100') },
        { commands: ['submit'] },
      ],
    });
  }
});
