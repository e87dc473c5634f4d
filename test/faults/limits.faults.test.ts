import { gzipSync } from 'node:zlib';
import { range } from 'es-toolkit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { spawnServer } from '../support/cli.ts';
import { buildAtifRun } from '../support/runs.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
let server;
beforeAll(async () => {
  server = await spawnServer({ TURNMARK_DATA: directory.path, NODE_OPTIONS: '--max-old-space-size=192' });
  await server.importRun('limits', buildAtifRun('one', ['ls']));
});
afterAll(async () => {
  await server.stop();
  directory.remove();
});

const runs = '/v1/datasets/limits/trajectories?filename=big.json';
const jsonPrefix = '{"schema_version":"ATIF-v1.6","steps":[{"source":"user","message":"';
const createFilledBuffer = (start: string, megabytes: number, filler = 'x') => {
  const bytes = Buffer.alloc(megabytes * 1024 ** 2, filler);
  bytes.write(start);
  return bytes;
};
const gzipRepeatedly = (times: number, bytes: Buffer) => range(times).reduce((inner) => gzipSync(inner), bytes);
const buildNestedRun = (depth: number) =>
  range(depth).reduce(
    (child) => ({ ...buildAtifRun('a', ['ls']), subagent_trajectories: [child] }),
    buildAtifRun('a', ['ls']),
  );

test.each([
  ['bytes in one run', runs, () => createFilledBuffer(jsonPrefix, 300)],
  [
    'unpacked bytes',
    `${runs}.gz`,
    () => Buffer.concat([gzipSync(jsonPrefix), ...Array(400).fill(gzipSync(createFilledBuffer('', 8)))]),
  ],
  ['levels of archives', `${runs}.gz`, () => gzipRepeatedly(6, Buffer.from(JSON.stringify(buildAtifRun('a', ['ls']))))],
  ['levels of JSON', runs, () => `${jsonPrefix}","extra":${'['.repeat(100_000)}${']'.repeat(100_000)}}]}`],
  ['levels of subagents', runs, () => buildNestedRun(12)],
  ['turns', runs, () => buildAtifRun('long', Array(20_001).fill('ls'))],
  ['actions in a turn', runs, () => buildAtifRun('wide', [Array(1_001).fill('ls')])],
  [
    'bytes in a label sheet',
    '/v1/datasets/limits/labels',
    () => createFilledBuffer('trajectory,label\n', 510, 'one,L\n'),
  ],
  ['bytes in a JSON request', '/v1/jobs', () => createFilledBuffer('{"dataset":"', 40)],
  ['bytes in a taxonomy', '/v1/taxonomies', () => createFilledBuffer('id: ', 2)],
])('too many %s are refused, by a service with a small heap', async (_, path, makeBody) => {
  const { status, json } = await server.request('POST', path, makeBody());
  expect([status, json.detail]).toEqual([413, expect.stringContaining('limit')]);
  expect((await server.get('/v1/datasets/limits/trajectories')).trajectories).toHaveLength(1);
});
