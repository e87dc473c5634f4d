import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { setUpModelFixture } from './model-fixture.ts';

const fixture = setUpModelFixture();
const reference = '../shared/data/reference';

test.each([
  ['turn-phase', 1056, { llm: 180 }],
  ['terminal-action', 716, {}],
])(
  'real runs go through the model judges in %s, at a bounded number of tokens',
  async (taxonomy, units, maxTokensByJudge) => {
    const { service } = fixture;
    const request = { dataset: taxonomy, taxonomy, model: 'm' };
    await runCli(['import', `${reference}/${taxonomy}`, '--dataset', taxonomy], { env: service.env });
    for (const [judge, maxTokens] of Object.entries(maxTokensByJudge)) {
      expect((await service.post('/v1/jobs/estimate', { ...request, judge })).input_tokens / units).toBeLessThan(
        maxTokens,
      );
    }

    const { requests } = await service.post('/v1/jobs/estimate', request);
    expect(await service.runJob(request)).toMatchObject({ state: 'done', done: units, spend: { calls: requests } });
    expect(fixture.endpoint.requests.flatMap((request) => request.units)).toHaveLength(units);
    await service.post(`/v1/datasets/${taxonomy}/labels`, readFileSync(`${reference}/${taxonomy}.csv`));
    const { results } = await service.get(`/v1/datasets/${taxonomy}/agreement`);
    expect(results[0]).toMatchObject({ n: units, kappa: expect.any(Number) });
  },
);
