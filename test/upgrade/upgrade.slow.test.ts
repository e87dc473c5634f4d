import { join } from 'node:path';
import { zstdDecompressSync } from 'node:zlib';
import { extractSync } from 'tar';
import { afterAll, describe, expect, test } from 'vitest';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';
import { defineUpgradeSuite, normalizeLabelRows, readFixture, readFixtureRows } from './upgrade-suite.ts';

const directory = createTemporaryDirectory({
  'data/lock': '',
  'data.tar': zstdDecompressSync(readFixture('embedded.data.tar.zst')),
});
afterAll(directory.remove);

describe('a version 1 data directory', () => {
  const getAdmin = defineUpgradeSuite('embedded', (env) => {
    const dataDirectory = join(directory.path, 'data');
    extractSync({ file: join(directory.path, 'data.tar'), cwd: dataDirectory, preserveOwner: false });
    return startTestService({ ...env, TURNMARK_DATA: dataDirectory });
  });

  test('an audit sheet that was downloaded before the upgrade is accepted', async () => {
    const sheet = readFixture('embedded.audit-sheet.csv')
      .toString()
      .replace(/^(\w+-\d+-8),,/m, '$1,V,');
    const countLabels = async () => (await getAdmin().getLabelRows('study', 'rater=first')).length;
    const previousCount = await countLabels();
    await getAdmin().post('/v1/audit-sheets', sheet);
    expect(await countLabels()).toBe(previousCount + 1);
  });

  test.each(['jsonl', 'csv'])('its exported runs and %s labels import whole', async (format) => {
    await getAdmin().post(`/v1/datasets/${format}/trajectories`, readFixture('embedded.runs.jsonl'));
    await getAdmin().post(`/v1/datasets/${format}/labels`, readFixture(`embedded.labels.${format}`));
    expect(normalizeLabelRows(await getAdmin().getLabelRows(format))).toEqual(
      normalizeLabelRows(readFixtureRows('embedded.labels.jsonl')),
    );
  });
});

describe('a version 1 backup', () => {
  defineUpgradeSuite('embedded', async (env) => {
    const service = await startTestService(env);
    await service.post('/v1/restore', readFixture('embedded.backup'));
    return service;
  });
});
