import { expect } from 'vitest';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';

/** Sends runs and human labels, and records those that the service acknowledged. */
export function createAcknowledgementLog(dataset: string) {
  const runs: string[] = [];
  const labels: string[] = [];
  const jobs: string[] = [];
  let sent = 0;

  async function sendOne(service) {
    // Each run's commands differ, so that no response can be reused for another.
    const commands = phaseCommands.map((command) => `${command} # ${dataset} ${sent}`);
    const { id } = await service.importRun(dataset, buildAtifRun(`run-${sent++}`, commands));
    runs.push(id);
    await service.post(
      `/v1/datasets/${dataset}/labels`,
      `trajectory,taxonomy,unit,label,rater\n${id},turn-phase,2,R,person`,
    );
    labels.push(id);
    return id;
  }

  return {
    runs,
    jobs,
    sendOne,
    async startJob(service, overrides = {}) {
      jobs.push((await service.post('/v1/jobs', { dataset, taxonomy: 'turn-phase', ...overrides })).id);
    },
    /** Sends requests until one fails or `shouldStop` returns true. */
    async generateLoad(service, job = {}, shouldStop = () => false) {
      try {
        while (!shouldStop()) {
          const trajectories = [await sendOne(service), await sendOne(service)];
          await this.startJob(service, { trajectories, ...job });
        }
      } catch {}
    },
    /** Nothing acknowledged is lost, every job ends, and every unit has exactly one label from the judge. */
    async assertNothingLost(service, job = {}) {
      for (const id of jobs) {
        const ended = await service.waitForJobEnd(id);
        expect(ended).toMatchObject({ state: 'done', done: ended.total, failed: 0 });
      }
      expect(await service.runJob({ dataset, taxonomy: 'turn-phase', ...job })).toMatchObject({
        state: 'done',
        failed: 0,
      });
      const rows = await service.getLabelRows(dataset);
      const humanLabelledRuns = new Set(rows.filter((row) => row.rater_kind === 'human').map((row) => row.trajectory));
      expect(labels.filter((id) => !humanLabelledRuns.has(id))).toEqual([]);
      const units = new Map();
      for (const row of rows.filter(({ rater_kind }) => rater_kind === 'judge')) {
        units.set(row.trajectory, `${units.get(row.trajectory) ?? ''}${row.unit}`);
      }
      expect(runs.length).toBeGreaterThan(0);
      expect(runs.filter((id) => units.get(id) !== '12345')).toEqual([]);
    },
  };
}
