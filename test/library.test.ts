import { globSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { api, createApiClient, labelWithRules, readTrajectories } from '../src/index.ts';
import { setUpSuiteService } from './support/service.ts';

const getService = setUpSuiteService();

test('the library gives the example runs the labels that the service stores', async () => {
  const service = getService();
  const client = createApiClient(service);
  const paths = globSync('examples/runs/bash/*.json');
  expect(paths.length).toBeGreaterThan(2);
  for (const [index, path] of paths.entries()) {
    const dataset = `library-${index}`;
    await client.call(api.importFile, { params: { dataset }, upload: readFileSync(path) });
    await service.runJob({ dataset, taxonomy: 'turn-phase' });
    const [run] = readTrajectories(readFileSync(path), path);
    const verdicts = await labelWithRules(run, 'turn-phase');
    expect(verdicts.map(({ label }) => label)).toEqual((await service.getLabelRows(dataset)).map(({ label }) => label));
  }
});

test('a failure stage is refused for a run that is not unresolved', async () => {
  await expect(labelWithRules({ turns: [], outcome: null }, 'failure-stage')).rejects.toThrow('run.outcome is null');
});

test('the client exports every call of the OpenAPI document', async () => {
  const { paths } = await getService().get('/docs/json');
  const documented = Object.entries(paths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => `${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ':$1')}`),
  );
  const exported = Object.values(api).map(({ method, path }) => `${method} ${path}`);
  expect(documented.filter((call) => call.includes('/v1/') && !exported.includes(call))).toEqual([]);
});
