import { afterAll, beforeAll, expect, test } from 'vitest';
import { buildAtifRun, phaseCommands } from '../support/runs.ts';
import { startTestService } from '../support/service.ts';

let service: Awaited<ReturnType<typeof startTestService>>;
beforeAll(async () => {
  service = await startTestService();
  await service.importRun('study', buildAtifRun('one', phaseCommands));
});
afterAll(() => service.close());

async function postAsCurl(path: string, body: string) {
  const headers = { authorization: `Bearer ${service.token}`, 'content-type': 'application/x-www-form-urlencoded' };
  const response = await fetch(service.url + path, { method: 'POST', headers, body });
  return { ok: response.ok, text: await response.text() };
}

const labels = '/v1/datasets/study/labels';
const buildRow = (unit) =>
  JSON.stringify({ trajectory: 'one', taxonomy: 'turn-phase', unit, label: 'L', rater: 'Kim' });

test.each([
  ['a CSV sheet', labels, 'trajectory,taxonomy,unit,label,rater\none,turn-phase,1,L,Kim\none,turn-phase,2,R,Kim\n'],
  ['a taxonomy', '/v1/taxonomies', 'id: mood\nunit: turn\nlabels: [calm, lost]\n'],
])('%s whose lines curl -d has joined is refused with the remedy', async (_, path, file) => {
  const text = expect.stringContaining('--data-binary @FILE');
  expect(await postAsCurl(path, file.replaceAll('\n', ''))).toEqual({ ok: false, text });
  expect(await postAsCurl(path, file)).toMatchObject({ ok: true });
});

test('one good line is taken, and an error in a multi-line file is not blamed on curl', async () => {
  expect(await postAsCurl(labels, buildRow(3))).toEqual({ ok: true, text: '{"stored":1}' });
  expect(await postAsCurl(labels, `${buildRow(9)}\n`)).toEqual({
    ok: false,
    text: expect.not.stringContaining('curl'),
  });
});

test('an empty sheet, as a study with no labels exports, is called empty', async () => {
  expect(JSON.parse((await postAsCurl(labels, '')).text).detail).toMatch(/^labels: it is empty/);
});

test('JSON Lines whose lines curl -d has joined is unambiguous, and is stored', async () => {
  expect(await postAsCurl(labels, buildRow(1) + buildRow(2))).toEqual({ ok: true, text: '{"stored":2}' });
});
