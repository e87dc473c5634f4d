import { expect, onTestFinished, test } from 'vitest';
import { seedRuns } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';

test("the methods name a model judge's model and prompt version, and the response includes the prompt", async () => {
  const endpoint = await startScriptedEndpoint();
  const service = await startTestService(endpoint.env);
  onTestFinished(async () => {
    await service.close();
    await endpoint.close();
  });
  await service.runJob((await seedRuns(service, 'study', 2)).request);

  const { methods, sources } = await service.get('/v1/datasets/study/report');
  expect(methods[1]).toMatch(
    /^Turn phase was labelled by Turnmark's llm judge .*model model-study.*prompt version [0-9a-f]{12}\b.* 12 of 12 turns/,
  );
  expect(methods[1].length).toBeLessThan(400);
  expect(endpoint.requests.at(-1).messages[0].content).toBe(sources[0].rater.config.prompt);
});
