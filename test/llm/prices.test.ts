import { expect, test } from 'vitest';
import { computeCostUsd, computeMaxCostUsd, lookUpModel, parsePrice } from '../../src/llm/prices.ts';

test('cached input is cheaper, and a long request uses the higher tier for all tokens', async () => {
  const { price } = await lookUpModel('gpt-5.5');
  expect(computeCostUsd(price, { inputTokens: 100_000, cachedTokens: 40_000, outputTokens: 1000 })).toBeCloseTo(0.35);
  expect(computeCostUsd(price, { inputTokens: 300_000, cachedTokens: 0, outputTokens: 1000 })).toBeCloseTo(3.045);
});

test('the maximum cost includes cache writes', async () => {
  const { price } = await lookUpModel('gpt-5.6-luna');
  expect(computeMaxCostUsd(price, 100_000, 0)).toBeCloseTo(0.025);
});

test('an unlisted model has no price, which is not a price of zero', async () => {
  expect(await lookUpModel('my-own-model')).toEqual({ price: null, windowTokens: null });
});

test('a price is two or three amounts', () => {
  expect(parsePrice('$0.5/2.20')).toEqual({ input: 0.5, output: 2.2 });
  expect(parsePrice('5, 30, .5')).toEqual({ input: 5, output: 30, cached: 0.5 });
  for (const text of ['', '5', '5,', '-1,2', 'a,b', '1,2,3,4'])
    expect(() => parsePrice(text)).toThrow('is not a price');
});

test.each(['gpt-oss-20b', 'openai/gpt-oss-120b', 'gemma-3-27b-it', 'deepseek-chat', 'devstral-small'])(
  '%s on a local server has no cloud price or window',
  async (model) => {
    expect(await lookUpModel(model, { baseUrl: 'http://127.0.0.1:8000/v1' })).toEqual({
      price: null,
      windowTokens: null,
    });
  },
);

test('a model keeps its price at its own provider, and a hosted-only model behind a gateway', async () => {
  expect((await lookUpModel('deepseek-chat', { baseUrl: 'https://api.deepseek.com/v1' })).price.input).toBeGreaterThan(
    0,
  );
  expect((await lookUpModel('gpt-5.5', { baseUrl: 'http://127.0.0.1:4000/v1' })).price.input).toBe(5);
});
