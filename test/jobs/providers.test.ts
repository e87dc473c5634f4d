import { afterAll, beforeAll, expect, test } from 'vitest';
import { readProvidersFile } from '../../src/server/providers-file.ts';
import { seedRuns } from '../support/model-jobs.ts';
import { startScriptedEndpoint } from '../support/scripted-endpoint.ts';
import { startTestService } from '../support/service.ts';
import { createTemporaryDirectory } from '../support/temporary-directory.ts';

const directory = createTemporaryDirectory();
let defaultServer;
let namedServer;
let service;

beforeAll(async () => {
  [defaultServer, namedServer] = await Promise.all([startScriptedEndpoint(), startScriptedEndpoint()]);
  const providersPath = directory.write(
    'providers.yaml',
    `\ufefflab:\r\n  base_url: ${namedServer.baseUrl}\r\n  api_key_variable: LAB_KEY\r\n  extra_body: {top_k: 20}\r\n  models: ['Qwen*']\r\n`,
  );
  service = await startTestService({ ...defaultServer.env, TURNMARK_PROVIDERS: providersPath, LAB_KEY: 'lab-secret' });
});
afterAll(async () => {
  await service?.close();
  await Promise.all([defaultServer.close(), namedServer.close()]);
  directory.remove();
});

test("a model goes to the provider that lists it, with that provider's key and body", async () => {
  const { request } = await seedRuns(service, 'routed', 1);
  await service.runJob({ ...request, model: 'Qwen/Qwen3-8B' });
  expect(namedServer.requests).toMatchObject([
    { body: { model: 'Qwen/Qwen3-8B', top_k: 20 }, headers: { authorization: 'Bearer lab-secret' } },
  ]);
  expect(defaultServer.requests).toEqual([]);
});

test('one model name on two providers is two raters, and each server is called', async () => {
  const { request } = await seedRuns(service, 'twice', 2);
  for (const model of ['m', 'm@lab', 'm', 'm@lab']) await service.runJob({ ...request, model });
  const countCalls = ({ requests }) => requests.filter(({ body }) => body.model === 'm').length;
  expect([defaultServer, namedServer].map(countCalls)).toEqual([2, 2]);
  expect(new Set((await service.getLabelRows('twice')).map(({ rater }) => rater))).toEqual(
    new Set(['llm:m', 'llm:m@lab']),
  );
});

test.each([
  ['a: {base_url: localhost}', 'base_url'],
  ['a: {base_url: "http://127.0.0.1", api_key_variable: UNSET}', 'UNSET, which is not set'],
  ['a: {base_url: "http://127.0.0.1", api_key_variable: sk-secret}', 'not a key'],
  ['a: {base_url: "http://127.0.0.1", api_key: sk-secret}', 'api_key'],
])('the providers file %s is refused, and no key is printed', (text, cause) => {
  const readFile = () => readProvidersFile(directory.write('invalid.yaml', text), {});
  expect(readFile).toThrow(cause);
  expect(readFile).not.toThrow('sk-secret');
});
