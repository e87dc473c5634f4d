import { setImmediate as tick } from 'node:timers/promises';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createBudget, createMemoryBudgetStore } from '../../src/llm/budget.ts';

// Input is free here, so that a call's worst case is exactly one dollar.
const price = { input: 0, output: 1000 };
const request = { model: 'm', messages: [{ role: 'user', content: 'Hi' }], parameters: { maxOutputTokens: 1000 } };
const buildResult = (outputTokens) => ({
  ok: true,
  response: { usage: { inputTokens: 1, cachedTokens: 0, outputTokens } },
});

function createBudgetedClient(cap, complete) {
  const store = createMemoryBudgetStore(cap);
  const budget = createBudget(store, price);
  return { total: store.total, settled: () => budget.flushUsage(), client: budget.middleware({ complete }) };
}

test('concurrent calls never exceed the limit, and stop only when another call could', async () => {
  const costs = fc.array(fc.integer({ min: 0, max: 1000 }), { maxLength: 30 });
  const property = fc.asyncProperty(costs, fc.integer({ min: 0, max: 8 }), async (outputs, cap) => {
    let calls = 0;
    let billed = 0;
    const { client, total, settled } = createBudgetedClient(cap, async () => {
      const output = outputs[calls++];
      billed += output / 1000;
      await tick();
      return buildResult(output);
    });
    const results = await Promise.all(outputs.map(() => client.complete(request)));
    await settled();
    expect(billed).toBeLessThanOrEqual(cap + 1e-9);
    expect(total.spent).toBeCloseTo(billed);
    if (results.some((result) => !result.ok)) expect(cap - billed).toBeLessThan(1 + 1e-9);
  });
  await fc.assert(property, { seed: 4, numRuns: 30 });
});

test.each([
  ['a timeout', { ok: false, failure: { kind: 'timeout', maybeBilled: true } }, 1],
  ['a response without usage', { ok: true, response: { usage: null } }, 1],
  ['a rate limit', { ok: false, failure: { kind: 'rate-limit' } }, 0],
])('%s is charged at its maximum possible cost', async (_, result, unconfirmed) => {
  const { client, total, settled } = createBudgetedClient(5, async () => result);
  await client.complete(request);
  await settled();
  expect(total).toMatchObject({ spent: 0, unconfirmed });
});

test('reservations increase after a server exceeds the output limit', async () => {
  const { client, total, settled } = createBudgetedClient(10, async () => buildResult(4000));
  await client.complete(request);
  const later = await Promise.all([1, 2, 3].map(() => client.complete(request)));
  await settled();
  expect(total.spent).toBe(8);
  expect(later[2].failure.message).toBe(
    'The budget is reached: the next request could use up to $4.00, and $2.00 remain',
  );
});
