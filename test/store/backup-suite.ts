import { readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import sql from 'sql-template-tag';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { dumpStore } from '../support/dump.ts';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

/** A study moves from an embedded store into the one that `startTarget` gives. */
export function defineBackupSuite(startTarget: () => ReturnType<typeof startTestService>) {
  const directory = createTemporaryDirectory();
  const file = `${directory.path}/study.backup`;
  let source;
  let target;
  let annotator;
  // For PostgreSQL, as a user would: from the old data directory, where the old service still runs.
  const getRestoreEnv = () => ({ ...target.env, ...(target.env.TURNMARK_DATABASE_URL && source.env) });

  beforeAll(async () => {
    [source, target] = await Promise.all([startTestService(), startTarget()]);
    for (let n = 0; n < 60; n++)
      await source.importRun('study', buildAtifRun(`run-${n}`, [...phaseCommands, '\0\ud800']));
    await source.runJob({ dataset: 'study' });
    for (const label of ['L', 'F']) {
      await source.post(
        '/v1/datasets/study/labels',
        `trajectory,taxonomy,unit,label,rater\nrun-1,turn-phase,1,${label},p`,
      );
    }
    annotator = await source.createUser('annotator-1');
    expect(await runCli(['backup', file], { env: source.env })).toMatchObject({ code: 0 });
  });
  afterAll(async () => {
    await Promise.all([source?.close(), target?.close()]);
    directory.remove();
  });

  test.each([
    ['truncated', (bytes) => bytes.subarray(0, -2000)],
    ['truncated and recompressed', (bytes) => gzipSync(gunzipSync(bytes).subarray(0, -6))],
    ['changed in one byte', (bytes) => bytes.map((byte, index) => (index === bytes.length - 300 ? byte ^ 1 : byte))],
    ['another kind of file', () => Buffer.from('trajectory,label\n')],
  ])('a backup that is %s is refused, and stores nothing', async (_, damage) => {
    const { status, json } = await target.request('POST', '/v1/restore', damage(readFileSync(file)));
    expect([status, json.detail]).toEqual([400, expect.stringContaining('not a complete Turnmark backup')]);
    expect(await target.db.query(sql`SELECT FROM dataset`)).toHaveLength(0);
  });

  test('a restored store has every row, accepts the old tokens, and runs jobs', async () => {
    expect(await runCli(['restore', file], { env: getRestoreEnv() })).toMatchObject({
      code: 0,
      stdout: 'Restored 1 dataset with 60 runs\n',
    });
    expect(await dumpStore(target.db)).toEqual(await dumpStore(source.db));
    const me = await fetch(`${target.url}/v1/me`, { headers: { authorization: `Bearer ${annotator.token}` } });
    expect(await me.json()).toMatchObject({ name: 'annotator-1' });
    await target.importRun('study', buildAtifRun('later', phaseCommands));
    const job = await target.runJob({ dataset: 'study', taxonomy: 'turn-phase' });
    expect(job).toMatchObject({ state: 'done', done: 365, reused: 360 });
  });

  test('a store that holds anything is never overwritten', async () => {
    const { code, stderr } = await runCli(['restore', file], { env: target.env });
    expect([code, stderr]).toEqual([1, expect.stringContaining('only into an empty store')]);
    expect(await target.db.query(sql`SELECT FROM trajectory`)).toHaveLength(61);
  });
}
