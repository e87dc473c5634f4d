import { afterAll, beforeAll, beforeEach } from 'vitest';
import { seedRuns, waitForJobStop } from '../support/model-jobs.ts';
import { type ScriptedEndpoint, startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';

/** One service and one endpoint for a test file. The endpoint's script and request log are reset between tests. */
export function setUpModelFixture() {
  const fixture = {
    endpoint: undefined as ScriptedEndpoint,
    service: undefined as Awaited<ReturnType<typeof startTestService>>,
    seed: (dataset: string, runs: number, turns?: number) => seedRuns(fixture.service, dataset, runs, turns),
    stopped: async (id: string | Promise<string>) => waitForJobStop(fixture.service, await id),
    control: (id: string, verb: string, body?: object) => fixture.service.post(`/v1/jobs/${id}/${verb}`, body),
  };
  beforeAll(async () => {
    fixture.endpoint = await startScriptedEndpoint();
    fixture.service = await startTestService(fixture.endpoint.env);
  });
  beforeEach(() => {
    const { script, requests, batches, counts } = fixture.endpoint;
    for (const key of Object.keys(script)) delete script[key];
    requests.length = batches.length = counts.calls = counts.peakInFlight = 0;
  });
  afterAll(async () => {
    await fixture.endpoint.close();
    await fixture.service.close();
  });
  return fixture;
}
