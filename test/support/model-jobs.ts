import sql from 'sql-template-tag';
import { expect } from 'vitest';
import { createSeededRandom } from '../../src/stats/sampling.ts';
import { waitUntil } from './http.ts';
import { buildAtifRun } from './runs.ts';

/** Imports runs whose every turn names the label that the scripted endpoint should give it. */
export async function seedRuns(user, dataset: string, runs: number, turns = 6) {
  const random = createSeededRandom(runs);
  const expectedLabels: Record<string, string> = {};
  for (let index = 0; index < runs; index++) {
    const symbols = Array.from({ length: turns }, () => 'LRFVO'[Math.floor(random() * 5)]);
    expectedLabels[`run-${index}`] = symbols.join('');
    await user.importRun(
      dataset,
      buildAtifRun(
        `run-${index}`,
        symbols.map((symbol) => `${dataset} ${index} expect:${symbol}`),
      ),
    );
  }
  const request = { dataset, taxonomy: 'turn-phase', model: `model-${dataset}` };

  return {
    expectedLabels,
    request,
    units: runs * turns,
    start: async (overrides = {}, actingUser = user): Promise<string> =>
      (await actingUser.post('/v1/jobs', { ...request, ...overrides })).id,
    async assertLabels(actingUser = user) {
      expect(await getLabelStrings(actingUser, dataset)).toEqual(expectedLabels);
    },
  };
}

export async function getLabelStrings(user, dataset: string) {
  const labelStrings: Record<string, string> = {};
  for (const { name, label } of await user.getLabelRows(dataset))
    labelStrings[name] = (labelStrings[name] ?? '') + label;
  return labelStrings;
}

/** Returns the job once it has stopped and stored its in-flight responses. */
export const waitForJobStop = (user, id: string) =>
  waitUntil(async () => {
    const job = await user.get(`/v1/jobs/${id}`);
    return !['queued', 'running'].includes(job.state) && !job.waiting_for && job;
  });

/** Blocks a scripted response until the test calls `open`. */
export function createLatch() {
  let open = () => {};
  const opened = new Promise<undefined>((resolve) => {
    open = () => resolve(undefined);
  });
  return { open, opened };
}

/** Waits until a rate limit for `model` is stored. Unlike the job's status, the row does not expire. */
export const waitForStoredRateLimit = ({ db }, model: string) =>
  waitUntil(async () => (await db.query(sql`SELECT FROM model_rate_limit WHERE model = ${model}`)).length > 0);
