import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseHarnessComponents, parseHarnessLimits } from '../../src/harness/config.ts';
import { EventLog } from '../../src/harness/events.ts';
import { runAgent } from '../../src/harness/loop.ts';
import { ModelStopError } from '../../src/harness/model.ts';
import { countRequestTokens } from '../../src/llm/tokens.ts';
import { countTokens } from './support.ts';

const generateText = (maxRepeats) =>
  fc
    .tuple(fc.constantFrom('word ', '😀', '界', 'a1;', '\n', '\ud83d'), fc.oneof(fc.nat(20), fc.nat(maxRepeats)))
    .map(([piece, times]) => piece.repeat(times));

const toolCall = fc.record({
  id: fc.constantFrom('same', 'other', 'c00000002'),
  name: fc.constantFrom('bash', 'bash', 'bash', 'update_plan', 'recall_event', 'no_such_tool'),
  arguments: fc.oneof(
    {
      weight: 6,
      arbitrary: generateText(100).map((words) => JSON.stringify({ command: `x${words}`, plan: words, id: 3 })),
    },
    { weight: 1, arbitrary: fc.constantFrom('{"command": "cut of', '[]', '') },
  ),
});

const scenario = fc.record({
  components: fc.record({
    tier: fc.constantFrom('T0', 'T1', 'T2', 'T3', 'T4'),
    window: fc.integer({ min: 1024, max: 9000 }),
    planning: fc.boolean(),
    action_space: fc.constantFrom('tools', 'bash'),
  }),
  turns: fc.array(
    fc.record({ content: generateText(200), toolCalls: fc.array(toolCall, { minLength: 1, maxLength: 3 }) }),
    {
      maxLength: 40,
      size: 'max',
    },
  ),
  outputs: fc.array(generateText(900), { minLength: 1 }),
  summaries: fc.array(generateText(3000), { minLength: 1 }),
});

/** The model and the shell are in memory here, so that hundreds of histories take seconds. */
async function runScenario({ components, turns, outputs, summaries }) {
  const requests = [];
  let [turn, commands] = [0, 0];
  const client = {
    async complete(request) {
      requests.push(request);
      const summary = { content: summaries[requests.length % summaries.length], toolCalls: [] };
      const message = request.tools ? (turns[turn++] ?? { content: 'Done.', toolCalls: [] }) : summary;
      return {
        ok: true,
        response: { message: { role: 'assistant', ...message }, reasoning: '', finish: 'stop', usage: null },
      };
    },
  };
  const exec = async () => ({
    output: Buffer.from(outputs[commands++ % outputs.length]),
    droppedBytes: 0,
    exitCode: 0,
  });
  const config = {
    ...parseHarnessComponents(components),
    model: { name: 'm' },
    limits: parseHarnessLimits({ tool_result_chars: 3000 }),
  };
  const log = new EventLog();
  const stop = await runAgent({
    task: 'Do it.',
    config,
    client,
    count: countTokens,
    log,
    sandbox: { root: '/app', exec },
  }).catch((error) => (error instanceof ModelStopError ? error.stop : Promise.reject(error)));
  return { requests, stop, log };
}

/** Checks that each call is followed by exactly one result, in order, and that roles alternate. */
function findPairingErrors(messages) {
  const errors = [];
  let pendingIds = [];
  let previousRole = '';
  for (const message of [...messages, { role: 'user' }]) {
    // Mistral's chat templates reject these two sequences.
    if (message.content !== undefined && message.role === 'user' && ['user', 'tool'].includes(previousRole)) {
      errors.push(`user message after ${previousRole}`);
    }
    previousRole = message.role;
    if (message.role === 'tool') {
      if (pendingIds.shift() !== message.toolCallId) errors.push(`orphaned result ${message.toolCallId}`);
    } else {
      errors.push(...pendingIds.map((id) => `unanswered call ${id}`));
      pendingIds = (message.toolCalls ?? []).map(({ id }) => id);
    }
  }
  const ids = messages.flatMap((message) => message.toolCallId ?? []);
  return new Set(ids).size < ids.length ? [...errors, 'repeated id'] : errors;
}

test('every request fits or the run stops with a reason, and no result is ever orphaned', async () => {
  const seen = { completed: 0, context_overflow: 0, elided: 0, summarisedTwice: 0 };
  await fc.assert(
    fc.asyncProperty(scenario, async (input) => {
      const { requests, stop, log } = await runScenario(input);
      for (const request of requests) {
        expect(countRequestTokens(request, countTokens)).toBeLessThanOrEqual(input.components.window);
        expect(findPairingErrors(request.messages)).toEqual([]);
      }
      expect(['completed', 'context_overflow', 'stuck']).toContain(stop.reason);
      seen[stop.reason]++;
      if (log.events.some((event) => event.type === 'elision')) seen.elided++;
      if (log.events.filter((event) => event.type === 'summary' && event.turns > 0).length > 1) seen.summarisedTwice++;
    }),
    { seed: 20_804, numRuns: 200 },
  );
  // Guards against a vacuous property: each kind of case must occur.
  for (const kind of ['completed', 'context_overflow', 'elided', 'summarisedTwice']) {
    expect(seen[kind], kind).toBeGreaterThan(10);
  }
});
