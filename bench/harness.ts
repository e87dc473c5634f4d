// Measures harness overhead per turn, and per command over a bare spawn. Requires bubblewrap.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setImmediate as nextTick } from 'node:timers/promises';
import { mean, median } from 'es-toolkit';
import { actionSpaces, parseHarnessComponents, parseHarnessLimits } from '../src/harness/config.ts';
import { EventLog } from '../src/harness/events.ts';
import { runAgent } from '../src/harness/loop.ts';
import { type AgentClient, createAgentClient } from '../src/harness/model.ts';
import { AtifSaver } from '../src/harness/record.ts';
import { getSandboxBackend } from '../src/harness/sandbox/backends.ts';
import type { Sandbox } from '../src/harness/sandbox/sandbox.ts';
import { readHarborTask } from '../src/harness/task/harbor.ts';
import { Toolbox } from '../src/harness/tools/toolbox.ts';
import { loadTokenCounter } from '../src/llm/tokens.ts';
import { getNamedEntry } from '../src/util/named-entry.ts';
import { startScriptedEndpoint } from '../test/support/scripted-endpoint.ts';
import { createTemporaryDirectory } from '../test/support/temporary-directory.ts';
import { isSmallRun, measureElapsed } from './support/measure.ts';

const [repeats, commands] = isSmallRun ? [3, 50] : [15, 500];
const task = readHarborTask('examples/tasks/slug-dashes');
const scratch = createTemporaryDirectory();
const roundMs = (value: number) => Number(value.toFixed(2));

// Runs first: spawning from a large process is slow, which would inflate the baseline.
console.log('One tool call in ms, interleaved with a bare spawn of `true`');
const rows: Record<string, object> = {};
for (const name of ['bwrap', 'none']) {
  const sandbox = await getSandboxBackend(name).open(task.environment);
  const toolbox = new Toolbox(getNamedEntry(actionSpaces, 'tools', 'action space').tools, {
    sandbox,
    log: new EventLog(),
    limits: parseHarnessLimits(),
    getRemainingMs: () => 60_000,
  });
  const uses = { bash: { command: 'true' }, read_file: { path: 'slugs.py' }, grep_text: { query: 'slug' } };
  for (const [tool, args] of Object.entries(uses)) {
    const call = { id: '1', name: tool, arguments: JSON.stringify(args) };
    const [bare, sandboxed] = [[] as number[], [] as number[]];
    for (let round = 0; round < commands; round++) {
      bare.push((await measureElapsed(() => once(spawn('/bin/sh', ['-c', 'true']), 'close'))).ms);
      sandboxed.push((await measureElapsed(() => toolbox.runCalls([call], () => false).next())).ms);
    }
    rows[`${name} ${tool}`] = {
      bare: roundMs(mean(bare)),
      ours: roundMs(mean(sandboxed)),
      over: roundMs(mean(sandboxed) - mean(bare)),
    };
  }
  await sandbox.close();
}
console.table(rows);

const countTokens = await loadTokenCounter();

/** Generates about 2,500 characters that differ for each `turn`, to avoid tokenizer cache hits. */
const generateOutput = (turn: number) =>
  Array.from(
    { length: 50 },
    (_, line) => `src/m${turn}.py:${line}:    value_${line * turn} = load(path, ${line})`,
  ).join('\n');

let calls = 0;
function buildResponse(hasTools: boolean) {
  const call = {
    id: `call_${++calls}`,
    name: 'bash',
    arguments: JSON.stringify({ command: `grep -rn value_${calls}` }),
  };
  return { content: `Now I will look at part ${calls}.`, toolCalls: hasTools ? [call] : [] };
}

const instantModel: AgentClient = {
  async complete(request) {
    // Yields like a real request, so that the saver's timer runs.
    await nextTick();
    const message = { role: 'assistant' as const, ...buildResponse(request.tools !== undefined) };
    return { ok: true, response: { message, reasoning: '', finish: 'stop', usage: null } };
  },
};

/** Returns the intervals between responses for 300 turns, with a zero-latency shell and incremental saving. */
async function timeTurns(components: { tier: string; window: string }, client: AgentClient): Promise<number[]> {
  const config = {
    ...parseHarnessComponents(components),
    model: { name: 'm' },
    limits: parseHarnessLimits({ max_steps: 301 }),
  };
  const outputs = Array.from({ length: 301 }, (_, turn) => Buffer.from(generateOutput(calls + turn)));
  const exec: Sandbox['exec'] = async () => ({ output: outputs.pop() ?? Buffer.of(), droppedBytes: 0, exitCode: 0 });
  const sandbox = { root: '/app', exec } as Sandbox;
  const [log, saver, timestamps] = [new EventLog(), new AtifSaver(join(scratch.path, 'run.json')), [] as number[]];
  const record = { task, trial: null, setting: {}, sandbox: 'none', price: null, events: log.events };
  log.addListener((event) => {
    saver.scheduleSave(record);
    if (event.type === 'reply') timestamps.push(performance.now());
  });
  await runAgent({ task: task.instruction, config, client, count: countTokens, sandbox, log });
  saver.save(record);
  return timestamps.slice(1).map((timestamp, turn) => timestamp - (timestamps[turn] ?? 0));
}

async function printTurnTable(settings: [tier: string, window: string][], client: AgentClient) {
  const rows: Record<string, object> = {};
  for (const [tier, window] of settings) {
    await timeTurns({ tier, window }, client);
    const runs: number[][] = [];
    for (let run = 0; run < repeats; run++) runs.push(await timeTurns({ tier, window }, client));
    const computeMedianMs = (from: number, to: number) => median(runs.map((turns) => mean(turns.slice(from - 1, to))));
    const [early, late] = [computeMedianMs(10, 59), computeMedianMs(251, 300)];
    rows[`${tier} ${window}`] = {
      'turns 10-59': roundMs(early),
      'turns 251-300': roundMs(late),
      'late / early': roundMs(late / early),
    };
  }
  console.table(rows);
}

console.log("The harness's own ms a turn: counting, compaction, the request, tool dispatch and saving");
await printTurnTable(
  [
    ['T0', '1m'],
    ['T1', '32k'],
    ['T3', '32k'],
    ['T4', '32k'],
    ['T4', '128k'],
  ],
  instantModel,
);

console.log(
  'The same with the HTTP client and a scripted endpoint, whose work grows with the request up to the window',
);
const endpoint = await startScriptedEndpoint({
  record: false,
  handler: ({ tools }) => buildResponse(tools.length > 0),
});
await printTurnTable(
  [
    ['T4', '32k'],
    ['T4', '128k'],
  ],
  createAgentClient(endpoint),
);
await endpoint.close();

scratch.remove();
