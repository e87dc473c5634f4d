import { countBy, groupBy, once } from 'es-toolkit';
import { expect, onTestFinished } from 'vitest';
import { waitUntil } from '../support/http.ts';
import { createLatch, seedRuns, waitForJobStop } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';

const concurrency = 2;
const runCount = 400;

/** One model job that runs through a test's kills, and cannot end before `assertPaidOnce`. */
export async function createPaidJobFixture() {
  const lastCalls = createLatch();
  function handler({ index }) {
    // This one stays in flight until its process is killed, so at least one is repeated.
    if (index === 1) return { fault: 'hang' as const };
    return index >= runCount ? lastCalls.opened : undefined;
  }
  const endpoint = await startScriptedEndpoint({ latencyMs: 600, handler });
  onTestFinished(() => endpoint.close());
  let processes = 0;
  let runs;
  let id: string;

  return {
    /** Each process has a key of its own, which shows who made a call. */
    nextEnv: () => ({ ...endpoint.env, OPENAI_API_KEY: `process-${processes++}` }),
    start: once(async (service) => {
      runs = await seedRuns(service, 'paid', runCount);
      id = await runs.start({ concurrency, budget_tokens: 1e9 });
      await waitUntil(() => endpoint.counts.calls > 1);
    }),
    /** The job ends with the right labels, and a call is repeated only if a killed process had it in flight. */
    async assertPaidOnce(service, survivors) {
      endpoint.script.latencyMs = 0;
      lastCalls.open();
      expect(await waitForJobStop(service, id)).toMatchObject({ state: 'done', done: runs.units, failed: 0 });
      await runs.assertLabels(service);
      const attempts = Object.values(groupBy(endpoint.requests, ({ body }) => JSON.stringify(body.messages)));
      expect(attempts).toHaveLength(runCount);
      const wasted = attempts.flatMap((calls) => calls.slice(0, -1));
      const wastedBy = countBy(wasted, ({ headers }) => headers.authorization.replace('Bearer ', ''));
      expect(wasted).toContain(endpoint.requests[1]);
      expect(Math.max(...Object.values(wastedBy))).toBeLessThanOrEqual(concurrency);
      expect(survivors.filter(({ OPENAI_API_KEY: key }) => key in wastedBy)).toEqual([]);
    },
  };
}
